//! Clients: sockets, HTTP requests and event streams, some with tokens, which send, read and leave at any moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::server::ServerFrame;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Arrival, ClientId, Input, Manner, Output, Parcel, Permit};
use serde_json::{Value, json};

use crate::checks::{Heard, Maker};
use crate::plugins::PLUGINS;
use crate::world::World;

const MOST_CLIENTS: usize = 6;

pub struct Client {
    pub manner: Manner,
    pub permit: Option<Arc<Permit>>,
    /// The command of each call that has a `requestId`, and no outcome yet.
    pub unanswered: BTreeMap<u64, String>,
    /// It has subscribed to everything, and not only to the default events.
    pub is_subscribed: bool,
    /// The `seq` up to which it has had what it should. `None` once it is promised no more.
    pub cursor: Option<u64>,
    /// It acts only when it has been woken, as a real connection does, so a missing wake-up stalls it.
    pub has_output: bool,
    pub is_paused: bool,
    /// It reads once in this many chances.
    sloth: u32,
    pub is_sending: bool,
    /// It has been told that it is being closed, after which its frames may be ignored.
    is_dismissed: bool,
    is_cut: bool,
}

impl World {
    pub fn client_step(&mut self) {
        if self.clients.len() < MOST_CLIENTS
            && self.sometimes(if self.clients.is_empty() { 1000 } else { 60 })
        {
            let manner =
                self.pick([Manner::Frames, Manner::Frames, Manner::Frames, Manner::Request, Manner::Stream]);
            let permit = self.pick(self.shell.tokens.clone()).filter(|_| self.rng.bool());
            self.connect(manner.unwrap(), permit);
            return;
        }
        let Some(id) = self.pick(self.clients.keys().copied().collect::<Vec<_>>()) else { return };
        let Client { is_cut, is_sending, sloth, .. } = self.clients[&id];
        if is_cut {
            self.disconnect(id);
        } else if is_sending && self.sometimes(500) {
            self.send(id);
        } else if self.is_calm || self.rng.u32(0..sloth) == 0 {
            (0..self.rng.u32(1..8)).for_each(|_| self.read(id));
        }
    }

    fn connect(&mut self, manner: Manner, permit: Option<Arc<Permit>>) -> Option<ClientId> {
        let cursor = self.ledger.latest_seq.filter(|_| manner == Manner::Frames);
        let arrival = Arrival { manner, permit: permit.clone(), ..Arrival::of_owner(None) };
        let connected = self.router.connect(self.now, arrival).ok();
        if let Some(id) = connected {
            let (unanswered, sloth) = (BTreeMap::new(), self.pick([1, 1, 1, 4, 1000]).unwrap());
            let client = Client {
                manner,
                permit,
                unanswered,
                is_subscribed: false,
                cursor,
                has_output: true,
                is_paused: false,
                sloth,
                is_sending: true,
                is_dismissed: false,
                is_cut: false,
            };
            self.clients.insert(id, client);
        }
        self.take_effects();
        connected
    }

    /// Makes one call as the owner, as an HTTP request.
    pub fn request(&mut self, command: &str) {
        let Some(id) = self.connect(Manner::Request, None) else { return };
        self.clients.get_mut(&id).unwrap().is_sending = false;
        let call = self.new_data();
        self.send_call(id, command.to_owned(), call);
    }

