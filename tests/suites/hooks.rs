//! Hooks, and the `policy` example.

use std::fs;

use crate::support::*;

const POLICY: &str = "libhotplate_policy.so";

fn hook(plugin: &str, commands: &[&str]) -> String {
    format!("[[hooks]]\nplugin = '{plugin}'\ncommands = {}\n", json!(commands))
}

/// Data for `Echo` that tells the probe's hook what to do.
fn steering(order: Value) -> Value {
    json!({ "text": "original", "hook": order })
}

fn audit(sandbox: &Sandbox) -> Vec<Value> {
    fs::read_to_string(sandbox.path("audit.log"))
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_hook_allows_denies_or_rewrites_the_commands_chosen_for_it() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure(&hook("probe", &["E*"])).serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("Echo", steering(json!(null)))["text"], "original");
    assert_eq!(
        peer.fails("Echo", steering(json!("deny")), "forbidden"),
        "the hook `probe` denies `Echo`: said first"
    );
    peer.ok("Announce", steering(json!("deny")));
    let rewrite = |command: &str| steering(json!({ "command": command, "data": { "text": "rewritten" } }));
    assert_eq!(peer.ok("EchoByAnotherName", rewrite("Echo"))["text"], "rewritten");
    peer.fails("Echo", rewrite("Missing"), "unknown_command");
    for internal in ["Inner", "hook/probe"] {
        peer.fails("Echo", rewrite(internal), "forbidden");
    }
    assert_contains(
        peer.fails("Echo", steering(json!("panic")), "unavailable"),
        "the hook `probe` could not check it: the plugin panicked",
    );
    assert_eq!(peer.status()["callsInFlight"], 0);
}

#[test]
fn hooks_run_in_their_stated_order_and_a_rewritten_command_is_checked_again() {
    let sandbox = Sandbox::new(&[ECHO, PROBE, POLICY]);
    let policy = format!(
        "[plugins.policy]\naudit_log = {:?}\n[[plugins.policy.deny]]\ncommands = ['Announce']\n",
        sandbox.path("audit.log")
    );
    let host = sandbox.configure(&[policy, hook("policy", &["*"]), hook("probe", &["*"])].concat()).serve();
    let mut peer = host.connect();
    assert_contains(peer.fails("Announce", steering(json!("deny")), "forbidden"), "`policy`");
    assert_contains(
        peer.fails("Echo", steering(json!({ "command": "Announce", "data": {} })), "forbidden"),
        "the hook `policy` denies `Announce`",
    );
    assert_contains(peer.fails("Relay", json!(["Announce", {}]), "forbidden"), "`policy`");
    let seen: Vec<_> = audit(&sandbox)
        .iter()
        .map(|line| format!("{} {}", text(&line["command"]), line["allowed"]))
        .collect();
    assert_eq!(seen, ["Announce false", "Echo true", "Announce false", "Relay true", "Announce false"]);
}

#[test]
fn a_slow_hook_keeps_its_connections_order_and_holds_up_no_other() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure(&hook("probe", &["Echo"])).serve();
    let (mut peer, mut other) = (host.connect(), host.subscribe(&["probed"]));
    let slow = peer.send("Echo", steering(json!("wait")));
    other.events_until_one(|event| event.payload == "the hook waits");
    let later = [peer.send("Echo", json!({ "text": "hooked too" })), peer.send("Describe", json!(null))];
    other.ok("Echo", json!({ "text": "another connection" }));
    // The hook may not have passed the second call yet, since connections are read in any order.
    wait_until("three calls are held, and the hook has one", || peer.status()["callsInFlight"] == 4);
    other.announce("go on");
    let mut replies =
        (0..3).map(|_| peer.next_frame().unwrap()["data"]["requestId"].as_u64().unwrap()).collect::<Vec<_>>();
    // The host answers `Describe` itself, so once released it may overtake the worker.
    replies.retain(|id| *id != later[1]);
    assert_eq!(replies, [slow, later[0]]);

    let stuck = peer.send("Echo", steering(json!("wait")));
    let behind = peer.send("Build", json!(null));
    peer.ok("CancelRequest", json!({ "requestId": stuck }));
    peer.failure(stuck, "cancelled");
    peer.result(behind);
    assert_eq!(peer.status()["callsInFlight"], 0, "the hook's call was cancelled too");
}

#[test]
fn a_hooks_own_calls_skip_it() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure(&hook("probe", &["*"])).serve();
    assert_eq!(host.connect().ok("Echo", steering(json!("call")))["text"], "original");
}

#[test]
fn a_hook_fails_closed_and_the_commands_for_repairing_it_still_work() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure(&hook("probe", &["*"])).serve();
    let mut peer = host.connect();
    let refusal = |peer: &mut Peer, order| peer.fails("Echo", steering(order), "unavailable");
    assert_contains(refusal(&mut peer, json!(null)), "there is no plugin `probe`");
    assert_contains(host.log(), "hooks[0].plugin");
    sandbox
        .run(&["config", "check"])
        .failed_with(&["config.toml: hooks[0].plugin: there is no plugin `probe`"]);
    peer.fails("Describe", json!(null), "unavailable");

    sandbox.install_bytes(b"", PROBE);
    sandbox.run(&["plugin", "reload", "probe"]).failed_with(&["it is empty"]);
    assert_contains(refusal(&mut peer, json!(null)), "it is empty");
    sandbox.install(PROBE, PROBE);
    sandbox.run(&["plugin", "reload", "probe"]).succeeded();
    assert_contains(refusal(&mut peer, json!("abort")), "SIGABRT");
    peer.ok("Echo", steering(json!(null)));

    fs::remove_file(sandbox.path("plugins").join(PROBE)).unwrap();
    wait_until("it is unloaded", || peer.plugin("probe").is_null());
    refusal(&mut peer, json!(null));
    for verb in [&["status"][..], &["plugin", "list"], &["stop"]] {
        sandbox.run(verb).succeeded();
    }
}

