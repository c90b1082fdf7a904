//! Every accepted form and every bad frame, written whole and one byte at a time.

use std::net::Shutdown;

use crate::support::*;

fn in_both_ways(check: impl Fn(&Host, &dyn Fn(&Peer, &[u8]))) {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("limits.frame = 4096").serve();
    check(&host, &|peer, bytes| peer.write(bytes));
    check(&host, &|peer, bytes| bytes.chunks(1).for_each(|byte| peer.write(byte)));
}

const COMMAND: &str = r#"{"commandName":"Echo","data":{"text":"hi"},"requestId":1}"#;

fn message(fields: &str, command: &str) -> String {
    format!(r#"{{"type":"TaskCommand",{fields}"data":{command}}}"#)
}

fn enveloped(command: &str) -> String {
    format!(r#"{{"type":"message","data":{}}}"#, message(r#""origin":"client","#, command))
}

fn nested(depth: usize) -> String {
    // The envelope, the message, the command and its data are four levels.
    enveloped(
        &COMMAND.replace(
            r#""hi""#,
            &format!(r#""hi","deep":{}{}"#, "[".repeat(depth - 4), "]".repeat(depth - 4)),
        ),
    )
}

#[test]
fn the_ack_and_a_reply_have_their_stated_shapes() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.serve();
    let mut peer = Peer::before_ack(&host.socket);
    let ack = peer.next_frame().unwrap();
    let details = &ack["data"]["data"];
    assert_eq!(
        ack,
        json!({ "type": "message", "data": { "type": "Ack", "origin": "server", "data": details } })
    );
    assert_eq!((&details["pid"], &details["ppid"]), (&json!(host.pid()), &json!(std::process::id())));
    assert!(["clientId", "hostId", "version"].iter().all(|key| !text(&details[key]).is_empty()));
    for id in [json!(7), json!("seven"), json!(-1.5)] {
        peer.write(&frame(json!({ "commandName": "Echo", "data": { "text": "hi" }, "requestId": id })));
        assert_eq!(
            peer.next_frame(),
            Some(json!({ "type": "reply", "data": { "requestId": id, "result": { "text": "hi" } } }))
        );
    }
}

#[test]
fn every_accepted_form_runs() {
    let with_text =
        |text: &[u8]| enveloped(COMMAND).split("hi").map(str::as_bytes).collect::<Vec<_>>().join(text);
    let forms: Vec<(Vec<u8>, &str)> = vec![
        (enveloped(COMMAND).into(), "hi"),
        (message(r#""origin":"client","#, COMMAND).into(), "hi"),
        (message(r#""origin":"CLIENT","#, COMMAND).into(), "hi"),
        (message("", COMMAND).into(), "hi"),
        (message(r#""clientId":"someone else","#, COMMAND).into(), "hi"),
        (message(r#""clientId":7,"unknown":[],"#, COMMAND).into(), "hi"),
        (format!(r#"{{"data":{{"data":{COMMAND},"type":"TaskCommand"}},"type":"message"}}"#).into(), "hi"),
        (format!(" \r\n\t{}\r\n ", enveloped(COMMAND)).into(), "hi"),
        (format!("\u{feff}{}\u{feff}", enveloped(COMMAND)).into(), "hi"),
        (format!("\x0c\n\x0c{}", enveloped(COMMAND)).into(), "hi"),
        (nested(128).into(), "hi"),
        (with_text("é😀".as_bytes()), "é😀"),
        (with_text(br"\ud83d\ude00 \\ud83d \f"), "😀 \\ud83d \x0c"),
        (with_text(br"a\ud83d b\udc00"), "a\u{fffd} b\u{fffd}"),
        (with_text(b"a\xff\xc3"), "a\u{fffd}\u{fffd}"),
    ];
    in_both_ways(|host, write| {
        let mut peer = host.connect();
        for (form, expected) in &forms {
            write(&peer, &[form, &b"\x0c"[..]].concat());
            assert_eq!(
                peer.next_frame().unwrap()["data"]["result"]["text"],
                *expected,
                "{}",
                String::from_utf8_lossy(form)
            );
        }
    });
}

#[test]
fn every_bad_frame_gets_its_error_and_the_connection_goes_on() {
    let changed = |from: &str, to: &str| enveloped(&COMMAND.replace(from, to));
    let (none, one) = (json!(null), json!(1));
    let cases = [
        ("not json".to_owned(), &none, "bad_frame", "JSON object"),
        ("[1,2]".to_owned(), &none, "bad_frame", "JSON object"),
        (r#"{"type":"message","data":"#.to_owned(), &none, "bad_frame", "not valid JSON"),
        (enveloped(COMMAND).repeat(2), &none, "bad_frame", "trailing"),
        (r#"{"type":"message"}"#.to_owned(), &none, "bad_frame", "`data`"),
        (COMMAND.to_owned(), &none, "bad_frame", "TaskCommand"),
        (enveloped(COMMAND).replace("TaskCommand", "TaskEvent"), &one, "bad_frame", "TaskCommand"),
        (message(r#""origin":"server","#, COMMAND), &one, "bad_frame", "origin"),
        (enveloped("7"), &none, "bad_frame", "JSON object"),
        (changed(r#""commandName":"Echo","#, ""), &one, "bad_frame", "commandName"),
        (changed(r#""Echo""#, "7"), &one, "bad_frame", "commandName"),
        (changed(":1}", ":{}}"), &none, "bad_frame", "requestId"),
        (changed(":1}", r#":1,"directory":7}"#), &one, "bad_frame", "directory"),
        (nested(129), &one, "bad_frame", "128"),
        (changed("Echo", "Ecoh"), &one, "unknown_command", "did you mean `Echo`?"),
        (changed(r#""hi""#, "7"), &one, "invalid_data", "text: expected a string"),
        (changed(r#""data":{"text":"hi"},"#, ""), &one, "invalid_data", "text: "),
        (changed(r#""hi"},"requestId":1"#, "7}"), &none, "invalid_data", "text: "),
        (
            changed(":1}", r#":1,"directory":"/no/such"}"#),
            &one,
            "invalid_data",
            "directory: cannot use /no/such",
        ),
    ];
    in_both_ways(|host, write| {
        let mut peer = host.connect();
        for (bad, id, code, part) in &cases {
            write(&peer, format!("{bad}\x0c").as_bytes());
            let reply = peer.next_frame().unwrap();
            assert_eq!(
                (reply["data"].get("requestId"), &reply["data"]["error"]["code"]),
                (Some(*id), &json!(code)),
                "{bad}: {reply}"
            );
            assert_contains(text(&reply["data"]["error"]["message"]), part);
        }
        assert_eq!(peer.ok("Echo", json!({ "text": "still here" }))["text"], "still here");
    });
}

#[test]
fn a_success_without_a_request_id_is_silent() {
    in_both_ways(|host, write| {
        let mut peer = host.connect();
        write(
            &peer,
            &[unanswered("Echo", json!({ "text": "hi" })), unanswered("Missing", json!(null))].concat(),
        );
        assert_eq!(peer.next_frame().unwrap()["data"]["error"]["code"], "unknown_command");
    });
}

#[test]
fn commands_sent_before_the_ack_and_a_half_close_are_answered() {
    in_both_ways(|host, write| {
        let mut peer = Peer::before_ack(&host.socket);
        write(&peer, format!("{}\x0c\n", enveloped(COMMAND)).as_bytes());
        peer.stream().shutdown(Shutdown::Write).unwrap();
        let frames = peer.frames_until_closed();
        assert_eq!(
            (frames.len(), &frames[0]["data"]["type"], &frames[1]["data"]["result"]["text"]),
            (2, &json!("Ack"), &json!("hi"))
        );
    });
}

#[test]
fn commands_followed_at_once_by_a_close_still_run_in_order() {
    in_both_ways(|host, write| {
        let mut watcher = host.subscribe(&["announced"]);
        let commands: Vec<u8> =
            (0..20).flat_map(|index| unanswered("Announce", json!({ "text": index.to_string() }))).collect();
        write(&Peer::before_ack(&host.socket), &commands);
        (0..20).for_each(|index| assert_eq!(watcher.next_event().payload["text"], index.to_string()));
    });
}

#[test]
fn a_client_that_forgets_the_form_feed_is_told() {
    in_both_ways(|host, write| {
        let mut peer = host.connect();
        write(&peer, format!("{}\n", enveloped(COMMAND)).as_bytes());
        assert_contains(peer.failure(Value::Null, "bad_frame"), "form feed");
        write(&peer, b"\x0c");
        assert_eq!(peer.result(1)["text"], "hi");

        write(&peer, enveloped(COMMAND).as_bytes());
        peer.stream().shutdown(Shutdown::Write).unwrap();
        assert_contains(peer.failure(Value::Null, "bad_frame"), "form feed");
        assert_eq!(peer.next_frame(), None);
    });
}

#[test]
fn a_frame_past_the_limit_is_refused_and_the_connection_closed() {
    in_both_ways(|host, write| {
        let mut peer = host.connect();
        write(&peer, format!("{:4096}\x0c", enveloped(COMMAND)).as_bytes());
        assert_eq!(peer.result(1)["text"], "hi");
        write(&peer, format!("{:4097}", enveloped(COMMAND)).as_bytes());
        assert_contains(peer.failure(Value::Null, "too_large"), "4096");
        assert_eq!(peer.next_frame(), None);
    });
}
