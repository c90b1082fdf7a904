//! Caps on a turn's time, requests, cost and output, and on how many turns run.

use crate::support::*;

fn cap_of(task: &Value) -> [&str; 2] {
    ["status", "cap"].map(|key| task[key].as_str().unwrap_or_default())
}

#[test]
fn a_turn_past_its_time_ends_with_its_processes_and_keeps_its_output_and_queue() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    for key in ["turnTimeout", "commandExecutionTimeout"] {
        let id =
            peer.start_task("echo begun; setsid sleep 600 & sleep 600", json!({ "runner": "shell", key: 2 }));
        peer.ok("SendMessage", json!({ "text": "echo queued" }));
        let task = peer.task_at_rest(&id);
        assert_eq!(cap_of(&task), ["failed", key]);
        assert_contains(text(&task["error"]), &format!("was ended after 2 s ({key})"));
        assert_eq!(
            (peer.said(&id, "command_output"), &task["turns"]),
            (vec!["begun\n".to_owned()], &json!(1))
        );
        wait_until("its processes have gone", || sandbox.count_named("sleep") == 0);
        peer.ok("ResumeTask", json!({ "text": "echo later", "configuration": { key: 0 } }));
        assert_eq!(cap_of(&peer.task_at_rest(&id)), ["completed", ""]);
        assert_eq!(peer.said(&id, "completion_result"), ["queued\n", "later\n"]);
    }
    let exempt =
        json!({ "runner": "shell", "commandExecutionTimeout": 0.01, "commandTimeoutAllowlist": ["sleep"] });
    peer.run_task("sleep 0.3", exempt).unwrap();
    let run = sandbox.run(&["run", "--runner=shell", "--turn-timeout=0.2", "sleep 600"]);
    assert_eq!(run.code, Some(3));
    assert_contains(run.stderr, "hotplate resume");
}

#[test]
fn an_agents_command_is_timed_from_its_approval_and_its_agent_ends_with_the_turn() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let steps = json!([["ask", command_call("make")], ["await verdict"], ["await cancel"]]);
    let id = peer.start_task(&script(steps), json!({ "commandExecutionTimeout": 0.2 }));
    peer.pending_ask(&id);
    std::thread::sleep(std::time::Duration::from_millis(500));
    peer.decide(&id, true);
    assert_eq!(peer.ending(&id).unwrap_err(), "`make` was ended after 0.2 s (commandExecutionTimeout)");
    wait_until("the agent has gone", || sandbox.agents_running() == 0);
}

#[test]
fn at_a_cap_on_requests_or_cost_a_client_is_asked_whether_to_go_on() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let prompt = script([0.25, 0.5, 0.75, 1.0, 1.25].into_iter().flat_map(round).collect());
    let cases = [
        ("allowedMaxRequests", json!(2), json!({ "count": 2, "type": "requests" })),
        ("allowedMaxCost", json!(0.4), json!({ "count": "0.40", "type": "cost" })),
    ];
    for (key, most, asked) in cases {
        let id = peer.start_task(&prompt, unattended(json!({ key: most })));
        for (requests, goes_on) in [(2, true), (4, false)] {
            let ask = peer.pending_ask(&id);
            assert_eq!(
                (&ask["ask"], body_of(&ask)),
                (&json!("auto_approval_max_req_reached"), asked.clone())
            );
            assert_eq!(peer.task(&id)["tokenUsage"]["requests"], requests);
            match goes_on {
                true => peer.decide(&id, true),
                false => drop(peer.ok("SendMessage", json!({ "text": "kept" }))),
            }
        }
        let task = peer.task_at_rest(&id);
        assert_eq!((cap_of(&task), &task["queuedMessages"][0]["text"]), (["failed", key], &json!("kept")));
        peer.next_turn("continued").unwrap();
    }
    let run = sandbox.run(&["run", "--yes", "--sandbox=off", "--max-requests=2", "--json", &prompt]);
    let task: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!((run.code, cap_of(&task)), (Some(3), ["failed", "allowedMaxRequests"]));
}

