//! The user's own MCP servers, as an agent is told of them.

use crate::support::*;

const SERVERS: &str = "[plugins.acp.mcp_servers]
files = { command = ['cat', '-u'], env = { KEY = { env = 'FILES_KEY' } } }
tracker = { url = 'https://tracker.example/mcp', headers = { authorization = 'Bearer x' } }";

fn servers_for(sandbox: &Sandbox, peer: &mut Peer, configuration: Value) -> Vec<Value> {
    peer.run_task("hello", configuration).unwrap();
    sandbox.agent_received("session/new").pop().unwrap()["params"]["mcpServers"].as_array().unwrap().clone()
}

fn serve(sandbox: &Sandbox) -> Host {
    sandbox.serve_with(sandbox.command(&["serve"]).env("FILES_KEY", "planted-7f3a9c").env("TEAM", "blue"))
}

#[test]
fn they_reach_the_agent_with_their_secrets_and_a_mode_narrows_them() {
    let sandbox = Sandbox::with_agent(&[], SERVERS);
    let host = serve(&sandbox);
    let mut peer = host.connect();
    assert_eq!(
        json!(servers_for(&sandbox, &mut peer, json!({}))),
        json!([
            { "name": "files", "command": "/usr/bin/cat", "args": ["-u"], "env": [{ "name": "KEY", "value": "planted-7f3a9c" }] },
            { "name": "tracker", "type": "http", "url": "https://tracker.example/mcp", "headers": [{ "name": "authorization", "value": "Bearer x" }] },
        ])
    );
    let in_mode = |groups: Value| {
        let mode = json!({ "slug": "m", "name": "M", "roleDefinition": "r", "groups": groups, "allowedMcpServers": ["tracker"] });
        json!({ "mode": "m", "customModes": [mode] })
    };
    assert_eq!(
        column(&json!(servers_for(&sandbox, &mut peer, in_mode(json!(["mcp"])))), "name"),
        ["tracker"]
    );
    assert!(servers_for(&sandbox, &mut peer, in_mode(json!(["read"]))).is_empty());

    let call =
        json!({ "toolCallId": "t", "kind": "other", "title": "files_list", "rawInput": { "path": "a" } });
    let output = json!([{ "type": "content", "content": { "type": "text", "text": "key planted-7f3a9c" } }]);
    let done = json!({ "sessionUpdate": "tool_call_update", "toolCallId": "t", "status": "completed", "content": output });
    let id = peer.start_task(&script(json!([["ask", call], ["await verdict"], ["update", done]])), json!({}));
    let request = body_of(&peer.pending_ask(&id));
    assert_eq!([&request["serverName"], &request["toolName"]], ["files", "list"]);
    peer.decide(&id, true);
    peer.ending(&id).unwrap();
    assert_eq!(peer.said(&id, "mcp_server_response"), ["key [redacted]"]);
}

#[test]
fn one_that_cannot_be_had_is_named_and_a_wrong_table_is_refused() {
    let sandbox = Sandbox::with_agent(&["--old"], &SERVERS.replace("'cat'", "'absent'"));
    let host = serve(&sandbox);
    let mut peer = host.connect();
    let id = peer.start_task("hello", json!({}));
    peer.ending(&id).unwrap();
    for part in ["cannot find `absent`", "`tracker` is left out: scripted takes none over http"] {
        assert_contains(peer.said(&id, "text").concat(), part);
    }
    for (table, part) in [
        ("a = {}", "give a `command`"),
        ("hotplate.command = ['cat']", "is kept for"),
        ("a.comand = []", "comand"),
    ] {
        sandbox.configure_agent(&[], &format!("[plugins.acp.mcp_servers]\n{table}"));
        sandbox.run(&["config", "check"]).failed_with(&["mcp_servers", part]);
    }
}

#[test]
fn a_repositorys_own_count_only_under_project_config() {
    let sandbox = Sandbox::with_agent(&[], "");
    let own = json!({ "command": "cat", "args": ["${workspaceFolder}"], "env": { "T": "${env:TEAM}" } });
    let file = json!({ "mcpServers": { "own": own, "off": { "command": "cat", "disabled": true } } });
    sandbox.write("work/.roo/mcp.json", format!("\u{feff}{file:#}\n").replace('\n', "\r\n"));
    assert!(servers_for(&sandbox, &mut serve(&sandbox).connect(), json!({})).is_empty());

    sandbox.configure_agent(
        &[],
        "plugins.acp.agents.scripted.project_config = true\nplugins.acp.pass_env = ['TEAM']",
    );
    let host = serve(&sandbox);
    let mut peer = host.connect();
    let expected = json!({ "name": "own", "command": "/usr/bin/cat", "args": [sandbox.path("work")], "env": [{ "name": "T", "value": "blue" }] });
    assert_eq!(servers_for(&sandbox, &mut peer, json!({})), [expected]);
    sandbox.write("work/.roo/mcp.json", r#"{ "mcpServers": { "own": { "args": 1 } } }"#);
    assert_contains(peer.run_task("hello", json!({})).unwrap_err(), ".roo/mcp.json: mcpServers.own.args");
}
