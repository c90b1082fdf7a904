//! Clients work while plugins are reloaded, and workers and the host are killed, at random. The choices are seeded
//! and the timing is not. CHAOS_SEED, CHAOS_FAULTS and CHAOS_RELOADS make a longer run.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use fastrand::Rng;

use crate::support::*;

const CLIENTS: u64 = 3;
const PLUGINS: [&str; 3] = ["tasks", "process", "echo"];

/// What the clients have been told, to be held against the store at the end.
#[derive(Default)]
struct Ledger {
    socket: PathBuf,
    is_over: AtomicBool,
    calls: AtomicUsize,
    /// The ids of the hosts that were stopped on purpose.
    ended_hosts: Mutex<BTreeSet<String>>,
    /// By task, the prompts that were acknowledged.
    prompts: Mutex<BTreeMap<String, Vec<String>>>,
    /// By task and `ts`.
    final_messages: Mutex<BTreeMap<(String, u64), Value>>,
}

/// Unlike a `Peer`, it expects its host to die.
struct Wire<'a> {
    ledger: &'a Ledger,
    reader: BufReader<UnixStream>,
    host_id: String,
    last_id: u64,
}

impl<'a> Wire<'a> {
    fn connect(ledger: &'a Ledger) -> Option<Self> {
        wait_for("a host is there", || {
            if ledger.is_over.load(Ordering::SeqCst) {
                return Some(None);
            }
            let stream = UnixStream::connect(&ledger.socket).ok()?;
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            let mut wire =
                Self { ledger, reader: BufReader::new(stream), host_id: String::new(), last_id: 0 };
            wire.host_id = text(&wire.read()?["data"]["data"]["hostId"]);
            Some(Some(wire))
        })
    }

    fn read(&mut self) -> Option<Value> {
        let mut frame = Vec::new();
        let read = self.reader.read_until(0x0c, &mut frame);
        assert!(!read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock), "a call has had no outcome");
        let frame = frame.strip_suffix(b"\x0c").map(|json| serde_json::from_slice(json).unwrap());
        let is_expected =
            || self.host_id.is_empty() || self.ledger.ended_hosts.lock().unwrap().contains(&self.host_id);
        assert!(frame.is_some() || is_expected(), "a host that was left alone has closed a connection");
        frame
    }

    /// The reply's data, or `None` if the host has gone.
    fn call(&mut self, name: &str, data: Value) -> Option<Value> {
        self.last_id += 1;
        let _ = self
            .reader
            .get_ref()
            .write_all(&frame(json!({ "commandName": name, "data": data, "requestId": self.last_id })));
        let mut reply = std::iter::from_fn(|| self.read()).find(|frame| frame["type"] == "reply")?;
        assert_eq!(reply["data"]["requestId"], self.last_id, "a call has had a second outcome");
        self.ledger.calls.fetch_add(1, Ordering::SeqCst);
        Some(reply["data"].take())
    }
}

fn work(ledger: &Ledger, mut rng: Rng) {
    let mut tasks: Vec<String> = Vec::new();
    while let Some(mut wire) = Wire::connect(ledger) {
        while !ledger.is_over.load(Ordering::SeqCst) {
            let prompt = format!("echo {}; sleep {}", rng.u64(..), rng.choice(["0", "0.05", "0.3"]).unwrap());
            let task = rng.choice(&tasks[tasks.len().saturating_sub(3)..]).cloned();
            let (command, data) = match (rng.u8(..6), task) {
                (0 | 1, Some(task)) => ("SendMessage", json!({ "taskId": task, "text": prompt })),
                (2, Some(task)) => ("CancelTask", json!(task)),
                (3, _) => ("Announce", json!({ "text": prompt })),
                _ => (
                    "StartNewTask",
                    json!({ "text": prompt, "newTab": rng.bool(), "configuration": { "runner": "shell" } }),
                ),
            };
            let Some(reply) = wire.call(command, data) else { break };
            match (command, reply["result"]["taskId"].as_str()) {
                ("StartNewTask" | "SendMessage", Some(task)) => {
                    ledger.prompts.lock().unwrap().entry(task.to_owned()).or_default().push(prompt);
                    tasks.extend((command == "StartNewTask").then(|| task.to_owned()));
                }
                _ => {
                    let code = reply["error"]["code"].as_str();
                    assert!(
                        code.is_none_or(|code| ["plugin_crashed", "unavailable"].contains(&code)),
                        "{command}: {reply}"
                    );
                }
            }
        }
    }
}

