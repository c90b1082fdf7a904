//! The calls that have no outcome yet: where each came from, and where it is now.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hotplate_protocol::Caller;
use hotplate_protocol::request::RequestId;
use rustc_hash::FxHashMap;

use super::hooks;
use crate::budget::Charge;

/// What a waiting call costs besides its data, so that empty ones cannot pile up for ever.
pub const ENTRY_COST: usize = 256;
/// A name is echoed in errors and logs, and no real one is near this long.
const LONGEST_NAME: usize = 200;

pub fn kept_name(command: &str) -> Arc<str> {
    command[..command.floor_char_boundary(LONGEST_NAME)].into()
}

/// Who gets a call's outcome.
#[derive(Clone)]
pub enum Origin {
    Client {
        client: u64,
        request: Option<RequestId>,
    },
    Plugin {
        generation: u64,
        id: u64,
    },
    /// The host itself, putting `call` to a hook.
    Hook {
        call: u64,
    },
}

impl Origin {
    pub(super) fn client(&self) -> Option<u64> {
        if let Self::Client { client, .. } = self { Some(*client) } else { None }
    }
}

/// What a call needs in order to start later.
pub struct Held {
    pub caller: Caller,
    pub data: Vec<u8>,
}

pub(super) enum Place {
    /// Being worked on by the host itself.
    Host,
    /// Behind an ordered call of its connection.
    Lane(Held),
    /// Being checked by hooks.
    Hooks(Box<hooks::Screening>),
    /// Waiting for its plugin to restart or to catch up.
    Queue { held: Held, _charge: Charge },
    /// A `TryPlugin`, which lasts until it is ended or replaced.
    Trial,
    /// With this generation.
    Serving(u64),
}

pub(super) struct Call {
    pub origin: Origin,
    pub command: Arc<str>,
    /// The call on whose behalf a plugin made this one.
    pub parent: Option<u64>,
    /// A plugin made it for someone outside.
    pub is_relayed: bool,
    pub place: Place,
    pub opened: Instant,
    /// In its connection's lane, or for hooks, which its time-out does not cover.
    pub has_waited: bool,
    pub deadline: Option<(Instant, Duration)>,
    /// Progress that has been passed to a client, and for which the callee has had no credit yet.
    pub progress_owed: usize,
}

/// Mail that awaits an answer and questions are calls too.
#[derive(Default)]
pub struct Calls(pub(super) FxHashMap<u64, Call>);

impl Calls {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn request_id(&self, id: u64) -> Option<&RequestId> {
        match &self.0.get(&id)?.origin {
            Origin::Client { request, .. } => request.as_ref(),
            _ => None,
        }
    }

    pub fn client_of(&self, id: u64) -> Option<u64> {
        self.0.get(&id)?.origin.client()
    }

    pub fn mark_relayed(&mut self, id: u64) {
        self.0.entry(id).and_modify(|call| call.is_relayed = true);
    }

    pub fn is_trial(&self, id: u64) -> bool {
        self.0.get(&id).is_some_and(|call| matches!(call.place, Place::Trial))
    }

    pub fn take_held(&mut self, id: u64) -> Option<Held> {
        let place = &mut self.0.get_mut(&id)?.place;
        match std::mem::replace(place, Place::Host) {
            Place::Lane(held) | Place::Queue { held, .. } => Some(held),
            other => {
                *place = other;
                None
            }
        }
    }

    pub fn is_served_by(&self, id: u64, generation: u64) -> bool {
        self.0
            .get(&id)
            .is_some_and(|call| matches!(call.place, Place::Serving(server) if server == generation))
    }

    /// Oldest first.
    pub fn served_by(&self, generation: u64) -> Vec<u64> {
        let mut ids = self.ids();
        ids.retain(|&id| self.is_served_by(id, generation));
        ids
    }

    /// Oldest first.
    pub fn ids(&self) -> Vec<u64> {
        let mut ids: Vec<u64> = self.0.keys().copied().collect();
        ids.sort_unstable();
        ids
    }

    /// The commands of this call and of those that led to it, innermost first.
    pub(super) fn chain(&self, id: u64) -> impl Iterator<Item = &str> {
        std::iter::successors(self.0.get(&id), |call| self.0.get(&call.parent?)).map(|call| &*call.command)
    }
}
