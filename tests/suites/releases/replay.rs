//! Says what a transcript's plugin and client said, and requires of the host all that it said then. The host may
//! add fields and kinds of message, as an SDK ignores them.

use std::collections::HashMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use super::stage::{Stage, read_message, to_json, write_message};
use crate::support::*;

/// Only their types are promised.
const FREE_KEYS: [&str; 8] =
    ["seq", "revision", "pid", "bytes", "message", "reason", "capabilities", "protocol"];
/// The kinds whose id the host chose, by who says them.
const HOST_IDS_FROM_HOST: [&str; 7] = ["Call", "Request", "Cancel", "JobStart", "Mail", "Retire", "Stop"];
const HOST_IDS_FROM_PLUGIN: [&str; 6] = ["Reply", "Failure", "Progress", "MailRead", "JobEnd", "Retire"];

fn covers(actual: &Value, recorded: &Value) -> bool {
    match (actual, recorded) {
        (Value::Object(actual), Value::Object(recorded)) => recorded.iter().all(|(key, recorded)| {
            // A child's output is also under `bytes`.
            let is_free = FREE_KEYS.contains(&&**key) && !(key == "bytes" && recorded.is_string());
            let same_type = |actual| std::mem::discriminant(actual) == std::mem::discriminant(recorded);
            actual
                .get(key)
                .is_some_and(|actual| if is_free { same_type(actual) } else { covers(actual, recorded) })
        }),
        (Value::Array(actual), Value::Array(recorded)) => {
            actual.len() == recorded.len()
                && actual.iter().zip(recorded).all(|(actual, recorded)| covers(actual, recorded))
        }
        _ => actual == recorded,
    }
}

fn next_from_host(link: &UnixStream) -> Value {
    loop {
        match to_json(&read_message(link).expect("the host has closed the link, or says nothing")) {
            Some(ping) if ping["kind"] == "Ping" => {
                write_message(link, &json!({ "kind": "Pong", "id": ping["id"] }))
            }
            Some(message) => return message,
            None => {}
        }
    }
}

/// Replaces the ids that the host chose in the recording with those that it has chosen now.
fn translate(message: &mut Value, has_host_id: bool, in_head: &[&str], ids: &HashMap<Value, Value>) {
    let places =
        in_head.iter().map(|key| format!("/head/{key}")).chain(has_host_id.then(|| "/id".to_owned()));
    for place in places {
        if let Some(id) = message.pointer_mut(&place) {
            *id = ids[id].clone();
        }
    }
}

pub fn replay(transcript: &str) {
    let mut stage = Stage::new();
    let (mut links, mut ids, mut ack, mut peer) = (Vec::new(), HashMap::new(), json!({}), None::<Peer>);
    for (number, line) in (1..).zip(transcript.lines()) {
        if line.contains(r#""send":"#) && peer.is_none() {
            ack = peer.insert(Peer::connect(&stage.sandbox.socket())).ack.clone();
        }
        let parse = |ack: &Value| -> Value {
            let line = stage
                .variables(ack)
                .iter()
                .fold(line.to_owned(), |line, (word, value)| line.replace(word, value));
            serde_json::from_str(&line).unwrap()
        };
        let require = |actual: &Value, recorded: &Value| {
            assert!(
                covers(actual, recorded),
                "line {number} has\n{line:.600}\nand the host said\n{:.600}",
                actual.to_string()
            );
        };
        let mut step = parse(&ack);
        let link = step["link"].as_u64().map(|link| link as usize).map(|link| {
            links.extend((link == links.len()).then(|| stage.next_link()));
            &links[link]
        });
        match (link, peer.as_mut()) {
            (Some(link), _) if step["crash"] == true => link.shutdown(Shutdown::Both).unwrap(),
            (Some(link), _) if step["plugin"].is_object() => {
                let has_host_id = HOST_IDS_FROM_PLUGIN.contains(&&*text(&step["plugin"]["kind"]));
                translate(&mut step["plugin"], has_host_id, &["parent", "call"], &ids);
                write_message(link, &step["plugin"]);
            }
            (Some(link), _) => {
                let actual = next_from_host(link);
                if actual["kind"] == "Hello" {
                    ack["hostId"] = actual["head"]["hostId"].clone();
                }
                let mut recorded = parse(&ack)["host"].take();
                let has_host_id = HOST_IDS_FROM_HOST.contains(&&*text(&recorded["kind"]))
                    || recorded["head"]["lane"] == "progress";
                if has_host_id {
                    ids.entry(recorded["id"].clone()).or_insert(actual["id"].clone());
                }
                translate(&mut recorded, has_host_id, &["job"], &ids);
                require(&actual, &recorded);
            }
            (None, Some(peer)) if step["send"].is_string() => {
                _ = peer.send(&text(&step["send"]), step["data"].take())
            }
            (None, peer) => require(&peer.unwrap().next_frame().unwrap(), &step["receive"]),
        }
    }
    assert!(wait_for("the host exits", || stage.host.try_wait().unwrap()).success());
}
