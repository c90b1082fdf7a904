//! One load of a plugin, as the state sees it: what it owes, whether it is alive, and when it may go.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::host::{PluginInfo, PluginState};
use hotplate_protocol::link::{self, CallHead, Consumed, Kind, LostJob, Manifest};
use hotplate_protocol::{Caller, Error, ErrorCode};
use rustc_hash::FxHashMap;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::budget::{Budget, Charge};
use crate::bus::Feed;
use crate::children::Child;
use crate::engine::TICK;
use crate::jobs::JobName;
use crate::router::ENTRY_COST;
use crate::state::{State, to_json};

const BETWEEN_PINGS: Duration = Duration::from_millis(500);

/// Messages waiting for a generation's link. Every kind is bounded by credit or by what was asked for.
#[derive(Default)]
pub struct LinkOutbox {
    bytes: Vec<u8>,
    pub(super) filled: Arc<Notify>,
}

impl LinkOutbox {
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>) -> usize) -> usize {
        if self.bytes.is_empty() {
            self.filled.notify_one();
        }
        write(&mut self.bytes)
    }

    pub fn signal(&mut self, kind: Kind, id: u64) {
        self.push(|out| link::write_bare(out, kind, id, b""));
    }

    /// Exchanges what is waiting for an empty buffer.
    pub(super) fn swap(&mut self, empty: &mut Vec<u8>) {
        std::mem::swap(&mut self.bytes, empty);
    }
}

/// A lost job, kept until a generation has handled it.
pub(super) struct Loss {
    pub job: LostJob,
    /// How many generations have died while it was the one that they had to handle next.
    pub deaths: u8,
}

/// Dropping a generation closes its link and ends its children.
pub struct Generation {
    pub id: u64,
    pub plugin: Arc<str>,
    pub info: PluginInfo,
    pub manifest: Arc<Manifest>,
    pub outbox: LinkOutbox,
    pub calls_unacknowledged: usize,
    pub calls_serving: usize,
    /// These four are keyed by the id under which the generation knows each thing.
    pub calls_made: FxHashMap<u64, u64>,
    pub children: FxHashMap<u64, Child>,
    pub jobs: FxHashMap<u64, JobName>,
    pub(super) feeds: FxHashMap<u64, Feed>,
    /// Lost jobs that it has been told of and has not handled yet, oldest first.
    pub(super) losses: VecDeque<Loss>,
    pub(super) sends_consumed: Consumed,
    /// The id of the latest `Retire` or `Stop`, until the generation echoes it.
    pub(super) awaited_echo: Option<u64>,
    /// The latest call's command and caller, and their JSON. Calls mostly come in runs that share it.
    last_head: Option<(Arc<str>, Caller, Vec<u8>)>,
    requests: Budget,
    pinged: bool,
    /// Counted in ticks of the clock, so that a host that was itself suspended blames no plugin.
    since_pong: Duration,
    _open: DropGuard,
}

impl Generation {
    pub(super) fn new(id: u64, info: PluginInfo, manifest: Arc<Manifest>, closed: CancellationToken) -> Self {
        Self {
            id,
            plugin: info.name.as_str().into(),
            info,
            manifest,
            outbox: LinkOutbox::default(),
            calls_unacknowledged: 0,
            calls_serving: 0,
            calls_made: FxHashMap::default(),
            children: FxHashMap::default(),
            jobs: FxHashMap::default(),
            feeds: FxHashMap::default(),
            losses: VecDeque::new(),
            sends_consumed: Consumed::default(),
            awaited_echo: None,
            last_head: None,
            requests: Budget::default(),
            pinged: false,
            since_pong: Duration::ZERO,
            _open: closed.drop_guard(),
        }
    }

    pub fn send_call(&mut self, id: u64, command: &Arc<str>, caller: &Caller, data: &[u8]) {
        self.last_head
            .take_if(|(last_command, last_caller, _)| last_command != command || last_caller != caller);
        let (_, _, head) = self.last_head.get_or_insert_with(|| {
            let head = CallHead {
                command: (**command).into(),
                caller: Cow::Borrowed(caller),
                parent: None,
                relayed: false,
            };
            (command.clone(), caller.clone(), to_json(&head))
        });
        self.calls_unacknowledged += self.outbox.push(|out| link::write_raw(out, Kind::Call, id, head, data));
    }