#[test]
fn an_agent_that_goes_on_unasked_or_reports_no_cost_is_stopped() {
    let sandbox = Sandbox::with_agent(&[], "plugins.acp.agents.gemini.command = ['/bin/true']");
    let host = sandbox.serve();
    let mut peer = host.connect();
    let read = [
        json!(["update", { "sessionUpdate": "tool_call", "toolCallId": "r", "kind": "read" }]),
        tool_ends("r"),
    ];
    let prompt = script(read.iter().cycle().take(8).cloned().chain([json!(["await cancel"])]).collect());
    for (key, requests, cause) in
        [("allowedMaxRequests", 3, "has made 3 of its"), ("allowedMaxCost", 2, "reports no cost")]
    {
        let id = peer.start_task(&prompt, json!({ key: 2 }));
        let task = peer.task_at_rest(&id);
        assert_eq!((cap_of(&task), &task["tokenUsage"]["requests"]), (["failed", key], &json!(requests)));
        assert_contains(text(&task["error"]), cause);
    }
    let refusal = peer.run_task("go", json!({ "runner": "gemini", "allowedMaxCost": 1 })).unwrap_err();
    assert_contains(refusal, "allowedMaxCost cannot be kept");
}

#[test]
fn of_a_flood_the_start_and_the_end_are_stored_and_the_command_runs_on() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("plugins.tasks.max_output = '2 KiB'").serve();
    let mut peer = host.connect();
    let whole: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    let id = peer.shell("seq 100000");
    assert!(peer.ending(&id).unwrap().ends_with("\n100000\n"));
    assert_eq!(peer.said(&id, "command_output"), [&whole[..1024], &whole[whole.len() - 1024..]]);
    assert_contains(
        peer.said(&id, "text").pop().unwrap(),
        &format!("{} bytes of output are missing", whole.len() - 2048),
    );

    peer.ok("SendMessage", json!({ "text": "yes" }));
    wait_until("it is past the cap", || peer.said(&id, "text").len() == 4);
    peer.ok("CancelTask", json!({}));
    assert_eq!(peer.said(&id, "command_output").len(), 4);
}

#[test]
fn past_max_running_turns_wait_in_order_through_a_reload_a_cancel_and_a_crash() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("plugins.tasks.max_running = 1").serve();
    let mut peer = host.connect();
    let hold = |peer: &mut Peer, script: &str| {
        // The wait does not count against its time.
        let id = peer.start_task(script, json!({ "runner": "shell", "turnTimeout": 30 }));
        wait_until("it waits", || peer.task(&id)["heldBy"] == "max_running");
        id
    };
    let first = peer.shell(&format!("touch begun; {}", until_exists("go")));
    wait_until("the first runs", || sandbox.path("work/begun").exists());
    let mut later =
        Vec::from(["a", "b", "c"].map(|name| hold(&mut peer, &format!("printf {name} >> order"))));
    peer.ok("ReloadPlugin", json!({ "name": "tasks" }));
    later.push(hold(&mut peer, "printf d >> order"));
    assert_eq!(sandbox.run(&["task", "list"]).succeeded().matches("queued").count(), 4);
    assert_contains(&peer.said(&later[0], "text")[1], "plugins.tasks.max_running");
    peer.ok("CancelTask", json!(later[1]));
    sandbox.write("work/go", "");
    for id in [&first, &later[3]] {
        assert_eq!(peer.task_at_rest(id)["heldBy"], Value::Null);
    }
    assert_eq!(std::fs::read_to_string(sandbox.path("work/order")).unwrap(), "acd");

    peer.shell("sleep 600");
    wait_until("it runs", || sandbox.count_named("sleep") == 1);
    let waiting = hold(&mut peer, "true");
    sandbox.configure("plugins.tasks.max_running = 2");
    peer.ending(&waiting).unwrap();
    sandbox.configure("plugins.tasks.max_running = 1");
    peer.ok("ReloadPlugin", json!({ "name": "tasks" }));
    let waiting = hold(&mut peer, "true");
    let draining = wait_for("one old generation is left", || {
        Some(peer.status()["draining"].take()).filter(|all| all.as_array().unwrap().len() == 1)
    });
    signal(draining[0]["pid"].as_u64().unwrap().try_into().unwrap(), rustix::process::Signal::KILL);
    peer.ending(&waiting).unwrap();
}

