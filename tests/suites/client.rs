//! The Rust client against a real host.

use std::time::Duration;

use hotplate_client::host::{GetStatus, Subscribe};
use hotplate_client::{Client, Error, ErrorCode, EventStream, Received, Step};

use crate::support::*;

async fn next(events: &mut EventStream) -> Option<Value> {
    match tokio::time::timeout(PATIENCE, events.next()).await.unwrap().unwrap() {
        Received::Event(event) => Some(event.payload[0].clone()),
        _ => None,
    }
}

fn probed() -> Subscribe {
    Subscribe { events: Some(vec!["probed".into()]), ..Subscribe::default() }
}

#[tokio::test]
async fn it_connects_once_a_host_appears_and_calls_end_with_the_connection() {
    let sandbox = Sandbox::with_probe();
    assert!(matches!(
        Client::connect_within(sandbox.socket(), Duration::from_millis(20)).await,
        Err(Error::NoHost { .. })
    ));
    let (client, mut host) =
        tokio::join!(Client::connect_within(sandbox.socket(), PATIENCE), async { sandbox.serve() });
    let client = client.unwrap();
    assert_eq!(client.call(&GetStatus {}).await.unwrap().pid, host.pid());
    assert_eq!(
        client.call_named::<Value>("Echo", &7).await.unwrap_err().code(),
        Some(ErrorCode::InvalidData)
    );

    let mut dropped = client.begin("Wait", &"never").unwrap();
    assert!(matches!(dropped.next().await, Ok(Step::Progress(value)) if value == "waiting"));
    drop(dropped);
    assert_eq!(client.call(&GetStatus {}).await.unwrap().calls_in_flight, 0);

    let abandoned = client.begin("Wait", &"never").unwrap();
    host.stop_with(Signal::KILL);
    assert!(matches!(abandoned.finish::<Value>().await, Err(Error::Disconnected)));
}

#[tokio::test]
async fn an_event_stream_catches_up_after_it_is_cut_off() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.client_output = '128 KiB'").serve();
    let mut events = EventStream::open(&host.socket, probed()).await.unwrap();
    let mut peer = host.connect();
    peer.ok("Publish", json!({ "count": 300, "bytes": 10_000 }));
    wait_until("the unread stream is closed", || peer.status()["disconnects"]["slow_reader"] == 1);
    for index in 0..300 {
        assert_eq!(next(&mut events).await, Some(json!(index)));
    }
}

#[tokio::test]
async fn an_event_stream_reports_a_restart_as_a_gap() {
    let sandbox = Sandbox::with_probe();
    let mut host = sandbox.serve();
    let mut events = EventStream::open(&host.socket, probed()).await.unwrap();
    host.stop_with(Signal::TERM);
    let host = sandbox.serve();
    host.connect().ok("Publish", json!({}));
    assert_eq!([next(&mut events).await, next(&mut events).await], [None, Some(json!(0))]);
}
