//! A client that shares no code with the product.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use super::*;

pub fn frame(command: Value) -> Vec<u8> {
    format!(
        "{}\x0c",
        json!({ "type": "message", "data": { "type": "TaskCommand", "origin": "client", "data": command } })
    )
    .into()
}

/// A command as a stock client sends it, with no request id.
pub fn unanswered(name: &str, data: Value) -> Vec<u8> {
    frame(json!({ "commandName": name, "data": data }))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub name: String,
    pub payload: Value,
    /// The message around it, with `seq`, `directory` and `subject`.
    pub envelope: Value,
}

impl Event {
    fn of(frame: &Value) -> Option<Self> {
        let envelope = Some(&frame["data"]).filter(|message| message["type"] == "TaskEvent")?.clone();
        Some(Self {
            name: text(&envelope["data"]["eventName"]),
            payload: envelope["data"]["payload"].clone(),
            envelope,
        })
    }

    pub fn message(&self) -> &Value {
        &self.payload[0]["message"]
    }

    /// `say:text` for a message, and the event's name otherwise.
    pub fn label(&self) -> String {
        let kind = self.message()["type"].as_str().filter(|_| self.name == "message");
        kind.map_or(self.name.clone(), |kind| format!("{kind}:{}", text(&self.message()[kind])))
    }
}

/// The labels of `events`, with the updates of a message left out.
pub fn labels(events: &[Event]) -> Vec<String> {
    events.iter().filter(|event| event.payload[0]["action"] != "updated").map(Event::label).collect()
}

/// The text of the closed messages of one kind, joined.
pub fn closed_text(events: &[Event], label: &str) -> String {
    let closed = events.iter().filter(|event| event.label() == label && event.message()["partial"] != true);
    closed.map(|event| text(&event.message()["text"])).collect()
}

pub struct Peer {
    reader: BufReader<UnixStream>,
    /// Frames that were read while looking for another.
    skipped: VecDeque<Value>,
    last_id: u64,
    pub ack: Value,
    pub directory: Option<String>,
}

impl Peer {
    pub fn connect(socket: &Path) -> Self {
        Self::before_ack(socket).greeted()
    }

    pub fn greeted(mut self) -> Self {
        let mut greeting = self.read().expect("no Ack");
        assert_eq!(greeting["data"]["type"], "Ack", "{greeting}");
        self.ack = greeting["data"]["data"].take();
        self
    }

    pub fn before_ack(socket: &Path) -> Self {
        Self::over(UnixStream::connect(socket).unwrap())
    }

    pub fn over(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self {
            reader: BufReader::new(stream),
            skipped: VecDeque::new(),
            last_id: 0,
            ack: Value::Null,
            directory: None,
        }
    }

    pub fn stream(&self) -> &UnixStream {
        self.reader.get_ref()
    }

    pub fn write(&self, bytes: &[u8]) {
        self.stream().write_all(bytes).unwrap();
    }

    /// The next frame on the socket, or `None` once the host has closed it.
    #[track_caller]
    fn read(&mut self) -> Option<Value> {
        let mut frame = Vec::new();
        match self.reader.read_until(0x0c, &mut frame) {
            Err(error) if error.kind() != ErrorKind::ConnectionReset => {
                panic!("{error}; skipped: {:.2000}", json!(self.skipped).to_string())
            }
            _ => Some(serde_json::from_slice(frame.strip_suffix(b"\x0c")?).unwrap()),
        }
    }

    #[track_caller]
    pub fn next_frame(&mut self) -> Option<Value> {
        self.skipped.pop_front().or_else(|| self.read())
    }

    pub fn forget_skipped(&mut self) {
        self.skipped.clear();
    }

    pub fn frames_until_closed(&mut self) -> Vec<Value> {
        std::iter::from_fn(|| self.next_frame()).collect()
    }

    #[track_caller]
    pub fn find(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(place) = self.skipped.iter().position(&wanted) {
            return self.skipped.remove(place).unwrap();
        }
        loop {
            match self.read().expect("the host closed the connection") {
                frame if wanted(&frame) => return frame,
                frame => self.skipped.push_back(frame),
            }
        }
    }

    pub fn send(&mut self, name: &str, data: Value) -> u64 {
        self.last_id += 1;
        self.write(&frame(json!({ "commandName": name, "data": data, "requestId": self.last_id, "directory": self.directory })));
        self.last_id
    }

    /// The reply's `data`, whether that is a result or an error.
    pub fn call(&mut self, name: &str, data: Value) -> Value {
        let id = self.send(name, data);
        self.reply(id)
    }

    /// The `data` of the reply with this request id.
    #[track_caller]
    pub fn reply(&mut self, id: impl Into<Value>) -> Value {
        let id = id.into();
        self.find(|frame| frame["type"] == "reply" && frame["data"]["requestId"] == id)["data"].take()
    }

