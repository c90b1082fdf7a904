//! What must hold of any bytes from a client.

use hotplate_protocol::frame::{self, FORM_FEED, FrameSplitter};
use hotplate_protocol::request::Request;
use hotplate_protocol::server::{self, ServerFrame};
use hotplate_standard::task::StartNewTask;
use serde_json::Value;

/// Low, so that the fuzzer reaches both.
const FRAME_LIMIT: usize = 2048;
const NESTING_LIMIT: usize = 8;

/// Returns how many commands the stream holds.
pub fn check(stream: &[u8]) -> usize {
    let (mut splitter, mut commands) = (FrameSplitter::new(FRAME_LIMIT), 0);
    let mut expected = stream.split(|&byte| byte == FORM_FEED);
    for read in stream.chunks(1 + stream.len() % 61) {
        splitter.writable().extend_from_slice(read);
        loop {
            match splitter.next_frame() {
                Ok(Some(frame)) => {
                    assert_eq!(Some(frame), expected.next());
                    commands += usize::from(check_frame(frame));
                }
                Ok(None) => break,
                Err(_) => {
                    assert!(expected.next().unwrap().len() > FRAME_LIMIT);
                    return commands;
                }
            }
        }
    }
    splitter.skip_padding();
    frame::starts_with_whole_object(splitter.unread());
    commands
}

fn check_frame(frame: &[u8]) -> bool {
    let text = frame::repair(frame::trim(frame));
    let parsed = Request::parse(&text, NESTING_LIMIT);
    // White space means nothing, and only the general reading takes it.
    let spaced = text.replacen('{', "{ ", 1);
    let general = Request::parse(&spaced, NESTING_LIMIT);
    assert_eq!(format!("{:?}", parsed.as_ref().ok()), format!("{:?}", general.ok()));

    let mut reply = Vec::new();
    match &parsed {
        Ok(request) => {
            check_request(request);
            server::write_reply(&mut reply, request.id.as_ref(), Ok(b"null"));
        }
        Err(bad) => server::write_reply(&mut reply, bad.id.as_ref(), Err(&bad.error)),
    }
    assert_eq!(reply.pop(), Some(FORM_FEED));
    assert!(!reply.contains(&FORM_FEED));
    assert!(matches!(ServerFrame::parse(&reply), Ok(ServerFrame::Reply { .. })));
    parsed.is_ok()
}

fn check_request(request: &Request<'_>) {
    match serde_json::from_str::<Value>(request.data) {
        Ok(data) => assert!(depth(&data) <= NESTING_LIMIT),
        Err(error) => assert!(error.to_string().starts_with("number out of range"), "{error}"),
    }
    let _ = hotplate_protocol::decode::<StartNewTask>(request.data.as_bytes());
    let mut written = Vec::new();
    request.write(&mut written);
    let again = Request::parse(str::from_utf8(frame::trim(&written)).unwrap(), usize::MAX).unwrap();
    assert_eq!(
        (&again.command, again.data, &again.directory),
        (&request.command, request.data, &request.directory)
    );
    assert_eq!(again.id, request.id);
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
