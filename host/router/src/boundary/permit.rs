//! What one network caller may do.

use std::sync::Arc;

use hotplate_protocol::access::{Scope, grant};
use hotplate_protocol::host::{CLIENT_CONNECTED, CLIENT_DISCONNECTED};
use hotplate_protocol::link::webhook_command;
use hotplate_protocol::server::EventHead;
use hotplate_protocol::{Access, Caller};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::base::Glob;

/// A plain hash is enough, because a token is random and too long to guess.
pub fn hash_token(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

#[derive(Default)]
pub struct TokenList {
    pub valid: Vec<Arc<Permit>>,
    /// The stored ones cannot be read. None of them is accepted, though none is known to have been revoked.
    pub is_incomplete: bool,
}

/// The Unix socket's peer is the host's own user, and has none because it needs none.
pub struct Permit {
    /// The part that travels with each call.
    pub access: Arc<Access>,
    /// Of its token, if it has one.
    hash: Option<[u8; 32]>,
    commands: Option<Vec<Glob>>,
    events: Option<Vec<Glob>>,
    is_for_webhooks: bool,
}

fn allows(globs: Option<&[Glob]>, name: &str) -> bool {
    globs.is_none_or(|globs| globs.iter().any(|glob| glob.matches(name)))
}

impl Permit {
    pub fn new(token: Option<String>, id: Option<String>, hash: Option<[u8; 32]>, scope: Scope) -> Arc<Self> {
        Arc::new(Self::of(token, id, hash, scope))
    }

    fn of(token: Option<String>, id: Option<String>, hash: Option<[u8; 32]>, scope: Scope) -> Self {
        let compile = |globs: Vec<String>| globs.iter().map(|glob| Glob::new(glob)).collect();
        let Scope { grants, commands, events, directories } = scope;
        let access = Arc::new(Access { token, id, grants, directories, ..Access::default() });
        Self {
            access,
            hash,
            commands: commands.map(compile),
            events: events.map(compile),
            is_for_webhooks: false,
        }
    }

    /// For the clients of a listener that asks for no token.
    pub fn anonymous(grants: Vec<String>) -> Arc<Self> {
        Self::new(None, None, None, Scope { grants, ..Scope::default() })
    }

    /// For anyone who posts to a webhook. It reaches those, which are internal, and nothing else.
    pub fn for_webhooks() -> Arc<Self> {
        let scope = Scope {
            commands: Some(vec![webhook_command("*")]),
            events: Some(Vec::new()),
            ..Scope::default()
        };
        Arc::new(Self { is_for_webhooks: true, ..Self::of(None, None, None, scope) })
    }

    pub(crate) fn is_for_webhooks(&self) -> bool {
        self.is_for_webhooks
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.commands.is_none() && self.events.is_none() && self.access.directories.is_none()
    }

    /// The host's own caller with this access, moved into its first directory if the workspace is out of bounds.
    pub(crate) fn caller(&self, host: &Caller) -> Caller {
        let caller = host.with_access(self.access.clone());
        match self.access.directories.iter().flatten().next() {
            Some(first) if !caller.may_enter(caller.directory()) => caller.moved_to(first.as_str().into()),
            _ => caller,
        }
    }

    /// Takes as long for a near miss as for a far one.
    pub(crate) fn has_hash(&self, hash: &[u8; 32]) -> bool {
        self.hash.is_some_and(|own| own.ct_eq(hash).into())
    }

    pub(crate) fn lists_command(&self, command: &str) -> bool {
        allows(self.commands.as_deref(), command)
    }

    pub(crate) fn may_see(&self, event: &EventHead) -> bool {
        let is_about_others = matches!(&*event.name, CLIENT_CONNECTED | CLIENT_DISCONNECTED);
        allows(self.events.as_deref(), &event.name)
            && event.directory.as_ref().is_none_or(|directory| self.access.may_enter(directory.as_ref()))
            && (!is_about_others || self.access.has_grant(grant::ADMIN))
    }
}
