//! Plugins' workers. A sound one behaves as the SDK does, in its own time. Others crash, hang, fail to start or break
//! the protocol.

use std::collections::{BTreeMap, VecDeque};

use hotplate_protocol::host::{CommandInfo, EventInfo, PLUGIN_LOADED};
use hotplate_protocol::link::{
    self, Consumed, JobKind, Kind, Lane, Manifest, Message, SCHEDULED, Schedule, When,
};
use hotplate_protocol::{Caller, Error, ErrorCode};
use hotplate_router::{GenerationId, Input, MaySleep};
use serde_json::{Value, json};

use crate::checks::{Maker, Owed};
use crate::world::World;

/// The one with the hook.
pub const GUARD: &str = "guard";
pub const PLUGINS: [&str; 3] = ["a", "b", GUARD];
const COMMANDS: [&str; 6] = ["Plain", "Ordered", "Endless", "Checked", "Granted", "Inner"];
/// Any plugin's build may have these.
pub const CONTESTED: [&str; 3] = ["contested.One", "contested.Two", "contested.Three"];
pub const GRANT: &str = "deploy";
pub const PERIOD_MS: u64 = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Succeeds,
    FailsToLaunch,
    Fails,
    Aborts,
    Hangs,
}

/// What a build is made of.
#[derive(Clone, Copy)]
pub struct Code {
    pub plugin: &'static str,
    pub start: Start,
    /// Which of `CONTESTED` it has.
    pub contested: [bool; 3],
    pub may_sleep: MaySleep,
}

impl Code {
    pub fn sound(plugin: &'static str, may_sleep: MaySleep) -> Self {
        Self { plugin, start: Start::Succeeds, contested: [false; 3], may_sleep }
    }

    pub fn contested_commands(&self) -> impl Iterator<Item = &'static str> + use<> {
        CONTESTED.into_iter().zip(self.contested).filter_map(|(name, has_it)| has_it.then_some(name))
    }

    pub fn manifest(&self) -> Manifest {
        let command = |name: &str| CommandInfo {
            name: format!("{}.{name}", self.plugin),
            timeout_ms: (name == "Endless").then_some(0),
            grant: (name == "Granted").then(|| GRANT.into()),
            internal: name == "Inner",
            ordered: name == "Ordered",
            ..CommandInfo::default()
        };
        let contested =
            self.contested_commands().map(|name| CommandInfo { name: name.into(), ..CommandInfo::default() });
        let job = |name: &str| JobKind {
            name: name.into(),
            shared: name == "shared",
            progress: Some(json!({})),
            grant: (name == "shared").then(|| GRANT.into()),
        };
        let schedule = Schedule::new("check", When::EveryMs(PERIOD_MS));
        Manifest {
            commands: COMMANDS.into_iter().map(command).chain(contested).collect(),
            events: ["noted", "stored"]
                .map(|name| EventInfo { name: name.into(), default: name == "noted", ..EventInfo::default() })
                .into(),
            subscriptions: vec!["noted".into(), PLUGIN_LOADED.into()],
            jobs: ["local", "shared", SCHEDULED].map(job).into(),
            schedules: Vec::from_iter((self.plugin == "a").then_some(schedule)),
            hook: self.plugin == GUARD,
            ..Manifest::default()
        }
    }
}

/// A message, in either direction.
pub struct Sent {
    pub kind: Kind,
    pub id: u64,
    pub head: Value,
    pub body: Value,
    pub size: usize,
}

impl Sent {
    pub fn split(mut bytes: &[u8]) -> Vec<Self> {
        fn parse(json: &[u8]) -> Value {
            serde_json::from_slice(json).unwrap_or_default()
        }
        let own = |message: Message<'_>| Self {
            kind: message.kind,
            id: message.id,
            head: parse(message.head),
            body: parse(message.body),
            size: message.size(),
        };
        std::iter::from_fn(|| Message::take(&mut bytes).unwrap()).map(own).collect()
    }

    fn write(&self, out: &mut Vec<u8>) {
        let head = if self.head.is_null() { String::new() } else { self.head.to_string() };
        let body = if self.body.is_null() { String::new() } else { self.body.to_string() };
        link::write_raw(out, self.kind, self.id, head.as_bytes(), body.as_bytes());
    }

    /// The number of the call, letter or event that it carries.
    pub fn serial(&self) -> Option<u64> {
        self.body["n"].as_u64().or(self.body["data"]["n"].as_u64())
    }
}

