//! What goes to the new host, and what the old one finishes.

use super::*;

#[test]
fn a_turn_ends_on_the_old_host_and_the_next_starts_on_the_new_one() {
    let (sandbox, mut host, mut roo) = Sandbox::with_tasks().served();
    let id = roo.held_shell("go");
    let restarted = sandbox.run(&["restart"]);
    assert_contains(&restarted.stderr, &format!("the old host (pid {}) is finishing task {id}", host.pid()));
    assert_contains(
        sandbox.run(&["status"]).succeeded(),
        &format!("pid {}, finishing task {id}", host.pid()),
    );
    let mut other = host.connect();
    let new = other.ack["pid"].as_u64().unwrap() as u32;
    assert_eq!(
        std::fs::read_to_string(sandbox.path("run/hotplate/hotplate.sock.lock")).unwrap(),
        format!("{new}\n")
    );
    assert_eq!(other.task(&id)["status"], "running");
    // The task is still this connection's current one.
    roo.ok("SendMessage", json!({ "text": WHICH_HOST }));
    sandbox.write("work/go", "");
    for peer in [&mut roo, &mut other] {
        peer.event("taskCompleted");
    }
    other.task_at_rest(&id);
    assert_eq!(roo.hosts_of(&id), [host.pid(), new]);
    assert!(host.wait().success());
    assert_eq!(roo.status()["pid"], new);
    assert_eq!(column(&other.status()["clients"], "clientId").len(), 2);
    sandbox.run(&["stop"]).succeeded();
    wait_until("nothing is left", || sandbox.processes().is_empty() && sandbox.runtime_files() == 0);
}

#[test]
fn memory_subscriptions_and_given_up_grants_go_to_the_new_host() {
    let (sandbox, mut host, mut peer) = Sandbox::with_probe().served();
    let revision =
        peer.ok("Keys", json!({ "memory": true, "put": [["key", "secret"]] }))["entries"][0]["revision"]
            .take();
    let (mut listener, mut narrowed) = (host.subscribe(&["prob?d"]), host.connect());
    narrowed.ok("DropGrants", json!({ "except": [] }));
    let before = peer.status();
    peer.announce("before");
    assert_eq!(listener.next_event().payload, json!(["first", "before"]));
    // Half a frame has been read when the connection moves.
    let call = frame(json!({ "commandName": "Build", "requestId": "split" }));
    peer.write(&call[..20]);
    sandbox.configure_next_probe();
    sandbox.restart();
    assert!(host.wait().success());
    peer.write(&call[20..]);
    assert_eq!(peer.reply("split")["result"], "second");

    peer.announce("after");
    assert_eq!(listener.next_event().payload, json!(["second", "after"]));
    let kept = peer.ok("Keys", json!({ "memory": true, "expect": [["key", revision]] }));
    assert_eq!(kept["entries"][0]["value"], "secret");
    narrowed.fails("ListTokens", json!({}), "forbidden");
    peer.forget_skipped();
    peer.ok("Publish", json!({ "to_caller": true }));
    assert_eq!(peer.next_event().name, "probed");
    let mut late = host.connect();
    let since = json!({ "events": ["announced"], "since": before["seq"], "hostId": before["hostId"] });
    assert_eq!(late.ok("Subscribe", since)["complete"], true);
    assert_eq!([(); 2].map(|()| late.next_event().payload["text"].take()), ["before", "after"]);
}

#[test]
fn a_connection_with_a_long_call_stays_and_is_served_by_the_new_host() {
    let (sandbox, mut host, mut peer) = Sandbox::with_probe().served();
    sandbox.configure("hooks = [{ plugin = 'probe', commands = ['Echo', 'Subscribe'] }]");
    let waiting = peer.begin_wait("Wait", "gate");
    let new = sandbox.restart();
    assert_eq!(peer.status()["pid"], new);
    assert_eq!(column(&host.connect().status()["clients"], "clientId")[0], text(&peer.ack["clientId"]));
    peer.ok("Subscribe", json!({ "events": ["probed"] }));
    peer.fails("Echo", json!({ "text": "", "hook": "deny" }), "forbidden");
    peer.fails("Inner", json!(null), "forbidden");
    // More than one window of progress, and an event that must come before its call's reply.
    let streaming = peer.send("Stream", json!([300, 10_000]));
    (0..300).for_each(|index| assert_eq!(peer.progress(streaming)[0], index));
    peer.result(streaming);
    for to_caller in [false, true] {
        let publishing = peer.send("Publish", json!({ "to_caller": to_caller }));
        assert_eq!(peer.next_frame().unwrap()["data"]["type"], "TaskEvent");
        peer.result(publishing);
    }
    let cancelled = peer.begin_wait("Wait", "never");
    peer.ok("CancelRequest", json!({ "requestId": cancelled }));
    peer.failure(cancelled, "cancelled");
    wait_until("its handler has stopped", || {
        peer.ok("Notes", json!(null)) == json!([{ "dropped": "never" }])
    });
    host.connect().announce("gate");
    peer.result(waiting);
    assert!(host.wait().success());
    peer.ok("Build", json!(null));
}

