//! What is particular to HTTP: its routes and its guards.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

fn serve(more: &str) -> (Sandbox, Host, Http) {
    let sandbox = Sandbox::with_probe();
    sandbox.configure(&format!("listeners.http.address = 0\n{more}"));
    let host = sandbox.serve_with(sandbox.command(&["serve"]).env("HOTPLATE_TOKEN", "secret"));
    let http = host.http("secret");
    (sandbox, host, http)
}

/// A host listens before its plugins have started, and is not healthy if they are slow. A call waits for that.
fn serve_healthy(more: &str) -> (Sandbox, Host, Http) {
    let (sandbox, host, http) = serve(more);
    http.call("Echo", json!({ "text": "" })).json();
    http.call("Build", json!(null)).json();
    (sandbox, host, http)
}

#[test]
fn every_route_needs_bearer_or_basic_credentials() {
    let (_sandbox, _host, http) = serve_healthy("");
    for line in [
        "POST /commands/Build",
        "GET /global/event",
        "GET /global/health",
        "GET /metrics",
        "GET /openapi.json",
        "POST /tickets",
        "GET /ws",
        "GET /absent",
    ] {
        let refusal = http.with("authorization").request(line, "");
        assert_contains(&refusal.head, "www-authenticate: bearer");
        refusal.failed(401, "unauthenticated");
    }
    // "anyone:secret", "secret:" and "secret:wrong".
    let status = |pair: &str| http.with(&format!("authorization: Basic {pair}")).get("/global/health").status;
    assert_eq!(
        ["YW55b25lOnNlY3JldA==", "c2VjcmV0Og==", "c2VjcmV0Ondyb25n", "!"].map(status),
        [200, 200, 401, 401]
    );
    http.with("authorization").get("/global/event?ticket=secret").failed(401, "unauthenticated");
}

#[test]
fn errors_have_their_statuses() {
    let (_sandbox, _host, http) = serve("");
    http.request("POST /commands/Echo", "{").failed(400, "bad_frame");
    http.call("Echo", json!({})).failed(400, "invalid_data");
    http.call("Echo", json!(["in an array"])).failed(400, "invalid_data");
    http.call("Subscribe", json!({})).failed(403, "forbidden");
    http.call("Absent", json!({})).failed(404, "unknown_command");
    http.get("/absent").failed(404, "not_found");
    http.get("/commands/Echo").failed(405, "bad_frame");
    http.get("/ws").failed(400, "bad_frame");
    http.call("Post", json!(["start", "key", ""])).json();
    http.call("Post", json!(["start", "key", ""])).failed(409, "conflict");
    http.call("Fault", json!("panic")).failed(500, "failed");
    http.call("Fault", json!("abort")).failed(502, "plugin_crashed");
    http.call("WaitBriefly", json!("never")).failed(504, "timeout");
    assert_eq!(http.request("POST /commands/Build", "").json(), "first");
    assert_eq!(
        http.request("POST /commands/Echo", "\u{feff}{\n\"text\": \"\\ud83d\"}\r\n").json()["text"],
        "\u{fffd}"
    );
    assert_eq!(http.call("Stream", json!([20, 200_000])).json(), json!(null));
}

#[test]
fn the_directory_comes_from_the_query_or_else_the_header() {
    let (sandbox, _host, http) = serve("");
    let (first, second) = (sandbox.directory("work/é 1"), sandbox.directory("work/second"));
    let http = http.with("x-hotplate-directory: %C3%A9%201");
    assert_eq!(http.call("Where", json!(null)).json()["directory"], first);
    assert_eq!(http.call("Where?directory=second", json!(null)).json()["directory"], second);
}

