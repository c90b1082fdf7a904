//! What the clients of Hotplate's MCP server leave behind. tests/node/mcp.test.js has the official clients.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::*;

const MOST_SESSIONS: usize = 256;

fn serve() -> (Sandbox, Host, Http) {
    let sandbox = Sandbox::new(&[ECHO]);
    let token = sandbox.configure("listeners.http.address = 0").token(&["agent"]);
    let host = sandbox.serve();
    let http = host.http(&token);
    (sandbox, host, http)
}

fn ping(session: &Http) -> u16 {
    let response = session.request("POST /mcp", r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
    let status = response.status;
    response.text();
    status
}

#[test]
fn abandoned_sessions_make_room_and_those_in_use_stay() {
    let (_sandbox, _host, http) = serve();
    let [listening, active, abandoned] = [(); 3].map(|()| http.mcp_session());
    let stream = listening.get("/mcp");
    assert_eq!(stream.status, 200);
    for opened in 0..MOST_SESSIONS + 20 {
        http.mcp_session();
        if opened % 100 == 0 {
            assert_eq!(ping(&active), 200);
        }
    }
    assert_eq!([&listening, &active, &abandoned].map(ping), [200, 200, 404]);
}

#[test]
fn a_session_outlasts_restarts_unless_it_has_ended_or_is_another_tokens() {
    let (sandbox, host, http) = serve();
    let [busy, idle, ended] = [(); 3].map(|()| http.mcp_session());
    let restart = || sandbox.run(&["restart"]).succeeded();
    restart();
    let answers = |id: u32| {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }).to_string();
        assert_contains(busy.request("POST /mcp", &request).text(), "result");
    };
    std::thread::scope(|threads| (1..5).for_each(|id| _ = threads.spawn(move || answers(id))));
    assert_eq!(ended.request("DELETE /mcp", "").status, 202);
    restart();
    assert_eq!([&busy, &idle, &ended].map(ping), [200, 200, 404]);
    let call = r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"Echo","arguments":{"text":"kept"}}}"#;
    assert_contains(idle.request("POST /mcp", call).text(), "kept");

    let opened = http.for_mcp().request("POST /mcp", MCP_INITIALIZE);
    let id = opened.head.lines().find(|line| line.starts_with("mcp-session-id")).unwrap().to_owned();
    opened.text();
    restart();
    assert_eq!(ping(&host.http(&sandbox.token(&["other"])).for_mcp().with(&id)), 404);
    assert_eq!(ping(&http.for_mcp().with(&id)), 200);
}

#[test]
fn only_sessions_that_are_all_in_use_refuse_another() {
    let (_sandbox, _host, http) = serve();
    let mut streams: Vec<_> = (0..MOST_SESSIONS).map(|_| http.mcp_session().get("/mcp")).collect();
    let open = || http.for_mcp().request("POST /mcp", MCP_INITIALIZE);
    open().failed(429, "overloaded");
    streams.pop();
    wait_until("the client that left has made room", || open().status == 200);
}

#[test]
fn a_task_that_an_agent_starts_does_not_close_its_last() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let mut command = sandbox.command(&["mcp", "--commands", "StartNewTask", "--grant", "shell"]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
    writeln!(input, "{MCP_INITIALIZE}\n{MCP_INITIALIZED}").unwrap();
    answers.next();
    let task = json!({ "text": until_exists("gate"), "configuration": { "runner": "shell" } }).to_string();
    let ids = [(); 2].map(|()| {
        writeln!(input, "{}", mcp_tool_call("StartNewTask", &task)).unwrap();
        let answer: Value = serde_json::from_str(&answers.next().unwrap()).unwrap();
        text(&answer["result"]["structuredContent"]["taskId"])
    });
    sandbox.write("work/gate", "");
    assert_eq!(ids.map(|id| host.connect().task_at_rest(&id)["status"].clone()), ["completed"; 2]);
    drop(input);
    assert!(server.wait().unwrap().success());
}