#[test]
fn a_plugin_that_has_no_hook_cannot_serve_as_one() {
    let sandbox = Sandbox::new(&[ECHO]);
    sandbox
        .configure(&hook("echo", &["Echo"]))
        .run(&["config", "check"])
        .failed_with(&["hooks[0].plugin: the plugin `echo` has no hook"]);
    assert_contains(
        sandbox.serve().connect().fails("Echo", json!({ "text": "hi" }), "unavailable"),
        "has no hook",
    );
}

#[test]
fn policy_denies_by_command_directory_and_data_and_audits_without_data() {
    let sandbox = Sandbox::new(&[TASKS, PROCESS, POLICY]);
    let (log, frozen) = (sandbox.path("audit.log"), sandbox.directory("frozen"));
    let rules = format!(
        "[[plugins.policy.deny]]\ncommands = ['runner.*']\ndata.prompt = '*sudo *'\nreason = 'no sudo'\n\
         [[plugins.policy.deny]]\ncommands = ['StartNewTask']\ndirectories = [{frozen:?}]\n{}",
        hook("policy", &["StartNewTask", "runner.*"])
    );
    let start = |script: &str| json!({ "text": script, "configuration": { "runner": "shell", "apiKey": "planted-secret" } });
    let mut host = sandbox.configure(&format!("plugins.policy.audit_log = {log:?}\n{rules}")).serve();
    let mut peer = host.connect();
    assert_eq!(
        peer.run_task("echo private-words", json!({ "runner": "shell" })),
        Ok("private-words\n".into())
    );
    assert_contains(peer.next_turn("true; sudo ls").unwrap_err(), "denies `runner.shell`: no sudo");
    peer.directory = Some(sandbox.directory("frozen/below"));
    peer.fails("StartNewTask", start("true"), "forbidden");
    let lines = audit(&sandbox);
    assert_eq!(
        (lines.len(), &lines[2]["reason"], &lines[2]["client"]),
        (4, &json!("no sudo"), &peer.ack["clientId"])
    );
    assert!(!json!(lines).to_string().contains("private-words"));
    host.stop_with(Signal::TERM);

    let host = sandbox
        .configure(&format!("plugins.policy.audit_log = {log:?}\nplugins.policy.audit_data = true\n{rules}"))
        .serve();
    let mut peer = host.connect();
    let id = peer.start(start("echo recorded"));
    peer.task_at_rest(&id);
    assert_eq!(audit(&sandbox)[4]["data"], json!({ "text": "echo recorded" }));
    fs::remove_file(&log).and_then(|()| fs::create_dir(&log)).unwrap();
    assert_contains(peer.fails("StartNewTask", start("true"), "unavailable"), "cannot write");
}

#[test]
fn a_call_does_not_overtake_a_hooked_subscribe_whose_directory_is_being_resolved() {
    let sandbox = Sandbox::with_probe();
    std::os::unix::fs::symlink(".", sandbox.path("work/link")).unwrap();
    let host = sandbox.configure("hooks = [{ plugin = 'probe', commands = ['Subscribe'] }]").serve();
    for _ in 0..30 {
        let mut peer = host.connect();
        let subscribe = json!({ "commandName": "Subscribe", "data": { "events": ["probed"], "directory": "link" }, "requestId": "s" });
        peer.write(
            &[frame(subscribe), frame(json!({ "commandName": "Publish", "requestId": "p" }))].concat(),
        );
        peer.reply("p");
        assert_eq!(labels(&peer.events_so_far()), ["probed"]);
    }
}

#[test]
fn a_pattern_that_guards_nothing_is_warned_of() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure(&hook("probe", &["Ecko", "Echo", "Nothing*", "Shutdown"])).serve();
    let check = sandbox.run(&["config", "check"]);
    let warnings = [
        "hooks[0].commands: `Ecko` matches no command, so it guards nothing; did you mean `Echo`?",
        "hooks[0].commands: `Nothing*` matches no command",
        "hooks[0].commands: `Shutdown` is never hooked",
    ];
    for warning in warnings {
        assert_contains(&check.stderr, warning);
        wait_until(warning, || host.log().contains(warning));
    }
    assert_eq!(check.stderr.lines().count(), 3);
    check.succeeded();
}

#[test]
fn a_policy_for_a_directory_holds_for_a_task_or_a_terminal_that_is_reached_from_elsewhere() {
    let sandbox = Sandbox::new(&[POLICY, TASKS, PROCESS, "libhotplate_terminal.so"]);
    let (production, commands) = (sandbox.directory("production"), ["StartNewTask", "WriteTerminal"]);
    let rule = format!("[[plugins.policy.deny]]\ncommands = ['*']\ndirectories = ['{production}']\n");
    let host = sandbox.configure(&(hook("policy", &commands) + &rule)).serve();
    let (mut peer, mut inside) = (host.connect(), host.connect());
    let task = |directory: &str| json!({ "text": "true", "configuration": { "runner": "shell", "workingDirectory": directory } });
    peer.fails("StartNewTask", task(&production), "forbidden");
    peer.fails("StartNewTask", task("missing"), "invalid_data");
    peer.ok("StartNewTask", task("."));
    inside.directory = Some(production);
    let terminal = inside.ok("OpenTerminal", json!({ "command": ["cat"] }))["terminalId"].clone();
    peer.fails("WriteTerminal", json!({ "terminalId": terminal, "text": "hi" }), "forbidden");
}