#[test]
fn a_prompt_that_waits_for_a_place_outlasts_its_host_but_not_a_cancel() {
    for (how, expected) in [(Some(Signal::TERM), "12"), (Some(Signal::KILL), "12"), (None, "2")] {
        let sandbox = Sandbox::with_tasks();
        let mut host = sandbox.configure("plugins.tasks.max_running = 1").serve();
        let mut peer = host.connect();
        peer.shell("sleep 600");
        wait_until("the first runs", || sandbox.count_named("sleep") == 1);
        let id = peer.shell("printf 1 >> order");
        wait_until("it waits", || peer.task(&id)["heldBy"] == "max_running");
        if how.is_none() {
            peer.ok("CancelTask", json!(id));
        }
        host.stop_with(how.unwrap_or(Signal::TERM));
        sandbox.run(&["resume", &id, "printf 2 >> order"]).succeeded();
        assert_eq!(std::fs::read_to_string(sandbox.path("work/order")).unwrap(), expected);
    }
}

#[test]
fn a_command_that_is_only_announced_is_not_timed() {
    let sandbox = Sandbox::with_agent(&[], "");
    let announced = json!({ "sessionUpdate": "tool_call", "toolCallId": "c", "kind": "execute", "status": "pending", "rawInput": { "command": "ls" } });
    let steps = script(json!([["update", announced], ["shell", "sleep 0.5"], ["say", "done"]]));
    sandbox.serve().connect().run_task(&steps, json!({ "commandExecutionTimeout": 0.1 })).unwrap();
}

#[test]
fn a_sub_task_does_not_wait_for_the_place_of_its_parent() {
    let sandbox = Sandbox::with_agent(&[], "plugins.tasks.max_running = 1");
    let answer = sandbox
        .serve()
        .connect()
        .run_task(&using("RunSubtask", json!({ "text": "go" })), trusted_with(&["RunSubtask"]));
    assert_contains(answer.unwrap(), "ok");
}

#[test]
fn a_misspelt_key_and_a_restriction_that_is_not_enforced_are_told() {
    let (_sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let refused = [
        (json!({ "sandbx": "read-only" }), "did you mean `sandbox`?"),
        (json!({ "sandboxMode": "read-only" }), "did you mean `sandbox`?"),
        (json!({ "turn_timeout": 5 }), "did you mean `turnTimeout`?"),
        (json!({ "max_cost": 5 }), "did you mean `allowedMaxCost`?"),
        (json!({ "sandbox": "readonly" }), "`read-only`"),
        (json!({ "turnTimeout": "5m" }), "configuration.turnTimeout: expected a number"),
        (json!({ "allowedMaxCost": -1 }), "configuration.allowedMaxCost: expected a number"),
    ];
    for (configuration, cause) in refused {
        assert_contains(
            peer.fails(
                "StartNewTask",
                json!({ "text": "true", "configuration": configuration }),
                "invalid_data",
            ),
            cause,
        );
    }
    let id = peer.start_task(
        "true",
        json!({ "runner": "shell", "worktre": true, "disabledTools": ["read_file"], "invented": 1 }),
    );
    let told = [
        "[Hotplate] `worktre` is no setting, and is ignored; did you mean `worktree`?",
        "[Hotplate] These settings of Roo Code's are not enforced: disabledTools.",
    ];
    assert_eq!(peer.said(&id, "text")[1..], told);
}
