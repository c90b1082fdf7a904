//! Invariants 4 to 8 of docs/architecture.md, checked against a ledger of all that has passed to and from the router.
//! Nothing here knows how the router works.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use hotplate_protocol::Caller;
use hotplate_protocol::link::{Kind, SCHEDULED, WINDOW, hook_command};
use hotplate_protocol::server::EventHead;
use hotplate_router::{ClientId, Event, GenerationId, JobName, MaySleep, Permit, PluginRequest};
use serde_json::Value;

use crate::plugins::{CONTESTED, GRANT, GUARD, PERIOD_MS, PLUGINS, Sent, Worker};
use crate::world::{LARGEST_MESSAGE, World};

pub enum Maker {
    Client {
        id: ClientId,
        permit: Option<Arc<Permit>>,
        has_request_id: bool,
    },
    /// `was_revoked`: the caller's token was no longer in the file when the router got the call.
    Plugin {
        caller: Caller,
        is_relayed: bool,
        may_skip_hook: bool,
        was_revoked: bool,
    },
}

struct Call {
    maker: Maker,
    /// The command that it was made as, or has been rewritten to.
    command: String,
    directory: Option<&'static str>,
    is_ordered: bool,
    has_passed_hook: bool,
    was_dispatched: bool,
}

#[derive(Clone)]
pub struct Heard {
    pub name: String,
    pub seq: u64,
    pub directory: Option<String>,
}

impl Heard {
    pub fn of(head: &EventHead) -> Self {
        Self { name: head.name.clone(), seq: head.seq.unwrap(), directory: head.directory.clone() }
    }
}

struct Run {
    name: JobName,
    /// The letters that it has been sent and has not read.
    mail: VecDeque<u64>,
    has_read: bool,
}

/// What one generation and the router owe each other.
#[derive(Default)]
pub struct Owed {
    /// It may be given work: it has reported its start, is not expected to, or is its plugin's first.
    is_ready: bool,
    /// It may be told to start before there is work for it.
    may_start_idle: bool,
    pub is_activated: bool,
    has_reported_start: bool,
    has_been_current: bool,
    has_had_work: bool,
    is_retired: bool,
    /// By the host's id: each call's number, its size, and whether it is a question for the hook.
    serving: BTreeMap<u64, (u64, usize, bool)>,
    /// By its own id: each request's head, and the number of its data.
    pub unanswered: BTreeMap<u64, (Value, Option<u64>)>,
    runs: BTreeMap<u64, Run>,
    /// Bytes that it has given no credit for, by lane and id.
    uncredited: BTreeMap<(String, u64), usize>,
    pub unhandled_events: usize,
}

impl Owed {
    pub fn new(is_ready: bool, may_start_idle: bool) -> Self {
        Self { is_ready, may_start_idle, ..Self::default() }
    }
}

#[derive(Default)]
pub struct PluginRecord {
    current: Option<GenerationId>,
    is_loaded: bool,
    /// The last event that one of its generations was sent, unless there has been a gap since.
    pub cursor: Option<u64>,
    pub is_owed_a_gap: bool,
    /// A build of it has served, and nothing can keep that from serving again.
    pub has_sound_build: bool,
}

#[derive(Default)]
pub struct Ledger {
    calls: BTreeMap<u64, Call>,
    /// Each connection's latest ordered call to have been dispatched.
    last_ordered: BTreeMap<ClientId, u64>,
    /// There are holes where the witness was cut.
    pub events: BTreeMap<u64, Heard>,
    pub latest_seq: Option<u64>,
    pub committed: BTreeSet<u64>,
    pub announced: BTreeSet<u64>,
    pub plugins: BTreeMap<&'static str, PluginRecord>,
    /// The plugin that serves each contested command.
    owners: BTreeMap<&'static str, &'static str>,
    /// Letters whose senders have been told that they are queued.
    pub unread: BTreeMap<u64, (JobName, GenerationId)>,
    read: BTreeSet<u64>,
    pub scheduled_runs: u64,
    /// Every contested command has an owner, and will have one after the checkout that is under way.
    pub is_in_sound_checkout: bool,
    pub running_children: BTreeMap<&'static str, PluginRequest>,
    /// The ids of the tokens that have a list of commands.
    pub may_only_call_some: BTreeSet<String>,
    /// Callers with tokens, for plugins to call as later on.
    pub stored_callers: Vec<Value>,
}

