//! Plugins that were built with a released SDK keep working. tests/releases holds the ABI that they have, and a
//! transcript of the released SDK's messages, which is never edited.

mod data;
mod record;
mod replay;
mod stage;

use stage::{Stage, read_message, write_message};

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
fn a_library_of_the_first_sdk_is_refused_with_the_advice_to_rebuild_it() {
    let mut stage = Stage::new();
    let link = stage.next_link();
    read_message(&link);
    let hello =
        json!({ "protocol": 1, "capabilities": [], "manifest": { "commands": [{ "name": "Greet" }] } });
    write_message(&link, &json!({ "kind": "Hello", "id": 0, "head": hello }));
    let mut peer = Peer::connect(&stage.sandbox.socket());
    let advice = "too old for this host, so run `hotplate plugin sdk` in its crate and rebuild it";
    assert_contains(text(&peer.plugin("recorded")["error"]), advice);
    peer.fails("Greet", json!(null), "unknown_command");
    stage.host.kill().unwrap();
}