struct Job {
    head: Value,
    unread: VecDeque<Sent>,
    is_dropped: bool,
}

pub struct Worker {
    pub code: Code,
    pub source: String,
    /// What the checks know of it.
    pub owed: Owed,
    pub inbox: VecDeque<Sent>,
    outbox: VecDeque<Sent>,
    is_activated: bool,
    has_started: bool,
    /// Its process has not been started yet.
    pub is_asleep: bool,
    pub is_hung: bool,
    /// A handler of an event never returns, so nothing behind it is handled.
    pub is_stuck: bool,
    /// Events, lost jobs and `Retire`, which are handled in order.
    notices: VecDeque<Sent>,
    /// The calls, questions and mail that it has to answer.
    tasks: Vec<Sent>,
    jobs: BTreeMap<u64, Job>,
    /// What it has asked for and not had an answer to, with its `op`.
    exchanges: BTreeMap<u64, String>,
    last_exchange: u64,
    consumed: BTreeMap<(u8, u64), Consumed>,
}

impl Worker {
    pub fn new(code: Code, source: String, owed: Owed) -> Self {
        Self {
            code,
            source,
            owed,
            inbox: VecDeque::new(),
            outbox: VecDeque::new(),
            is_activated: false,
            has_started: false,
            is_asleep: false,
            is_hung: false,
            is_stuck: false,
            notices: VecDeque::new(),
            tasks: Vec::new(),
            jobs: BTreeMap::new(),
            exchanges: BTreeMap::new(),
            last_exchange: 0,
            consumed: BTreeMap::new(),
        }
    }

    pub fn asleep(code: Code, source: String, owed: Owed) -> Self {
        Self { is_asleep: true, ..Self::new(code, source, owed) }
    }

    fn say(&mut self, kind: Kind, id: u64, head: Value, body: Value) {
        self.outbox.push_back(Sent { kind, id, head, body, size: 0 });
    }

    fn signal(&mut self, kind: Kind, id: u64) {
        self.say(kind, id, Value::Null, Value::Null);
    }

    fn consume(&mut self, lane: Lane, id: u64, size: usize) {
        if let Some(credit) = self.consumed.entry((lane as u8, id)).or_default().add(lane, size) {
            self.say(Kind::Credit, id, json!(credit), Value::Null);
        }
    }

    fn ask(&mut self, kind: Kind, head: Value, body: Value) {
        self.last_exchange += 1;
        self.exchanges.insert(self.last_exchange, head["op"].as_str().unwrap_or("call").to_owned());
        self.say(kind, self.last_exchange, head, body);
    }

    fn read_inbox(&mut self) {
        while let Some(message) = self.inbox.pop_front() {
            let Sent { kind, id, size, .. } = message;
            match kind {
                Kind::Activate => self.is_activated = true,
                Kind::Ping => self.signal(Kind::Pong, id),
                Kind::Call => {
                    self.consume(Lane::Calls, 0, size);
                    self.tasks.push(message);
                }
                Kind::Request => self.tasks.push(message),
                // Some handlers answer all the same.
                Kind::Cancel => self.tasks.retain(|task| task.id != id || id % 2 == 0),
                Kind::JobStart => {
                    self.jobs
                        .insert(id, Job { head: message.head, unread: VecDeque::new(), is_dropped: false });
                }
                // Every job ignores a cancel, and some hang after this too.
                Kind::JobDrop if id % 4 != 0 => {
                    self.jobs.get_mut(&id).map_or((), |job| job.is_dropped = true)
                }
                Kind::Mail => self
                    .jobs
                    .get_mut(&message.head["job"].as_u64().unwrap())
                    .map_or((), |job| job.unread.push_back(message)),
                Kind::Event if id != 0 => self.consume(Lane::Events, id, size),
                Kind::Event | Kind::JobLost | Kind::Retire | Kind::Stop => self.notices.push_back(message),
                Kind::Progress | Kind::ErrorOutput => self.consume(Lane::Progress, id, size),
                Kind::Reply | Kind::Failure => _ = self.exchanges.remove(&id),
                _ => {}
            }
        }
    }