    #[track_caller]
    pub fn progress(&mut self, id: u64) -> Value {
        self.find(|frame| frame["type"] == "progress" && frame["data"]["requestId"] == id)["data"]["value"]
            .take()
    }

    /// Whether a frame for this request came before the reply that was last waited for.
    pub fn has_heard_of(&self, id: u64) -> bool {
        self.skipped.iter().any(|frame| frame["data"]["requestId"] == id)
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let mut reply = self.reply(id);
        assert!(reply.get("result").is_some(), "{reply}");
        reply["result"].take()
    }

    /// Returns the error's message.
    #[track_caller]
    pub fn failure(&mut self, id: impl Into<Value>, code: &str) -> String {
        let reply = self.reply(id);
        assert_eq!(reply["error"]["code"], code, "{:.2000}", reply.to_string());
        text(&reply["error"]["message"])
    }

    #[track_caller]
    pub fn ok(&mut self, name: &str, data: Value) -> Value {
        let id = self.send(name, data);
        self.result(id)
    }

    /// Returns the error's message.
    #[track_caller]
    pub fn fails(&mut self, name: &str, data: Value, code: &str) -> String {
        let id = self.send(name, data);
        self.failure(id, code)
    }

    #[track_caller]
    pub fn next_event(&mut self) -> Event {
        Event::of(&self.find(|frame| Event::of(frame).is_some())).unwrap()
    }

    /// Up to and including the first that is `wanted`.
    #[track_caller]
    pub fn events_until_one(&mut self, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        let mut events = vec![self.next_event()];
        while !wanted(events.last().unwrap()) {
            events.push(self.next_event());
        }
        events
    }

    #[track_caller]
    pub fn events_until(&mut self, label: &str) -> Vec<Event> {
        self.events_until_one(|event| event.label() == label)
    }

    #[track_caller]
    pub fn event(&mut self, label: &str) -> Event {
        self.events_until(label).pop().unwrap()
    }

    /// The events that the host had published before it read a further command.
    pub fn events_so_far(&mut self) -> Vec<Event> {
        self.ok("ListPlugins", json!(null));
        let events = self.skipped.iter().filter_map(Event::of).collect();
        self.skipped.retain(|frame| Event::of(frame).is_none());
        events
    }

    pub fn status(&mut self) -> Value {
        self.ok("GetStatus", json!(null))
    }

    pub fn plugin(&mut self, name: &str) -> Value {
        let plugins = self.ok("ListPlugins", json!(null));
        plugins.as_array().unwrap().iter().find(|plugin| plugin["name"] == name).cloned().unwrap_or_default()
    }

    pub fn kill_plugin(&mut self, name: &str) {
        signal(self.plugin(name)["pid"].as_u64().unwrap() as u32, Signal::KILL);
    }

    /// Starts one of the probe's `Wait` commands, and returns once its handler is waiting for `gate`.
    pub fn begin_wait(&mut self, command: &str, gate: &str) -> u64 {
        let id = self.send(command, json!(gate));
        self.progress(id);
        id
    }

    pub fn announce(&mut self, text: &str) {
        self.ok("Announce", json!({ "text": text }));
    }

    pub fn start(&mut self, data: Value) -> String {
        text(&self.ok("StartNewTask", data)["taskId"])
    }

    /// Returns once the task rests.
    pub fn shell_to_rest(&mut self, script: &str) -> String {
        let id = self.shell(script);
        self.task_at_rest(&id);
        id
    }

    pub fn start_with(&mut self, runner: &str, prompt: &str) -> String {
        self.start_task(prompt, json!({ "runner": runner }))
    }

    pub fn shell(&mut self, script: &str) -> String {
        self.start_with("shell", script)
    }

    pub fn task(&mut self, id: &str) -> Value {
        self.ok("GetTask", json!({ "taskId": id }))
    }

    /// Waits until the task is neither running nor waiting.
    pub fn task_at_rest(&mut self, id: &str) -> Value {
        wait_for("the task rests", || {
            Some(self.task(id)).filter(|task| task["status"] != "running" && task["status"] != "waiting")
        })
    }

    /// The texts of a task's stored messages of one kind.
    pub fn said(&mut self, id: &str, say: &str) -> Vec<String> {
        let (mut texts, mut cursor) = (Vec::new(), Value::Null);
        loop {
            let mut page = self.ok("GetMessages", json!({ "taskId": id, "cursor": cursor }));
            texts.extend(
                page["messages"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|message| message["say"] == say)
                    .map(|message| text(&message["text"])),
            );
            cursor = page["next"].take();
            if cursor.is_null() {
                return texts;
            }
        }
    }
}
