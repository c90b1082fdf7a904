//! The example script, against a local server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use super::*;

/// Answers one request, and returns it.
fn answer(listener: &TcpListener, status: &str, body: &str) -> String {
    let (stream, _) = wait_for("the plugin connects", || listener.accept().ok());
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap().parse().unwrap();
    let mut form = vec![0; length];
    reader.read_exact(&mut form).unwrap();
    write!(&stream, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    head.join("\n") + &String::from_utf8_lossy(&form)
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_recording_is_posted_with_the_key_and_its_text_comes_back() {
    let (sandbox, listener) = (Sandbox::for_scripts(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    sandbox.configure(&format!(
        "listeners.tcp.address = '127.0.0.1:0'\n[plugins.transcribe]\ninterpreter = {:?}\nurl = 'http://{}/v1/'\nkey = {{ env = 'KEY' }}",
        tool("python3"),
        listener.local_addr().unwrap()
    ));
    sandbox.write("work/calls/monday.wav", b"RIFF\0\xff sound");
    sandbox.write("work/private.wav", "private");
    std::os::unix::fs::symlink("../private.wav", sandbox.path("work/calls/link.wav")).unwrap();
    let token = sandbox.token(&["phone", "--directory", &sandbox.directory("work/calls")]);
    sandbox.run(&["plugin", "add", "transcribe"]).succeeded();
    let host = sandbox.serve_with(sandbox.command(&["serve"]).env("KEY", "sk-secret"));
    let mut peer = host.connect_with(&token);
    peer.directory = Some(sandbox.directory("work/calls"));

    let call = peer.send("Transcribe", json!({ "file": "monday.wav", "language": "de" }));
    let request = answer(&listener, "200 OK", r#"{ "text": "Grüß dich" }"#);
    assert_eq!(peer.result(call), "Grüß dich");
    let parts = [
        "POST /v1/audio/transcriptions ",
        "Bearer sk-secret",
        "gpt-transcribe",
        "\"languages[]\"\r\n\r\nde\r\n",
        "\"monday.wav\"",
        "RIFF\0\u{fffd} sound",
    ];
    parts.iter().for_each(|part| assert_contains(&request, part));

    let call = peer.send("Transcribe", json!({ "file": "sent.ogg", "audio": "T2dnUw==" }));
    assert_contains(answer(&listener, "401 Unauthorized", "sk-secret is wrong"), "OggS");
    assert_eq!(peer.failure(call, "failed"), "the service said 401: [redacted] is wrong");
    let call = peer.send("Transcribe", json!({ "file": "monday.wav" }));
    answer(&listener, "200 OK", "<html>");
    assert_contains(peer.failure(call, "failed"), "no `text`");

    std::fs::File::create(sandbox.path("work/calls/long.wav")).unwrap().set_len(26 << 20).unwrap();
    for (file, code) in [
        ("../private.wav", "forbidden"),
        ("link.wav", "forbidden"),
        ("none.wav", "not_found"),
        ("long.wav", "too_large"),
    ] {
        peer.fails("Transcribe", json!({ "file": file }), code);
    }
    assert!(!host.log().contains("sk-secret"));
}