impl Ledger {
    pub fn call_made(&mut self, serial: u64, maker: Maker, command: &str, directory: Option<&'static str>) {
        let is_ordered = matches!(maker, Maker::Client { has_request_id: false, .. });
        let call = Call {
            maker,
            command: command.into(),
            directory,
            is_ordered,
            has_passed_hook: false,
            was_dispatched: false,
        };
        self.calls.insert(serial, call);
    }

    /// The first known event between two `seq`s that is wanted.
    pub fn skipped(&self, after: u64, before: u64, is_wanted: impl Fn(&Heard) -> bool) -> Option<u64> {
        self.events
            .range(after + 1..before.max(after + 1))
            .find(|(_, event)| is_wanted(event))
            .map(|(&seq, _)| seq)
    }
}

fn is_valid(caller: &Caller, tokens: &[Arc<Permit>]) -> bool {
    caller.access().is_none_or(|access| tokens.iter().any(|token| token.access.id == access.id))
}

fn job_name(plugin: &str, head: &Value) -> JobName {
    JobName {
        plugin: plugin.into(),
        kind: head["kind"].as_str().unwrap().into(),
        key: head["key"].as_str().unwrap().into(),
    }
}

impl World {
    /// What can be seen after any input.
    pub fn check_after_input(&mut self) {
        let (held, limits) = (self.router.occupancy(), &self.identity.limits);
        assert!(
            held.client_bytes <= limits.all_clients,
            "invariant 6: clients hold {} bytes",
            held.client_bytes
        );
        let longest = held.longest_queue_bytes;
        assert!(
            longest <= limits.plugin_queue + self.largest_entry(),
            "invariant 6: a queue holds {longest} bytes"
        );
        self.check_owners();
        for plugin in PLUGINS {
            let (current, is_loaded) =
                (self.router.current_generation(plugin), self.router.is_loaded(plugin));
            let record = self.ledger.plugins.entry(plugin).or_default();
            let (earlier, was_loaded) = (
                std::mem::replace(&mut record.current, current),
                std::mem::replace(&mut record.is_loaded, is_loaded),
            );
            if !is_loaded {
                (record.cursor, record.has_sound_build) = (None, false);
            }
            if let Some(worker) = current.map(|id| self.workers.get_mut(&id).unwrap()) {
                assert!(worker.owed.is_ready, "invariant 5: {current:?} has taken over before it was ready");
                worker.owed.has_been_current = true;
                // Code from elsewhere may be withdrawn, and a contested command may be taken meanwhile.
                record.has_sound_build = worker.source == "library"
                    && worker.code.contested_commands().next().is_none()
                    && (record.has_sound_build || worker.owed.has_reported_start);
            }
            match (earlier, current) {
                (Some(earlier), Some(current)) if earlier != current => self.count("reload"),
                (None, Some(_)) if was_loaded => self.count("restart"),
                _ if was_loaded && !is_loaded => self.count("unload"),
                _ => {}
            }
        }
    }

    /// No command has two owners, even in the middle of an exchange.
    fn check_owners(&mut self) {
        let serving = PLUGINS.into_iter().filter_map(|plugin| self.router.current_generation(plugin));
        let mut owners = BTreeMap::new();
        for id in serving {
            for command in self.workers[&id].code.contested_commands() {
                let other = owners.insert(command, self.workers[&id].code.plugin);
                assert_eq!(other, None, "invariant 5: {id:?} has `{command}` too");
            }
        }
        let before = std::mem::replace(&mut self.ledger.owners, owners.clone());
        if owners.iter().any(|(command, owner)| before.get(command).is_some_and(|earlier| earlier != owner)) {
            self.count("exchange");
        }
    }

