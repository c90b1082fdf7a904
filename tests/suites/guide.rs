//! The examples of the plugin guide, as libraries in a real host.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::*;

fn with_example(name: &str, others: &[&str], configuration: &str) -> Sandbox {
    let sandbox = Sandbox::new(others);
    sandbox.install(&format!("examples/lib{name}.so"), &format!("{name}.so"));
    sandbox.configure(configuration);
    sandbox
}

#[test]
fn every_listing_in_the_docs_is_from_a_file_that_is_compiled() {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>().replace(",}", "}");
    let files = |directory: &str| {
        let paths = fs::read_dir(checkout().join(directory)).unwrap().map(|entry| entry.unwrap().path());
        paths.filter_map(|path| fs::read_to_string(path).ok()).collect::<Vec<_>>()
    };
    let sources = squeezed(&[files("docs/examples"), files("host/authoring/scaffold")].concat().concat());
    let pages =
        [files("docs"), vec![fs::read_to_string(checkout().join("README.md")).unwrap()]].concat().concat();
    let listings: Vec<_> =
        pages.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(listings.len() > 3);
    for part in listings.iter().flat_map(|listing| listing.split("\n\n")) {
        assert!(sources.contains(&squeezed(part)), "this is in no example:\n{part}");
    }
}

#[test]
fn visits_made_at_once_are_all_counted() {
    let (_sandbox, _host, mut peer) = with_example("visits", &[], "").served();
    let calls: Vec<_> = (0..10).map(|_| peer.send("Visit", json!({ "page": "home" }))).collect();
    let mut counts: Vec<_> =
        calls.into_iter().map(|call| peer.result(call)["visits"].as_u64().unwrap()).collect();
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=10));
}

#[test]
fn the_runner_runs_a_task_and_the_watcher_hears_of_it() {
    let sandbox = with_example("shout", &[TASKS], "");
    sandbox.install("examples/libwatcher.so", "watcher.so");
    let host = sandbox.serve();
    let mut listener = host.subscribe(&["done"]);
    let task = sandbox.run(&["run", "--json", "--runner", "shout", "hello"]).json();
    assert_eq!(task["result"], "HELLO");
    assert_eq!(listener.next_event().payload, json!({ "task": task["taskId"] }));
}

#[test]
fn the_hook_rewrites_and_denies() {
    let sandbox =
        with_example("gatekeeper", &[ECHO], "hooks = [{ plugin = 'gatekeeper', commands = ['*'] }]");
    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("Hello", json!({ "text": "hi" }))["text"], "hi");
    peer.directory = Some(sandbox.directory("frozen"));
    assert_contains(peer.fails("Echo", json!({ "text": "hi" }), "forbidden"), "this directory is frozen");
}

#[test]
fn the_hook_keeps_tasks_out_of_a_frozen_directory_however_they_come_to_start() {
    let (sandbox, shell) = (
        with_example("gatekeeper", &[TASKS, PROCESS], ""),
        |directory: &str| json!({ "text": "touch ran", "configuration": { "runner": "shell", "workingDirectory": directory } }),
    );
    sandbox.directory("work/frozen/src");
    std::os::unix::fs::symlink("frozen/src", sandbox.path("work/link")).unwrap();
    let task =
        sandbox.run(&["run", "--json", "-w", "frozen/src", "--runner", "shell", "true"]).json()["taskId"]
            .clone();

    let host =
        sandbox.configure("hooks = [{ plugin = 'gatekeeper', commands = ['*Task', 'SendMessage'] }]").serve();
    let mut peer = host.connect();
    let attempts = [
        ("StartNewTask", shell("frozen")),
        ("StartNewTask", shell("link")),
        ("ResumeTask", task.clone()),
        ("ResumeTask", json!({ "taskId": task, "text": "touch ran" })),
        ("SendMessage", json!({ "taskId": task, "text": "touch ran" })),
    ];
    for (command, data) in attempts {
        assert_contains(peer.fails(command, data, "forbidden"), "this directory is frozen");
    }
    assert_contains(peer.fails("StartNewTask", shell("missing"), "invalid_data"), "cannot use missing");
    peer.directory = Some(sandbox.directory("work/frozen"));
    let started = peer.start(shell(".."));
    assert_eq!(peer.task_at_rest(&started)["status"], "completed");
    assert!(sandbox.path("work/ran").exists() && !sandbox.path("work/frozen/src/ran").exists());
}

