//! JSON-RPC, a message a line, over an agent's standard input and output.

use std::collections::VecDeque;

use hotplate_protocol::frame;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Child, HostPattern, Output, Process};
use tokio::sync::mpsc;

use crate::redact::Secrets;
use crate::wire::{self, PermissionOptionId, RequestId, RequestPermissionOutcome};

const LONGEST_LINE: usize = 64 * 1024 * 1024;
const KEPT_NOISE: usize = 16 * 1024;
const QUOTED_LINES: usize = 10;
const LONGEST_QUOTED_LINE: usize = 300;
/// Messages that the agent has not read. An agent that asks without ever reading is not answered further.
const MOST_UNWRITTEN: usize = 1024;

pub enum Incoming {
    /// Too many agents are running, so this one has not started.
    Waiting,
    Admitted,
    /// By its sandbox, with an explanation.
    Refused(String),
    WantsHost(String),
    Response {
        id: u64,
        outcome: Result<Value, wire::Error>,
    },
    Update(Box<wire::Update>),
    /// With no request if that cannot be read.
    Permission(RequestId, Option<Box<wire::PermissionRequest>>),
    /// The agent has taken back a request.
    Cancel(RequestId),
    /// Agents also ask for things that were never offered, such as writing a file.
    OtherRequest(RequestId),
    /// What it says of its login, if it has one. That is an extension of Claude's and Codex's.
    Login(Option<String>),
    OtherNotification,
}

/// The end of what a program printed that was not protocol.
#[derive(Default)]
pub struct Noise(Vec<u8>);

impl Noise {
    pub fn add(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * KEPT_NOISE {
            self.0.drain(..self.0.len() - KEPT_NOISE);
        }
    }

    /// `problem`, followed by the last lines.
    pub fn explain(&self, problem: &str, secrets: &Secrets) -> Error {
        let text = secrets.mask(&String::from_utf8_lossy(&self.0));
        // Once the start has been cut off, the first line may hold the end of a secret.
        let lines =
            text.lines().skip((self.0.len() >= KEPT_NOISE).into()).filter(|line| !line.trim().is_empty());
        let lines: Vec<String> = lines.map(|line| format!("\n  {line:.LONGEST_QUOTED_LINE$}")).collect();
        let heading = if lines.is_empty() { "" } else { "\nIt last printed:" };
        Error::failed(format_args!(
            "{}{heading}{}",
            secrets.mask(problem),
            lines[lines.len().saturating_sub(QUOTED_LINES)..].concat()
        ))
    }
}

/// Dropping it ends the agent.
pub struct Connection {
    pub name: String,
    pub secrets: Secrets,
    /// Empty until one is open.
    pub session: String,
    child: Child,
    outbound: mpsc::Sender<String>,
    last_id: u64,
    unfinished_line: Vec<u8>,
    parsed: VecDeque<Incoming>,
    noise: Noise,
    /// By its sandbox, during this prompt.
    pub last_refusal: Option<String>,
}

impl Connection {
    pub async fn open(context: &Context, name: &str, process: Process, secrets: Secrets) -> Self {
        let child = context.spawn(process.piped_input().ask_for_hosts()).await;
        let (input, (outbound, mut queued)) = (child.input(), mpsc::channel::<String>(MOST_UNWRITTEN));
        // Apart from the reader: an agent may not read while its own output is waiting.
        tokio::spawn(async move {
            while let Some(line) = queued.recv().await
                && input.write(line.as_bytes()).await.is_ok()
            {}
        });
        Self {
            name: name.to_owned(),
            secrets,
            session: String::new(),
            child,
            outbound,
            last_id: 0,
            unfinished_line: Vec::new(),
            parsed: VecDeque::new(),
            noise: Noise::default(),
            last_refusal: None,
        }
    }

    /// Ends the agent, and waits until its commands have gone too.
    pub async fn end(&mut self) {
        self.child.end().await;
    }

    pub fn ask_for_host(&self, context: &Context, host: String) {
        hotplate_runner::ask_for_host(context, &self.child, host);
    }

    /// If the agent then fails, the error says so.
    pub fn refuse_host(&mut self, host: String) {
        self.note_refusal(&HostPattern::refusal_of(&host));
        let child = self.child.input();
        tokio::spawn(async move { child.answer_for_host(host, false).await });
    }

    fn note_refusal(&mut self, explanation: &str) {
        debug!(agent = self.name, "{}", self.secrets.mask(explanation));
        self.last_refusal = Some(explanation.to_owned());
        self.noise.add(format!("{explanation}\n").as_bytes());
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.outbound.try_send(format!("{message}\n"));
    }

