use std::sync::Arc;

use hotplate_protocol::Caller;
use hotplate_protocol::request::RequestId;
use hotplate_protocol::server::EventHead;

use super::registry::Clients;
use crate::base::{ClientId, Limits};
use crate::boundary::{Arrival, Effect, Event, Filter, Manner, Output, Parcel, Reach};

fn connect(clients: &mut Clients, id: u64, manner: Manner) -> ClientId {
    clients.insert(
        id.into(),
        Caller::new(None, "/".into(), false),
        Arrival { manner, ..Arrival::of_owner(None) },
    );
    clients.set_filter(id.into(), Filter::default(), None);
    id.into()
}

fn event(payload: &str) -> Arc<Event> {
    Arc::new(Event::new(
        EventHead::default(),
        Reach { is_default: true, ..Reach::default() },
        payload.as_bytes(),
    ))
}

fn drain(clients: &mut Clients, id: ClientId) -> Vec<Parcel> {
    let next = || {
        clients.written(id);
        if let Output::Write(parcel) = clients.next_output(id) { Some(parcel) } else { None }
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn a_reply_follows_the_run_of_events_before_it_as_frames_or_as_values() {
    let mut clients = Clients::new(&Limits::default());
    let (socket, stream) =
        (connect(&mut clients, 1, Manner::Frames), connect(&mut clients, 2, Manner::Stream));
    ["111", "222"].into_iter().for_each(|payload| clients.broadcast(&event(payload)));
    for id in [socket, stream] {
        clients.reply(id, Some(&RequestId::Text("r".into())), Ok(b"333"));
    }
    let frames = String::from_utf8(drain(&mut clients, socket)[0].frames().to_vec()).unwrap();
    assert_eq!(frames.matches(char::is_numeric).collect::<String>(), "111222333");
    let value = |parcel: &Parcel| match parcel {
        Parcel::Event(event) => event.payload().to_vec(),
        Parcel::Outcome(outcome) => (**outcome).clone().unwrap(),
        Parcel::Frames(_) | Parcel::Progress(_) => panic!("neither an event nor a reply"),
    };
    assert_eq!(drain(&mut clients, stream).iter().map(value).collect::<Vec<_>>(), [b"111", b"222", b"333"]);
    assert_eq!(clients.buffered(), 0);
}

#[test]
fn a_client_gets_no_event_from_before_it_came() {
    let mut clients = Clients::new(&Limits::default());
    clients.broadcast(&event("111"));
    let id = connect(&mut clients, 1, Manner::Frames);
    assert!(drain(&mut clients, id).is_empty());
}

#[test]
fn a_client_that_does_not_read_is_cut_and_holds_nothing() {
    let mut clients = Clients::new(&Limits { client_output: 20_000, ..Limits::default() });
    let id = connect(&mut clients, 1, Manner::Frames);
    (0..3).for_each(|_| clients.broadcast(&event(&"1".repeat(10_000))));
    let mut effects = Vec::new();
    clients.take_effects(&mut effects);
    assert!(matches!(effects.last(), Some(&Effect::CutClient(cut)) if cut == id));
    assert_eq!(clients.buffered(), 0);
}

#[test]
fn a_client_that_has_gone_stays_until_its_ordered_calls_have_ended() {
    let mut clients = Clients::new(&Limits::default());
    let id = connect(&mut clients, 1, Manner::Frames);
    assert_eq!([2, 3].map(|call| clients.add_ordered(id, call.into())), [false, true]);
    clients.mark_gone(id);
    for call in [3, 2] {
        assert!(clients.remove_if_done(id).is_none() && clients.end_call(id, call.into()));
    }
    assert!(clients.remove_if_done(id).is_some());
    assert_eq!(clients.len() + clients.indexed(), 0);
}