#[test]
fn a_request_that_is_abandoned_is_cancelled_and_requests_are_not_announced() {
    let (_sandbox, host, http) = serve("");
    let mut owner = host.subscribe(&["client*"]);
    let request = http.send("POST /commands/Wait", 7, r#""never""#);
    wait_until("it has arrived", || owner.status()["callsInFlight"] == 1);
    // Its handler has run by the time that a later call's has.
    owner.ok("Build", json!(null));
    drop(request);
    wait_until("its handler is dropped", || {
        owner.ok("Notes", json!(null)) == json!([{ "dropped": "never" }])
    });
    assert_eq!(owner.events_so_far(), []);
}

#[test]
fn host_and_origin_are_checked_and_there_is_no_cors_unless_it_is_configured() {
    let (_sandbox, _host, http) = serve_healthy(
        "listeners.http.hosts = ['build.example']\nlisteners.http.origins = ['https://*.example']",
    );
    let health = |header: &str| http.with(header).get("/global/health");
    for name in ["localhost:1", "[::1]:80", "BUILD.example:443"] {
        health(&format!("host: {name}")).json();
    }
    for name in ["rebound.invalid", "localhost.invalid", "127.0.0.1.invalid:80", ""] {
        assert_contains(health(&format!("host: {name}")).failed(403, "forbidden"), "`hosts`");
    }
    for origin in [
        "https://example.invalid",
        "https://a.example.invalid",
        "http://a.example",
        "null",
        "http://127.0.0.1:1",
    ] {
        let http = http.with(&format!("origin: {origin}"));
        for refusal in [
            http.call("Build", json!(null)),
            http.request("OPTIONS /commands/Build", ""),
            http.upgrade("/ws"),
        ] {
            assert!(!refusal.head.contains("access-control"));
            assert_contains(refusal.failed(403, "forbidden"), "`origins`");
        }
    }
    let own = health(&format!("origin: http://{}", http.address));
    assert!(own.status == 200 && !own.head.contains("access-control"));
    let page = http.with("origin: https://app.example");
    let preflight = page.with("authorization").request("OPTIONS /commands/Build", "");
    assert!(
        preflight.status == 204 && preflight.head.contains("access-control-allow-headers: authorization")
    );
    for response in [preflight, page.call("Build", json!(null)), page.with("authorization").get("/metrics")] {
        assert_contains(response.head, "access-control-allow-origin: https://app.example");
    }
}

#[test]
fn a_ticket_opens_its_own_route_once() {
    let (_sandbox, _host, http) = serve("");
    let query = |scope: &str| {
        format!(
            "?ticket={}",
            text(&http.request("POST /tickets", &json!({ "scope": scope }).to_string()).json()["ticket"])
        )
    };
    let browser = http.with("authorization");
    let (for_events, for_socket) = (query("event"), query("ws"));
    assert_eq!([200, 401].map(|_| browser.get(&format!("/global/event{for_events}")).status), [200, 401]);
    assert_eq!([101, 401].map(|_| browser.upgrade(&format!("/ws{for_socket}")).status), [101, 401]);
    assert_contains(
        browser.upgrade(&format!("/ws{}", query("event"))).failed(401, "unauthenticated"),
        "only for /global/event",
    );
    browser.call(&format!("Build{}", query("ws")), json!(null)).failed(401, "unauthenticated");
    http.request("POST /tickets", r#"{"scope":"commands"}"#).failed(400, "invalid_data");
}

#[test]
fn the_event_stream_filters_has_ids_and_says_when_a_replay_is_incomplete() {
    let (sandbox, host, http) = serve("limits.event_ring = '8 KiB'");
    let mut peer = host.connect();
    let mut stream =
        http.get(&format!("/global/event?events=prob*,x&subject=b&directory={}", sandbox.directory("other")));
    assert_contains(&stream.head, "content-type: text/event-stream");
    let opening = stream.next_event().unwrap();
    assert_eq!((&opening["event"], &opening["data"]["complete"]), (&json!("subscribed"), &json!(true)));
    peer.ok("Publish", json!({ "subject": "b" }));
    peer.directory = Some(sandbox.directory("other"));
    peer.ok("Publish", json!({ "subject": "a" }));
    peer.ok("Publish", json!({ "subject": "b", "bytes": 1 }));
    let (event, seq) = (stream.next_event().unwrap(), peer.status()["seq"].take());
    let data = json!({ "eventName": "probed", "payload": [0, "x"], "seq": seq, "subject": "b", "directory": peer.directory });
    assert_eq!(event, json!({ "id": format!("{}:{seq}", text(&peer.ack["hostId"])), "data": data }));

    peer.ok("Publish", json!({ "count": 100 }));
    let is_complete_after = |id: &Value| {
        http.with(&format!("last-event-id: {}", text(id))).get("/global/event").next_event().unwrap()["data"]
            ["complete"]
            == true
    };
    assert!(!is_complete_after(&event["id"]));
    let heartbeat = stream.next_event().unwrap();
    assert!(heartbeat["event"] == "heartbeat" && is_complete_after(&heartbeat["id"]), "{heartbeat}");
    http.with("last-event-id: soon").get("/global/event").failed(400, "invalid_data");
}

#[test]
fn heads_bodies_and_messages_are_held_to_the_limits() {
    let (_sandbox, _host, http) = serve("limits = { stalled_frame = '200ms', frame = '1 MiB' }");
    assert_eq!(http.with(&format!("padding: {}", "x".repeat(17_000))).get("/global/health").status, 431);
    Response::from(http.send("POST /commands/Echo", 2 << 20, "")).failed(413, "too_large");
    Response::from(http.send("POST /commands/Echo", 100, "{")).failed(408, "timeout");
    let mut socket = http.upgrade("/ws");
    // The start of a masked text message of 100 bytes.
    socket.body.get_mut().write_all(&[0x81, 0x80 | 100, 0, 0, 0, 0, b'{']).unwrap();
    assert_contains(socket.text(), "limits.stalled_frame");

    let (_sandbox, _host, http) = serve("limits.unauthenticated_time = '100ms'");
    let mut dawdler = TcpStream::connect(&http.address).unwrap();
    dawdler.set_read_timeout(Some(PATIENCE)).unwrap();
    dawdler.write_all(b"GET /global/health HTTP/1.1\r\n").unwrap();
    dawdler.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn unfinished_bodies_and_unread_answers_count_against_the_budget_of_all_clients() {
    let (_sandbox, host, http) = serve("limits.all_clients = '20 MiB'");
    let mut owner = host.connect();
    let mut closed_reaches = |count: u64| {
        wait_until("the largest holder is closed", || owner.status()["disconnects"]["client_budget"] == count)
    };
    let long = "x".repeat(24 << 20);
    let mut upload = http.send("POST /commands/Echo", 30 << 20, "");
    let _ = upload.write_all(long.as_bytes());
    closed_reaches(1);
    let mut socket = http.upgrade("/ws");
    let _ = socket
        .body
        .get_mut()
        .write_all(&[&[0x81, 0xff][..], &(30u64 << 20).to_be_bytes(), &[0; 4], long.as_bytes()].concat());
    closed_reaches(2);
    let _unread = [http.call("Large", json!(15 << 20))];
    let _second = http.send("POST /commands/Large", 8, "15000000");
    closed_reaches(3);
}

#[test]
fn metrics_count_what_has_happened() {
    let (_sandbox, host, http) = serve("");
    let mut peer = host.connect();
    peer.ok("Echo", json!({ "text": "" }));
    peer.fails("Echo", json!({}), "invalid_data");
    peer.fails("Invented", json!({}), "unknown_command");
    host.http("wrong").get("/metrics");
    let page = http.get("/metrics").text();
    for line in [
        r#"hotplate_calls_total{command="Echo",outcome="ok"} 1"#,
        r#"hotplate_calls_total{command="Echo",outcome="error"} 1"#,
        r#"hotplate_clients{transport="unix"} 1"#,
        r#"hotplate_disconnects_total{reason="bad_token"} 1"#,
        r#"hotplate_plugin_up{plugin="probe"} 1"#,
        "# TYPE hotplate_events_total counter",
    ] {
        assert!(page.lines().any(|found| found == line), "no {line} in\n{page}");
    }
    assert!(!page.contains("Invented"));
}

#[test]
fn the_openapi_document_follows_the_loaded_plugins() {
    let (sandbox, _host, http) = serve("");
    let document = http.get("/openapi.json").json();
    let input = &document["paths"]["/commands/Echo"]["post"]["requestBody"]["content"]["application/json"]["schema"]
        ["$ref"];
    assert_eq!(document.pointer(&text(input)[1..]).unwrap()["required"], json!(["text"]));
    assert!(document["paths"]["/commands/Inner"].is_null());
    let whole = document.to_string();
    for reference in whole.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
    sandbox.run(&["plugin", "remove", "echo"]).succeeded();
    assert!(http.get("/openapi.json").json()["paths"]["/commands/Echo"].is_null());
}

#[test]
fn a_host_is_not_healthy_while_a_plugin_or_a_hook_cannot_serve() {
    let hooks = "hooks = [{ plugin = 'probe', commands = ['Echo'] }]";
    let (sandbox, host, http) = serve_healthy(&format!("limits.plugin_start = '10m'\n{hooks}"));
    let mut peer = host.connect();
    let configure = |table: &str| {
        sandbox.configure(&format!(
            "listeners.http.address = 0\nlimits.plugin_start = '10m'\n{hooks}\n[plugins.probe]\n{table}"
        ));
    };
    let problem = || http.get("/global/health").failed(503, "unavailable");
    assert_eq!(http.get("/global/health").status, 200);

    configure("enabled = false");
    wait_until("it has gone", || peer.plugin("probe").is_null());
    assert_contains(problem(), "the commands that `probe` hooks are refused");
    assert_contains(
        sandbox.run(&["status"]).succeeded(),
        "problem: the commands that `probe` hooks are refused",
    );
    sandbox.install(PROBE_NEXT, PROBE);
    for (fault, state) in [("fails", "failed"), ("hangs", "starting")] {
        configure(&format!("second_build = '{fault} in on_start'"));
        wait_until(state, || peer.plugin("probe")["state"] == state);
        assert_contains(problem(), "the plugin `probe` cannot serve");
        configure("enabled = false");
        wait_until("it has gone", || peer.plugin("probe").is_null());
    }
}

#[test]
fn a_websocket_is_closed_with_a_code_that_says_why() {
    use tokio_tungstenite::tungstenite::client::IntoClientRequest;
    use tokio_tungstenite::tungstenite::protocol::CloseFrame;
    use tokio_tungstenite::tungstenite::{Message, client};

    let (sandbox, host, _) = serve("limits.frame = '64 KiB'");
    let closing_after = |token: &str, act: &dyn Fn() -> Option<Message>| {
        let mut request = format!("ws://{}/ws", host.address("http")).into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        let (mut socket, _) = client(request, TcpStream::connect(host.address("http")).unwrap()).unwrap();
        socket.read().unwrap();
        act().into_iter().for_each(|message| socket.send(message).unwrap());
        loop {
            if let Message::Close(frame) = socket.read().unwrap() {
                return u16::from(frame.unwrap().code);
            }
        }
    };
    let leaving = CloseFrame { code: 1000.into(), reason: "".into() };
    assert_eq!(closing_after("secret", &|| Some(Message::Close(Some(leaving.clone())))), 1000);
    assert_eq!(closing_after("secret", &|| Some(Message::text("x".repeat(66_000)))), 1009);
    let revoke = || sandbox.run(&["token", "revoke", "brief"]).code.and(None);
    assert_eq!(closing_after(&sandbox.token(&["brief"]), &revoke), 1008);
    assert_eq!(closing_after("secret", &|| sandbox.run(&["stop"]).code.and(None)), 1001);
}
