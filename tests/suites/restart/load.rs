//! Restarts in a row, under load. `RESTARTS=100` makes a long run, and `RESTART_BUILDS=ONE:OTHER` names its executables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hotplate_client::{Client, Endpoint};

use super::*;

/// So that the load leaves the hosts some of two cores.
const BETWEEN_CALLS: Duration = Duration::from_millis(4);
/// Of the client that always has calls in flight.
const DEPTH: usize = 8;

fn builds(sandbox: &Sandbox) -> Vec<PathBuf> {
    std::env::var_os("RESTART_BUILDS").map(|paths| std::env::split_paths(&paths).collect()).unwrap_or_else(
        || {
            sandbox.sh(&format!("cp {:?} ../other; echo >> ../other", artifact("hotplate")));
            vec![artifact("hotplate"), sandbox.path("other")]
        },
    )
}

/// Makes numbered calls until `is_over`. Returns how many, and the longest that one took.
fn count_calls(name: &str, is_over: &AtomicBool, mut call: impl FnMut(Value)) -> (String, (usize, Duration)) {
    let (mut count, mut longest) = (0, Duration::ZERO);
    while !is_over.load(Ordering::Relaxed) {
        let began = Instant::now();
        call(json!({ "text": format!("{name} {count}") }));
        (count, longest) = (count + 1, longest.max(began.elapsed()));
        std::thread::sleep(BETWEEN_CALLS);
    }
    (name.to_owned(), (count, longest))
}

fn call_with_client(name: &str, is_over: &AtomicBool, url: &str, token: &str) -> (String, (usize, Duration)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let connect = || runtime.block_on(Client::connect(Endpoint::parse(url).unwrap().token(token))).unwrap();
    // The first stays with the first host, which has work to the end. The other is told to reconnect by each later one.
    let mut clients = vec![connect()];
    let mut turn = 0;
    count_calls(name, is_over, |data| {
        if turn % 64 == 0 && clients.len() == 1 {
            clients.extend(Some(connect()).filter(|client| client.ack().pid != clients[0].ack().pid));
        }
        turn += 1;
        runtime.block_on(clients[turn % clients.len()].call_named::<Value>("Announce", &data)).unwrap();
    })
}

/// Checks that no `seq` is skipped or repeated, and returns the numbers that each caller has announced.
fn listen(mut peer: Peer) -> BTreeMap<String, Vec<usize>> {
    let (mut announced, mut last) = (BTreeMap::<_, Vec<_>>::new(), None);
    loop {
        let event = peer.next_event();
        let seq = event.envelope["seq"].as_u64().unwrap();
        assert_eq!(last.replace(seq).map_or(seq, |last| last + 1), seq);
        match event.payload["text"]
            .as_str()
            .filter(|_| event.name == "announced")
            .map(|text| text.split_once(' '))
        {
            Some(Some((name, number))) => {
                announced.entry(name.to_owned()).or_default().push(number.parse().unwrap())
            }
            Some(None) => return announced,
            None => {}
        }
    }
}

fn counts_up(numbers: &str) -> usize {
    let numbers = Vec::from_iter(numbers.split_whitespace().filter_map(|word| word.parse::<usize>().ok()));
    assert_eq!(numbers, Vec::from_iter(1..=numbers.len()));
    numbers.len()
}

/// One restart, with an approval waiting and a workflow under way.
fn restart_once(sandbox: &Sandbox, peer: &mut Peer, executable: &Path, round: usize) -> Value {
    let asked = peer.start_task(&asking(command_call("true")), json!({}));
    peer.pending_ask(&asked);
    let run = peer.ok("Chain", json!({ "name": format!("run{round}") }));
    let pid = sandbox.restart_as(executable);
    assert_eq!(std::fs::read_link(format!("/proc/{pid}/exe")).unwrap(), executable.canonicalize().unwrap());
    peer.decide(&asked, true);
    assert_eq!(peer.ending(&asked).unwrap(), "[allow_once]");
    peer.forget_skipped();
    run
}

