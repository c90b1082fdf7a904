//! Commands as the tools of a task's agent. tests/node has them with a real agent, and `hotplate mcp` by itself.

use std::path::Path;

use crate::support::*;

fn with_tools(toml: &str) -> Sandbox {
    let sandbox = Sandbox::with_agent(&[], toml);
    [ECHO, PROBE].iter().for_each(|library| sandbox.install(library, library));
    sandbox
}

#[test]
fn a_call_is_approved_and_shown_as_roo_shows_mcp() {
    let (sandbox, _host, mut peer) = with_tools("").served();
    let id = peer.start_task(&using("Echo", json!({ "text": "hi" })), json!({ "tools": ["E*"] }));
    let ask = peer.pending_ask(&id);
    let request = json!({ "type": "use_mcp_tool", "serverName": "hotplate", "toolName": "Echo", "arguments": r#"{"text":"hi"}"# });
    assert_eq!((&ask["ask"], body_of(&ask)), (&json!("use_mcp_server"), request));
    peer.decide(&id, true);
    assert_eq!(peer.ending(&id).unwrap(), r#"[{"text":"hi"}]"#);
    let seen = labels(&peer.events_so_far()).into_iter().filter(|label| label.contains("mcp"));
    assert!(seen.eq(["ask:use_mcp_server", "say:mcp_server_request_started", "say:mcp_server_response"]));
    assert_eq!(peer.said(&id, "mcp_server_response"), [r#"{"text":"hi"}"#]);
    assert_eq!(peer.task(&id)["toolUsage"]["use_mcp_tool"]["attempts"], 1);

    // Through the fixed pair too, in the same warm agent.
    let by_name = using("call_command", json!({ "name": "Echo", "data": { "text": "again" } }));
    peer.ok("SendMessage", json!({ "text": by_name }));
    peer.decide(&id, false);
    assert_eq!(peer.ending(&id).unwrap(), "[forbidden: the user rejected this call]");
    assert_eq!(sandbox.agent_received("initialize").len(), 1);
}

#[test]
fn only_what_the_globs_name_is_offered_and_never_the_hosts_own_commands() {
    let sandbox = with_tools("plugins.tasks.defaults.tools = ['Echo']");
    let host = sandbox.serve();
    let (mut peer, listing) = (host.connect(), script(json!([["list tools"]])));
    assert_eq!(peer.run_task(&listing, json!({})).unwrap(), "Echo describe_commands call_command");
    assert_eq!(peer.run_task(&listing, json!({ "tools": [] })).unwrap(), "none");
    let all = peer.run_task(&listing, json!({ "tools": ["*"] })).unwrap();
    for hidden in ["CreateToken", "AddPlugin", "Shutdown", "AnswerAsk", "PressPrimaryButton", "Inner"] {
        assert!(all.contains("Announce") && !all.split(' ').any(|name| name == hidden), "{all}");
    }
    for prompt in [using("Build", json!({})), using("call_command", json!({ "name": "Build" }))] {
        assert_contains(
            peer.run_task(&prompt, trusted_with(&["Echo"])).unwrap(),
            "no command `Build` is offered",
        );
    }
    let run = sandbox.run(&[
        "run",
        "--yes",
        "--sandbox=off",
        "--tool",
        "Build",
        "--tool",
        "Biuld*",
        &using("Build", json!({})),
    ]);
    assert_contains(&run.stderr, "matches `Biuld*`");
    assert_eq!(run.succeeded(), "[first]\n");
}

#[test]
fn a_call_is_the_tasks_callers_in_its_directory_and_passes_the_hooks() {
    let sandbox = with_tools("listeners.tcp.address = 0\n[[hooks]]\nplugin = 'probe'\ncommands = ['Echo']");
    let host = sandbox.serve();
    let scope = json!({ "name": "ci", "grants": ["auto-approve"], "commands": ["*Task", "GetMessages", "Where", "Echo", "Relay"] });
    let mut peer = host.connect_with(&text(&host.connect().ok("CreateToken", scope)["token"]));
    peer.directory = Some(sandbox.directory("elsewhere"));
    let mut outcome = |tool, arguments| peer.run_task(&using(tool, arguments), trusted_with(&["*"])).unwrap();
    let caller: Value = serde_json::from_str(&outcome("Where", json!({}))).unwrap();
    assert_eq!(caller[0]["directory"], sandbox.directory("elsewhere"));
    assert_eq!(caller[0]["access"]["token"], "ci");
    assert_contains(
        outcome("Echo", json!({ "text": "", "hook": "deny" })),
        "forbidden: the hook `probe` denies",
    );
    assert_contains(outcome("Build", json!({})), "no command `Build` is offered");
    assert_contains(outcome("Relay", json!({ "data": ["ListTokens", null] })), "forbidden");
}

#[test]
fn an_agent_answers_no_approval_by_any_route() {
    let (_sandbox, _host, mut peer) = with_tools("").served();
    let waiting = peer.start_task(&asking(command_call("rm -r .")), json!({}));
    let answer = json!({ "taskId": waiting, "askTs": peer.pending_ask(&waiting)["ts"], "approve": true, "text": "go" });
    let unasking = json!({ "text": "x", "newTab": true, "configuration": { "autoApprovalEnabled": true } });
    for (tool, arguments, refusal) in [
        ("AnswerAsk", answer.clone(), "is offered"),
        ("Relay", json!({ "data": ["AnswerAsk", answer] }), "an agent may not answer"),
        ("Relay", json!({ "data": ["PressPrimaryButton", answer] }), "an agent may not answer"),
        ("SendMessage", answer.clone(), "an agent may not answer"),
        ("StartNewTask", unasking, "which no agent has"),
    ] {
        assert_contains(peer.run_task(&using(tool, arguments), trusted_with(&["*"])).unwrap(), refusal);
    }
    assert_eq!(peer.task(&waiting)["status"], "waiting");
}

#[test]
fn a_command_that_is_replaced_during_a_turn_answers_its_next_call() {
    let (sandbox, _host, mut peer) = with_tools("").served();
    let steps = json!([["tool", "Build", {}], ["await file", "go"], ["tool", "Build", {}]]);
    let id = peer.start_task(&script(steps), trusted_with(&["Build"]));
    peer.event("say:mcp_server_response");
    sandbox.install(PROBE_NEXT, PROBE);
    wait_until("it has reloaded", || peer.ok("Build", json!(null)) != "first");
    sandbox.write("work/go", "");
    peer.ending(&id).unwrap();
    assert_eq!(peer.said(&id, "mcp_server_response"), ["first", "second"]);
}

#[test]
fn a_call_ends_with_its_task_and_an_ask_with_its_call() {
    let (sandbox, _host, mut peer) = with_tools("").served();
    let id = peer.start_task(&using("Wait", json!({ "data": "never" })), trusted_with(&["Wait"]));
    peer.event("say:mcp_server_request_started");
    peer.ok("CancelTask", json!(id));
    wait_until("nothing is in flight", || peer.status()["callsInFlight"] == 0);

    let steps = json!([["begin tool", "Announce", { "text": "" }], ["await file", "a"], ["cancel tool"], ["await file", "b"]]);
    let id = peer.start_task(&script(steps), json!({ "tools": ["Announce"] }));
    peer.pending_ask(&id);
    sandbox.write("work/a", "");
    wait_until("the ask is withdrawn", || peer.task(&id)["status"] == "running");
    sandbox.write("work/b", "");
    peer.ending(&id).unwrap();
    assert!(peer.said(&id, "mcp_server_request_started").is_empty());
}

#[test]
fn the_credential_ends_with_the_turn_and_is_kept_nowhere() {
    let sandbox = with_tools("log.level = 'debug'");
    let host = sandbox.serve();
    let mut peer = host.subscribe(&["*"]);
    let id = peer.start_task(&script(json!([["await file", "go"]])), trusted_with(&["Build"]));
    let server =
        wait_for("its session opens", || sandbox.agent_received("session/new").pop())["params"]["mcpServers"]
            [0]
        .take();
    let (key, flag) = (text(&server["env"][0]["value"]), text(&server["args"][1]));
    let call_with = |key: &str| {
        let mut command = sandbox.command(&["mcp", &flag]);
        let mut child = start(command.env("HOTPLATE_TOKEN", key).stdin(std::process::Stdio::piped()));
        let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "Build", "_meta": meta } });
        let _ = std::io::Write::write_all(child.stdin.as_mut().unwrap(), format!("{call}\n").as_bytes());
        let finished = Finished::wait(child);
        finished.stdout + &finished.stderr
    };
    wait_until("it has its prompt", || !sandbox.agent_received("session/prompt").is_empty());
    assert_contains(call_with(&key), "first");
    assert_contains(call_with("guessed"), "unauthenticated");
    let arguments =
        sandbox.processes().into_iter().flat_map(|pid| std::fs::read(format!("/proc/{pid}/cmdline")));
    let mut places: Vec<_> = arguments.collect();
    sandbox.write("work/go", "");
    peer.ending(&id).unwrap();
    let socket = Path::new(flag.split_once('=').unwrap().1);
    wait_until("the socket has gone", || !socket.exists());
    assert_contains(call_with(&key), "has ended");

    peer.next_turn(&script(json!([["say", "nothing"]]))).unwrap();
    places
        .extend(sandbox.data_dir().read_dir().unwrap().flat_map(|file| std::fs::read(file.unwrap().path())));
    places.extend([host.log(), format!("{:?}", peer.events_so_far())].map(String::into_bytes));
    assert!(places.iter().all(|place| !String::from_utf8_lossy(place).contains(&key)));
}

#[test]
fn a_tool_that_is_only_named_like_one_of_the_tasks_own_needs_approval() {
    let (_sandbox, host, mut peer) = with_tools("").served();
    let start = |mut call: Value| {
        (call["toolCallId"], call["kind"], call["rawInput"]) =
            (json!("t"), json!("other"), json!({ "a": 1 }));
        let mut peer = host.connect();
        peer.start_task(&asking(call), json!({ "tools": ["Echo"] }))
    };
    let of_gemini =
        |server| json!({ "gemini-cli": { "mcp": { "server_name": server, "tool_name": "Echo" } } });
    for call in [
        json!({ "title": "hotplate_prod_Echo" }),
        json!({ "title": "hotplate_Echo", "_meta": of_gemini("other") }),
        json!({ "title": "hotplate_Echo", "name": "AskUserQuestion" }),
    ] {
        let id = start(call);
        peer.decide(&id, false);
        assert_eq!(peer.ending(&id).unwrap(), "[reject_once]");
    }
    for call in
        [json!({ "title": "hotplate_Echo" }), json!({ "title": "any", "_meta": of_gemini("hotplate") })]
    {
        assert_eq!(peer.ending(&start(call)).unwrap(), "[allow_once]");
    }
}

#[test]
fn a_setting_approves_a_read_and_only_a_person_approves_what_is_destructive() {
    let (sandbox, _host, mut peer) = with_tools("").served();
    let reading = json!({ "tools": ["*"], "autoApprovalEnabled": true, "alwaysAllowReadOnly": true });
    assert_contains(peer.run_task(&using("ListTasks", json!({})), reading.clone()).unwrap(), "tasks");
    let victim = peer.start_task(&using("Echo", json!({ "text": "no effect is declared" })), reading);
    let ts = peer.pending_ask(&victim)["ts"].as_u64().unwrap();
    assert_contains(
        sandbox.run(&["task", "show", &victim]).stderr,
        &format!("task approve {victim} --ask {ts}"),
    );
    sandbox.run(&["task", "approve", &victim, "--ask", "1"]).failed_with(&["conflict"]);
    assert_contains(
        sandbox.run(&["task", "reject", &victim, "not today"]).stderr,
        "rejected: use Echo of hotplate",
    );
    assert_contains(peer.ending(&victim).unwrap(), "said: not today");
    sandbox.run(&["task", "approve", &victim]).failed_with(&["is waiting for no answer"]);

    let deleting = using("call_command", json!({ "name": "DeleteTask", "data": { "taskId": victim } }));
    let trusted = peer.start_task(&deleting, trusted_with(&["*"]));
    assert_eq!(body_of(&peer.pending_ask(&trusted))["effect"], "destructive");
    peer.decide(&trusted, false);
    let unattended = ["--yes", "--sandbox=off", "--tool", "DeleteTask", &deleting];
    sandbox
        .run(&[&["run"], &unattended[..]].concat())
        .failed_with(&["which is destructive", "only a person"]);
    peer.task(&victim);
    let (mut terminal, mut run) = Terminal::run(&sandbox, &unattended);
    assert_contains(terminal.until("[y/N"), "use DeleteTask of hotplate, which is destructive");
    terminal.types("y");
    assert!(run.wait().unwrap().success());
    peer.fails("GetTask", json!({ "taskId": victim }), "not_found");
}
