//! The calls that have no outcome yet: where each came from, and what it is waiting for.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::host::Subscribe;
use hotplate_protocol::journal::AuditEntry;
use hotplate_protocol::link::{CREDIT_BATCH, Manifest};
use hotplate_protocol::request::RequestId;
use hotplate_protocol::restart::HostProcess;
use hotplate_protocol::{Caller, Error};
use rustc_hash::FxHashMap;

use crate::base::{CallId, Charge, ClientId, ENTRY_COST, GenerationId, PeerId, PluginRequest, Time};
use crate::boundary::{JobName, Permit, Posting};

/// Who gets a call's outcome.
#[derive(Clone)]
pub enum Origin {
    /// It has its own hold on the permit, because a call can outlast its connection.
    Client { client: ClientId, request: Option<RequestId>, permit: Option<Arc<Permit>> },
    /// `is_relayed`: the plugin made it for someone outside.
    Plugin { request: PluginRequest, is_relayed: bool },
    /// The host itself, asking a hook about that call.
    Hook(CallId),
    /// Another host, under its own `id`. It says whether the call came from outside, or which plugin made it.
    Peer { peer: PeerId, id: u64, is_from_outside: bool, maker: Option<Arc<str>> },
    /// The host itself, which wants no outcome.
    Host,
}

impl Origin {
    pub fn plugin(request: PluginRequest) -> Self {
        Self::Plugin { request, is_relayed: false }
    }

    /// Whether it may reach no more than a client's call.
    pub fn is_from_outside(&self) -> bool {
        matches!(
            self,
            Self::Client { .. }
                | Self::Plugin { is_relayed: true, .. }
                | Self::Peer { is_from_outside: true, .. }
        )
    }

    pub fn client(&self) -> Option<ClientId> {
        if let Self::Client { client, .. } = self { Some(*client) } else { None }
    }

    pub fn request_id(&self) -> Option<&RequestId> {
        if let Self::Client { request, .. } = self { request.as_ref() } else { None }
    }

    pub fn permit(&self) -> Option<&Permit> {
        if let Self::Client { permit, .. } = self { permit.as_deref() } else { None }
    }
}

/// A path to resolve, as its caller wrote it.
pub struct Lookup {
    pub path: String,
    pub purpose: LookupPurpose,
}

pub enum LookupPurpose {
    /// The call runs there.
    Move,
    /// The call runs where its token put it, provided that this has not become a way out of the token's bounds.
    Check,
    Subscription(Subscribe),
    /// A plugin has asked for the moved caller.
    Answer,
}

pub enum Wait {
    /// For earlier calls of its connection to get their directories. It may then need one itself.
    Arrival(Option<Lookup>),
    Directory(Lookup),
    /// For the ordered calls ahead of it on its connection.
    Turn,
    /// For the tokens to be read again.
    Tokens,
    Hooks,
    /// For the schemas of plugins that started out asleep.
    Schemas,
    /// For this plugin to start, or to catch up.
    Plugin(Arc<str>),
    /// For another plugin to take the command, which its own has just dropped.
    NewOwner,
    /// For the store to say which host runs the job that it is about.
    JobOwner,
    /// For a new host to migrate the store and take over.
    Migration,
}

/// What follows another host's answer.
pub enum Sequel {
    /// It is the call's outcome.
    Outcome,
    /// The outcome is this one, which has waited for the events that were published before it.
    Finish(Result<Vec<u8>, Error>),
    /// This host has taken over.
    Restarted(HostProcess),
    /// It is from the head's memory.
    Keys(PluginRequest, Arc<Manifest>),
    /// If the neighbour does not have the job, this is posted again, or else fails with `conflict`.
    Retry { posting: Posting, body: Vec<u8>, conflict: Error },
    /// This link to a new head may now be written to.
    Resume(PeerId),
    /// This host now has the events that its predecessor keeps.
    CaughtUp,
    /// It lists the clients that a replaced host must keep.
    Leave,
}

/// What a call needs in order to go on later.
pub struct Held {
    pub wait: Wait,
    pub caller: Caller,
    pub data: Vec<u8>,
    charge: Charge,
}

impl Held {
    pub fn new(wait: Wait, caller: &Caller, data: &[u8], charge: Charge) -> Box<Self> {
        Box::new(Self { wait, caller: caller.clone(), data: data.to_vec(), charge })
    }
}

