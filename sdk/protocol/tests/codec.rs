//! Seeded property tests of the client frame codec and the plugin message codec.

use hotplate_protocol::frame::{self, FORM_FEED, FrameSplitter};
use hotplate_protocol::link::{self, Kind, Message, MessageSplitter};
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::server::{self, EventHead, ServerFrame};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(0x407), failure_persistence: None, ..ProptestConfig::default() }
}

fn text() -> impl Strategy<Value = String> {
    let awkward = prop::sample::select(vec!['"', '\\', '\u{c}', '{', '[', 'u', 'd', '8', '😀']);
    vec(prop_oneof![any::<char>(), awkward], 0..12).prop_map(String::from_iter)
}

fn json() -> impl Strategy<Value = Value> {
    let leaf =
        prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text().prop_map(Value::from)];
    leaf.prop_recursive(5, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text(), inner, 0..4).prop_map(Value::from_iter)
        ]
    })
}

fn request_id() -> impl Strategy<Value = RequestId> {
    prop_oneof![text().prop_map(RequestId::Text), any::<u64>().prop_map(|id| RequestId::Number(id.into()))]
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn frames_are_the_same_however_the_stream_is_cut(stream in vec(8u8..16, 0..4000), cut in 1usize..1500) {
        let mut splitter = FrameSplitter::new(usize::MAX);
        let mut frames = Vec::new();
        for chunk in stream.chunks(cut) {
            splitter.writable().extend_from_slice(chunk);
            while let Some(frame) = splitter.next_frame().unwrap() {
                frames.push(frame.to_vec());
            }
        }
        frames.push(splitter.unread().to_vec());
        prop_assert_eq!(frames, stream.split(|&byte| byte == FORM_FEED).collect::<Vec<_>>());
    }

    #[test]
    fn the_frame_limit_is_exact(length in 0usize..40, limit in 0usize..40, ended: bool) {
        let mut splitter = FrameSplitter::new(limit);
        splitter.writable().extend(std::iter::repeat_n(b'x', length).chain(ended.then_some(FORM_FEED)));
        prop_assert_eq!(splitter.next_frame().is_err(), length > limit);
    }

    #[test]
    fn a_request_survives_the_wire(
        command in text(), data in json(), id in prop::option::of(request_id()), directory in prop::option::of(text()),
    ) {
        let data = data.to_string();
        let sent = Request { command: command.into(), data: &data, id, directory: directory.map(Into::into) };
        let mut wire = Vec::new();
        sent.write(&mut wire);
        prop_assert_eq!(wire.iter().position(|&byte| byte == FORM_FEED), Some(wire.len() - 1));
        let repaired = frame::repair(frame::trim(&wire));
        let read = Request::parse(&repaired, 128).unwrap();
        prop_assert_eq!((read.command, read.data, read.id, read.directory), (sent.command, sent.data, sent.id, sent.directory));
    }

    #[test]
    fn a_damaged_request_is_refused_or_still_holds_json(data in json(), damage in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4)) {
        let mut wire = Vec::new();
        Request { command: "Echo".into(), data: &data.to_string(), id: None, directory: None }.write(&mut wire);
        for (at, byte) in damage {
            *at.get_mut(&mut wire) = byte;
        }
        if let Ok(request) = Request::parse(&frame::repair(frame::trim(&wire)), 128) {
            prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(request.data).is_ok());
        }
    }

    #[test]
    fn surrogate_escapes_read_as_lossy_utf16(units in vec(prop_oneof![0xD7FEu16..0xE001, Just(u16::from(b'\\'))], 0..8)) {
        let escape = |unit: &u16| if *unit == u16::from(b'\\') { "\\\\".to_owned() } else { format!("\\u{unit:04X}") };
        let quoted = format!("\"{}\"", units.iter().map(escape).collect::<String>());
        let read: String = serde_json::from_str(&frame::repair(quoted.as_bytes())).unwrap();
        prop_assert_eq!(read, String::from_utf16_lossy(&units));
    }

    #[test]
    fn nesting_is_counted_outside_strings(value in json(), limit in 0usize..7) {
        prop_assert_eq!(frame::nests_deeper_than(value.to_string().as_bytes(), limit), depth(&value) > limit);
    }

    #[test]
    fn an_event_survives_the_wire_within_its_checked_size(
        name in text(), seq: Option<u64>, subject in prop::option::of(text()), payload in json(), limit in 100usize..400,
    ) {
        let head = EventHead { name, seq, directory: subject.clone(), subject };
        let raw = payload.to_string();
        let mut wire = Vec::new();
        let range = server::write_event(&mut wire, &head, raw.as_bytes());
        prop_assert_eq!(&wire[range], raw.as_bytes());
        prop_assert!(head.check_size(raw.len(), limit).is_err() || wire.len() <= limit);
        let ServerFrame::Event(event) = ServerFrame::parse(frame::trim(&wire)).unwrap() else { panic!("not an event") };
        prop_assert_eq!(event, server::Event::new(head, payload));
    }

    #[test]
    fn plugin_messages_are_the_same_however_the_stream_is_cut(
        sent in vec((0u8..30, any::<u64>(), json(), vec(any::<u8>(), 0..200)), 0..12), cut in 1usize..300,
    ) {
        let mut stream = Vec::new();
        let sent: Vec<_> = sent.into_iter().map(|(kind, id, head, body)| {
            let size = link::write(&mut stream, Kind::from(kind), id, &head, &body);
            (Kind::from(kind), id, head, body, size)
        }).collect();
        let mut splitter = MessageSplitter::default();
        let mut read = Vec::new();
        for chunk in stream.chunks(cut) {
            splitter.writable().extend_from_slice(chunk);
            let mut whole = splitter.whole_messages().unwrap();
            while let Some(message) = Message::take(&mut whole).unwrap() {
                read.push((message.kind, message.id, message.parse_head().unwrap(), message.body.to_vec(), message.size()));
            }
            prop_assert!(whole.is_empty());
        }
        prop_assert_eq!(read, sent);
    }

    #[test]
    fn noise_never_yields_more_than_it_held(noise in vec(prop_oneof![4 => Just(0u8), 1 => 0u8..40], 0..100)) {
        let mut rest = &noise[..];
        let mut taken = 0;
        while let Ok(Some(message)) = Message::take(&mut rest) {
            taken += message.size();
            prop_assert_eq!(taken, noise.len() - rest.len());
        }
    }
}
