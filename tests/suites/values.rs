//! A number arrives as it was sent, or is refused by the name of its field. `scripts::values` has the same for scripts.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::*;

const TOO_WIDE: &str = "this integer does not fit in 64 bits";
const WIDE_ENTRY: &str = r#"{"name":"a","value":{"ids":[1,18446744073709551617]}}"#;

fn serve(more: &str) -> (Sandbox, Host, Http) {
    let sandbox = Sandbox::new(&["libbehaviours.so"]);
    sandbox.configure(&format!("plugins.behaviours.greeting = ''\nlisteners.http.address = 0\n{more}"));
    let token = sandbox.token(&["web"]);
    let host = sandbox.serve();
    let http = host.http(&token);
    (sandbox, host, http)
}

#[test]
fn an_untyped_field_keeps_64_bits_and_refuses_more() {
    let (sandbox, _host, http) = serve("");
    let exact = "[9007199254740993,18446744073709551615,-9223372036854775808,0.9999999999999999]";
    sandbox.run(&["call", "Put", "--name", "a", "--value", exact]).succeeded();
    let refusal = format!("value.ids[1]: {TOO_WIDE}");
    assert_contains(http.request("POST /commands/Put", WIDE_ENTRY).failed(400, "invalid_data"), &refusal);
    sandbox.run(&["call", "Put", WIDE_ENTRY]).failed_with(&[&refusal]);
    assert_eq!(sandbox.run(&["call", "Get", "--name", "a"]).succeeded().trim_end(), exact);
}

#[test]
fn a_typed_field_keeps_128_bits_and_a_reader_that_cannot_says_so() {
    let (sandbox, _host, http) = serve("");
    let double = |route: &str| {
        http.request(
            "POST /commands/Double",
            &format!(r#"{{"number":9223372036854775809,"route":"{route}"}}"#),
        )
    };
    assert_eq!(double("store").text(), r#"{"number":18446744073709551618}"#);
    assert_contains(http.call("Get", json!({ "name": "sent" })).failed(500, "failed"), TOO_WIDE);
    assert_contains(double("event").failed(500, "failed"), &format!("number: {TOO_WIDE}"));
    for (route, field) in [("result", "result.number"), ("progress", "value.number")] {
        let call = ["call", "Double", "--number", "9223372036854775809", "--route", route];
        sandbox.run(&call).failed_with(&[field, TOO_WIDE]);
    }
}

#[test]
fn nan_from_rust_is_refused_on_every_route() {
    let (_sandbox, host, _) = serve("");
    let mut peer = host.connect();
    for route in ["result", "progress", "event", "store", "call"] {
        let refusal = peer.fails("Root", json!({ "number": -1, "route": route }), "failed");
        assert_contains(refusal, "number: NaN cannot be sent as JSON");
    }
    assert_eq!(peer.ok("Root", json!({ "number": 4, "route": "result" })), json!({ "number": 2.0 }));
}

#[test]
fn a_hook_never_judges_or_rewrites_a_rounded_number() {
    let (_sandbox, _host, http) = serve("hooks = [{ plugin = 'behaviours', commands = ['Put'] }]");
    let refusal = http.request("POST /commands/Put", WIDE_ENTRY).failed(503, "unavailable");
    assert_contains(refusal, &format!("data.value.ids[1]: {TOO_WIDE}"));
}

#[test]
fn a_request_id_that_could_not_be_returned_is_refused() {
    let (_sandbox, host, _) = serve("");
    let mut peer = host.connect();
    peer.write(b"{\"type\":\"TaskCommand\",\"data\":{\"commandName\":\"Key\",\"requestId\":18446744073709551617}}\x0c");
    assert_contains(peer.failure(Value::Null, "bad_frame"), "requestId");
}

#[test]
fn a_setting_is_never_another_value() {
    let sandbox = Sandbox::new(&["libbehaviours.so"]);
    sandbox.configure("plugins.behaviours.greeting = ''\nplugins.behaviours.key = inf");
    sandbox.run(&["serve"]).failed_with(&["config.toml", "plugins.behaviours.key: inf"]);
    sandbox.configure("");
    for digits in ["007", "18446744073709551617"] {
        let mut serve = sandbox.command(&["serve"]);
        let mut host = sandbox.serve_with(serve.env("HOTPLATE_PLUGINS__BEHAVIOURS__GREETING", digits));
        assert_eq!(host.connect().ok("Greet", json!({ "name": "Ada" })), format!("{digits}, Ada!"));
        host.stop_with(Signal::TERM);
    }
}

#[test]
fn mcp_refuses_what_it_would_round() {
    let (sandbox, _host, http) = serve("");
    let session = http.mcp_session();
    let mut command = sandbox.command(&["mcp"]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
    writeln!(input, "{MCP_INITIALIZE}\n{MCP_INITIALIZED}").unwrap();
    answers.next();
    let as_text = json!({ "name": "Put", "data": WIDE_ENTRY }).to_string();
    let calls = [
        ("Put", WIDE_ENTRY, "invalid_data: value.ids[1]: this integer"),
        ("call_command", &as_text, "invalid_data: value.ids[1]: this integer"),
        ("Double", r#"{"number":9223372036854775809,"route":"result"}"#, "number: this integer"),
        ("Double", r#"{"number":9007199254740993,"route":"result"}"#, "18014398509481986"),
    ];
    for (tool, arguments, answer) in calls {
        let call = mcp_tool_call(tool, arguments);
        assert_contains(session.request("POST /mcp", &call).text(), answer);
        writeln!(input, "{call}").unwrap();
        assert_contains(answers.next().unwrap(), answer);
    }
    drop(input);
    assert!(server.wait().unwrap().success());
}
