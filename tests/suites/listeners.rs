//! Binding ports, and who gets past a TCP listener.

use std::net::TcpListener;
use std::path::Path;

use crate::support::*;

fn last_error(peer: &mut Peer) -> Value {
    let mut frames = peer.frames_until_closed();
    assert!(frames.iter().all(|frame| frame["type"] == "reply"), "{frames:?}");
    frames.pop().unwrap()["data"]["error"].take()
}

#[test]
fn only_the_socket_is_on_by_default_and_any_mix_can_be() {
    let sandbox = Sandbox::new(&[ECHO]);
    assert_eq!(sandbox.serve().listeners.len(), 1);
    sandbox.certify().configure(&format!("[listeners.secure]\nprotocol = 'tcp'\naddress = 0\n{TLS}"));
    let host = sandbox.serve_with(&mut sandbox.command(&[
        "serve",
        "--tcp",
        "0",
        "--tcp",
        "[::1]:0",
        "--http",
        "localhost:0",
    ]));
    let starts = ["http://127.0.0.1:", "tls://127.0.0.1:", "tcp://127.0.0.1:", "tcp://[::1]:", "unix:///"];
    assert!(
        host.listeners.iter().zip(starts).all(|(url, start)| url.starts_with(start) && !url.ends_with(":0")),
        "{:?}",
        host.listeners
    );

    let token = sandbox.token(&["one"]);
    let mut peer = host.connect_with(&token);
    peer.ok("Subscribe", json!({ "events": ["announced"] }));
    host.http(&token).call("Announce", json!({ "text": "across" })).json();
    assert_eq!(peer.next_event().payload["text"], "across");
    let status = sandbox.run(&["status"]).succeeded();
    host.listeners.iter().for_each(|url| assert_contains(&status, url));
    assert!(status.lines().any(|line| line.contains(" tcp ") && line.ends_with(" one")), "{status}");
}

#[test]
fn a_bad_or_unsafe_listener_is_explained() {
    let sandbox = Sandbox::new(&[]);
    sandbox.certify();
    for (address, problem) in [
        ("70000", "from 1 to 65535"),
        ("127.0.0.1:http", "`http` is not a port"),
        ("127.0.0.1", "has no port"),
        ("::1", "has no port"),
        ("example.invalid:80", "not an IP address"),
        ("0.0.0.0:0", "allow_plaintext"),
        ("[::]:0", "allow_plaintext"),
    ] {
        sandbox.run(&["serve", "--tcp", address]).failed_with(&["--tcp: listeners.tcp.address", problem]);
    }
    for (table, problem) in [
        (
            "[listeners.tcp]\naddress = '0.0.0.0:0'\nallow_plaintext = true\nauth = 'none'",
            "only allowed on loopback",
        ),
        ("[listeners.http]\naddress = 0\nauth = 'none'", "only for TCP"),
        ("[listeners.other]\naddress = 0", "listeners.other.protocol"),
        ("[listeners.tcp]\naddress = 0\nallow = ['10.0.0.0/33']", "not an address or a block"),
        ("[listeners.tcp]\naddress = 0\ngrants = ['shell']", "a token has its own"),
        ("[listeners.http]\naddress = 0\norigins = ['https://example.org/']", "with no path"),
        ("[listeners.tcp]\naddress = 0\ntls_client_ca = 'ca.pem'", "needs a certificate"),
        ("[listeners.tcp]\naddress = 0\ntls_cert = 'absent.pem'\ntls_key = 'k'", "cannot use tls_cert"),
        (
            &format!("[listeners.tcp]\naddress = 0\n{}", TLS.replace("server.key", "client.key")),
            "do not go together",
        ),
    ] {
        sandbox.configure(table).run(&["serve"]).failed_with(&[problem]);
    }
    // Checked, and not bound, so that nothing listens beyond loopback.
    sandbox
        .configure("listeners.tcp = { address = '0.0.0.0:0', allow_plaintext = true }")
        .run(&["config", "check"])
        .succeeded();
}

#[test]
fn a_port_in_use_says_what_to_do_or_falls_back_and_a_private_host_takes_none() {
    let sandbox = Sandbox::with_tasks();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    sandbox.configure(&format!("listeners.tcp.address = '{address}'"));
    sandbox.run(&["serve"]).failed_with(&[&format!("{address} is already in use"), "port_fallback"]);
    assert!(!sandbox.socket().exists());
    sandbox.run(&["run", "--runner", "shell", "true"]).succeeded();
    let host =
        sandbox.serve_with(sandbox.command(&["serve"]).env("HOTPLATE_LISTENERS__TCP__PORT_FALLBACK", "true"));
    assert_ne!(host.address("tcp"), address);
}

#[test]
fn nothing_is_run_or_shown_before_authentication() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("listeners.tcp.address = 0").serve();
    let (token, mut owner) = (sandbox.token(&["one"]), host.subscribe(&["announced"]));
    let mut peer = host.knock();
    peer.fails("Announce", json!({ "text": "too early" }), "unauthenticated");
    owner.ok("Publish", json!({ "name": "probedByDefault" }));
    // What follows `Authenticate` at once may be larger than what may come before it.
    let long = json!({ "text": "x".repeat(100_000) });
    peer.write(
        &[unanswered("Authenticate", json!({ "token": token })), unanswered("Announce", long.clone())]
            .concat(),
    );
    assert_eq!(peer.next_frame().unwrap()["data"]["type"], "Ack");
    assert!(owner.next_event().payload == long);
    peer.ok("Authenticate", json!({ "token": token }));
    peer.fails("Authenticate", json!({ "token": "another" }), "conflict");

    let mut wrong = host.knock();
    wrong.send("Authenticate", json!({ "token": format!("{token}0") }));
    assert_eq!(last_error(&mut wrong)["code"], "unauthenticated");
    let mut talkative = host.knock();
    talkative.send("Authenticate", json!({ "token": "x".repeat(17_000) }));
    assert_contains(text(&last_error(&mut talkative)["message"]), "limits.unauthenticated_input");
    assert!(!host.log().contains(&token));
}