    fn send(&mut self, id: ClientId) {
        let client = self.clients.get_mut(&id).unwrap();
        if client.is_paused {
            client.is_paused = self.rng.u32(0..8) > 0;
            if !client.is_paused {
                self.give(Input::PausedTooLong(id));
            }
            return;
        }
        if self.router.must_pause(id) {
            client.is_paused = true;
            return;
        }
        let (manner, pending) = (client.manner, client.unanswered.keys().copied().collect::<Vec<_>>());
        client.is_sending = manner == Manner::Frames;
        let (plugin, (serial, data)) = (self.pick(PLUGINS).unwrap(), self.new_data());
        let since = self.ledger.latest_seq.map(|latest| latest.saturating_sub(self.rng.u64(0..40)));
        let (command, data) = match (manner, self.rng.u32(0..100)) {
            (Manner::Stream, _) | (Manner::Frames, 0..4) => {
                let directory = self.pick([None, Some("/work/a")]).flatten();
                ("Subscribe".into(), json!({ "events": ["*"], "since": since, "directory": directory }))
            }
            (Manner::Frames, 4..12) => {
                ("CancelRequest".into(), json!({ "requestId": self.pick(pending).unwrap_or(0) }))
            }
            (Manner::Frames, 12) => ("TryPlugin".into(), json!({ "path": plugin })),
            (Manner::Frames, 13) => return self.half_close(id),
            (_, 14..17) => ("ReloadPlugin".into(), json!({ "name": plugin })),
            (_, 17..19) => ("AddPlugin".into(), json!({ "library": "x".repeat(800), "dryRun": true })),
            (_, 19..22) => {
                (self.pick(["GetStatus", "Describe", "ListTokens", "Nonsense"]).unwrap().into(), json!({}))
            }
            (_, 22..32) => {
                let (kind, key) = (self.pick(["local", "shared"]), self.pick(["one", "two"]));
                let command = self.pick(["FollowPluginJob", "FollowPluginJob", "CancelPluginJob"]).unwrap();
                (command.into(), json!({ "kind": kind, "key": key, "plugin": plugin }))
            }
            _ => (self.pick_command(plugin), data),
        };
        self.send_call(id, command, (serial, data));
    }

    fn send_call(&mut self, id: ClientId, command: String, (serial, data): (u64, Value)) {
        let manner = self.clients[&id].manner;
        let is_plugins = command.contains('.');
        let request_id =
            Some(serial).filter(|_| !(is_plugins && manner == Manner::Frames && self.sometimes(100)));
        let directory = self.pick(["/work/a", "/work/b", "/missing"]).filter(|_| self.sometimes(150));
        let permit = self.clients[&id].permit.clone();
        self.ledger.call_made(
            serial,
            Maker::Client { id, permit, has_request_id: request_id.is_some() },
            &command,
            directory,
        );
        self.clients
            .get_mut(&id)
            .unwrap()
            .unanswered
            .extend(request_id.map(|serial| (serial, command.clone())));
        if manner == Manner::Frames {
            let mut call = json!({ "commandName": command, "data": data, "requestId": request_id, "directory": directory });
            call.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            let frame = json!({ "type": "TaskCommand", "origin": "client", "data": call }).to_string();
            self.note(format_args!("{id:?} sends"), &[frame.as_bytes()]);
            self.give(Input::Frame(id, frame.as_bytes()));
        } else {
            let (data, request_id) = (data.to_string(), Some(RequestId::Number(serial.into())));
            self.note(format_args!("{id:?} requests"), &[command.as_bytes(), data.as_bytes()]);
            let request = Request {
                command: command.into(),
                data: &data,
                id: request_id,
                directory: directory.map(Into::into),
            };
            self.give(Input::Request(id, &request));
        }
    }

    pub fn half_close(&mut self, id: ClientId) {
        let client = self.clients.get_mut(&id).unwrap();
        client.is_sending = false;
        self.give(Input::InputEnded(id, None));
    }

    fn read(&mut self, id: ClientId) {
        let Some(client) = self.clients.get_mut(&id).filter(|client| client.has_output && !client.is_cut)
        else {
            return;
        };
        let output = self.router.take_output(self.now, id);
        client.has_output = matches!(output, Output::Write(_));
        match output {
            Output::Write(Parcel::Outcome(outcome)) => {
                let request = client.unanswered.keys().next().copied();
                let outcome = (*outcome).clone().map(|result| serde_json::from_slice(&result).unwrap());
                self.hear_reply(id, request, outcome);
            }
            Output::Write(Parcel::Event(event)) => self.check_heard(id, &Heard::of(event.head())),
            Output::Write(parcel) => parcel
                .frames()
                .split(|&byte| byte == 0x0c)
                .filter(|frame| !frame.is_empty())
                .for_each(|frame| self.hear(id, frame)),
            Output::Wait { .. } => {}
            Output::Move => panic!("a client has moved from a host that was not replaced"),
            Output::Close { .. } => {
                // The router may have cut it just now.
                self.take_effects();
                let Client { unanswered, is_cut, is_dismissed, .. } = &self.clients[&id];
                assert!(
                    unanswered.is_empty() || *is_cut || *is_dismissed,
                    "invariant 4: {id:?} is closed with {unanswered:?} unanswered"
                );
                return self.disconnect(id);
            }
        }
        self.take_effects();
        // An HTTP request ends with its answer.
        if self.clients.get(&id).is_some_and(|client| {
            !client.is_sending
                && client.unanswered.is_empty()
                && client.manner != Manner::Frames
                && !client.is_subscribed
        }) {
            self.disconnect(id);
        }
    }

