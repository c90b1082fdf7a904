//! `CreateToken`, `ListTokens` and `RevokeToken`.

use std::time::SystemTime;

use hotplate_protocol::access::{CreateToken, NewToken, RevokeToken, TOKEN_VARIABLE, TokenInfo};
use hotplate_protocol::{Caller, Error, ErrorCode, did_you_mean};

use super::token_file::{StoredToken, TokenFile};
use super::tokens::{PREFIX, hash};
use crate::bus::Filter;
use crate::lock_file::hex;
use crate::router;
use crate::state::{State, to_json};

impl State {
    pub fn create_token(&mut self, call: u64, caller: &Caller, request: CreateToken) -> Result<(), Error> {
        let CreateToken { name, mut scope } = request;
        let is_word = |word: &str| {
            (1..=64).contains(&word.len())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c))
        };
        if !is_word(&name) || name == TOKEN_VARIABLE {
            return Err(Error::invalid("name", "use 1 to 64 letters, digits and . _ - @"));
        }
        if !scope.grants.iter().all(|grant| is_word(grant)) {
            return Err(Error::invalid("grants", "each is one word, such as shell"));
        }
        for (field, globs) in [("commands", &scope.commands), ("events", &scope.events)] {
            Filter::check_globs(field, globs.as_deref().unwrap_or_default())?;
        }
        if scope
            .directories
            .as_ref()
            .is_some_and(|paths| paths.is_empty() || paths.iter().any(String::is_empty))
        {
            return Err(Error::invalid("directories", "name at least one, or leave this out"));
        }
        for path in scope.directories.iter_mut().flatten() {
            *path = router::enter(caller, path, "directories")?.directory_str().to_owned();
        }
        let token = format!("{PREFIX}{}", random_hex::<24>()?);
        let created_at = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() * 1000);
        let stored = StoredToken {
            id: random_hex::<8>()?,
            sha256: hex(&hash(&token)),
            info: TokenInfo { name, created_at, scope },
        };
        self.with_token_file(call, move |file| {
            file.edit(|tokens| {
                if tokens.iter().any(|other| other.info.name == stored.info.name) {
                    let problem = format!(
                        "there is already a token `{}`; revoke it, or choose another name",
                        stored.info.name
                    );
                    return Err(Error::new(ErrorCode::Conflict, problem));
                }
                tokens.push(stored);
                Ok(())
            })?;
            Ok(to_json(&NewToken { token }))
        });
        Ok(())
    }

    pub fn list_tokens(&mut self, call: u64) {
        self.with_token_file(call, |file| {
            Ok(to_json(&Vec::from_iter(file.read()?.into_iter().map(|token| token.info))))
        });
    }

    pub fn revoke_token(&mut self, call: u64, RevokeToken { name }: RevokeToken) {
        self.with_token_file(call, move |file| {
            file.edit(|tokens| match tokens.iter().position(|token| token.info.name == name) {
                Some(place) => Ok(_ = tokens.remove(place)),
                None => {
                    let hint = did_you_mean(&name, tokens.iter().map(|token| &*token.info.name));
                    Err(Error::new(ErrorCode::NotFound, format_args!("there is no token `{name:.64}`{hint}")))
                }
            })?;
            Ok(to_json(&()))
        });
    }

    fn with_token_file(
        &self,
        call: u64,
        work: impl FnOnce(&TokenFile) -> Result<Vec<u8>, Error> + Send + 'static,
    ) {
        let (file, host) = (self.tokens.file.clone(), self.host.clone());
        tokio::spawn(async move {
            let outcome = tokio::task::spawn_blocking(move || work(&file)).await;
            let outcome = outcome.unwrap_or_else(|error| Err(Error::new(ErrorCode::Failed, error)));
            if let Some(host) = host.upgrade() {
                // In this order, so that a token that revokes itself still hears that it has.
                let mut state = host.lock();
                state.tokens.refresh();
                state.finish_call(call, outcome.as_deref());
                state.enforce_tokens();
            }
        });
    }
}

pub fn random_hex<const BYTES: usize>() -> Result<String, Error> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::new(ErrorCode::Failed, format_args!("there is no randomness: {error}")))?;
    Ok(hex(&bytes))
}
