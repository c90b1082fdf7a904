//! Terminals across connections, tokens and processes. The plugin's own tests cover the rest.

use crate::support::*;

const TERMINAL: &str = "libhotplate_terminal.so";

fn read_until(peer: &mut Peer, attached: u64, wanted: &str) -> String {
    let mut seen = String::new();
    while !seen.contains(wanted) {
        seen += &text(&peer.progress(attached)["text"]);
    }
    seen
}

#[test]
fn a_shell_outlives_its_client_and_a_reload_and_closing_it_leaves_no_process() {
    let sandbox = Sandbox::new(&[TERMINAL]);
    let host = sandbox.serve_with(sandbox.command(&["serve"]).env("OPENROUTER_API_KEY", "sk-private"));
    let mut opener = host.connect();
    let id = opener.ok("OpenTerminal", json!({}))["terminalId"].take();
    let first = "kept=$((6 * 7)); setsid sleep 600 & nohup sleep 600 >/dev/null &\r";
    opener.ok("WriteTerminal", json!({ "terminalId": id, "text": first }));
    drop(opener);

    let mut other = host.connect();
    other.ok("ReloadPlugin", json!({ "name": "terminal" }));
    let attached = other.send("AttachTerminal", json!({ "terminalId": id }));
    other.ok("WriteTerminal", json!({ "terminalId": id, "text": "echo \"[$kept$OPENROUTER_API_KEY]\"\r" }));
    assert_contains(read_until(&mut other, attached, "[42]"), "setsid sleep 600");
    wait_until("both have started", || sandbox.count_named("sleep") == 2);
    other.ok("CloseTerminal", json!({ "terminalId": id }));
    other.result(attached);
    wait_until("only the host and the new worker are left", || sandbox.processes().len() == 2);
}

#[test]
fn a_network_caller_needs_the_grant_and_the_directory_and_no_event_has_output() {
    let sandbox = Sandbox::new(&[TERMINAL]);
    let host = sandbox.configure("listeners.tcp.address = 0").serve();
    let (mut owner, elsewhere) = (host.connect(), sandbox.directory("elsewhere"));
    let mut with_token = |name: &str, mut scope: Value| {
        scope["name"] = name.into();
        host.connect_with(&text(&owner.ok("CreateToken", scope)["token"]))
    };
    let mut plain = with_token("plain", json!({}));
    let mut confined = with_token("confined", json!({ "grants": ["terminal"], "directories": [elsewhere] }));
    let mut permitted = with_token("permitted", json!({ "grants": ["terminal"] }));
    plain.ok("Subscribe", json!({ "events": ["*"] }));
    let id = owner.ok("OpenTerminal", json!({ "command": ["sh", "-c", "echo private; cat"] }))["terminalId"]
        .take();
    let data = json!({ "terminalId": id, "text": "x", "columns": 1, "rows": 1 });
    for command in ["AttachTerminal", "WriteTerminal", "ResizeTerminal", "CloseTerminal"] {
        plain.fails(command, data.clone(), "forbidden");
        confined.fails(command, data.clone(), "not_found");
    }
    plain.fails("OpenTerminal", json!({}), "forbidden");
    assert_eq!(confined.ok("ListTerminals", json!({})), json!([]));
    let attached = permitted.send("AttachTerminal", data);
    read_until(&mut permitted, attached, "private");
    let heard = plain.events_so_far();
    assert!(labels(&heard).contains(&"terminalOpened".into()) && !format!("{heard:?}").contains("private"));
}

#[test]
fn taking_the_plugin_away_closes_its_terminals() {
    let sandbox = Sandbox::new(&[TERMINAL]);
    let host = sandbox.serve();
    host.connect().ok("OpenTerminal", json!({ "command": ["sleep", "600"] }));
    sandbox.configure("plugins.terminal.enabled = false");
    wait_until("only the host is left", || sandbox.processes() == [host.pid()]);
}

#[test]
fn ctrl_c_works_though_the_host_was_started_with_it_ignored() {
    let sandbox = Sandbox::new(&[TERMINAL]);
    let host = sandbox.serve_after("trap '' HUP INT QUIT");
    let mut peer = host.connect();
    let id = peer.ok("OpenTerminal", json!({ "command": ["sleep", "600"] }))["terminalId"].take();
    wait_until("it has started", || sandbox.count_named("sleep") == 1);
    peer.ok("WriteTerminal", json!({ "terminalId": id, "text": "\u{3}" }));
    wait_until("it has ended", || sandbox.count_named("sleep") == 0);
}

#[test]
fn a_viewer_that_leaves_takes_its_size_along() {
    let sandbox = Sandbox::new(&[TERMINAL]);
    let host = sandbox.serve();
    let mut watcher = host.subscribe(&["clientDisconnected"]);
    let script = "echo ready; while read _; do stty size; done";
    let id = watcher.ok("OpenTerminal", json!({ "command": ["sh", "-c", script] }))["terminalId"].take();
    let resized = |columns: u16| {
        let mut peer = host.connect();
        peer.ok("ResizeTerminal", json!({ "terminalId": id, "columns": columns, "rows": 30 }));
        peer
    };
    let [(mut first, attached), second, third] = [120, 90, 40].map(|columns| {
        let mut peer = resized(columns);
        let attached = peer.send("AttachTerminal", json!({ "terminalId": id }));
        read_until(&mut peer, attached, "ready");
        (peer, attached)
    });
    for (viewer, columns) in [(third, 90), (second, 120)] {
        drop(viewer);
        wait_until("the size is back", || watcher.ok("ListTerminals", json!({}))[0]["columns"] == columns);
    }
    watcher.events_so_far();
    drop(resized(77));
    watcher.event("clientDisconnected");
    first.ok("WriteTerminal", json!({ "terminalId": id, "text": "\r" }));
    assert_contains(read_until(&mut first, attached, "30 "), "30 77");
}