    /// The generation that must still be serving if `id`, which has not taken over, comes to nothing.
    pub fn before_load(&self, id: GenerationId) -> Option<GenerationId> {
        let worker = self.workers.get(&id).filter(|worker| !worker.owed.has_been_current)?;
        let current = self.router.current_generation(worker.code.plugin)?;
        let source = &self.workers[&current].source;
        // Otherwise what it was loaded from may have gone, and it would be unloaded in any case.
        let mut offers = self.shell.offered.values().filter(|(plugin, _)| *plugin == worker.code.plugin);
        (*source == worker.source && offers.all(|(_, sources)| sources.contains(source))).then_some(current)
    }

    pub fn check_failed_load_changed_nothing(&self, id: GenerationId, serving: Option<GenerationId>) {
        if let Some(serving) = serving.filter(|_| !self.workers.contains_key(&id)) {
            let current = self
                .workers
                .get(&serving)
                .and_then(|worker| self.router.current_generation(worker.code.plugin));
            assert_eq!(current, Some(serving), "invariant 5: {id:?} failed to load, and changed what serves");
        }
    }

    /// Whether a call that `generation` is serving may be the hook's, or stem from one that is.
    pub fn is_within_hook(&self, generation: GenerationId, call: u64) -> bool {
        self.workers[&generation].owed.serving.get(&call).is_some_and(|&(serial, _, is_question)| {
            is_question
                || matches!(self.ledger.calls[&serial].maker, Maker::Plugin { may_skip_hook: true, .. })
        })
    }

    /// The witness has been given an event.
    pub fn check_published(&mut self, event: &Event) {
        let heard = Heard::of(event.head());
        assert_eq!(
            self.ledger.latest_seq.replace(heard.seq),
            Some(heard.seq - 1),
            "invariant 6: an event was dropped"
        );
        if heard.name == "stored" {
            let serial = serde_json::from_slice::<Value>(event.payload()).unwrap()["n"].as_u64().unwrap();
            assert!(
                self.ledger.committed.contains(&serial),
                "invariant 7: {serial} was announced and not stored"
            );
            self.ledger.announced.insert(serial);
        }
        self.ledger.events.insert(heard.seq, heard);
    }

    /// Whether a client must get an event, whichever directory it may have subscribed to.
    pub fn is_promised(&self, id: ClientId, event: &Heard) -> bool {
        let is_subscribed = self.clients[&id].is_subscribed;
        self.may_see(id, event)
            && if is_subscribed {
                event.directory.as_deref().is_none_or(|directory| directory == "/work/a")
            } else {
                event.name == "noted"
            }
    }

    fn may_see(&self, id: ClientId, event: &Heard) -> bool {
        self.clients[&id].permit.as_ref().is_none_or(|permit| {
            !event.name.starts_with("client")
                && event
                    .directory
                    .as_ref()
                    .is_none_or(|directory| permit.access.may_enter(directory.as_ref()))
        })
    }

    /// `job` is the head with which a job was started, if the progress is a job's.
    pub fn check_job_progress(&mut self, id: ClientId, job: &Value) {
        let Some(directory) = job["caller"]["directory"].as_str() else { return };
        self.count("job followed");
        let may_follow = self.clients[&id].permit.as_ref().is_none_or(|permit| {
            permit.access.may_enter(directory.as_ref())
                && (job["kind"] != "shared" || permit.access.has_grant(GRANT))
        });
        assert!(may_follow, "invariant 8: {id:?} has followed {job}");
    }

