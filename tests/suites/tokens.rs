//! What a token may do.

use std::fs;

use crate::support::*;

const LISTENERS: &str = "listeners = { tcp.address = 0, http.address = 0 }";

#[test]
fn a_token_is_printed_once_and_stored_only_as_a_hash() {
    let sandbox = Sandbox::new(&[ECHO]);
    let created = sandbox.run(&["token", "create", "ci", "--grant", "shel", "--command", "Echo,Announce"]);
    assert_contains(&created.stderr, "no loaded plugin has a grant `shel`; did you mean `shell`?");
    let token = created.succeeded();
    assert!(token.starts_with("hp_") && token.lines().count() == 1 && token.len() > 48);
    let listing = sandbox.run(&["token", "list"]).succeeded();
    assert_contains(&listing, "Echo,Announce");
    for kept in [listing, fs::read_to_string(sandbox.data_dir().join("tokens.json")).unwrap()] {
        assert!(!kept.contains(&token[3..20]));
    }
    sandbox.run(&["token", "create", "ci"]).failed_with(&["already a token `ci`"]);
    sandbox.run(&["token", "create", "two words"]).failed_with(&["name: use 1 to 64"]);
    sandbox
        .run(&["token", "create", "lost", "--directory", "absent"])
        .failed_with(&["directories: cannot use"]);
    sandbox.run(&["token", "revoke", "cii"]).failed_with(&["did you mean `ci`?"]);
    let host = sandbox.configure(LISTENERS).serve();
    host.connect().fails("CreateToken", json!({ "name": "loose", "directory": ["."] }), "invalid_data");
    host.connect_with(token.trim()).ok("Echo", json!({ "text": "" }));
}

