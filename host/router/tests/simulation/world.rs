//! The router with everything around it, and one step of that.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use hotplate_protocol::Caller;
use hotplate_router::{
    ClientId, Effect, GenerationId, HookSettings, HostSettings, Identity, Input, Limits, Router, Time,
};
use rustc_hash::FxHasher;
use serde_json::{Value, json};

use crate::checks::Ledger;
use crate::clients::Client;
use crate::plugins::{GUARD, PLUGINS, Sent, Worker};
use crate::shell::Shell;

const KIB: usize = 1024;
/// No call, result or event is longer than this.
pub const LARGEST_MESSAGE: usize = 401 * KIB;

pub struct World {
    pub rng: Rng,
    pub router: Router,
    pub identity: Arc<Identity>,
    pub now: Time,
    alarm: Option<Time>,
    pub clients: BTreeMap<ClientId, Client>,
    /// A subscriber to everything that reads at once, by which the checks know each event.
    pub witness: Option<ClientId>,
    pub workers: BTreeMap<GenerationId, Worker>,
    pub shell: Shell,
    pub ledger: Ledger,
    /// Nothing new begins and nothing more goes wrong.
    pub is_calm: bool,
    /// Unless the router ends them.
    pub jobs_never_end: bool,
    /// How often, in a thousand, each of these is chosen. Each seed has its own mix.
    edits: u32,
    faults: u32,
    large_messages: u32,
    last_serial: u64,
    pub counts: BTreeMap<String, u64>,
    digest: FxHasher,
    is_traced: bool,
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Only large messages fill a link's windows, and only small limits are reached without them.
        let is_heavy = seed.is_multiple_of(8);
        let mut size = |small: usize| if is_heavy { 2048 * KIB } else { small << rng.usize(0..6) };
        let count = |count| NonZeroUsize::new(count).unwrap();
        let limits = Limits {
            client_output: size(8 * KIB),
            all_clients: 2 * size(16 * KIB),
            event_ring: size(2 * KIB),
            plugin_queue: size(KIB),
            calls_in_flight: count(4 << rng.usize(0..4)),
            draining_generations: count(rng.usize(2..6)),
            call_depth: count(2),
            call_timeout: Duration::from_millis(rng.u64(200..2000)),
            plugin_start: Duration::from_secs(1),
            plugin_unresponsive: Duration::from_secs(1),
            plugin_idle: Duration::from_millis(rng.u64(1..200)),
            job_grace: Duration::from_millis(rng.u64(50..500)),
            ..Limits::default()
        };
        let identity = Arc::new(Identity {
            id: "host".into(),
            version: "1.0.0",
            pid: 2,
            parent_pid: 1,
            private: seed % 6 == 5,
            is_test: false,
            caller: Caller::new(None, "/work".into(), false),
            data_dir: String::new(),
            listeners: Vec::new(),
            limits,
        });
        let mut world = Self {
            router: Router::new(identity.clone()),
            identity,
            now: Time::default(),
            alarm: None,
            clients: BTreeMap::new(),
            witness: None,
            workers: BTreeMap::new(),
            shell: Shell::default(),
            ledger: Ledger::default(),
            is_calm: false,
            jobs_never_end: false,
            edits: rng.u32(2..60),
            faults: rng.u32(0..16),
            large_messages: if is_heavy { 120 } else { 0 },
            last_serial: 0,
            counts: BTreeMap::new(),
            digest: FxHasher::default(),
            is_traced,
            rng,
        };
        world.edit_hooks();
        world.tell_tokens();
        PLUGINS.into_iter().for_each(|plugin| world.offer_sound_build(plugin, false));
        world.give(Input::Booted);
        world
    }

    /// The guard checks the same commands, but each time as another hook.
    pub fn edit_hooks(&mut self) {
        let commands = vec!["*.Checked".into(), "*.Granted".into(), format!("none{}", self.rng.u32(..))];
        let hooks = vec![HookSettings { plugin: GUARD.into(), commands }];
        self.give(Input::Settings(Box::new(HostSettings { hooks, ..HostSettings::default() })));
    }

    pub fn step(&mut self) {
        self.count("step");
        if self.sometimes(self.faults) {
            match self.rng.u32(0..8) {
                0 => self.revoke_a_token(),
                1 | 2 => self.lose_a_connection(),
                _ => self.harm_a_worker(),
            }
        } else if self.sometimes(self.edits) {
            self.edit_a_plugin();
        } else {
            match self.rng.u32(0..100) {
                0..4 => self.pass_time(),
                4..28 => self.client_step(),
                28..48 => self.shell_step(),
                _ => self.worker_step(),
            }
        }
    }

    fn pass_time(&mut self) {
        self.now = self.now + Duration::from_millis(self.rng.u64(0..50));
        if self.alarm.take_if(|alarm| *alarm <= self.now).is_some() {
            self.give(Input::TimePassed);
        }
    }

    /// True that often in a thousand, until the calm.
    pub fn sometimes(&mut self, in_a_thousand: u32) -> bool {
        self.rng.u32(0..1000) < in_a_thousand && !self.is_calm
    }

    /// Whether something goes wrong here, as it does more often in a seed with many faults.
    pub fn goes_wrong(&mut self, fault: &str) -> bool {
        let does = self.sometimes(self.faults * 10);
        does.then(|| self.count(&format!("fault: {fault}"))).is_some()
    }

    pub fn has_large_messages(&self) -> bool {
        self.large_messages > 0
    }

    pub fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(Vec::from_iter(items))
    }

    /// The data of a call, letter or event. Its number `n` is what the checks know it by.
    pub fn new_data(&mut self) -> (u64, Value) {
        self.last_serial += 1;
        let length = if self.sometimes(self.large_messages) {
            self.rng.usize(100 * KIB..400 * KIB)
        } else {
            self.rng.usize(0..200)
        };
        (self.last_serial, json!({ "n": self.last_serial, "text": "x".repeat(length) }))
    }

    pub fn count(&mut self, what: &str) {
        match self.counts.get_mut(what) {
            Some(count) => *count += 1,
            None => _ = self.counts.insert(what.to_owned(), 1),
        }
    }

    /// Adds something that was said to the digest, and to the trace.
    pub fn note(&mut self, what: std::fmt::Arguments<'_>, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.digest.write(part));
        self.digest.write_u128(self.now.0.as_nanos());
        if self.is_traced {
            println!(
                "{:?} {what} {:.300}",
                self.now.0,
                String::from_utf8_lossy(&parts.concat()).replace("xxxx", "")
            );
        }
    }

    pub fn digest(&self) -> u64 {
        self.digest.finish()
    }

    pub fn give(&mut self, input: Input<'_>) {
        self.router.handle(self.now, input);
        self.take_effects();
    }

    /// Links are read at once, so that the checks see each message in the step that sent it. Workers and clients get to
    /// what is theirs in their own time.
    pub fn take_effects(&mut self) {
        let mut effects = Vec::new();
        loop {
            self.read_witness();
            self.router.take_effects(&mut effects);
            if effects.is_empty() {
                return self.check_after_input();
            }
            let mut sent = Vec::new();
            for effect in effects.drain(..) {
                match effect {
                    Effect::WakeAt(time) => self.alarm = Some(time),
                    Effect::WriteToClient(id) => {
                        self.clients.get_mut(&id).map_or((), |client| client.has_output = true)
                    }
                    Effect::ResumeClient(id) => {
                        self.clients.get_mut(&id).map_or((), |client| client.is_paused = false)
                    }
                    Effect::CutClient(id) => self.cut_client(id),
                    Effect::CloseLink(id) => self.link_closed(id),
                    Effect::Sleep(id) => self.put_to_sleep(id),
                    Effect::WriteToLink(id) => {
                        let mut bytes = Vec::new();
                        self.router.take_messages(id, &mut bytes);
                        sent.extend(Sent::split(&bytes).into_iter().map(|message| (id, message)));
                    }
                    effect => self.shell_effect(effect),
                }
            }
            self.check_sent(&sent);
            for (id, message) in sent {
                self.workers.get_mut(&id).unwrap().inbox.push_back(message);
            }
        }
    }
}