    pub fn check_heard(&mut self, id: ClientId, event: &Heard) {
        assert!(self.may_see(id, event), "invariant 8: {id:?} has seen the event {}", event.seq);
        let Some(cursor) = self.clients[&id].cursor else { return };
        assert!(event.seq > cursor, "invariant 6: {id:?} has the event {} twice, or out of order", event.seq);
        let skipped = self.ledger.skipped(cursor, event.seq, |event| self.is_promised(id, event));
        assert_eq!(skipped, None, "invariant 6: {id:?} has missed an event, and cannot tell");
        self.clients.get_mut(&id).unwrap().cursor = Some(event.seq);
    }

    /// A generation's message is about to reach the router.
    pub fn check_received(&mut self, from: GenerationId, message: &Sent) {
        self.note_message(from, "says", message);
        let Sent { kind, id, head, body, .. } = message;
        let owed = &mut self.workers.get_mut(&from).unwrap().owed;
        match kind {
            Kind::Started if head.is_null() => (owed.is_ready, owed.has_reported_start) = (true, true),
            Kind::Call | Kind::Request => {
                owed.unanswered.insert(*id, (head.clone(), message.serial()));
                let call = message.serial().and_then(|serial| self.ledger.calls.get_mut(&serial));
                if let Some(Call { maker: Maker::Plugin { caller, was_revoked, .. }, .. }) = call {
                    *was_revoked = !is_valid(caller, &self.shell.tokens);
                }
            }
            Kind::Cancel => owed.unanswered.retain(|open, (head, _)| open != id || head["op"] != "subscribe"),
            Kind::Credit => {
                let uncredited =
                    owed.uncredited.entry((head["lane"].as_str().unwrap().into(), *id)).or_default();
                *uncredited = uncredited.saturating_sub(head["bytes"].as_u64().unwrap() as usize);
            }
            Kind::Reply | Kind::Failure => {
                let Some((serial, _, true)) = owed.serving.remove(id) else { return };
                let call = self.ledger.calls.get_mut(&serial).unwrap();
                if let Some(command) = body["rewrite"]["command"].as_str() {
                    (call.command, call.has_passed_hook) = (command.into(), true);
                    self.count("hook rewrote");
                } else if body == "allow" {
                    call.has_passed_hook = true;
                    self.count("hook allowed");
                }
            }
            Kind::MailRead => {
                let run = owed.runs.get_mut(id).unwrap();
                let letter = run.mail.pop_front().unwrap();
                run.has_read = true;
                assert!(self.ledger.read.insert(letter), "invariant 4: the letter {letter} was read twice");
                self.ledger.unread.remove(&letter);
            }
            Kind::JobEnd => {
                let run = owed.runs.remove(id).unwrap();
                // The SDK documents that it forfeits this.
                run.mail.front().filter(|_| !run.has_read).map(|letter| self.ledger.unread.remove(letter));
            }
            _ => {}
        }
    }

    fn note_message(
        &mut self,
        id: GenerationId,
        verb: &str,
        Sent { kind, id: number, head, body, .. }: &Sent,
    ) {
        let (kind, serial) = (format!("{kind:?} {number} {head} "), body["n"].to_string());
        self.note(format_args!("{id:?} {verb}"), &[kind.as_bytes(), serial.as_bytes()]);
    }

    pub fn link_closed(&mut self, id: GenerationId) {
        self.note(format_args!("{id:?} is closed"), &[]);
        let worker = self.workers.remove(&id).expect("a link was closed twice");
        self.ledger.plugins.entry(worker.code.plugin).or_default().is_owed_a_gap |=
            worker.owed.unhandled_events > 0;
        if !worker.owed.has_been_current {
            // A generation that never took over changes nothing, so its mail is not delivered.
            self.ledger.unread.retain(|_, (_, sender)| *sender != id);
        }
    }

