//! One suite of behaviours, over every transport.

use crate::support::*;

struct Stage {
    transport: &'static str,
    token: String,
    host: Host,
    sandbox: Sandbox,
}

impl Stage {
    fn new(transport: &'static str, limits: &str) -> Self {
        let sandbox = Sandbox::new(&[ECHO, PROBE, TASKS, PROCESS]);
        let listener = match transport {
            "unix" => String::new(),
            "tcp" => "listeners.tcp.address = 0".to_owned(),
            "tcp6" => "listeners.tcp.address = '[::1]:0'".to_owned(),
            "tls" => format!("[listeners.tcp]\naddress = 0\n{TLS}"),
            "wss" => format!("[listeners.http]\naddress = 0\n{TLS}"),
            _ => "listeners.http.address = 0".to_owned(),
        };
        sandbox.certify().configure(&format!("{limits}\n{listener}"));
        let host = sandbox.serve();
        Self { transport, token: sandbox.token(&["all", "--admin"]), host, sandbox }
    }

    fn connect(&self) -> Peer {
        let Self { host, token, .. } = self;
        let authority = Some(self.sandbox.path("ca.pem"));
        match self.transport {
            "unix" => host.connect(),
            "tcp" | "tcp6" => host.connect_with(token),
            "tls" => bridge(host.address("tls"), authority, None).authenticated(token),
            "ws" => bridge(host.address("http"), None, Some(token)).greeted(),
            "wss" => bridge(host.address("https"), authority, Some(token)).greeted(),
            _ => bridge_to_http(host.http(token)),
        }
    }

    fn subscribe(&self, globs: &[&str]) -> Peer {
        let mut peer = self.connect();
        peer.ok("Subscribe", json!({ "events": globs }));
        peer
    }
}

fn calls_get_their_own_outcomes(transport: &'static str) {
    let stage = Stage::new(transport, "");
    let mut peer = stage.connect();
    let texts = ["", "é\n\u{c}\"🙂", &"x".repeat(3_000_000)].map(|text| json!({ "text": text }));
    let calls = texts.clone().map(|text| peer.send("Echo", text));
    calls.into_iter().zip(texts).rev().for_each(|(call, text)| assert!(peer.result(call) == text));
    assert_contains(peer.fails("Ecko", json!({}), "unknown_command"), "did you mean `Echo`?");
    assert_contains(peer.fails("Echo", json!({ "text": 1 }), "invalid_data"), "text: expected a string");
    peer.fails("Inner", json!(null), "forbidden");
    peer.fails("WaitBriefly", json!("never"), "timeout");
    peer.fails("Fault", json!("panic"), "failed");
    peer.fails("Fault", json!("abort"), "plugin_crashed");
    peer.directory = Some(stage.sandbox.directory("elsewhere"));
    assert_eq!(peer.ok("Where", json!(null))["directory"].as_str(), peer.directory.as_deref());
}

fn events_come_in_order_across_a_reload_and_can_be_replayed(transport: &'static str) {
    let stage = Stage::new(transport, "");
    let mut peer = stage.connect();
    let start = peer.ok("Subscribe", json!({ "events": ["announced"] }));
    for number in 0..20 {
        peer.announce(&number.to_string());
        if number == 10 {
            peer.ok("ReloadPlugin", json!({ "name": "echo" }));
        }
    }
    let mut late = stage.connect();
    let replay = late.ok(
        "Subscribe",
        json!({ "events": ["announced"], "since": start["seq"], "hostId": start["hostId"] }),
    );
    assert_eq!(replay["complete"], true);
    peer.announce("20");
    for reader in [&mut peer, &mut late] {
        (0..=20).for_each(|number| assert_eq!(reader.next_event().payload["text"], number.to_string()));
    }
    let other_host = json!({ "events": ["announced"], "since": 0, "hostId": "another" });
    assert_eq!(stage.connect().ok("Subscribe", other_host)["complete"], false);
}

fn a_task_runs_and_a_stream_that_is_cut_resumes_with_no_gap_or_repeat(transport: &'static str) {
    let stage = Stage::new(transport, "");
    let (mut witness, mut first) =
        (stage.host.subscribe(&["task*", "message"]), stage.subscribe(&["task*", "message"]));
    let host_id = first.status()["hostId"].take();
    let task = first.shell(&format!("echo before; {}; echo after", until_exists("go")));
    let mut seen = first.events_until("say:command_output");
    drop(first);
    stage.sandbox.write("work/go", "");
    let whole = witness.events_until("taskIdle");
    let mut second = stage.connect();
    let since = &seen.last().unwrap().envelope["seq"];
    second.ok("Subscribe", json!({ "events": ["task*", "message"], "since": since, "hostId": host_id }));
    seen.extend(second.events_until("taskIdle"));
    let facts = |events: &[Event]| {
        Vec::from_iter(
            events
                .iter()
                .map(|event| json!([event.envelope["seq"], event.envelope["subject"], event.payload])),
        )
    };
    assert_eq!(facts(&seen), facts(&whole));
    assert_eq!(second.said(&task, "command_output").concat(), "before\nafter\n");
}