    fn handle_notices(&mut self) {
        while let Some(Sent { kind, id, size, head, .. }) = self.notices.pop_front_if(|_| !self.is_stuck) {
            match kind {
                Kind::Event => {
                    self.owed.unhandled_events -= usize::from(head["name"] == "noted");
                    self.consume(Lane::Events, 0, size);
                }
                Kind::JobLost => self.signal(Kind::JobLost, 0),
                _ => self.signal(Kind::Retire, id),
            }
        }
    }
}

impl World {
    pub fn pick_command(&mut self, plugin: &str) -> String {
        if self.sometimes(50) {
            return self.pick(CONTESTED).unwrap().to_owned();
        }
        format!("{plugin}.{}", self.pick(COMMANDS).unwrap())
    }

    fn pick_worker(&mut self) -> Option<GenerationId> {
        self.pick(
            self.workers
                .iter()
                .filter(|(_, worker)| !worker.is_asleep)
                .map(|(&id, _)| id)
                .collect::<Vec<_>>(),
        )
    }

    fn worker(&mut self, id: GenerationId) -> &mut Worker {
        self.workers.get_mut(&id).unwrap()
    }

    pub fn worker_step(&mut self) {
        let Some(id) = self.pick_worker().filter(|id| !self.workers[id].is_hung) else { return };
        if self.rng.u32(0..4) > 0 {
            self.worker(id).read_inbox();
        }
        let Worker { is_activated, has_started, .. } = self.workers[&id];
        if has_started {
            (0..self.rng.u32(1..4)).for_each(|_| self.work(id));
        } else if is_activated && !self.run_on_start(id) {
            return;
        }
        if self.rng.u32(0..4) > 0 {
            self.flush(id);
        }
    }

    /// Returns whether the worker is still alive.
    fn run_on_start(&mut self, id: GenerationId) -> bool {
        let Code { plugin, start, .. } = self.workers[&id].code;
        // The router has nothing to end these for, so they would never let the run end.
        let is_alone = self.router.current_generation(plugin).is_none_or(|current| current == id);
        match start {
            _ if start != Start::Hangs && self.sometimes(300) => self.originate(id),
            Start::Succeeds => {
                self.worker(id).has_started = true;
                self.worker(id).signal(Kind::Started, 0);
            }
            Start::Hangs if !(self.is_calm && is_alone) => {}
            Start::Fails => {
                self.count("fault: failed start");
                let worker = self.worker(id);
                worker.is_activated = false;
                worker.say(Kind::Started, 0, json!(Error::new(ErrorCode::Failed, "no")), Value::Null);
            }
            _ => {
                self.count("fault: failed start");
                self.kill(id);
                return false;
            }
        }
        true
    }

    fn work(&mut self, id: GenerationId) {
        match self.rng.u32(0..10) {
            0..4 => self.finish_a_task(id),
            4 | 5 => self.worker(id).handle_notices(),
            6 | 7 => self.run_a_job(id),
            _ if self.is_calm => {
                let worker = self.worker(id);
                let lasting = worker
                    .exchanges
                    .extract_if(.., |_, op| op == "subscribe")
                    .map(|(id, _)| id)
                    .collect::<Vec<_>>();
                lasting.into_iter().for_each(|subscription| worker.signal(Kind::Cancel, subscription));
            }
            _ => self.originate(id),
        }
    }