#[test]
fn health_calls_a_server_with_reqwest() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/health", listener.local_addr().unwrap());
    let sandbox = with_example("health", &[], &format!("plugins.health.url = '{url}'"));
    let host = sandbox.serve();
    let mut peer = host.connect();
    let mut ask = |status: &str| {
        let call = peer.send("Health", json!({}));
        let (mut stream, _) = wait_for("the plugin connects", || listener.accept().ok());
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], "GET /health HTTP/1.1");
        write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 11\r\n\r\n{{\"up\":true}}")
            .unwrap();
        peer.reply(call)
    };
    assert_eq!(ask("200 OK")["result"], json!({ "up": true }));
    assert_contains(text(&ask("503 Busy")["error"]["message"]), "503");
}

#[test]
fn a_deployment_survives_a_disconnect_and_a_reload_and_a_restart_reports_it_as_interrupted() {
    let steps = json!([
        format!("echo building; {}", until_exists("$DEPLOY_TARGET.go")),
        "echo $DEPLOY_TOKEN | tee $DEPLOY_TARGET.token"
    ]);
    let sandbox = with_example(
        "deploy",
        &[],
        &format!("[plugins.deploy]\ntoken = {{ env = 'TEAM_TOKEN' }}\nsteps = {steps}"),
    );
    let serve = || sandbox.serve_with(sandbox.command(&["serve"]).env("TEAM_TOKEN", "planted-secret"));
    let (staging, production) = (json!({ "target": "staging" }), json!({ "target": "production" }));
    let mut host = serve();
    let mut peer = host.subscribe(&["deployProgress"]);
    let mut starter = host.connect();
    let call = starter.send("Deploy", staging.clone());
    assert_eq!(starter.progress(call), "building");
    drop(starter);
    assert_eq!(peer.next_event().payload, json!({ "status": "running", "step": 0 }));

    peer.ok("ReloadPlugin", json!({ "name": "deploy" }));
    peer.fails("Deploy", staging.clone(), "conflict");
    let status = sandbox.run(&["status"]).succeeded();
    let has_row = |words: [&str; 4]| status.lines().any(|line| line.split_whitespace().take(4).eq(words));
    assert!(
        has_row(["deploy", "0.1.0", "1", "draining"]) && has_row(["deploy", "staging", "deploy", "1"]),
        "{status}"
    );
    assert_contains(
        sandbox.run(&["job", "list"]).succeeded(),
        "deploy  staging  deploy  1           running",
    );
    let mut follower = start(&mut sandbox.command(&["job", "follow", "deploy", "staging"]));
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "building");
    sandbox.write("work/staging.go", "");
    assert_eq!(Vec::from_iter(lines), ["[token]"]);
    assert!(follower.wait().unwrap().success());
    assert_eq!(
        [peer.next_event().payload, peer.next_event().payload],
        [json!({ "status": "running", "step": 1 }), json!({ "status": "done" })]
    );
    assert_eq!(fs::read_to_string(sandbox.path("work/staging.token")).unwrap(), "planted-secret\n");

    peer.send("Deploy", production.clone());
    peer.next_event();
    host.stop_with(Signal::KILL);
    assert!(!host.log().contains("planted-secret"));
    let host = serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("GetDeploy", production)["status"], "interrupted");
    assert_eq!(peer.ok("GetDeploy", staging)["status"], "done");
}