    fn hear(&mut self, id: ClientId, frame: &[u8]) {
        self.note(format_args!("{id:?} hears"), &[frame]);
        let number = |request: RequestId| serde_json::from_value::<u64>(json!(request)).unwrap();
        match ServerFrame::parse(frame).unwrap() {
            ServerFrame::Reply { id: request, outcome } => self.hear_reply(id, request.map(number), outcome),
            ServerFrame::Progress { id: request, value } => {
                self.check_job_progress(id, &value["job"]);
                let is_open = self.clients[&id].unanswered.contains_key(&number(request));
                assert!(is_open, "invariant 4: {id:?} has progress after the outcome");
            }
            ServerFrame::Event(event) => self.check_heard(
                id,
                &Heard { name: event.name, seq: event.seq.unwrap(), directory: event.directory },
            ),
            ServerFrame::Ack(_) | ServerFrame::Unknown => {}
        }
    }

    fn hear_reply(&mut self, id: ClientId, request: Option<u64>, outcome: Result<Value, Error>) {
        self.count(
            &outcome.as_ref().map_or_else(|error| format!("error: {}", error.code), |_| "result".into()),
        );
        let client = self.clients.get_mut(&id).unwrap();
        if let Err(error) = &outcome
            && (error.code == ErrorCode::Unauthenticated || error.message.contains("overtaken"))
        {
            (client.is_dismissed, client.cursor) = (true, None);
        }
        let Some(request) = request else { return };
        let command = client.unanswered.remove(&request);
        let command =
            command.unwrap_or_else(|| panic!("invariant 4: {id:?} has a second outcome for {request}"));
        match outcome {
            Ok(result) if command == "Subscribe" => {
                (client.is_subscribed, client.cursor) = (true, result["seq"].as_u64())
            }
            Err(error) if error.code == ErrorCode::UnknownCommand && self.ledger.is_in_sound_checkout => {
                panic!("a checkout has failed a call of `{command}`")
            }
            Ok(result) if result["n"].is_u64() => {
                assert_eq!(result["n"], request, "invariant 4: another call's result")
            }
            _ => {}
        }
    }

    pub fn cut_client(&mut self, id: ClientId) {
        if self.witness.take_if(|witness| *witness == id).is_some() {
            self.ledger.latest_seq = None;
            self.router.handle(self.now, Input::Disconnected { client: id, abandons_calls: true });
        } else if let Some(client) = self.clients.get_mut(&id) {
            client.is_cut = true;
            self.count("client cut");
        }
    }

    pub fn lose_a_connection(&mut self) {
        if let Some(id) = self.pick(self.clients.keys().copied().collect::<Vec<_>>()) {
            self.count("fault: lost connection");
            self.disconnect(id);
        }
    }

    pub fn disconnect(&mut self, id: ClientId) {
        let abandons_calls = self.clients.remove(&id).unwrap().manner != Manner::Frames;
        self.note(format_args!("{id:?} leaves"), &[]);
        self.give(Input::Disconnected { client: id, abandons_calls });
    }

    pub fn read_witness(&mut self) {
        if self.witness.is_none() && !self.shell.is_closing {
            self.witness = self
                .router
                .connect(self.now, Arrival { manner: Manner::Stream, ..Arrival::of_owner(None) })
                .ok();
            let id = Some(RequestId::Number(0.into()));
            let request =
                Request { command: "Subscribe".into(), data: r#"{"events":["*"]}"#, id, directory: None };
            self.router.handle(self.now, Input::Request(self.witness.unwrap(), &request));
        }
        while let Some(Output::Write(parcel)) =
            self.witness.map(|witness| self.router.take_output(self.now, witness))
        {
            match parcel {
                Parcel::Event(event) => self.check_published(&event),
                Parcel::Outcome(reply) => {
                    self.ledger.latest_seq =
                        serde_json::from_slice::<Value>(reply.as_deref().unwrap()).unwrap()["seq"].as_u64()
                }
                Parcel::Frames(_) | Parcel::Progress(_) => panic!("a subscriber was given something else"),
            }
        }
    }
}