    fn finish_a_task(&mut self, id: GenerationId) {
        let Some(index) = self.pick(0..self.workers[&id].tasks.len()) else { return };
        let is_endless = self.workers[&id].tasks[index].head["command"]
            .as_str()
            .is_some_and(|name| name.ends_with("Endless"));
        if self.sometimes(if is_endless { 900 } else { 200 }) {
            let (call, (_, value)) = (self.workers[&id].tasks[index].id, self.new_data());
            return self.worker(id).say(Kind::Progress, call, Value::Null, value);
        }
        let task = self.worker(id).tasks.swap_remove(index);
        let mut result = json!({ "n": task.serial() });
        if task.head["command"] == link::hook_command(GUARD) {
            let other = self.pick_command("b");
            let rewrite = json!({ "rewrite": { "command": other, "data": task.body["data"] } });
            result = self
                .pick([json!("allow"), json!("allow"), rewrite, json!({ "deny": "no" }), json!("nonsense")])
                .unwrap();
        }
        // A second answer must go nowhere.
        for _ in 0..if self.sometimes(30) { 2 } else { 1 } {
            if self.sometimes(50) {
                self.worker(id).say(
                    Kind::Failure,
                    task.id,
                    json!(Error::new(ErrorCode::Failed, "no")),
                    Value::Null,
                );
            } else {
                self.worker(id).say(Kind::Reply, task.id, Value::Null, result.clone());
            }
        }
    }

    fn run_a_job(&mut self, id: GenerationId) {
        let Some(job) = self.pick(self.workers[&id].jobs.keys().copied().collect::<Vec<_>>()) else { return };
        let (ends_early, stays) = (self.sometimes(150), self.sometimes(600) || self.jobs_never_end);
        let (reports, fails) = (self.sometimes(300), self.sometimes(200));
        let worker = self.worker(id);
        let Job { head, unread, is_dropped } = worker.jobs.get_mut(&job).unwrap();
        let is_dropped = *is_dropped;
        if reports {
            let progress = json!({ "job": head });
            return worker.say(Kind::Progress, job, Value::Null, progress);
        }
        let ends_early = ends_early || is_dropped;
        match unread.pop_front().filter(|_| !ends_early) {
            Some(mail) => {
                worker.signal(Kind::MailRead, job);
                worker.tasks.extend(Some(mail).filter(|mail| mail.head["answer"] == true));
            }
            None if stays && !ends_early => {}
            None => {
                worker.jobs.remove(&job);
                let failure = json!({ "error": Error::new(ErrorCode::Failed, "no"), "lost": is_dropped });
                worker.say(
                    Kind::JobEnd,
                    job,
                    if fails || is_dropped { failure } else { Value::Null },
                    Value::Null,
                );
            }
        }
    }