    pub fn request(&mut self, method: &str, params: impl Serialize) -> u64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    pub fn notify(&self, method: &str, params: impl Serialize) {
        self.send(json!({ "method": method, "params": params }));
    }

    /// Answers a permission request with an option's id, or as cancelled.
    pub fn choose(&self, id: &RequestId, option: Option<PermissionOptionId>) {
        let outcome = option.map_or(RequestPermissionOutcome::Cancelled, |option| {
            RequestPermissionOutcome::Selected(wire::SelectedPermissionOutcome::new(option))
        });
        self.send(json!({ "id": id, "result": wire::RequestPermissionResponse::new(outcome) }));
    }

    pub fn refuse(&self, id: &RequestId, error: wire::Error) {
        self.send(json!({ "id": id, "error": error }));
    }

    /// An error about this agent, with the end of what it printed. `what` completes "<name> …".
    pub fn failure(&self, what: impl std::fmt::Display) -> Error {
        self.noise.explain(&format!("{} {what}", self.name), &self.secrets)
    }

    /// Fails when the agent has ended. Cancel safe.
    pub async fn next(&mut self) -> Result<Incoming> {
        loop {
            if let Some(incoming) = self.parsed.pop_front() {
                return Ok(incoming);
            }
            match self.child.next().await? {
                Output::Waiting => return Ok(Incoming::Waiting),
                Output::Admitted => return Ok(Incoming::Admitted),
                Output::WantsHost(host) => return Ok(Incoming::WantsHost(host)),
                Output::Refused(explanation) => {
                    self.note_refusal(&explanation);
                    return Ok(Incoming::Refused(explanation));
                }
                Output::Stdout(bytes) => self.take_output(&bytes)?,
                Output::Stderr(bytes) => self.noise.add(&bytes),
                Output::Exit(exit) => {
                    self.noise.add(&std::mem::take(&mut self.unfinished_line));
                    return Err(self.failure(exit));
                }
                _ => {}
            }
        }
    }

    fn take_output(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unfinished_line);
                match parse(&line, &self.session) {
                    Some(incoming) => self.parsed.push_back(incoming),
                    None => self.noise.add(&line),
                }
            }
        }
        if self.unfinished_line.len() > LONGEST_LINE {
            return Err(self.failure(format_args!("printed a line of more than {} MiB", LONGEST_LINE >> 20)));
        }
        Ok(())
    }
}

fn parse(line: &[u8], session: &str) -> Option<Incoming> {
    // Noise with no line end of its own runs into the message after it.
    let text = frame::repair(line);
    let mut message: Value =
        text.match_indices("{\"").take(4).find_map(|(at, _)| serde_json::from_str(&text[at..]).ok())?;
    let message = message.as_object_mut().filter(|message| message.contains_key("jsonrpc"))?;
    let params = message.remove("params").unwrap_or_default();
    let id = message.get("id").and_then(wire::read::<RequestId>);
    let is_of_another = !session.is_empty() && params["sessionId"].as_str().is_some_and(|id| id != session);
    Some(match (id, message.get("method").and_then(Value::as_str)) {
        (Some(id), Some("session/request_permission")) => Incoming::Permission(id, wire::read(&params)),
        (Some(id), Some(_)) => Incoming::OtherRequest(id),
        // Such as a sub-agent's, whose words and totals are not the task's. Its requests for approval still count.
        (None, Some("session/update")) if is_of_another => Incoming::OtherNotification,
        (None, Some("_auth/status_update")) if let Some(kind) = params["authStatus"]["kind"].as_str() => {
            let label = params["authStatus"]["label"].as_str().unwrap_or(kind);
            Incoming::Login((kind != "none").then(|| label.to_owned()))
        }
        (None, Some("session/update")) if let Some(update) = wire::read(&params["update"]) => {
            Incoming::Update(update)
        }
        (None, Some("$/cancel_request"))
            if let Some(cancel) = wire::read::<wire::CancelRequestNotification>(&params) =>
        {
            Incoming::Cancel(cancel.request_id)
        }
        (None, Some(_)) => Incoming::OtherNotification,
        (Some(RequestId::Number(id)), None) => {
            let outcome = match message.remove("error").filter(|error| !error.is_null()) {
                Some(error) => {
                    Err(wire::read(&error).unwrap_or_else(|| wire::Error::internal_error().data(error)))
                }
                None => Ok(message.remove("result").unwrap_or_default()),
            };
            Incoming::Response { id: id.try_into().ok()?, outcome }
        }
        (_, None) => return None,
    })
}
