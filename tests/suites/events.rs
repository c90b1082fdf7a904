//! The bus: filters, replay, and events for one caller.

use crate::support::*;

fn seqs(events: &[Event]) -> Vec<u64> {
    events.iter().map(|event| event.envelope["seq"].as_u64().unwrap()).collect()
}

#[test]
fn a_connection_gets_the_defaults_until_it_subscribes() {
    let (_sandbox, _host, mut peer) = Sandbox::with_probe().served();
    let publish_each = |peer: &mut Peer| {
        peer.ok("Publish", json!({}));
        peer.ok("Publish", json!({ "name": "probedByDefault" }));
        peer.announce("hi");
        labels(&peer.events_so_far())
    };
    assert_eq!(publish_each(&mut peer), ["probedByDefault"]);
    peer.ok("Subscribe", json!({ "events": ["ann*"] }));
    assert_eq!(publish_each(&mut peer), ["announced"]);
    assert_contains(peer.fails("Publish", json!({ "name": "undeclared" }), "failed"), "Plugin::event");
}

#[test]
fn events_are_filtered_by_directory_and_subject() {
    let sandbox = Sandbox::with_probe();
    let (here, there) = (sandbox.directory("here"), sandbox.directory("there"));
    let host = sandbox.serve();
    let (mut publisher, mut watcher) = (host.connect(), host.connect());
    watcher.ok(
        "Subscribe",
        json!({ "events": ["probed"], "directory": format!("{there}/../here"), "subject": "mine" }),
    );
    for (directory, subject) in
        [(&there, json!("mine")), (&here, json!("other")), (&here, json!(null)), (&here, json!("mine"))]
    {
        publisher.directory = Some(directory.clone());
        publisher.ok("Publish", json!({ "subject": subject }));
    }
    let events = watcher.events_so_far();
    assert_eq!(
        (events.len(), &events[0].envelope["directory"], &events[0].envelope["subject"]),
        (1, &json!(here), &json!("mine"))
    );
}

#[test]
fn an_event_for_the_caller_has_no_seq_and_reaches_nobody_else() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let (mut caller, mut other) = (host.connect(), host.subscribe(&["probed"]));
    caller.ok("Publish", json!({ "to_caller": true }));
    assert_eq!(caller.next_event().envelope.get("seq"), None);
    other.ok("Subscribe", json!({ "events": ["probed"], "since": 0 }));
    caller.ok("Publish", json!({ "subject": "for all" }));
    assert_eq!(other.next_event().envelope["subject"], "for all");
}

#[test]
fn a_replay_joins_live_events_with_no_gap_or_repeat() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let (mut publisher, mut late) = (host.connect(), host.connect());
    let since = publisher.status()["seq"].as_u64().unwrap();
    publisher.ok("Publish", json!({ "count": 3000, "bytes": 300 }));
    let during = publisher.send("Publish", json!({ "count": 3000, "bytes": 300 }));
    let id =
        late.send("Subscribe", json!({ "events": ["probed"], "since": since, "hostId": late.ack["hostId"] }));
    let reply = late.next_frame().unwrap();
    assert_eq!(
        reply["data"],
        json!({ "requestId": id, "result": { "complete": true, "hostId": late.ack["hostId"], "seq": since } })
    );
    let events: Vec<_> = (0..6000).map(|_| late.next_event()).collect();
    assert_eq!(seqs(&events), (since + 1..=since + 6000).collect::<Vec<_>>());
    publisher.result(during);
    assert_eq!(late.events_so_far(), []);
}

#[test]
fn a_replay_says_when_it_is_incomplete() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.event_ring = '1 MiB'").serve();
    let (mut peer, mut slow) = (host.connect(), host.connect());
    let mut complete = |request: Value| host.connect().ok("Subscribe", request)["complete"] == true;
    assert_eq!(
        [json!({ "since": 0 }), json!({ "since": 0, "hostId": "an earlier host" }), json!({ "since": 99 })]
            .map(&mut complete),
        [true, false, false]
    );
    peer.ok("Publish", json!({ "count": 200, "bytes": 10_000 }));
    assert!(!complete(json!({ "since": 0 })));

    // A replay goes at its reader's pace, so the ring can overtake one that is not being read.
    let start = slow.ok("Subscribe", json!({ "events": ["*"], "since": 0 }))["seq"].as_u64().unwrap();
    peer.ok("Publish", json!({ "count": 200, "bytes": 10_000 }));
    let mut frames = slow.frames_until_closed();
    assert_contains(text(&frames.pop().unwrap()["data"]["error"]["message"]), "overtaken");
    assert!(frames.iter().zip(start + 1..).all(|(frame, seq)| frame["data"]["seq"] == seq));
}

#[test]
fn connects_and_disconnects_are_published() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.serve();
    let mut watcher = host.subscribe(&["client*"]);
    let id = host.connect().ack["clientId"].clone();
    assert_eq!(
        watcher.event("clientConnected").payload,
        json!({ "clientId": id, "transport": "unix", "pid": std::process::id() })
    );
    assert_eq!(
        watcher.event("clientDisconnected").payload,
        json!({ "clientId": id, "transport": "unix", "pid": std::process::id(), "reason": "closed" })
    );
}

#[test]
fn a_client_that_closes_during_an_endless_call_is_noticed() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let mut watcher = host.subscribe(&["clientDisconnected"]);
    host.connect().begin_wait("Wait", "never");
    watcher.next_event();
    assert_eq!(watcher.status()["callsInFlight"], 1, "the call itself goes on");
}

#[test]
fn in_a_burst_each_event_keeps_its_own_audience_and_comes_before_its_publishers_reply() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let (mut publisher, mut picky) = (host.subscribe(&["probed"]), host.connect());
    picky.ok("Subscribe", json!({ "events": ["probed"], "subject": "1" }));
    let publish = |id: usize| {
        let data = json!({ "count": 3, "subject": (id / 2 % 2).to_string(), "bytes": ([10, 10, 3000, 10, 9000][id % 5]) });
        frame(json!({ "commandName": "Publish", "data": data, "requestId": id }))
    };
    publisher.write(&(0..40).flat_map(publish).collect::<Vec<_>>());
    let (mut events, mut replies) = (Vec::new(), 0);
    while replies < 40 {
        let frame = publisher.next_frame().unwrap();
        if frame["type"] == "reply" {
            replies += 1;
            assert!(events.len() >= 3 * replies);
        } else {
            events.push(frame["data"].clone());
        }
    }
    assert!(events.is_sorted_by_key(|event| event["seq"].as_u64()));
    events.retain(|event| event["subject"] == "1");
    assert_eq!(events.len(), 60);
    assert_eq!(Vec::from_iter(picky.events_so_far().into_iter().map(|event| event.envelope)), events);
}