fn the_limits_on_a_frame_hold(transport: &'static str) {
    let stage = Stage::new(transport, "limits = { frame = '64 KiB', nesting = 16 }");
    let mut peer = stage.connect();
    let deep = (0..20).fold(json!(1), |inner, _| json!([inner]));
    assert_contains(peer.fails("Echo", deep, "bad_frame"), "limits.nesting");
    peer.fails("Large", json!(70_000), "too_large");
    peer.send("Echo", json!({ "text": "x".repeat(70_000) }));
    let refusal = peer.find(|frame| frame["type"] == "reply");
    assert_eq!(refusal["data"]["error"]["code"], "too_large");
}

fn a_reader_that_stalls_is_closed_and_holds_nobody_up(transport: &'static str) {
    let stage = Stage::new(transport, "limits.client_output = '1 MiB'");
    let (_stalled, mut other) = (stage.subscribe(&["probed"]), stage.host.connect());
    wait_until("it is closed", || {
        other.ok("Publish", json!({ "count": 4, "bytes": 200_000 }));
        other.status()["disconnects"]["slow_reader"] == 1
    });
}

fn a_stop_answers_calls_in_flight_and_frees_the_port(transport: &'static str) {
    let mut stage = Stage::new(transport, "limits.shutdown = '50ms'");
    let mut peer = stage.subscribe(&["nothing"]);
    let call = peer.send("Wait", json!("never"));
    wait_until("the call has arrived", || stage.host.connect().status()["callsInFlight"] == 1);
    assert!(stage.host.stop_with(Signal::TERM).success());
    peer.failure(call, "unavailable");
    assert!(!stage.host.log().contains("gave up"), "{}", stage.host.log());
    if let Some((_, address)) = stage.host.listeners[0].split_once("://").filter(|_| transport != "unix") {
        assert!(std::net::TcpStream::connect(address).is_err());
    }
}

fn a_connection_has_progress_cancelling_order_and_default_events(transport: &'static str) {
    let stage = Stage::new(transport, "limits.calls_in_flight = 2");
    let mut peer = stage.connect();
    let first = peer.begin_wait("WaitInOrder", "never");
    let second = peer.send("WaitInOrder", json!("go"));
    peer.fails("Echo", json!({ "text": "" }), "overloaded");
    assert!(!peer.has_heard_of(second));
    peer.ok("CancelRequest", json!({ "requestId": first }));
    peer.failure(first, "cancelled");
    peer.progress(second);
    peer.announce("go");
    peer.result(second);
    peer.write(b"not JSON\x0c");
    peer.failure(json!(null), "bad_frame");
    peer.ok("Publish", json!({ "name": "probedByDefault" }));
    assert_eq!(peer.next_event().name, "probedByDefault");
}

fn a_command_that_is_followed_by_a_close_still_runs(transport: &'static str) {
    let stage = Stage::new(transport, "");
    let mut observer = stage.host.subscribe(&["announced", "clientDisconnected"]);
    let peer = stage.connect();
    peer.write(&unanswered("Announce", json!({ "text": "last words" })));
    peer.stream().shutdown(std::net::Shutdown::Write).unwrap();
    observer.event("announced");
    observer.events_until_one(|event| event.payload["clientId"] == peer.ack["clientId"]);
}

macro_rules! over {
    ($($transport:ident)*: $tests:tt) => { $(over!(@one $transport $tests);)* };
    (@one $transport:ident [$($test:ident)*]) => {
        mod $transport {
            $(#[test]
            fn $test() {
                crate::transports::$test(stringify!($transport));
            })*
        }
    };
}

over!(unix tcp tcp6 tls ws wss http: [
    calls_get_their_own_outcomes
    events_come_in_order_across_a_reload_and_can_be_replayed
    a_task_runs_and_a_stream_that_is_cut_resumes_with_no_gap_or_repeat
    the_limits_on_a_frame_hold
    a_reader_that_stalls_is_closed_and_holds_nobody_up
    a_stop_answers_calls_in_flight_and_frees_the_port
]);

/// What only a lasting connection has.
mod connections {
    over!(unix tcp tcp6 tls ws wss: [
        a_connection_has_progress_cancelling_order_and_default_events
        a_command_that_is_followed_by_a_close_still_runs
    ]);
}
