//! The audit trail.

use crate::support::*;

fn entries(sandbox: &Sandbox, filter: &[&str]) -> Vec<Value> {
    let lines = sandbox.run(&[&["audit", "--json"], filter].concat()).succeeded();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Once the last of them is `last`, a line for each: who, what, the outcome and what it names.
fn trail(sandbox: &Sandbox, filter: &[&str], last: &str) -> Vec<String> {
    let line = |entry: &Value| {
        let words = ["by", "command", "outcome"].map(|key| text(&entry[key])).join(" ");
        entry.get("names").map_or(words.clone(), |names| format!("{words} {names}"))
    };
    wait_for(last, || {
        let lines = Vec::from_iter(entries(sandbox, filter).iter().map(line));
        lines.last().is_some_and(|line| line.contains(last)).then_some(lines)
    })
}

#[test]
fn it_says_who_has_done_what_is_guarded_and_never_with_what_data() {
    let sandbox = Sandbox::with_tasks();
    sandbox.install(ECHO, ECHO);
    let host = sandbox.configure("listeners.tcp.address = 0").serve();
    let (mut owner, token) = (host.connect(), sandbox.token(&["ci", "--grant", "shell"]));
    let mut ci = host.connect_with(&token);
    ci.ok("Echo", json!({ "text": "private" }));
    let task = ci.shell_to_rest("echo private");
    ci.fails("Shutdown", json!({}), "forbidden");
    ci.ok("DeleteTask", json!({ "taskId": task }));
    owner.fails("RevokeToken", json!({ "name": token }), "not_found");
    owner.ok("RevokeToken", json!({ "name": "ci" }));
    std::fs::remove_file(sandbox.path("plugins").join(ECHO)).unwrap();
    assert_eq!(
        trail(&sandbox, &[], "pluginUnloaded")[3..],
        [
            r#"owner CreateToken ok {"name":"ci"}"#,
            &format!(r#"token ci runner.shell ok {{"taskId":"{task}"}}"#),
            "token ci Shutdown forbidden",
            &format!(r#"token ci DeleteTask ok {{"taskId":"{task}"}}"#),
            "owner RevokeToken not_found",
            r#"owner RevokeToken ok {"name":"ci"}"#,
            r#"host pluginUnloaded ok {"name":"echo"}"#,
        ]
    );
    assert_eq!(entries(&sandbox, &["--token", "ci"]).len(), 3);
    assert_eq!(entries(&sandbox, &["*-token", "-n", "1"])[0]["names"]["name"], "ci");
    assert_contains(sandbox.run(&["audit", "runner.*"]).succeeded(), "token ci via tasks  runner.shell  ok");
    let file = std::fs::read_to_string(sandbox.data_dir().join("audit.jsonl")).unwrap();
    assert!(!file.contains("private") && !file.contains(&token) && file.starts_with(r#"{"format":1,"#));
}

#[test]
fn a_call_that_its_host_does_not_outlive_is_there_as_started() {
    let (sandbox, mut host, mut peer) = Sandbox::with_tasks().served();
    let task = peer.shell("sleep 600");
    trail(&sandbox, &[], "started");
    host.stop_with(Signal::KILL);
    assert_eq!(
        trail(&sandbox, &["--task", &task], ""),
        [format!(r#"owner runner.shell started {{"taskId":"{task}"}}"#)]
    );
    sandbox.run(&["plugin", "add", artifact(ECHO).to_str().unwrap()]).succeeded();
    trail(&sandbox, &[], r#"owner AddPlugin ok {"name":"echo""#);
    // It has come while no host was running, which only the first to load it records.
    sandbox.install(PROBE, PROBE);
    (0..2).for_each(|_| drop(sandbox.run(&["call"]).succeeded()));
    assert_eq!(
        trail(&sandbox, &["plugin-loaded"], "").iter().filter(|line| line.contains("probe")).count(),
        1
    );
}

#[test]
fn what_it_covers_changes_with_no_restart_and_its_size_is_bounded() {
    let (sandbox, _host, mut peer) = Sandbox::with_probe().served();
    sandbox.configure("[audit]\ncommands = ['*']\nexcept = ['Get*', 'Subscribe']\nmax_size = '64 KiB'");
    trail(&sandbox, &[], r#"host settingsChanged ok {"key":"audit"}"#);
    for _ in 0..500 {
        peer.ok("Echo", json!({ "text": "" }));
    }
    peer.fails("Announce", json!(3), "invalid_data");
    assert_eq!(
        trail(&sandbox, &["-n", "2"], "invalid_data"),
        ["owner Echo ok", "owner Announce invalid_data"]
    );
    let size = |name: &str| sandbox.data_dir().join(name).metadata().unwrap().len();
    assert!(size("audit.jsonl") + size("audit.jsonl.1") < 66 << 10);
    peer.fails("ReadAuditTrail", json!({ "after": "soon" }), "invalid_data");
}

#[test]
fn an_agents_call_names_its_task_and_that_tasks_caller_and_an_approval_who_gave_it() {
    let sandbox = Sandbox::with_agent(&[], "listeners.tcp.address = 0");
    let host = sandbox.serve();
    let mut ci = host.connect_with(&sandbox.token(&["ci"]));
    let id =
        ci.start_task(&using("DeleteTask", json!({ "taskId": "none" })), json!({ "tools": ["DeleteTask"] }));
    let ts = ci.pending_ask(&id)["ts"].clone();
    sandbox.run(&["task", "approve", &id]).succeeded();
    ci.ending(&id).unwrap();
    let mut lines = wait_for("both", || {
        Some(trail(&sandbox, &["--task", &id], ""))
            .filter(|lines| lines.len() == 2 && !lines.concat().contains("started"))
    });
    lines.sort();
    let approval = format!(r#"owner AnswerAsk ok {{"approve":true,"askTs":{ts},"taskId":"{id}"}}"#);
    assert_eq!(lines, [&approval, "token ci DeleteTask not_found"]);
    assert_contains(sandbox.run(&["audit", "Delete*"]).succeeded(), &format!("task {id} of token ci"));
}
