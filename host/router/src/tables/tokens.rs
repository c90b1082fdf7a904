//! The tokens that are valid now, and the calls that wait for them to be read again.

use std::collections::BTreeSet;
use std::sync::Arc;

use hotplate_protocol::{Access, Error, ErrorCode};

use crate::base::CallId;
use crate::boundary::{Permit, TokenList, hash_token};

#[derive(Default)]
pub struct Tokens {
    list: TokenList,
    waiting: BTreeSet<CallId>,
    is_being_read: bool,
}

impl Tokens {
    pub fn replace(&mut self, list: TokenList) {
        self.list = list;
    }

    pub fn is_empty(&self) -> bool {
        self.list.valid.is_empty()
    }

    /// Every entry is compared, so the time taken says nothing of which one matched.
    pub fn find(&self, token: &str) -> Option<Arc<Permit>> {
        let hash = hash_token(token);
        self.list
            .valid
            .iter()
            .fold(None, |found, permit| if permit.has_hash(&hash) { Some(permit) } else { found })
            .cloned()
    }

    pub fn permit_of(&self, access: &Access) -> Option<&Permit> {
        self.list
            .valid
            .iter()
            .map(|permit| &**permit)
            .find(|permit| access.id.is_some() && permit.access.id == access.id)
    }

    pub fn check_valid(&self, access: &Access) -> Result<(), Error> {
        if access.id.is_none() || self.list.valid.iter().any(|permit| permit.access.id == access.id) {
            return Ok(());
        }
        let token = access.token.as_deref().unwrap_or_default();
        Err(if self.list.is_incomplete {
            Error::new(
                ErrorCode::Unavailable,
                format_args!("the token `{token}` cannot be checked: tokens.json cannot be read"),
            )
        } else {
            Error::new(ErrorCode::Unauthenticated, format_args!("the token `{token}` has been revoked"))
        })
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Returns whether the shell must be asked to read them.
    pub fn add_waiting(&mut self, call: CallId) -> bool {
        self.waiting.insert(call);
        !std::mem::replace(&mut self.is_being_read, true)
    }

    pub fn remove_waiting(&mut self, call: CallId) {
        self.waiting.remove(&call);
    }

    /// They have been read. Oldest first.
    pub fn take_waiting(&mut self) -> impl Iterator<Item = CallId> + use<> {
        self.is_being_read = false;
        std::mem::take(&mut self.waiting).into_iter()
    }
}

#[test]
fn a_stored_caller_is_refused_once_its_token_has_gone_even_if_the_name_is_used_again() {
    let permit =
        |id: &str| Permit::new(Some("ci".into()), Some(id.into()), Some(hash_token(id)), Default::default());
    let (mut tokens, old) = (Tokens::default(), permit("old"));
    tokens.replace(TokenList { valid: vec![old.clone()], is_incomplete: false });
    assert!(tokens.find("old").is_some() && tokens.check_valid(&old.access).is_ok());
    for (is_incomplete, code) in [(false, ErrorCode::Unauthenticated), (true, ErrorCode::Unavailable)] {
        tokens.replace(TokenList { valid: vec![permit("new")], is_incomplete });
        assert_eq!(
            (tokens.find("old").is_none(), tokens.check_valid(&old.access).unwrap_err().code),
            (true, code)
        );
    }
    assert_eq!([1, 2].map(|call| tokens.add_waiting(call.into())), [true, false]);
}