#[test]
fn a_silent_connection_is_closed_and_cannot_take_the_sockets_place() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.configure("listeners.tcp.address = 0\nlimits.unauthenticated_time = '100ms'").serve();
    assert_contains(text(&last_error(&mut host.knock())["message"]), "limits.unauthenticated_time");
    drop(host);
    let host = sandbox
        .configure("listeners.tcp.address = 0\nlimits = { connections = 2, unauthenticated_time = '1h' }")
        .serve();
    let mut silent = [host.knock(), host.knock()];
    silent.iter_mut().for_each(|peer| drop(peer.fails("Describe", json!({}), "unauthenticated")));
    assert_eq!(last_error(&mut host.knock())["code"], "overloaded");
    host.connect().status();
}

#[test]
fn wrong_tokens_are_rate_limited_across_listeners() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox
        .configure("listeners = { tcp.address = 0, http.address = 0 }\nlimits.auth_failures = 1")
        .serve();
    let token = sandbox.token(&["one"]);
    let mut earlier = host.connect_with(&token);
    host.http("wrong").get("/global/health").failed(401, "unauthenticated");
    assert_contains(
        host.knock().fails("Authenticate", json!({ "token": token }), "overloaded"),
        "try again in",
    );
    host.http(&token).get("/global/health").failed(429, "overloaded");
    earlier.ok("Echo", json!({ "text": "" }));
}

#[test]
fn a_listener_without_authentication_has_only_its_grants_and_takes_nothing_from_a_web_page() {
    let sandbox = Sandbox::new(&[ECHO, TASKS, PROCESS]);
    let host =
        sandbox.configure("listeners.tcp = { address = 0, auth = 'none', grants = ['shell'] }").serve();
    let mut stock = host.knock().greeted();
    stock.ok("Subscribe", json!({ "events": ["announced"] }));
    let task = stock.shell("true");
    assert_eq!(stock.task_at_rest(&task)["status"], "completed");
    assert_contains(stock.fails("Shutdown", json!({}), "forbidden"), "this listener's `grants`");

    let mut page = host.knock().greeted();
    page.write(
        &[
            b"POST / HTTP/1.1\r\nhost: localhost\r\n\r\n\x0c",
            &unanswered("Announce", json!({ "text": "forged" }))[..],
        ]
        .concat(),
    );
    assert_eq!(last_error(&mut page)["code"], "bad_frame");
    let padded = host.knock();
    padded.write(&["\u{feff}\n".as_bytes(), &unanswered("Announce", json!({ "text": "real" }))].concat());
    assert_eq!(stock.next_event().payload["text"], "real");
}

#[test]
fn the_allow_list_is_checked_first() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.configure("[listeners.tcp]\naddress = ['127.0.0.1:0', '[::1]:0']\nauth = 'none'\nallow = ['::1', '10.0.0.0/8']").serve();
    assert!(host.knock().frames_until_closed().is_empty());
    assert_eq!(
        sandbox.run_remote(&host.listeners[1], "", &["status", "--json"]).json()["disconnects"]["not_allowed"],
        1
    );
}

#[test]
fn tls_refuses_what_it_should_and_the_command_line_says_why() {
    let sandbox = Sandbox::new(&[ECHO]);
    let secured = format!("address = 0\n{TLS}\ntls_client_ca = '../../../ca.pem'");
    let host = sandbox
        .certify()
        .configure(&format!("[listeners.tcp]\n{secured}\n[listeners.http]\n{secured}"))
        .serve();
    let token = sandbox.token(&["one"]);
    for url in [host.url("tls"), host.url("https")] {
        let call = |url: &str, token: &str, authority: &str, identity: Option<&str>| {
            let mut command = sandbox.command(&["call", "Echo", "--text", "hi", "--connect", url]);
            command.env("HOTPLATE_TOKEN", token).env("HOTPLATE_CLIENT__TLS_CA", sandbox.path(authority));
            for (variable, ending) in
                [("HOTPLATE_CLIENT__TLS_CERT", "pem"), ("HOTPLATE_CLIENT__TLS_KEY", "key")]
            {
                command
                    .envs(identity.map(|name| (variable, Path::new("..").join(name).with_extension(ending))));
            }
            Finished::of(&mut command)
        };
        assert_eq!(call(url, &token, "ca.pem", Some("client")).json()["text"], "hi");
        call(url, &token, "ca.pem", None).failed_with(&["requires a client certificate", "client.tls_ca"]);
        call(url, &token, "ca.pem", Some("stranger"))
            .failed_with(&["refused the TLS handshake or the client certificate"]);
        call(url, &token, "stranger.pem", Some("client")).failed_with(&["its certificate is not trusted"]);
        call(url, "", "ca.pem", Some("client")).failed_with(&["needs a token in HOTPLATE_TOKEN"]);
        call(&url.replace("tls:", "tcp:").replace("https:", "http:"), &token, "ca.pem", None)
            .failed_with(&["check the URL's scheme"]);
    }
}