    /// Counts a request that the host will hold for a while, or refuses it.
    pub fn charge_request(&self, bytes: usize, limit: usize) -> Result<Charge, Error> {
        if self.requests.used() >= limit {
            let problem = format!(
                "the plugin `{}` has too many unfinished requests (limits.plugin_queue)",
                self.plugin
            );
            return Err(Error::new(ErrorCode::Overloaded, problem));
        }
        Ok(self.requests.charge(bytes + ENTRY_COST))
    }

    pub fn ping(&mut self) {
        if !std::mem::replace(&mut self.pinged, true) {
            self.since_pong = Duration::ZERO;
            self.outbox.signal(Kind::Ping, 0);
        }
    }

    pub(super) fn pong(&mut self) {
        (self.pinged, self.since_pong) = (false, Duration::ZERO);
    }

    /// Sends `Retire` or `Stop`, which the generation echoes once it has handled all that came before.
    pub(super) fn wind_down(&mut self, kind: Kind) {
        self.awaited_echo = Some(kind as u64);
        self.outbox.signal(kind, kind as u64);
    }

    fn is_idle(&self) -> bool {
        self.calls_serving == 0 && self.jobs.is_empty() && self.awaited_echo.is_none()
    }
}

impl State {
    /// Answers a generation's request `id`.
    pub fn answer(&mut self, generation: u64, id: u64, outcome: Result<&[u8], &Error>) {
        if let Some(generation) = self.plugins.generations.get_mut(&generation) {
            generation.outbox.push(|out| link::write_outcome(out, id, outcome));
        }
    }

    pub fn call_served(&mut self, generation: u64) {
        if let Some(server) = self.plugins.generations.get_mut(&generation) {
            server.calls_serving -= 1;
            self.close_if_drained(generation);
        }
    }

    pub fn close_if_drained(&mut self, id: u64) {
        let drained =
            |generation: &Generation| generation.info.state == PluginState::Draining && generation.is_idle();
        if self.plugins.generations.get(&id).is_some_and(drained) {
            self.remove_generation(id, &Error::new(ErrorCode::Unavailable, "the generation has retired"));
        }
    }

    /// Called every tick. Pings the generations that have work, ends those that do not answer, and
    /// returns whether any needs watching further.
    pub fn watch_generations(&mut self) -> bool {
        let limit = self.limits().plugin_unresponsive;
        let (mut watching, mut stuck) = (false, Vec::new());
        for generation in self
            .plugins
            .generations
            .values_mut()
            .filter(|generation| generation.pinged || !generation.is_idle())
        {
            watching = true;
            generation.since_pong += TICK;
            if generation.pinged && generation.since_pong > limit {
                stuck.push(generation.id);
            } else if generation.since_pong >= BETWEEN_PINGS {
                generation.ping();
            }
        }
        let waited = humantime::format_duration(limit);
        for id in stuck {
            self.generation_died(
                id,
                &format!("kept its thread busy for {waited} (limits.plugin_unresponsive)"),
            );
        }
        watching
    }

    pub fn ask_plugins_to_stop(&mut self) {
        self.plugins.generations.values_mut().for_each(|generation| generation.wind_down(Kind::Stop));
        self.busy.notify_one();
        let restarting =
            self.plugins.slots.iter().filter(|(_, slot)| slot.info.state == PluginState::Restarting);
        for plugin in restarting.map(|(plugin, _)| plugin.clone()).collect::<Vec<_>>() {
            self.give_up_waiting(&plugin);
        }
    }

    pub fn plugins_have_stopped(&self) -> bool {
        self.jobs.is_empty() && self.plugins.generations.values().all(Generation::is_idle)
    }

    pub fn close_plugins(&mut self) {
        let stopped = Error::new(ErrorCode::Unavailable, "the host stopped before this call finished");
        self.complete_trials();
        // Newest first, so that failing an ordered call does not start the next.
        self.calls.ids().into_iter().rev().for_each(|call| self.finish_call(call, Err(&stopped)));
        self.plugins.generations.clear();
    }
}
