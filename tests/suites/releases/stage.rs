//! A real host whose one plugin is the frozen relay, and the messages of its links as JSON. None of this uses
//! the product's codec, which could change along with the host.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command};

use crate::support::*;

/// By number, from 1.
const KINDS: &str = "Hello Activate Retire Stop Ping Pong Call Request Reply Failure Progress ErrorOutput Cancel \
    Credit Publish Event Gap JobStart Mail MailRead JobEnd JobLost Log ChildWaiting ChildAdmitted ChildStarted Started \
    JobDrop Blocked Preparing Crashed Clock ChildSandbox";
pub const CONFIGURATION: &str = "hooks = [{ plugin = 'recorded', commands = ['Hooked'] }]\nlimits.job_grace = '1s'\nplugins.recorded.greeting = 'hello'";
/// Long enough to be answered with credit.
pub const LONG: usize = 300_000;

pub struct Stage {
    pub sandbox: Sandbox,
    pub links: UnixListener,
    pub host: Child,
}

impl Stage {
    pub fn new() -> Self {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--locked", "--target-dir"]).arg(artifact("../releases"));
        assert!(cargo.current_dir(checkout().join("tests/releases/abi-1")).status().unwrap().success());
        let sandbox = Sandbox::new(&[]);
        sandbox.configure(CONFIGURATION).install("../releases/debug/librecorded.so", "recorded.so");
        let links = UnixListener::bind(sandbox.path("link.sock")).unwrap();
        links.set_nonblocking(true).unwrap();
        let mut serve = sandbox.command(&["serve"]);
        serve.env("RECORDED_LINK", sandbox.path("link.sock")).env("HOTPLATE_LOG__LEVEL", "warn");
        Self { host: serve.stdout(std::process::Stdio::null()).spawn().unwrap(), sandbox, links }
    }

    pub fn next_link(&self) -> UnixStream {
        let (link, _) = wait_for("the plugin is loaded", || self.links.accept().ok());
        link.set_read_timeout(Some(PATIENCE)).unwrap();
        link
    }

    /// What differs from run to run, and the word that stands for it in a transcript.
    pub fn variables(&self, ack: &Value) -> [(&'static str, String); 4] {
        let known = |key: &str| ack[key].as_str().unwrap_or("not known yet").to_owned();
        let root = self.sandbox.root.display().to_string();
        [
            ("$ROOT", root),
            ("$HOST", known("hostId")),
            ("$CLIENT", known("clientId")),
            ("$LONG", "x".repeat(LONG)),
        ]
    }
}

pub fn read_message(mut link: &UnixStream) -> Option<Vec<u8>> {
    let mut message = vec![0; 4];
    link.read_exact(&mut message).ok()?;
    link.take(u32::from_le_bytes(message[..4].try_into().unwrap()).into()).read_to_end(&mut message).ok()?;
    Some(message)
}

/// `None` for a kind that no recorded SDK knows. A body that is not JSON is kept as `bytes`.
pub fn to_json(message: &[u8]) -> Option<Value> {
    let kind = KINDS.split_whitespace().nth(usize::from(message[4]).checked_sub(1)?)?;
    let (head, body) =
        message[17..].split_at(u32::from_le_bytes(message[13..17].try_into().unwrap()) as usize);
    let mut json = json!({ "kind": kind, "id": u64::from_le_bytes(message[5..13].try_into().unwrap()) });
    if !head.is_empty() {
        json["head"] = serde_json::from_slice(head).unwrap();
    }
    match serde_json::from_slice(body) {
        Ok(value) => json["body"] = value,
        Err(_) if body.is_empty() => {}
        Err(_) => json["bytes"] = String::from_utf8_lossy(body).into(),
    }
    Some(json)
}

pub fn write_message(mut link: &UnixStream, json: &Value) {
    let kind = KINDS.split_whitespace().position(|kind| json["kind"] == kind).unwrap() as u8 + 1;
    let part = |key: &str| json.get(key).map_or_else(String::new, Value::to_string);
    let (head, body) = (part("head"), json["bytes"].as_str().map_or_else(|| part("body"), Into::into));
    let length = |bytes: usize| (bytes as u32).to_le_bytes();
    let id = json["id"].as_u64().unwrap().to_le_bytes();
    let parts = [
        &length(13 + head.len() + body.len())[..],
        &[kind],
        &id,
        &length(head.len()),
        head.as_bytes(),
        body.as_bytes(),
    ];
    link.write_all(&parts.concat()).unwrap();
}
