//! The tokens that are valid now.

use std::path::Path;
use std::sync::Arc;

use hotplate_protocol::access::{Scope, TOKEN_VARIABLE, grant};
use hotplate_protocol::{Access, Error, ErrorCode};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Permit;
use super::token_file::{Stamp, StoredToken, TokenFile};
use crate::state::State;

/// What every stored token starts with.
pub(super) const PREFIX: &str = "hp_";

pub(super) fn hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

pub struct Tokens {
    pub(super) file: TokenFile,
    stamp: Stamp,
    is_unreadable: bool,
    /// Connections have been checked against it since it was last read.
    is_enforced: bool,
    /// The stored ones, and any that the host's parent gave it.
    valid: Vec<Arc<Permit>>,
}

impl Permit {
    pub fn is_for(&self, token: &str) -> bool {
        self.has_hash(&hash(token))
    }

    fn has_hash(&self, hash: &[u8; 32]) -> bool {
        self.hash.is_some_and(|own| own.ct_eq(hash).into())
    }
}

fn permit_of(StoredToken { id, sha256, info }: StoredToken) -> Arc<Permit> {
    let byte = |place: usize| u8::from_str_radix(sha256.get(2 * place..2 * place + 2)?, 16).ok();
    let hash = (0..32).map(byte).collect::<Option<Vec<_>>>().and_then(|bytes| bytes.try_into().ok());
    Permit::new(Some(info.name), Some(id), hash, info.scope)
}

impl Tokens {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            file: TokenFile::within(data_dir),
            stamp: None,
            is_unreadable: false,
            is_enforced: true,
            valid: Vec::new(),
        }
    }

    /// Accepts `token`, with every grant, for as long as this host runs.
    pub fn add_one_off(&mut self, token: &str) {
        // It is in the environment for `--connect`, and must keep its limits and be revocable.
        if token.starts_with(PREFIX) {
            return tracing::info!(
                "{TOKEN_VARIABLE} holds a token from `token create`, which gains nothing by being there"
            );
        }
        let scope = Scope { grants: vec![grant::ADMIN.to_owned()], ..Scope::default() };
        self.valid.push(Permit::new(Some(TOKEN_VARIABLE.to_owned()), None, Some(hash(token)), scope));
    }

    pub fn is_empty(&self) -> bool {
        self.valid.is_empty()
    }

    /// Every entry is compared, so the time taken says nothing of which one matched.
    pub fn find(&self, token: &str) -> Option<Arc<Permit>> {
        let hash = hash(token);
        self.valid
            .iter()
            .fold(None, |found, permit| if permit.has_hash(&hash) { Some(permit) } else { found })
            .cloned()
    }

    pub fn check_valid(&self, access: &Access) -> Result<(), Error> {
        if access.id.is_none() || self.valid.iter().any(|permit| permit.access.id == access.id) {
            return Ok(());
        }
        let token = access.token.as_deref().unwrap_or_default();
        Err(Error::new(ErrorCode::Unauthenticated, format_args!("the token `{token}` has been revoked")))
    }

    /// Reads the file if it has changed. While it cannot be read, no stored token is valid.
    pub fn refresh(&mut self) {
        let stamp = self.file.stamp();
        let is_unchanged = std::mem::replace(&mut self.stamp, stamp) == stamp;
        if is_unchanged && !self.is_unreadable {
            return;
        }
        let stored = self.file.read();
        if let (Err(error), false) = (&stored, is_unchanged) {
            tracing::error!("no stored token is accepted: {error}");
        }
        (self.is_unreadable, self.is_enforced) = (stored.is_err(), false);
        self.valid.retain(|permit| permit.access.id.is_none());
        self.valid.extend(stored.into_iter().flatten().map(permit_of));
    }
}

impl State {
    /// Catches up with the file, which another host may have changed, and closes what has been revoked.
    pub fn enforce_tokens(&mut self) {
        self.tokens.refresh();
        if !std::mem::replace(&mut self.tokens.is_enforced, true) {
            self.dismiss_revoked();
        }
    }
}