struct Over<'a>(&'a AtomicBool);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn nothing_fails_or_is_lost_or_repeated() {
    let restarts: usize = std::env::var("RESTARTS").map_or(5, |count| count.parse().unwrap());
    let sandbox = Sandbox::new(&[ECHO, "libflows.so"]);
    let config = format!(
        "plugin_dirs = [{:?}]\nlisteners = {{ tcp.address = 0, http.address = 0 }}\nplugins.flows.key = 'a key of some length'
         plugins.tasks = {{ default_runner = 'scripted', defaults.sandbox = 'off' }}\nplugins.acp.agents.scripted.command = [{:?}]",
        sandbox.path("plugins"),
        artifact("scripted-agent")
    );
    sandbox.save("home/.config/hotplate/config.toml", config);
    let builds = builds(&sandbox);
    let mut host = sandbox.serve_with(&mut sandbox.command_of(&builds[0], &["serve"]));
    let (mut peer, mut roo, mut screen, listener) =
        (host.connect(), host.connect(), host.subscribe(&[]), host.subscribe(&["*"]));
    let token = text(&peer.ok("CreateToken", json!({ "name": "load" }))["token"]);
    let streaming = roo.start_task(&script(json!([["count until", "over"]])), json!({}));
    let terminal = peer.ok("OpenTerminal", json!({ "command": ["cat"] }))["terminalId"].take();
    let attached = screen.send("AttachTerminal", json!({ "terminalId": terminal }));

    let (is_over, mut runs, mut typed) = (&AtomicBool::new(false), Vec::new(), String::new());
    let (made, announced, heard) = std::thread::scope(|threads| {
        let (host, token, streaming) = (&host, &token, &streaming);
        let listening = threads.spawn(|| listen(listener));
        let hearing = threads.spawn(move || {
            let events =
                roo.events_until_one(|event| event.name == "taskCompleted" && event.payload[0] == *streaming);
            let own =
                Vec::from_iter(events.into_iter().filter(|event| event.envelope["subject"] == *streaming));
            closed_text(&own, "say:completion_result")
        });
        let callers = [
            threads.spawn(|| {
                let mut peer = host.subscribe(&[]);
                count_calls("socket", is_over, |data| _ = peer.ok("Announce", data))
            }),
            threads.spawn(|| {
                let mut peer = host.subscribe(&[]);
                let mut in_flight = std::collections::VecDeque::from_iter(
                    (0..DEPTH).map(|_| peer.send("Echo", json!({ "text": "" }))),
                );
                let made = count_calls("pipelined", is_over, |data| {
                    in_flight.push_back(peer.send("Announce", data));
                    peer.result(in_flight.pop_front().unwrap());
                });
                in_flight.into_iter().for_each(|call| _ = peer.result(call));
                made
            }),
            threads
                .spawn(|| count_calls("connecting", is_over, |data| _ = host.connect().ok("Announce", data))),
            threads.spawn(|| {
                count_calls("http", is_over, |data| {
                    assert_eq!(host.http(token).call("Announce", data).status, 200)
                })
            }),
            threads.spawn(|| call_with_client("tcp", is_over, host.url("tcp"), token)),
            threads.spawn(|| {
                call_with_client("websocket", is_over, &host.url("http").replace("http", "ws"), token)
            }),
        ];
        let over = Over(is_over);
        for round in 1..=restarts {
            runs.push(restart_once(&sandbox, &mut peer, &builds[round % builds.len()], round));
            peer.ok("WriteTerminal", json!({ "terminalId": terminal, "text": format!("{round} ") }));
            typed += &screen.screen_until(attached, &format!("{round} "));
        }
        drop(over);
        let made = BTreeMap::from(callers.map(|caller| caller.join().unwrap()));
        peer.announce("over");
        sandbox.write("work/over", "");
        (made, listening.join().unwrap(), hearing.join().unwrap())
    });

    for (name, (count, longest)) in &made {
        let mut numbers = announced[name].clone();
        // Calls that are in flight together may run in any order.
        numbers.sort_by_key(|&number| if name == "pipelined" { number } else { 0 });
        assert!(numbers == Vec::from_iter(0..*count), "{name}: a call was lost or repeated");
        println!("{name}: {count} calls, of which the longest took {longest:.1?}");
    }
    assert_eq!(counts_up(&typed), restarts);
    assert!(counts_up(&heard) > 0 && peer.ending(&streaming).unwrap() == heard);
    for run in &runs {
        assert_eq!(peer.ok("WaitWorkflowRun", run.clone())["status"], "completed");
    }
    assert_eq!(
        std::fs::read_to_string(sandbox.path("work/marks")).unwrap().lines().count(),
        4 * restarts,
        "a step ran twice"
    );
    assert_eq!(sandbox.agent_received("session/prompt").len(), 1 + 2 * restarts);
    peer.ok("CloseTerminal", json!({ "terminalId": terminal }));
    assert!(host.wait().success());
    peer.until_alone();
    let complaints =
        Vec::from_iter(host.log().lines().filter(|line| line.contains("ERROR")).map(String::from));
    assert_eq!(complaints, [""; 0]);
}
