//! What must hold of any bytes between a host and a plugin.

use hotplate_protocol::Error;
use hotplate_protocol::link::{self, *};
use hotplate_protocol::server::EventHead;
use serde::{Deserialize, Serialize};

/// Returns how many heads and bodies could be read. Each line is also tried as a kind, in the low bits of its first byte, and
/// JSON, since a fuzzer seldom keeps two lengths right while it changes what they measure.
pub fn check(stream: &[u8]) -> usize {
    let mut framed = Vec::new();
    for line in stream.split(|&byte| byte == b'\n') {
        if let Some((kind, json)) = line.split_first() {
            link::write_raw(&mut framed, Kind::from(kind & 31), 1, json, json);
        }
    }
    check_stream(stream) + check_stream(&framed)
}

fn check_stream(stream: &[u8]) -> usize {
    let (mut splitter, mut rest, mut readable) = (MessageSplitter::default(), stream, 0);
    for read in stream.chunks(1 + stream.len() % 61) {
        splitter.writable().extend_from_slice(read);
        let Ok(mut whole) = splitter.whole_messages() else { return readable };
        while let Some(message) = Message::take(&mut whole).unwrap() {
            assert_eq!(Message::take(&mut rest).unwrap(), Some(message));
            readable += usize::from(check_message(&message));
        }
        assert!(whole.is_empty());
    }
    assert_eq!(Message::take(&mut rest).unwrap(), None);
    readable
}

fn check_message(message: &Message<'_>) -> bool {
    let mut written = Vec::new();
    let size = link::write_raw(&mut written, message.kind, message.id, message.head, message.body);
    assert_eq!((Message::take(&mut &written[..]).unwrap(), size), (Some(*message), message.size()));
    let Message { head, body, .. } = *message;
    match message.kind {
        Kind::Hello => reads::<HostHello>(head) | reads::<PluginHello>(head),
        Kind::Call => reads::<CallHead>(head),
        Kind::Request => reads::<Request>(head) | reads::<Batch>(body),
        Kind::Reply => reads::<Ruling>(body) | reads::<Exit>(body) | reads::<JobOwner>(body),
        Kind::Failure => message.outcome().is_err() && reads::<Error>(head),
        Kind::Credit => reads::<Credit>(head),
        Kind::Publish => reads::<PublishHead>(head),
        Kind::Event => reads::<EventHead>(head),
        Kind::JobStart => reads::<JobHead>(head),
        Kind::Mail => reads::<MailHead>(head),
        Kind::JobLost => reads::<LostJob>(head),
        Kind::Log => reads::<Log>(head),
        _ => false,
    }
}

/// What can be read can be passed on.
fn reads<'a, T: Deserialize<'a> + Serialize>(json: &'a [u8]) -> bool {
    serde_json::from_slice::<T>(json).map(|value| serde_json::to_vec(&value).unwrap()).is_ok()
}
