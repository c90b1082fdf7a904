//! What one network caller may do.

use std::sync::Arc;

use hotplate_protocol::access::{Scope, grant};
use hotplate_protocol::host::{
    Authenticate, CLIENT_CONNECTED, CLIENT_DISCONNECTED, CancelRequest, Describe, Subscribe,
};
use hotplate_protocol::server::EventHead;
use hotplate_protocol::{Access, Caller, Command, Error, ErrorCode};

use crate::glob::Glob;

/// They do nothing but what the token's other limits allow.
const ALWAYS_ALLOWED: [&str; 4] = [Authenticate::NAME, CancelRequest::NAME, Describe::NAME, Subscribe::NAME];

pub struct Permit {
    /// The part that travels with each call.
    pub access: Arc<Access>,
    /// Of its token, if it has one.
    pub(super) hash: Option<[u8; 32]>,
    commands: Option<Vec<Glob>>,
    events: Option<Vec<Glob>>,
}

fn allows(globs: Option<&[Glob]>, name: &str) -> bool {
    globs.is_none_or(|globs| globs.iter().any(|glob| glob.matches(name)))
}

impl Permit {
    pub(super) fn new(
        token: Option<String>,
        id: Option<String>,
        hash: Option<[u8; 32]>,
        scope: Scope,
    ) -> Arc<Self> {
        let compile = |globs: Vec<String>| globs.iter().map(|glob| Glob::new(glob)).collect();
        let Scope { grants, commands, events, directories } = scope;
        let access = Arc::new(Access { token, id, plugin: None, grants, directories });
        Arc::new(Self { access, hash, commands: commands.map(compile), events: events.map(compile) })
    }

    /// For the clients of a listener that asks for no token.
    pub fn anonymous(grants: Vec<String>) -> Arc<Self> {
        Self::new(None, None, None, Scope { grants, ..Scope::default() })
    }

    pub fn is_unlimited(&self) -> bool {
        self.commands.is_none() && self.events.is_none() && self.access.directories.is_none()
    }

    /// The host's own caller with this access, moved into its first directory if the workspace is out of bounds.
    pub fn caller(&self, host: &Caller) -> Caller {
        let caller = host.with_access(self.access.clone());
        match self.access.directories.iter().flatten().next() {
            Some(first) if !caller.may_enter(caller.directory()) => caller.moved_to(first.as_str().into()),
            _ => caller,
        }
    }

    pub fn may_call(&self, command: &str) -> bool {
        allows(self.commands.as_deref(), command) || ALWAYS_ALLOWED.contains(&command)
    }

    pub fn check_command(&self, command: &str) -> Result<(), Error> {
        if self.may_call(command) {
            return Ok(());
        }
        let token = self.access.token.as_deref().unwrap_or_default();
        Err(Error::new(ErrorCode::Forbidden, format_args!("the token `{token}` may not call `{command}`")))
    }

    pub fn may_see(&self, event: &EventHead) -> bool {
        let is_about_others = matches!(&*event.name, CLIENT_CONNECTED | CLIENT_DISCONNECTED);
        allows(self.events.as_deref(), &event.name)
            && event.directory.as_ref().is_none_or(|directory| self.access.may_enter(directory.as_ref()))
            && (!is_about_others || self.access.has_grant(grant::ADMIN))
    }
}
