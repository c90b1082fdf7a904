//! Plugins that were built with a released SDK keep working. tests/releases holds the ABI that they have, and a
//! transcript of each SDK's messages, which is never edited once it has been released.

mod data;
mod record;
mod replay;
mod stage;

use std::os::unix::net::UnixStream;

use stage::{CONFIGURATION, Stage, read_message, to_json, write_message};

use crate::support::*;

#[test]
#[ignore = "builds a crate; run by `tests/run releases`"]
fn the_host_still_holds_up_its_end_of_every_released_transcript() {
    let files =
        std::fs::read_dir(checkout().join("tests/releases")).unwrap().map(|entry| entry.unwrap().path());
    let transcripts: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "jsonl")).collect();
    assert!(!transcripts.is_empty());
    for path in transcripts {
        println!("{}", path.display());
        replay::replay(&std::fs::read_to_string(path).unwrap());
    }
}

/// A release whose SDK says something new copies the file that this writes into tests/releases.
#[test]
#[ignore = "builds a crate; run by `tests/run releases`"]
fn a_transcript_of_the_present_sdk_can_be_recorded_and_replayed() {
    let transcript = record::record();
    std::fs::write(artifact("sdk.jsonl"), &transcript).unwrap();
    replay::replay(&transcript);
}

#[test]
#[ignore = "builds a crate; run by `tests/run releases`"]
fn a_build_of_the_first_sdk_whose_on_start_fails_gives_way_to_the_last_that_served() {
    let mut stage = Stage::new();
    let greet = |link: &UnixStream| {
        let hello = to_json(&read_message(link).unwrap()).unwrap();
        write_message(
            link,
            &json!({ "kind": "Hello", "id": 0, "head": { "protocol": 1, "manifest": { "commands": [{ "name": "Greet" }] } } }),
        );
        hello["head"]["config"]["greeting"].clone()
    };
    let answer_a_call = |link: &UnixStream, peer: &mut Peer| {
        let sent = peer.send("Greet", json!(null));
        let mut messages = std::iter::from_fn(|| to_json(&read_message(link)?));
        let call = messages.find(|message| message["kind"] == "Call").unwrap();
        write_message(link, &json!({ "kind": "Reply", "id": call["id"], "body": "hi" }));
        assert_eq!(peer.result(sent), "hi");
    };
    let first = stage.next_link();
    greet(&first);
    let mut peer = Peer::connect(&stage.sandbox.socket());
    answer_a_call(&first, &mut peer);

    stage.sandbox.configure(&CONFIGURATION.replace("hello", "broken"));
    let broken = stage.next_link();
    assert_eq!(greet(&broken), "broken");
    read_message(&broken);
    let line = json!({ "level": "error", "message": "the handler for Activate failed: no such table" });
    write_message(&broken, &json!({ "kind": "Log", "id": 0, "head": line }));
    let restored = stage.next_link();
    assert_eq!(greet(&restored), "hello");
    answer_a_call(&restored, &mut peer);
    assert_contains(text(&peer.plugin("recorded")["error"]), "failed to start: no such table");
    stage.host.kill().unwrap();
}

#[test]
#[ignore = "builds a crate; run by `tests/run releases`"]
fn a_job_of_the_first_sdk_is_cancelled_by_ending_its_generation() {
    let mut stage = Stage::new();
    let link = stage.next_link();
    let caller = to_json(&read_message(&link).unwrap()).unwrap()["head"]["caller"].clone();
    let manifest = json!({ "jobs": [{ "name": "loop" }] });
    write_message(
        &link,
        &json!({ "kind": "Hello", "id": 0, "head": { "protocol": 1, "manifest": manifest } }),
    );
    read_message(&link);
    let post = json!({ "op": "post", "kind": "loop", "key": "a", "delivery": "startOnly", "answer": false, "caller": caller });
    write_message(&link, &json!({ "kind": "Request", "id": 1, "head": post, "body": 0 }));
    std::iter::from_fn(|| to_json(&read_message(&link)?))
        .find(|message| message["kind"] == "JobStart")
        .unwrap();

    let mut peer = Peer::connect(&stage.sandbox.socket());
    peer.ok("CancelPluginJob", json!({ "kind": "loop", "key": "a" }));
    assert_contains(text(&peer.plugin("recorded")["error"]), "its job loop a ignored a cancel");
    stage.host.kill().unwrap();
}

#[test]
#[ignore = "builds a crate; run by `tests/run releases`"]
fn a_runner_of_the_first_sdk_gets_no_turn_that_is_to_be_sandboxed() {
    let mut stage = Stage::new();
    let link = stage.next_link();
    read_message(&link);
    let manifest = json!({ "commands": [{ "name": "runner.old" }] });
    write_message(
        &link,
        &json!({ "kind": "Hello", "id": 0, "head": { "protocol": 1, "manifest": manifest } }),
    );
    let mut peer = Peer::connect(&stage.sandbox.socket());
    stage.sandbox.install(TASKS, TASKS);
    wait_until("tasks has loaded", || peer.status()["plugins"].to_string().contains(TASKS));
    let refusal = peer.run_task("go", json!({ "runner": "old", "sandbox": "read-only" })).unwrap_err();
    assert_contains(refusal, "`runner.old` cannot run in a sandbox");
    stage.host.kill().unwrap();
}
