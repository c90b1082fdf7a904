//! Keeping the router's tokens in step with their file, which other hosts change too, and changing that file.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use hotplate_protocol::access::{CreateToken, NewToken, Scope, TOKEN_VARIABLE, TokenInfo, grant};
use hotplate_protocol::{Caller, Error, ErrorCode, did_you_mean};
use hotplate_router::{CallId, Charge, Input, Permit, TokenList, TokenRequest, enter, hash_token, to_json};
use parking_lot::Mutex;

use super::cached::Stamp;
use super::directories::resolution_of;
use super::token_file::{StoredToken, TokenFile};
use crate::blocking::off_thread;
use crate::lock_file::hex;
use crate::shared_router::SharedRouter;

/// What every stored token starts with.
const PREFIX: &str = "hp_";

/// The file, when the router was last told of it.
struct Seen {
    stamp: Stamp,
    is_unreadable: bool,
}

pub struct TokenSync {
    router: SharedRouter,
    file: TokenFile,
    /// The one that the host's parent gave it.
    one_off: Option<Arc<Permit>>,
    /// Held until the router has been told, so that an older list cannot follow a newer.
    seen: Mutex<Option<Seen>>,
    /// Each kind of work takes one thread at a time, so a file system that hangs cannot use them all up.
    reading: Arc<tokio::sync::Mutex<()>>,
    editing: tokio::sync::Mutex<()>,
}

impl TokenSync {
    /// Blocks.
    pub fn load(router: &SharedRouter, data_dir: &Path, one_off: Option<&str>) -> Arc<Self> {
        let tokens = Self {
            router: router.clone(),
            file: TokenFile::within(data_dir),
            one_off: one_off.and_then(one_off_permit),
            seen: Mutex::default(),
            reading: Arc::default(),
            editing: tokio::sync::Mutex::default(),
        };
        tokens.refresh_blocking();
        Arc::new(tokens)
    }

    /// The list, if it has changed. While the file cannot be read, no stored token is valid.
    fn read_if_changed(&self, seen: &mut Option<Seen>) -> Option<TokenList> {
        let stamp = self.file.stamp();
        let earlier = seen.as_ref().filter(|seen| seen.stamp == stamp);
        if earlier.is_some_and(|seen| !seen.is_unreadable) {
            return None;
        }
        let stored = self.file.read();
        if let (Err(error), None) = (&stored, earlier) {
            tracing::error!("no stored token is accepted: {error}");
        }
        let is_incomplete = seen.insert(Seen { stamp, is_unreadable: stored.is_err() }).is_unreadable;
        let valid = self.one_off.iter().cloned().chain(stored.into_iter().flatten().map(permit_of)).collect();
        Some(TokenList { valid, is_incomplete })
    }

    pub fn refresh_blocking(&self) {
        let seen = &mut self.seen.lock();
        if let Some(list) = self.read_if_changed(seen) {
            self.router.handle(Input::Tokens(Some(list)));
        }
    }

    fn is_known_unchanged(&self) -> bool {
        let is_same = |seen: &Seen| !seen.is_unreadable && self.file.cached_stamp() == Some(seen.stamp);
        self.seen.try_lock().is_some_and(|seen| seen.as_ref().is_some_and(is_same))
    }

    /// Completes once the router knows the tokens as they are now.
    pub async fn refresh(self: &Arc<Self>) {
        if !self.is_known_unchanged() {
            let (turn, tokens) = (self.reading.clone().lock_owned().await, self.clone());
            let _ = off_thread(move || (tokens.refresh_blocking(), turn)).await;
        }
    }

    pub fn read_for_router(self: &Arc<Self>) {
        let tokens = self.clone();
        tokio::spawn(async move {
            tokens.refresh().await;
            tokens.router.handle(Input::Tokens(None));
        });
    }

    pub fn edit(self: &Arc<Self>, call: CallId, request: TokenRequest, charge: Charge) {
        let tokens = self.clone();
        tokio::spawn(async move {
            let (_turn, _charge, editor) = (tokens.editing.lock().await, charge, tokens.clone());
            if let Err(error) = off_thread(move || editor.edit_blocking(call, request)).await {
                tokens.router.handle(Input::Finished(call, Err(&Error::new(ErrorCode::Overloaded, error))));
            }
        });
    }