#[test]
fn a_token_file_that_cannot_be_read_admits_nobody_and_is_left_alone() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.configure(LISTENERS).serve();
    let (token, path) = (sandbox.token(&["one"]), sandbox.data_dir().join("tokens.json"));
    let good = fs::read_to_string(&path).unwrap();
    for (bad, problem) in
        [(good.replace(r#""format": 1"#, r#""format": 22"#), "a newer Hotplate"), ("{".into(), "EOF")]
    {
        fs::write(&path, &bad).unwrap();
        host.http(&token).get("/global/health").failed(401, "unauthenticated");
        sandbox.run(&["token", "create", "two"]).failed_with(&["tokens.json", problem]);
        assert_eq!(fs::read_to_string(&path).unwrap(), bad);
    }
    fs::write(&path, good).unwrap();
    host.http(&token).get("/global/health").json();
}

#[test]
fn commands_and_events_are_limited_even_after_a_rewrite_or_in_a_replay() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox
        .configure(&format!("{LISTENERS}\nhooks = [{{ plugin = 'probe', commands = ['Echo'] }}]"))
        .serve();
    let token = sandbox.token(&["one", "--command", "Ech*,Relay,Publish", "--event", "announ*,client*"]);
    let mut peer = host.connect_with(&token);
    assert_contains(
        peer.fails("Announce", json!({ "text": "" }), "forbidden"),
        "the token `one` may not call `Announce`",
    );
    peer.fails("Echo", json!({ "hook": { "command": "Announce", "data": { "text": "" } } }), "forbidden");
    host.http(&token).call("Build", json!(null)).failed(403, "forbidden");
    host.http(&token).get("/metrics").failed(403, "forbidden");
    let routes = host.http(&token).get("/openapi.json").json()["paths"].take();
    assert!(routes["/commands/Echo"].is_object() && routes["/commands/Announce"].is_null());

    peer.ok("Publish", json!({ "name": "probedByDefault" }));
    peer.ok("Publish", json!({ "to_caller": true }));
    peer.ok("Relay", json!(["Announce", { "text": "by a plugin" }]));
    peer.ok("Subscribe", json!({ "events": ["*"], "since": 0 }));
    assert_eq!(peer.next_event().payload["text"], "by a plugin");
    let mut stream = host.http(&token).get("/global/event?lastEventId=0");
    stream.next_event();
    assert_eq!(stream.next_event().unwrap()["data"]["eventName"], "announced");
}

#[test]
fn administration_and_the_shell_need_their_grants_even_through_a_plugin() {
    let sandbox = Sandbox::new(&[PROBE, TASKS, PROCESS]);
    let runners = "[plugins.process.runners]\nopen = { command = ['true'], grant = '' }\nown = { command = ['true'], grant = 'deploy' }\nplain.command = ['true']";
    let host = sandbox.configure(&format!("{LISTENERS}\n{runners}")).serve();
    let mut peer = host.connect_with(&sandbox.token(&["plain", "--grant", "deploy"]));
    for command in [
        "Shutdown",
        "ReloadPlugin",
        "TryPlugin",
        "AddPlugin",
        "RemovePlugin",
        "CreateToken",
        "ListTokens",
        "RevokeToken",
        "ImportTasks",
    ] {
        assert_contains(
            peer.fails(command, json!({ "name": "probe" }), "forbidden"),
            "needs the grant `admin`",
        );
    }
    peer.fails("Relay", json!(["Shutdown", {}]), "forbidden");
    peer.fails("Relay", json!(["runner.shell", { "prompt": "touch ran" }]), "forbidden");
    for runner in ["shell", "plain"] {
        let start = json!({ "text": "touch ran", "configuration": { "runner": runner } });
        assert_contains(peer.fails("StartNewTask", start, "forbidden"), "--grant shell");
    }
    assert_eq!(peer.ok("ListTasks", json!({}))["tasks"], json!([]));
    let status = peer.status();
    assert_eq!((&status["clients"], &status["dataDir"]), (&json!([]), &json!("")));
    for runner in ["open", "own"] {
        let task = peer.start_with(runner, "hello");
        assert_eq!(peer.task_at_rest(&task)["status"], "completed");
        peer.fails(
            "ResumeTask",
            json!({ "taskId": task, "configuration": { "runner": "shell" } }),
            "forbidden",
        );
    }
    let others = host.connect_with(&sandbox.token(&["shell", "--grant", "shell"])).shell("true");
    peer.task_at_rest(&others);
    peer.fails("SendMessage", json!({ "taskId": others, "text": "touch ran" }), "forbidden");
    assert!(!sandbox.path("work/ran").exists());

    let mut limited = host.connect_with(&sandbox.token(&["limited", "--admin", "--directory", "."]));
    limited.ok("ReloadPlugin", json!({ "name": "probe" }));
    limited.fails("CreateToken", json!({ "name": "wider" }), "forbidden");
}

#[test]
fn settings_approve_no_tool_for_a_caller_without_that_grant() {
    let defaults = "plugins.tasks.defaults = { autoApprovalEnabled = true, alwaysAllowExecute = true, allowedCommands = ['*'] }";
    let sandbox = Sandbox::with_agent(&[], &format!("{LISTENERS}\n{defaults}"));
    let host = sandbox.serve();
    let prompt = asking(command_call("ls"));
    let mut trusted = host.connect_with(&sandbox.token(&["trusted", "--grant", "auto-approve"]));
    let task = trusted.start_task(&prompt, json!({ "autoApprovalEnabled": true }));
    let approved = Ok(trusted.ending(&task).unwrap());

    let mut peer = host.connect_with(&sandbox.token(&["plain"]));
    peer.fails(
        "StartNewTask",
        json!({ "text": prompt, "configuration": { "autoApprovalEnabled": true } }),
        "forbidden",
    );
    peer.ok("SendMessage", json!({ "taskId": task, "text": prompt }));
    peer.event("ask:command");
    peer.ok("CancelTask", json!(task));
    trusted.ok("SendMessage", json!({ "taskId": task, "text": prompt }));
    trusted.pending_ask(&task);
    peer.ok("CancelTask", json!(task));
    // Its say lasts until a trusted caller switches approval on again, and its settings are not kept.
    peer.ok("ResumeTask", json!({ "taskId": task, "configuration": { "deniedCommands": ["ls"] } }));
    trusted.ok(
        "ResumeTask",
        json!({ "taskId": task, "text": prompt, "configuration": { "autoApprovalEnabled": true } }),
    );
    assert_eq!(trusted.ending(&task), approved);
    assert_contains(
        peer.run_task("hello", json!({ "mode": "careful" })).unwrap_err(),
        "needs the grant `auto-approve`",
    );
}

#[test]
fn directories_are_limited_through_symlinks_ids_listings_and_replay() {
    let sandbox = Sandbox::new(&[PROBE, TASKS, PROCESS]);
    let host = sandbox.configure(LISTENERS).serve();
    let [own, below, neighbour] = ["team", "team/below", "team-two"].map(|name| sandbox.directory(name));
    std::os::unix::fs::symlink(&neighbour, sandbox.path("team/way-out")).unwrap();
    std::os::unix::fs::symlink(&own, sandbox.path("alias")).unwrap();
    let token = sandbox.token(&["team", "--grant", "shell", "--directory", "../alias"]);
    let mut owner = host.connect();
    let mut task_in = |directory: &String, script: &str| {
        owner.directory = Some(directory.clone());
        let start = json!({ "text": script, "newTab": true, "configuration": { "runner": "shell" } });
        owner.start(start)
    };
    let foreign = [task_in(&neighbour, "echo confidential"), task_in(&neighbour, &until_exists("never"))];
    let mut ours = vec![task_in(&own, "true"), task_in(&below, "true"), task_in(&own, "true")];

    let mut peer = host.connect_with(&token);
    assert_eq!(peer.ok("Where", json!(null))["directory"], own);
    for outside in [&*neighbour, "way-out", "way-out/absent", "..", "../absent", "/absent"] {
        peer.directory = Some(outside.into());
        peer.fails("Where", json!(null), "forbidden");
        peer.directory = None;
        peer.fails("ListTasks", json!({ "directory": outside }), "forbidden");
        peer.fails("Subscribe", json!({ "directory": outside }), "forbidden");
        peer.fails(
            "StartNewTask",
            json!({ "text": "true", "configuration": { "runner": "shell", "workingDirectory": outside } }),
            "forbidden",
        );
        host.http(&token).call(&format!("Where?directory={outside}"), json!(null)).failed(403, "forbidden");
    }
    host.http(&token).call("Where?directory=absent", json!(null)).failed(400, "invalid_data");
    for command in [
        "GetTask",
        "GetMessages",
        "ResumeTask",
        "SendMessage",
        "CancelTask",
        "CloseTask",
        "DeleteTask",
        "PressPrimaryButton",
    ] {
        foreign
            .iter()
            .for_each(|id| drop(peer.fails(command, json!({ "taskId": id, "text": "true" }), "not_found")));
    }
    assert_eq!(owner.task(&foreign[1])["status"], "running");
    let other_host = sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "other.sock"]));
    other_host.connect_with(&token).fails("CancelTask", json!(foreign[1]), "not_found");

    let (mut listed, mut cursor) = (Vec::new(), Value::Null);
    for _ in 0..2 {
        let mut page = peer.ok("ListTasks", json!({ "limit": 2, "cursor": cursor }));
        listed.extend(page["tasks"].as_array().unwrap().iter().map(|task| text(&task["taskId"])));
        cursor = page["next"].take();
    }
    ours.reverse();
    assert_eq!((listed, cursor), (ours.clone(), Value::Null));

    owner.task_at_rest(&foreign[0]);
    peer.ok("Subscribe", json!({ "events": ["*"], "since": 0 }));
    let last = peer.shell("true");
    let events =
        peer.events_until_one(|event| event.name == "taskCompleted" && event.envelope["subject"] == last);
    assert!(events.iter().any(|event| event.envelope["subject"] == ours[1]));
    let all = json!(events.iter().map(|event| &event.envelope).collect::<Vec<_>>()).to_string();
    assert!(!all.contains("team-two") && !all.contains("confidential") && !all.contains("clientConnected"));

    fs::rename(&own, sandbox.path("moved"))
        .and_then(|()| std::os::unix::fs::symlink(&neighbour, &own))
        .unwrap();
    peer.fails("Where", json!(null), "forbidden");
}