    pub fn put_to_sleep(&mut self, id: GenerationId) {
        self.note(format_args!("{id:?} is put to sleep"), &[]);
        self.count("put to sleep");
        let Worker { code, source, owed, is_asleep, .. } = self.workers.remove(&id).unwrap();
        assert!(code.may_sleep != MaySleep::Never && !is_asleep, "{id:?} may not be put to sleep");
        assert!(
            code.may_sleep == MaySleep::Always || !owed.has_had_work,
            "{id:?} is put to sleep, and loses its state"
        );
        assert!(
            owed.serving.is_empty() && owed.runs.is_empty() && owed.unanswered.is_empty(),
            "invariant 4: {id:?} is put to sleep in the middle of something"
        );
        self.ledger.plugins.entry(code.plugin).or_default().is_owed_a_gap |= owed.unhandled_events > 0;
        let owed = Owed { uncredited: BTreeMap::new(), unhandled_events: 0, ..owed };
        self.workers.insert(id, Worker::asleep(code, source, owed));
    }

    /// The router has sent these, in answer to one input.
    pub fn check_sent(&mut self, sent: &[(GenerationId, Sent)]) {
        // Links are independent, and a call's end on one may be what lets the next go on another.
        for (to, message) in sent.iter().filter(|(_, message)| message.kind == Kind::Cancel) {
            self.workers.get_mut(to).unwrap().owed.serving.remove(&message.id);
        }
        for (to, message) in sent {
            self.note_message(*to, "is told", message);
            let is_work = matches!(message.kind, Kind::Call | Kind::JobStart)
                || (message.kind == Kind::Event && message.id == 0);
            assert!(
                !is_work || self.workers[to].owed.is_ready,
                "invariant 5: {to:?} has work before it is ready"
            );
            self.workers.get_mut(to).unwrap().owed.has_had_work |= is_work;
            match message.kind {
                Kind::Call => {
                    self.check_window(*to, "calls", 0, message.size);
                    self.check_call(*to, message);
                    if sent.iter().any(|(other, cancel)| {
                        (other, cancel.kind, cancel.id) == (to, Kind::Cancel, message.id)
                    }) {
                        self.workers.get_mut(to).unwrap().owed.serving.remove(&message.id);
                    }
                }
                Kind::Activate => self.check_activation(*to, sent),
                Kind::JobDrop => self.count("job dropped"),
                Kind::Retire => self.check_retirement(*to),
                Kind::Reply | Kind::Failure => self.check_answer(*to, message),
                Kind::Event | Kind::Gap => self.check_feed(*to, message),
                Kind::JobStart | Kind::Mail | Kind::JobLost => self.check_job(*to, message),
                _ => {}
            }
        }
    }

    fn check_activation(&mut self, id: GenerationId, sent: &[(GenerationId, Sent)]) {
        let owed = &mut self.workers.get_mut(&id).unwrap().owed;
        if std::mem::replace(&mut owed.is_activated, true) || owed.may_start_idle {
            return;
        }
        let is_work = |message: &Sent| match message.kind {
            Kind::Event => message.head["name"] == "noted",
            kind => matches!(kind, Kind::Call | Kind::JobStart | Kind::JobLost | Kind::Gap),
        };
        let is_needed = sent.iter().any(|(to, message)| *to == id && is_work(message));
        assert!(is_needed, "a private host has started {id:?}, which nothing needs");
        self.count("started on demand");
    }

    fn check_retirement(&mut self, id: GenerationId) {
        let worker = self.workers.get_mut(&id).unwrap();
        // It may have taken over in this very step.
        (worker.owed.is_retired, worker.owed.has_been_current) = (true, true);
        let is_replaced = self.router.current_generation(worker.code.plugin).is_some();
        assert!(
            is_replaced || !self.router.is_loaded(worker.code.plugin),
            "invariant 5: {id:?} has retired with no successor"
        );
    }

    fn check_window(&mut self, to: GenerationId, lane: &str, id: u64, size: usize) {
        let uncredited =
            self.workers.get_mut(&to).unwrap().owed.uncredited.entry((lane.into(), id)).or_default();
        assert!(*uncredited < WINDOW, "invariant 6: {to:?} is sent {lane} that it has given no credit for");
        *uncredited += size;
    }