#[test]
fn a_job_is_reached_through_several_restarts_and_its_unread_mail_starts_on_the_newest_host() {
    let (sandbox, mut host, mut peer) = Sandbox::with_probe().served();
    let mut events = host.subscribe(&["probed"]);
    peer.ok("Post", json!(["request", "a", "end after gate"]));
    peer.ok("Post", json!(["request", "b", "first"]));
    peer.ok("Post", json!(["send", "a", "one"]));
    sandbox.restart();
    peer.ok("Post", json!(["send", "a", "two"]));
    sandbox.configure_next_probe();
    sandbox.restart();
    wait_until("only the first is left", || {
        Vec::from_iter(peer.old_hosts().iter().map(|old| &old["pid"])) == [host.pid()]
    });
    assert_eq!(peer.ok("Post", json!(["request", "b", "still"])), "first");
    peer.fails("Post", json!(["start", "b", ""]), "conflict");
    assert_eq!(column(&peer.ok("ListPluginJobs", json!({})), "state"), ["running", "running"]);
    let following = peer.send("FollowPluginJob", json!({ "kind": "worker", "key": "b" }));
    peer.ok("CancelPluginJob", json!({ "kind": "worker", "key": "b" }));
    peer.result(following);
    peer.announce("gate");
    let of_a = events
        .events_until_one(|event| event.payload[1] == "two")
        .into_iter()
        .filter(|event| event.envelope["subject"] == "a");
    let expected = json!([["first", "end after gate"], ["second", "one"], ["second", "two"]]);
    assert_eq!(json!(Vec::from_iter(of_a.map(|event| event.payload))), expected);
    assert!(host.wait().success());
}

#[test]
fn an_approval_is_answered_and_a_task_keeps_its_key_and_gets_the_new_tools() {
    let sandbox = Sandbox::with_agent(&["--resume"], "");
    sandbox.install(ECHO, ECHO);
    let (sandbox, mut host, mut peer) = sandbox.served();
    let steps = json!([["ask", command_call("true")], ["await verdict"], ["tool", "Echo", { "text": "from the new host" }]]);
    let mut configuration = trusted_with(&["Echo"]);
    (configuration["apiProvider"], configuration["openRouterApiKey"]) =
        ("openrouter".into(), "sk-kept".into());
    let id = peer.start_task(&script(steps), configuration);
    peer.pending_ask(&id);
    let cancelled = peer.start_task(&script(json!([["say", "begun"], ["await cancel"]])), json!({}));
    wait_until("it has begun", || sandbox.agent_received("session/prompt").len() == 2);
    sandbox.restart();
    sandbox.run(&["task", "cancel", &cancelled]).succeeded();
    assert_eq!(peer.task(&cancelled)["status"], "cancelled");
    sandbox.run(&["task", "approve", &id]).succeeded();
    assert_contains(peer.ending(&id).unwrap(), "from the new host");
    assert!(host.wait().success());
    peer.ok(
        "SendMessage",
        json!({ "taskId": id, "text": script(json!([["spell variable", "OPENROUTER_API_KEY"]])) }),
    );
    assert_ne!(peer.ending(&id).unwrap(), "unset");
}

#[test]
fn a_stock_client_on_the_network_is_kept_until_its_turn_has_ended_and_a_changed_listener_closes_its_own() {
    let sandbox = Sandbox::with_tasks();
    sandbox.configure("listeners.tcp.address = 0");
    let (sandbox, mut host, mut owner) = sandbox.served();
    let token = sandbox.token(&["roo", "--grant", "shell"]);
    let (mut roo, mut idle) = (host.connect_with(&token), host.connect_with(&token));
    let first = owner.held_shell("first");
    let new = sandbox.restart();
    let id = roo.held_shell("second");
    assert_eq!(roo.hosts_of(&id), [new]);
    roo.fails("ListTokens", json!({}), "forbidden");
    sandbox.write("work/first", "");
    owner.task_at_rest(&first);
    assert_eq!(idle.frames_until_closed().pop().unwrap()["data"]["error"]["reason"], "restarted");
    sandbox.write("work/second", "");
    roo.events_until_one(|event| event.name == "taskCompleted" && event.payload[0] == id);
    assert!(host.wait().success());

    let mut again = host.connect_with(&token);
    owner.held_shell("never");
    // Its host is then not the one that the change replaces.
    sandbox.restart();
    sandbox.configure("listeners.tcp = { address = 0, allow = ['10.0.0.0/8'] }");
    sandbox.restart();
    assert_contains(
        again.frames_until_closed().pop().unwrap().to_string(),
        "other settings for this listener",
    );
}

#[test]
fn a_plugin_that_is_being_developed_is_offered_to_the_new_host() {
    let (sandbox, mut host, mut peer) = Sandbox::new(&[]).served();
    let library = json!({ "path": artifact(PROBE) });
    let socket = host.socket.clone();
    std::thread::spawn(move || {
        block_on(async {
            hotplate_client::Client::connect(socket).await?.call_named::<()>("TryPlugin", &library).await
        })
    });
    wait_until("it is served", || peer.call("Build", json!(null))["result"] == "first");
    sandbox.restart();
    assert!(host.wait().success());
    wait_until("it is served again", || peer.call("Build", json!(null))["result"] == "first");
}
