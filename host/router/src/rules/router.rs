//! The one value that holds everything the host routes by.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use hotplate_protocol::{Error, ErrorCode};
use rustc_hash::FxHashMap;

use crate::base::{Budget, Charge, ClientId, Ids, Limits, PluginRequest, Time};
use crate::boundary::{Concern, Effect, HostSettings, Identity};
use crate::tables::audited::AuditedCommands;
use crate::tables::calls::Calls;
use crate::tables::children::Children;
use crate::tables::clients::Clients;
use crate::tables::generations::Generations;
use crate::tables::hooks::Hooks;
use crate::tables::jobs::Jobs;
use crate::tables::memory::Memory;
use crate::tables::peers::Peers;
use crate::tables::plugins::Plugins;
use crate::tables::ring::Ring;
use crate::tables::routes::Routes;
use crate::tables::store_requests::StoreRequests;
use crate::tables::succession::Succession;
use crate::tables::supervisor::Supervisor;
use crate::tables::tallies::Tallies;
use crate::tables::timetable::Timetable;
use crate::tables::tokens::Tokens;
use crate::tables::trials::Trials;

/// Work that a rule leaves until the input has been handled. Done at once, it would start one call in the middle of
/// ending another, and recurse as deep as a queue is long.
pub(super) enum Deferred {
    /// Start the calls of a connection whose turn has come.
    AdvanceClient(ClientId),
    /// Route the calls of a connection that hooks have passed.
    ReleaseScreened(ClientId),
    DrainQueue(Arc<str>),
    Supervise(Arc<str>),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum HostPhase {
    Booting,
    Serving,
    Stopping,
    /// No plugin is left, or will be.
    Closed,
    /// Connections and links close once their output has been written.
    Gone,
}

/// Give it inputs with [`Router::handle`], and then perform what [`Router::take_effects`] returns. No method waits, so a
/// swap of generations or a "deliver, or else start" is one step.
pub struct Router {
    pub(super) identity: Arc<Identity>,
    pub(super) phase: HostPhase,
    /// The time of the input that is being handled.
    pub(super) now: Time,
    pub(super) ids: Ids,

    pub(super) clients: Clients,
    pub(super) calls: Calls,
    pub(super) hooks: Hooks,
    pub(super) tokens: Tokens,
    pub(super) routes: Routes,
    pub(super) ring: Ring,
    pub(super) plugins: Plugins,
    pub(super) generations: Generations,
    pub(super) supervisors: BTreeMap<Arc<str>, Supervisor>,
    pub(super) trials: Trials,
    pub(super) jobs: Jobs,
    pub(super) timetable: Timetable,
    pub(super) children: Children,
    pub(super) memories: FxHashMap<Arc<str>, Memory>,
    pub(super) store_requests: StoreRequests,
    pub(super) tallies: Tallies,
    pub(super) audited: AuditedCommands,
    pub(super) peers: Peers,
    pub(super) succession: Succession,
    /// Clients that have come from a replaced host and await their connections, each with what was read of it there.
    pub(super) adopted: Vec<(ClientId, Vec<u8>)>,

    /// The requests that wait for the shell's loader, its token file and its journals.
    pub(super) loads: Budget,
    pub(super) token_edits: Budget,
    pub(super) journal_reads: Budget,
    pub(super) settings: HostSettings,
    pub(super) problems: BTreeMap<Concern, String>,
    pub(super) log_lines_dropped: u64,

    /// The latest `Effect::WakeAt`, until that time has come.
    pub(super) alarm: Option<Time>,
    pub(super) next_release_retry: Time,
    pub(super) last_published: Time,
    pub(super) deferred: VecDeque<Deferred>,
    pub(super) effects: Vec<Effect>,
}

pub(super) fn host_is_stopping() -> Error {
    Error::new(ErrorCode::Unavailable, "the host is stopping")
}

impl Router {
    pub fn new(identity: Arc<Identity>) -> Self {
        Self {
            phase: HostPhase::Booting,
            now: Time::default(),
            ids: Ids::default(),
            clients: Clients::new(&identity.limits),
            calls: Calls::default(),
            hooks: Hooks::default(),
            tokens: Tokens::default(),
            routes: Routes::default(),
            ring: Ring::new(identity.limits.event_ring),
            plugins: Plugins::default(),
            generations: Generations::default(),
            supervisors: BTreeMap::new(),
            trials: Trials::default(),
            jobs: Jobs::default(),
            timetable: Timetable::new(identity.is_test),
            children: Children::default(),
            memories: FxHashMap::default(),
            store_requests: StoreRequests::default(),
            tallies: Tallies::default(),
            audited: AuditedCommands::default(),
            peers: Peers::default(),
            succession: Succession::default(),
            adopted: Vec::new(),
            loads: Budget::default(),
            token_edits: Budget::default(),
            journal_reads: Budget::default(),
            settings: HostSettings::default(),
            problems: BTreeMap::new(),
            log_lines_dropped: 0,
            alarm: None,
            next_release_retry: Time::default(),
            last_published: Time::default(),
            deferred: VecDeque::new(),
            effects: Vec::new(),
            identity,
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.phase >= HostPhase::Stopping
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.identity.limits
    }

    pub(super) fn defer(&mut self, work: Deferred) {
        self.deferred.push_back(work);
    }

    /// Answers a generation's call or request, unless that generation has gone.
    pub(super) fn answer(&mut self, request: PluginRequest, outcome: Result<&[u8], &Error>) {
        if let Some(generation) = self.generations.get_mut(request.generation) {
            generation.answer(request.id, outcome);
        }
    }

    /// Counts the bytes of a request that the host will hold for a while, or refuses it.
    pub(super) fn charge_request(&self, request: PluginRequest, bytes: usize) -> Result<Charge, Error> {
        let generation = self.generations.get(request.generation).ok_or_else(host_is_stopping)?;
        generation.charge_request(bytes, self.limits().plugin_queue)
    }
}