    fn check_call(&mut self, to: GenerationId, message: &Sent) {
        let (serial, command) = (message.serial().unwrap(), message.head["command"].as_str().unwrap());
        let is_question = command == hook_command(GUARD);
        assert!(
            !self.workers[&to].owed.is_retired,
            "invariant 5: {serial} went to {to:?}, which has retired"
        );
        let has_it = self.workers[&to].code.contested_commands().any(|own| own == command);
        assert!(has_it || !CONTESTED.contains(&command), "{serial} went to {to:?}, which lacks `{command}`");
        if !is_question {
            self.check_authority(serial, command, &message.head["caller"]);
            self.check_order(serial);
        }
        let serving = &mut self.workers.get_mut(&to).unwrap().owed.serving;
        serving.insert(message.id, (serial, message.body.to_string().len(), is_question));
        let bytes: usize = serving.values().map(|(_, size, _)| size).sum();
        assert!(
            bytes <= self.identity.limits.plugin_queue.max(4 * WINDOW),
            "invariant 6: {to:?} holds {bytes} bytes of calls"
        );
    }

    fn check_authority(&mut self, serial: u64, command: &str, sent_caller: &Value) {
        let caller: Caller = serde_json::from_value(sent_caller.clone()).unwrap();
        let call = self.ledger.calls.get_mut(&serial).unwrap();
        assert!(
            !std::mem::replace(&mut call.was_dispatched, true),
            "invariant 4: {serial} was dispatched twice"
        );
        let require =
            |holds: bool, what: &str| assert!(holds, "invariant 8: {serial} ran as `{command}` {what}");
        require(call.command == command, "though it is another command");
        require(is_valid(&caller, &self.shell.told_tokens), "with a revoked token");
        require(!command.ends_with("Granted") || caller.has_grant(GRANT), "without the grant");
        require(caller.may_enter(caller.directory()), "out of bounds");
        require(
            call.directory.is_none_or(|directory| directory == caller.directory_str()),
            "in another directory",
        );
        let (is_outsider, may_skip_hook) = match &call.maker {
            Maker::Client { permit, .. } => {
                require(caller.access() == permit.as_ref().map(|permit| &*permit.access), "as someone else");
                let is_limited =
                    caller.token().is_some_and(|token| self.ledger.may_only_call_some.contains(token));
                require(
                    !is_limited || command.starts_with("a.") || command.ends_with("Checked"),
                    "though its token does not list that",
                );
                (true, false)
            }
            Maker::Plugin { is_relayed, may_skip_hook, was_revoked, .. } => {
                require(!was_revoked, "with a token that another host had revoked");
                (*is_relayed, *may_skip_hook)
            }
        };
        require(!command.ends_with("Inner") || !is_outsider, "though that is internal");
        let is_hooked = command.ends_with("Checked") || command.ends_with("Granted");
        require(!is_hooked || call.has_passed_hook || may_skip_hook, "without its hook");
        if caller.token().is_some() {
            self.ledger.stored_callers.truncate(7);
            self.ledger.stored_callers.insert(0, sent_caller.clone());
        }
    }

    /// A call with no `requestId` is ordered whatever its command is.
    fn check_order(&mut self, serial: u64) {
        let Call { maker: Maker::Client { id, .. }, is_ordered: true, .. } = self.ledger.calls[&serial]
        else {
            return;
        };
        let Some(earlier) = self.ledger.last_ordered.insert(id, serial) else { return };
        let is_running = self
            .workers
            .values()
            .flat_map(|worker| worker.owed.serving.values())
            .any(|call| call.0 == earlier);
        assert!(earlier < serial && !is_running, "{id:?}'s ordered call {serial} did not wait for {earlier}");
    }