/// Follows every event, so their numbers may leave none out. It also drops its own connection now and then.
fn watch(ledger: &Ledger, mut rng: Rng) {
    let (mut host_id, mut seq) = (None, None);
    while let Some(mut wire) = Wire::connect(ledger) {
        let Some(reply) = wire.call("Subscribe", json!({ "events": ["*"], "since": seq, "hostId": host_id }))
        else {
            continue;
        };
        let (is_complete, start) = (reply["result"]["complete"] == true, reply["result"]["seq"].as_u64());
        if seq.is_some() {
            assert_eq!(is_complete, host_id.as_ref() == Some(&wire.host_id) && start == seq, "{reply}");
        }
        (host_id, seq) = (Some(wire.host_id.clone()), start);
        while let Some(mut frame) = wire.read() {
            seq = seq.map(|seq| seq + 1);
            assert_eq!(frame["data"]["seq"].as_u64(), seq);
            let event = frame["data"]["data"].take();
            let (task, message) = (&event["payload"][0]["taskId"], &event["payload"][0]["message"]);
            if event["eventName"] == "message" && message["partial"] != true {
                ledger
                    .final_messages
                    .lock()
                    .unwrap()
                    .insert((text(task), message["ts"].as_u64().unwrap()), message.clone());
            }
            if rng.u8(..) == 0 {
                break;
            }
        }
    }
}

fn check_store(ledger: &Ledger, peer: &mut Peer) {
    let (prompts, mut told) = (ledger.prompts.lock().unwrap(), ledger.final_messages.lock().unwrap().clone());
    let tasks: BTreeSet<String> = prompts.keys().chain(told.keys().map(|(task, _)| task)).cloned().collect();
    for id in tasks {
        let (task, page) = (peer.task(&id), peer.ok("GetMessages", json!({ "taskId": id, "limit": 1000 })));
        assert!(page["next"].is_null() && task["status"] != "running", "{task}");
        let messages = page["messages"].as_array().unwrap();
        for prompt in prompts.get(&id).into_iter().flatten() {
            let kept = messages.iter().chain(task["queuedMessages"].as_array().unwrap());
            assert_eq!(
                kept.filter(|message| message["text"] == **prompt).count(),
                1,
                "{prompt} in {task} and {page}"
            );
        }
        for stored in messages {
            assert!(
                told.remove(&(id.clone(), stored["ts"].as_u64().unwrap())).is_none_or(|sent| sent == *stored),
                "{stored}"
            );
        }
    }
    assert!(told.is_empty(), "these were sent as final, and are not stored: {told:?}");
}

#[test]
fn nothing_that_was_acknowledged_is_lost_and_no_process_is_left() {
    let setting =
        |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let mut rng = Rng::with_seed(setting("CHAOS_SEED", 1));
    let mut plan = [
        vec![true; setting("CHAOS_FAULTS", 20) as usize],
        vec![false; setting("CHAOS_RELOADS", 40) as usize],
    ]
    .concat();
    rng.shuffle(&mut plan);
    let sandbox = Sandbox::new(&[TASKS, PROCESS, ECHO]);
    let ledger = Ledger { socket: sandbox.socket(), ..Ledger::default() };
    let mut host = sandbox.serve();
    let end = |host: &mut Host, how| {
        ledger.ended_hosts.lock().unwrap().insert(text(&host.connect().ack["hostId"]));
        host.stop_with(how);
        wait_until("all that it started has gone", || sandbox.processes().is_empty());
    };
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for role in (0..CLIENTS).map(|_| work as fn(&Ledger, Rng)).chain([watch as _]) {
            let (ledger, rng) = (&ledger, rng.fork());
            threads.push(scope.spawn(move || role(ledger, rng)));
        }
        for is_fault in plan {
            let due = ledger.calls.load(Ordering::SeqCst) + rng.usize(..6);
            let has_failed = || threads.iter().any(|thread| thread.is_finished());
            wait_until("the clients get on", || ledger.calls.load(Ordering::SeqCst) >= due || has_failed());
            let (plugin, mut peer) = (rng.choice(PLUGINS).unwrap(), host.connect());
            if has_failed() {
                break;
            } else if !is_fault {
                let reply = peer.call("ReloadPlugin", json!({ "name": plugin }));
                assert!(reply["error"].is_null() || reply["error"]["code"] == "conflict", "{reply}");
            } else if rng.u8(..5) == 0 {
                end(&mut host, Signal::KILL);
                host = sandbox.serve();
            } else {
                let status = peer.status();
                let workers =
                    ["plugins", "draining"].into_iter().flat_map(|list| status[list].as_array().unwrap());
                let pids: Vec<u32> =
                    workers.filter_map(|worker| Some(worker["pid"].as_u64()? as u32)).collect();
                rng.choice(pids)
                    .filter(|pid| sandbox.processes().contains(pid))
                    .into_iter()
                    .for_each(|pid| signal(pid, Signal::KILL));
            }
        }
        ledger.is_over.store(true, Ordering::SeqCst);
        end(&mut host, Signal::TERM);
    });
    check_store(&ledger, &mut sandbox.serve().connect());
    let (tasks, finals) = (ledger.prompts.lock().unwrap().len(), ledger.final_messages.lock().unwrap().len());
    assert!(tasks > 0 && finals > 0);
    println!(
        "{:?} calls, {tasks} tasks, {finals} final messages, {} hosts",
        ledger.calls,
        ledger.ended_hosts.lock().unwrap().len()
    );
}