    fn edit_blocking(&self, call: CallId, request: TokenRequest) {
        let outcome = match request {
            TokenRequest::List => self
                .file
                .read()
                .map(|stored| to_json(&Vec::from_iter(stored.into_iter().map(|token| token.info)))),
            TokenRequest::Create { caller, request } => match new_token(&caller, request) {
                Ok((token, stored)) => {
                    return self.change(call, &to_json(&NewToken { token }), |all| add(all, stored));
                }
                Err(error) => Err(error),
            },
            TokenRequest::Revoke { name } => {
                return self.change(call, &to_json(&()), |all| remove(all, &name));
            }
        };
        self.router.handle(Input::Finished(call, outcome.as_deref()));
    }

    fn change(
        &self,
        call: CallId,
        result: &[u8],
        change: impl FnOnce(&mut Vec<StoredToken>) -> Result<(), Error>,
    ) {
        let turn = self.file.lock();
        let seen = &mut self.seen.lock();
        let outcome = turn.and_then(|turn| turn.edit(change));
        let list = self.read_if_changed(seen);
        // In this order, so that a token that revokes itself still hears that it has.
        self.router.batch(|router, now| {
            router.handle(now, Input::Finished(call, outcome.as_ref().map(|()| result)));
            router.handle(now, Input::Tokens(list));
        });
    }
}

fn one_off_permit(token: &str) -> Option<Arc<Permit>> {
    // It is in the environment for `--connect`, and must keep its limits and be revocable.
    if token.starts_with(PREFIX) {
        tracing::info!(
            "{TOKEN_VARIABLE} holds a token from `token create`, which gains nothing by being there"
        );
        return None;
    }
    let scope = Scope { grants: vec![grant::ADMIN.to_owned()], ..Scope::default() };
    Some(Permit::new(Some(TOKEN_VARIABLE.to_owned()), None, Some(hash_token(token)), scope))
}

fn permit_of(StoredToken { id, sha256, info }: StoredToken) -> Arc<Permit> {
    let byte = |index: usize| u8::from_str_radix(sha256.get(2 * index..2 * index + 2)?, 16).ok();
    let hash = (0..32).map(byte).collect::<Option<Vec<_>>>().and_then(|bytes| bytes.try_into().ok());
    Permit::new(Some(info.name), Some(id), hash, info.scope)
}

/// The secret, and what is stored of it.
fn new_token(
    caller: &Caller,
    CreateToken { name, mut scope }: CreateToken,
) -> Result<(String, StoredToken), Error> {
    for path in scope.directories.iter_mut().flatten() {
        let resolution = resolution_of(&caller.directory().join(&path));
        *path = enter(caller, path, "directories", resolution)?.directory_str().to_owned();
    }
    let token = format!("{PREFIX}{}", random_hex::<24>()?);
    let created_at = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() * 1000);
    let (id, sha256) = (random_hex::<8>()?, hex(&hash_token(&token)));
    Ok((token, StoredToken { id, sha256, info: TokenInfo { name, created_at, scope } }))
}

fn add(tokens: &mut Vec<StoredToken>, token: StoredToken) -> Result<(), Error> {
    if tokens.iter().any(|other| other.info.name == token.info.name) {
        let problem =
            format!("there is already a token `{}`; revoke it, or choose another name", token.info.name);
        return Err(Error::new(ErrorCode::Conflict, problem));
    }
    tokens.push(token);
    Ok(())
}

fn remove(tokens: &mut Vec<StoredToken>, name: &str) -> Result<(), Error> {
    let Some(index) = tokens.iter().position(|token| token.info.name == name) else {
        let hint = did_you_mean(name, tokens.iter().map(|token| &*token.info.name));
        return Err(Error::new(ErrorCode::NotFound, format_args!("there is no token `{name:.64}`{hint}")));
    };
    tokens.remove(index);
    Ok(())
}

pub fn random_hex<const BYTES: usize>() -> Result<String, Error> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::new(ErrorCode::Failed, format_args!("there is no randomness: {error}")))?;
    Ok(hex(&bytes))
}