pub enum CallState {
    /// The host itself is working on it.
    Host,
    Held(Box<Held>),
    /// A `TryPlugin`, which lasts until it is ended or replaced.
    Trial,
    /// It ends when the run of that job does.
    Watching(Box<JobName>),
    /// That host owes it an outcome.
    Forwarded(PeerId, Box<Sequel>),
    /// That generation owes it an outcome, and holds this many bytes for it.
    Serving {
        generation: GenerationId,
        bytes: usize,
    },
}

/// What the audit trail will say of a call.
pub struct Audited {
    /// Its `names` are from the data.
    pub entry: AuditEntry,
    pub fields: Vec<String>,
}

/// Only its table can change one.
pub struct Call {
    pub origin: Origin,
    pub command: Arc<str>,
    /// The call on whose behalf a plugin made this one.
    pub parent: Option<CallId>,
    pub state: CallState,
    pub opened: Time,
    pub audited: Option<Box<Audited>>,
    /// When it times out, and how long it was given.
    deadline: Option<(Time, Duration)>,
    /// Progress that has been passed to a client, and for which the callee has had no credit yet. For a plugin that
    /// follows a job, the progress that it has not taken yet.
    progress_owed: usize,
    /// How often it has been passed to a neighbour.
    tries: u8,
}

impl Call {
    pub fn server(&self) -> Option<GenerationId> {
        if let CallState::Serving { generation, .. } = self.state { Some(generation) } else { None }
    }

    pub fn forwarded_to(&self) -> Option<PeerId> {
        if let CallState::Forwarded(peer, _) = self.state { Some(peer) } else { None }
    }

    pub fn held(&self) -> Option<&Held> {
        if let CallState::Held(held) = &self.state { Some(held) } else { None }
    }

    /// A call that is routed again after waiting for its plugin keeps the time-out that it had.
    fn start_timeout(&mut self, now: Time, timeout: Option<Duration>) {
        self.deadline = self.deadline.or(timeout.map(|timeout| (now + timeout, timeout)));
    }
}

/// Mail that awaits an answer, questions and plugins' look-ups are calls too.
#[derive(Default)]
pub struct Calls(FxHashMap<CallId, Call>);