    /// Asks the host for something, often on behalf of a call that it is serving.
    fn originate(&mut self, id: GenerationId) {
        let calls = self.workers[&id].tasks.iter().filter(|task| task.kind == Kind::Call);
        let serving = self.pick(calls.map(|call| (call.id, call.head["caller"].clone())).collect::<Vec<_>>());
        let stored = self.pick(self.ledger.stored_callers.clone()).filter(|_| self.sometimes(200));
        let caller = serving
            .as_ref()
            .map(|(_, caller)| caller.clone())
            .or(stored)
            .unwrap_or_else(|| json!(self.identity.caller));
        let (serial, data) = self.new_data();
        let directory = self.pick(["/work/a", "/work/b"]).unwrap();
        let event = |name: &str| json!({ "event": { "name": name, "directory": directory } });
        let exchange =
            self.pick(self.workers[&id].exchanges.keys().copied().collect::<Vec<_>>()).unwrap_or(0);
        let (kind, key) =
            (self.pick(["local", "shared"]).unwrap(), self.pick(["one", "two", "theirs"]).unwrap());
        let (head, body) = match self.rng.u32(0..24) {
            0..4 => {
                let (plugin, is_relayed) = (self.pick(PLUGINS).unwrap(), self.sometimes(100));
                let (command, typed) =
                    (self.pick_command(plugin), serde_json::from_value::<Caller>(caller.clone()).unwrap());
                // The hook's own calls skip it, and so do any that its work on another call has led to.
                let parent = serving.filter(|_| self.rng.bool()).map(|(call, ..)| call);
                let is_within_hook = parent.is_some_and(|parent| self.is_within_hook(id, parent));
                let may_skip_hook = is_within_hook || (self.workers[&id].code.plugin == GUARD && !is_relayed);
                self.ledger.call_made(
                    serial,
                    Maker::Plugin { caller: typed, is_relayed, may_skip_hook, was_revoked: false },
                    &command,
                    None,
                );
                let head =
                    json!({ "command": command, "caller": caller, "parent": parent, "relayed": is_relayed });
                return self.worker(id).ask(Kind::Call, head, data);
            }
            4..9 => return self.worker(id).say(Kind::Publish, 0, event("noted"), data),
            9 | 10 => {
                // A cancelled subscription gets no answer.
                self.worker(id).exchanges.retain(|&open, op| open != exchange || op != "subscribe");
                return self.worker(id).signal(Kind::Cancel, exchange);
            }
            11..14 => (
                json!({ "op": "commit", "space": "store" }),
                json!({ "n": serial, "events": [[event("stored"), data]] }),
            ),
            14 => (
                json!({ "op": "run", "kind": kind, "key": key, "delivery": "startOnly", "answer": false, "caller": caller }),
                data,
            ),
            15..18 => {
                let delivery = self.pick(["deliverOrStart", "deliverOrStart", "deliverOnly", "startOnly"]);
                (
                    json!({ "op": "post", "kind": kind, "key": key, "delivery": delivery, "answer": self.sometimes(300), "caller": caller, "parent": serving.map(|(call, _)| call) }),
                    data,
                )
            }
            18 => (json!({ "op": "findJob", "kind": kind, "key": key }), Value::Null),
            19 => (json!({ "op": "spawn", "group": ["group", 1] }), Value::Null),
            20 => (json!({ "op": "input", "child": exchange }), data),
            21 => (json!({ "op": "enter", "path": directory, "caller": caller }), Value::Null),
            22 => (json!({ "op": "ask", "call": serving.map_or(0, |(call, ..)| call) }), data),
            _ => (json!({ "op": "subscribe", "events": ["stored"] }), Value::Null),
        };
        self.worker(id).ask(Kind::Request, head, body);
    }

    /// Gives the router some of what the worker has said, in one batch.
    fn flush(&mut self, id: GenerationId) {
        let (mut bytes, count) = (Vec::new(), self.rng.usize(1..12));
        let before = self.before_load(id);
        // The checks must see what led up to these, and what they lead to, before anything else has happened.
        let goes_alone = |message: &Sent| matches!(message.kind, Kind::Started | Kind::Log | Kind::JobEnd);
        let outbox = &mut self.worker(id).outbox;
        let count = outbox
            .iter()
            .take(count)
            .take_while(|message| !goes_alone(message))
            .count()
            .max(1)
            .min(outbox.len());
        for message in outbox.drain(..count).collect::<Vec<_>>() {
            message.write(&mut bytes);
            self.check_received(id, &message);
        }
        if !bytes.is_empty() {
            self.give(Input::Messages(id, &bytes));
            self.check_failed_load_changed_nothing(id, before);
        }
    }

    pub fn kill(&mut self, id: GenerationId) {
        let before = self.before_load(id);
        self.note(format_args!("{id:?} dies"), &[]);
        self.give(Input::LinkEnded(id, "was killed"));
        assert!(!self.workers.contains_key(&id), "a dead generation's link was not closed");
        self.check_failed_load_changed_nothing(id, before);
    }

    pub fn harm_a_worker(&mut self) {
        let Some(id) = self.pick_worker() else { return };
        let fault = self.pick(["crash", "crash", "hang", "stuck handler", "corrupt message"]).unwrap();
        self.count(&format!("fault: {fault}"));
        self.note(format_args!("{id:?} has a {fault}"), &[]);
        match fault {
            "crash" => self.kill(id),
            "hang" => self.worker(id).is_hung = true,
            "stuck handler" => self.worker(id).is_stuck = true,
            _ => self.give(Input::Messages(id, &[1, 0, 0, 0, 0])),
        }
    }
}