    fn check_answer(&mut self, to: GenerationId, message: &Sent) {
        let worker = self.workers.get_mut(&to).unwrap();
        let asked = worker.owed.unanswered.remove(&message.id);
        let (head, serial) =
            asked.unwrap_or_else(|| panic!("invariant 4: {to:?} has a second outcome for {}", message.id));
        let Some(serial) = serial.filter(|_| message.kind == Kind::Reply) else { return };
        match head["op"].as_str() {
            Some("commit") => assert!(
                self.ledger.committed.contains(&serial),
                "invariant 7: {serial} was acknowledged and not stored"
            ),
            Some("post") if !self.ledger.read.contains(&serial) => {
                self.ledger.unread.insert(serial, (job_name(worker.code.plugin, &head), to));
            }
            _ => assert!(
                message.serial().is_none_or(|answered| answered == serial),
                "invariant 4: another call's result"
            ),
        }
    }

    fn check_feed(&mut self, to: GenerationId, message: &Sent) {
        if message.kind == Kind::Event {
            self.check_window(to, "events", message.id, message.size);
        }
        if message.id != 0 {
            return;
        }
        let worker = self.workers.get_mut(&to).unwrap();
        let record = self.ledger.plugins.entry(worker.code.plugin).or_default();
        let Some(seq) = message.head["seq"].as_u64() else {
            (record.cursor, record.is_owed_a_gap) = (None, false);
            return self.count("gap");
        };
        worker.owed.unhandled_events += usize::from(message.head["name"] == "noted");
        let Some(cursor) = record.cursor.replace(seq) else { return };
        assert!(seq > cursor, "invariant 6: the event {seq} reached two generations, or came out of order");
        let skipped = self.ledger.skipped(cursor, seq, |event| event.name == "noted");
        assert_eq!(skipped, None, "invariant 6: {to:?} has missed an event, and cannot tell");
    }

    fn is_running(&self, name: &JobName) -> bool {
        self.workers.values().flat_map(|worker| worker.owed.runs.values()).any(|run| run.name == *name)
    }

    fn check_job(&mut self, to: GenerationId, message: &Sent) {
        if message.kind == Kind::Mail {
            let run =
                self.workers.get_mut(&to).unwrap().owed.runs.get_mut(&message.head["job"].as_u64().unwrap());
            // The letter that starts a scheduled run has no number of its own.
            let letter = message.serial().unwrap_or(u64::MAX - message.id);
            return run.expect("mail went to a job that has ended").mail.push_back(letter);
        }
        let name = job_name(self.workers[&to].code.plugin, &message.head);
        if message.kind == Kind::JobLost {
            self.ledger.unread.retain(|_, (job, _)| *job != name);
            return self.count("job lost");
        }
        assert!(!self.is_running(&name), "{name} is running twice");
        if name.kind == SCHEDULED {
            self.count("scheduled run");
            self.ledger.scheduled_runs += 1;
            let periods = self.now.0.as_millis() / u128::from(PERIOD_MS);
            assert!(u128::from(self.ledger.scheduled_runs) <= periods, "a scheduled run was doubled");
            assert!(!self.workers[&to].owed.is_retired, "a scheduled run went to {to:?}, which has retired");
        }
        assert!(
            name.kind != "shared" || self.shell.claimed.contains(&name),
            "invariant 7: {name} runs without its key"
        );
        self.workers
            .get_mut(&to)
            .unwrap()
            .owed
            .runs
            .insert(message.id, Run { name, mail: VecDeque::new(), has_read: false });
        self.count("job started");
    }

    pub fn check_release(&self, name: &JobName) {
        assert!(!self.is_running(name), "invariant 7: the key of {name} is released while it runs");
    }

    /// Each plugin's children are in one group, with room for one.
    pub fn check_spawn(&mut self, child: PluginRequest) {
        if let Some(worker) = self.workers.get(&child.generation) {
            let other = self.ledger.running_children.insert(worker.code.plugin, child);
            assert_eq!(other, None, "{child:?} started in a group that is full");
        }
    }

    fn largest_entry(&self) -> usize {
        if self.has_large_messages() { LARGEST_MESSAGE } else { 2048 }
    }
}