impl Calls {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, id: CallId) -> Option<&Call> {
        self.0.get(&id)
    }

    pub fn open(&mut self, id: CallId, origin: Origin, command: Arc<str>, parent: Option<CallId>, now: Time) {
        let state = CallState::Host;
        self.0.insert(
            id,
            Call {
                origin,
                command,
                parent,
                state,
                opened: now,
                audited: None,
                deadline: None,
                progress_owed: 0,
                tries: 0,
            },
        );
    }

    pub fn set_audited(&mut self, id: CallId, audited: Audited) {
        self.0.entry(id).and_modify(|call| call.audited = Some(Box::new(audited)));
    }

    /// Only the first to close a call gets it, which is what gives it one outcome.
    pub fn close(&mut self, id: CallId) -> Option<Call> {
        self.0.remove(&id)
    }

    /// Returns false if the call has ended.
    pub fn set_state(&mut self, id: CallId, state: CallState, now: Time, timeout: Option<Duration>) -> bool {
        let Some(call) = self.0.get_mut(&id) else { return false };
        call.state = state;
        call.start_timeout(now, timeout);
        true
    }

    pub fn hold(&mut self, id: CallId, held: Box<Held>) {
        self.set_state(id, CallState::Held(held), Time::default(), None);
    }

    /// Takes what a call has been holding, if `is_over` says so of its wait.
    pub fn release(&mut self, id: CallId, is_over: impl FnOnce(&Wait) -> bool) -> Option<Box<Held>> {
        let call = self.0.get_mut(&id).filter(|call| call.held().is_some_and(|held| is_over(&held.wait)))?;
        let CallState::Held(held) = std::mem::replace(&mut call.state, CallState::Host) else { return None };
        // Any other wait had a time-out of its own.
        if !matches!(held.wait, Wait::Plugin(_) | Wait::NewOwner) {
            call.deadline = None;
        }
        Some(held)
    }

    /// Takes what is to follow the answer of `peer`, if that owes the call one.
    pub fn take_sequel(&mut self, id: CallId, peer: PeerId) -> Option<Sequel> {
        let call = self.0.get_mut(&id).filter(|call| call.forwarded_to() == Some(peer))?;
        let CallState::Forwarded(_, sequel) = std::mem::replace(&mut call.state, CallState::Host) else {
            return None;
        };
        Some(*sequel)
    }

    /// Returns how many there have been.
    pub fn count_try(&mut self, id: CallId) -> u8 {
        self.0.get_mut(&id).map_or(u8::MAX, |call| {
            call.tries += 1;
            call.tries
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (CallId, &Call)> {
        self.0.iter().map(|(&id, call)| (id, call))
    }

    /// Makes a held call into another.
    pub fn rewrite(&mut self, id: CallId, command: Arc<str>, data: &[u8]) {
        if let Some(Call { command: own, state: CallState::Held(held), .. }) = self.0.get_mut(&id) {
            (*own, held.data) = (command, data.to_vec());
            held.charge.set(data.len() + ENTRY_COST);
        }
    }

    /// Returns how much is now owed.
    pub fn owe_progress(&mut self, id: CallId, bytes: usize) -> usize {
        self.0.get_mut(&id).map_or(0, |call| {
            call.progress_owed += bytes;
            call.progress_owed
        })
    }

    pub fn repay_progress(&mut self, id: CallId, bytes: usize) {
        self.0.entry(id).and_modify(|call| call.progress_owed = call.progress_owed.saturating_sub(bytes));
    }

    /// The credit that the callee is due, once that is worth a message.
    pub fn take_progress_owed(&mut self, id: CallId) -> Option<usize> {
        let call = self.0.get_mut(&id).filter(|call| call.progress_owed >= CREDIT_BATCH)?;
        Some(std::mem::take(&mut call.progress_owed))
    }

    /// The call, if `generation` is the one that owes it an outcome.
    pub fn served(&self, id: CallId, generation: GenerationId) -> Option<&Call> {
        self.get(id).filter(|call| call.server() == Some(generation))
    }

    /// Oldest first.
    pub fn select(&self, is_wanted: impl Fn(&Call) -> bool) -> Vec<CallId> {
        let mut ids: Vec<_> = self.0.iter().filter(|(_, call)| is_wanted(call)).map(|(&id, _)| id).collect();
        ids.sort_unstable();
        ids
    }

    /// With how long each was given.
    pub fn overdue(&self, now: Time) -> Vec<(CallId, Duration)> {
        let overdue = |(&id, call): (&CallId, &Call)| {
            call.deadline.filter(|(deadline, _)| *deadline <= now).map(|(_, allowed)| (id, allowed))
        };
        self.0.iter().filter_map(overdue).collect()
    }

    /// Gives each call that `generation` serves all its time again.
    pub fn restart_timeouts(&mut self, generation: GenerationId, now: Time) {
        for call in self.0.values_mut().filter(|call| call.server() == Some(generation)) {
            call.deadline = call.deadline.map(|(_, allowed)| (now + allowed, allowed));
        }
    }

    /// The commands of this call and of those that led to it, innermost first.
    pub fn chain(&self, id: CallId) -> impl Iterator<Item = &str> {
        std::iter::successors(self.get(id), |call| self.get(call.parent?)).map(|call| &*call.command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Budget;

    const SECOND: Duration = Duration::from_secs(1);

    fn held_for_a_second(wait: Wait, budget: &Budget) -> (Calls, CallId) {
        let (mut calls, id) = (Calls::default(), 1.into());
        calls.open(id, Origin::Hook(0.into()), "Echo".into(), None, Time::default());
        let held = Held::new(wait, &Caller::new(None, "/".into(), false), b"{}", budget.charge(2));
        calls.set_state(id, CallState::Held(held), Time::default(), Some(SECOND));
        (calls, id)
    }

    #[test]
    fn time_spent_waiting_for_a_plugin_counts_against_the_call_and_other_waits_do_not() {
        for (wait, is_overdue) in [(Wait::Plugin("echo".into()), true), (Wait::Tokens, false)] {
            let (mut calls, id) = held_for_a_second(wait, &Budget::default());
            calls.release(id, |_| true).unwrap();
            calls.set_state(id, CallState::Host, Time(SECOND / 2), Some(SECOND));
            assert_eq!(!calls.overdue(Time(SECOND)).is_empty(), is_overdue);
        }
    }

    #[test]
    fn a_held_call_is_charged_as_it_stands_until_it_closes_once() {
        let budget = Budget::default();
        let (mut calls, id) = held_for_a_second(Wait::Hooks, &budget);
        assert!(calls.release(id, |wait| matches!(wait, Wait::Turn)).is_none());
        calls.rewrite(id, "Other".into(), b"[1,2]");
        assert_eq!((budget.used(), calls.chain(id).collect()), (5 + ENTRY_COST, vec!["Other"]));
        assert!(calls.close(id).is_some() && calls.close(id).is_none());
        assert_eq!(budget.used(), 0);
    }
}