#[test]
fn revoking_closes_every_kind_of_connection_on_every_host_and_stops_what_was_queued() {
    let sandbox = Sandbox::new(&[PROBE, TASKS, PROCESS]);
    let host = sandbox.configure(LISTENERS).serve();
    let other = sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "other.sock"]));
    let token = sandbox.token(&["leaver", "--grant", "shell"]);
    let (http, mut stayer) = (host.http(&token), host.connect_with(&sandbox.token(&["stayer"])));
    let mut peers = [
        host.connect_with(&token),
        other.connect_with(&token),
        bridge(host.address("http"), None, Some(&token)).greeted(),
    ];
    let task = peers[0].shell(&until_exists("go"));
    peers[0].ok("SendMessage", json!({ "text": "touch ran" }));
    let mut stream = http.get("/global/event?events=none");
    stream.next_event();
    let ticket = http.request("POST /tickets", r#"{"scope":"event"}"#).json();
    let request = http.send("POST /commands/Wait", 7, r#""never""#);
    wait_until("it has joined the task's job and turn", || stayer.status()["callsInFlight"] == 3);

    sandbox.run(&["token", "revoke", "leaver"]).succeeded();
    for peer in &mut peers {
        assert_eq!(peer.frames_until_closed().pop().unwrap()["data"]["error"]["code"], "unauthenticated");
    }
    assert_eq!((&stream.next_event().unwrap()["event"], stream.next_event()), (&json!("closing"), None));
    Response::from(request).failed(401, "unauthenticated");
    http.with("authorization")
        .get(&format!("/global/event?ticket={}", text(&ticket["ticket"])))
        .failed(401, "unauthenticated");
    // Its name can be used again, and brings nothing back.
    sandbox.token(&["leaver", "--grant", "shell"]);
    http.get("/global/health").failed(401, "unauthenticated");
    sandbox.write("work/go", "");
    assert_contains(text(&stayer.task_at_rest(&task)["error"]), "the token `leaver` has been revoked");
    assert!(!sandbox.path("work/ran").exists());
}

#[test]
fn a_parents_token_has_every_grant_and_is_neither_stored_nor_inherited() {
    for isolation in ["worker", "in-process"] {
        let sandbox = Sandbox::with_tasks();
        sandbox.configure(&format!(
            "{LISTENERS}\nplugins.process = {{ pass_env = ['*'], isolation = '{isolation}' }}"
        ));
        let host = sandbox.serve_with(
            sandbox.command(&["serve"]).env("HOTPLATE_TOKEN", "planted-secret").env("ORDINARY", "1"),
        );
        let mut peer = host.connect_with("planted-secret");
        let variables = peer.run_task("env", json!({ "runner": "shell" })).unwrap();
        assert!(variables.contains("ORDINARY") && !variables.contains("planted-secret"));
        let worker = fs::read(format!("/proc/{}/environ", peer.plugin("tasks")["pid"])).unwrap();
        assert!(
            !String::from_utf8_lossy(&worker).contains("planted-secret")
                && !host.log().contains("planted-secret")
        );
        assert_eq!(peer.ok("ListTokens", json!({})), json!([]));
        drop(host);
        sandbox.serve().http("planted-secret").get("/global/health").failed(401, "unauthenticated");
    }
}

#[test]
fn a_stored_token_gains_nothing_by_being_in_the_hosts_environment() {
    let sandbox = Sandbox::new(&[]);
    let token = sandbox.token(&["mine"]);
    let host =
        sandbox.serve_with(sandbox.configure(LISTENERS).command(&["serve"]).env("HOTPLATE_TOKEN", &token));
    host.http(&token).call("ListTokens", json!({})).failed(403, "forbidden");
    sandbox.run(&["token", "revoke", "mine"]).succeeded();
    host.http(&token).get("/global/health").failed(401, "unauthenticated");
}
