//! The JSON heads of link messages.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::storage::{Scan, Space};
use crate::caller::Caller;
use crate::error::Error;
use crate::hosts::Network;
use crate::manifest::Manifest;
use crate::sandbox::SandboxMode;
use crate::server::Subscribe;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostHello {
    pub protocol: u32,
    /// Names of additions to this protocol version that the sender understands.
    #[serde(default)]
    pub capabilities: Vec<String>,
    pub host_id: String,
    /// The host belongs to one command line, and stops with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private_host: bool,
    pub name: String,
    /// The plugin's own configuration table.
    pub config: Value,
    /// Who work runs as when no client asked for it.
    pub caller: Caller,
    /// Variables that some plugin's settings name as secrets, and that no child may inherit.
    #[serde(default)]
    pub secret_variables: BTreeSet<String>,
    /// It is only being inspected, so its secrets are not to be looked up.
    #[serde(default)]
    pub withhold_secrets: bool,
    pub frame_limit: usize,
    /// Where the plugin may keep files. It may not exist yet.
    #[serde(default)]
    pub own_directory: String,
    /// The most verbose level that the host records.
    pub log_level: Level,
    /// The plugin's statics are its own, so it may install a global log subscriber and panic hook.
    pub owns_statics: bool,
    /// The host is to be told of a handler that keeps the plugin's thread for this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked_after_ms: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PluginHello {
    pub protocol: u32,
    #[serde(default)]
    pub capabilities: Vec<String>,
    pub manifest: Manifest,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallHead<'a> {
    #[serde(borrow)]
    pub command: Cow<'a, str>,
    pub caller: Cow<'a, Caller>,
    /// From a plugin: the call that it is serving, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<u64>,
    /// From a plugin: it is passing on a call from outside, which may reach no more than a client's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub relayed: bool,
    /// From the host: it comes straight from a client, whose other calls of this ordered command may be running too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlaps: bool,
}

/// A flow of bytes with a window of its own, so that one that is stuck cannot block another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lane {
    /// Calls from the host.
    Calls,
    /// Calls, requests, events and logs from the plugin.
    Sends,
    /// The progress of one call, or the output of one child.
    Progress,
    /// The events of one subscription.
    Events,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Credit {
    pub lane: Lane,
    pub bytes: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
pub enum Request {
    /// Answered with an [`Entry`](super::Entry) or null.
    Get { space: Space, key: String },
    /// Answered with a [`Page`](super::Page).
    Scan { space: Space, scan: Scan },
    /// The body is a [`Batch`](super::Batch).
    Commit { space: Space },
    /// The body is the message. Answered once it is queued or, with `answer`, by the job.
    Post(Post),
    /// A `Post` whose job's progress follows, and is answered with that job's outcome.
    Run(Post),
    /// The body is a command's data. Answered with the directory in which that call would act.
    Locate { command: String, caller: Caller },
    /// Answered with a [`JobOwner`].
    FindJob { kind: String, key: String },
    /// Output follows as progress, and the answer is an [`Exit`]. Cancelling it ends the child.
    Spawn(Spawn),
    /// The body goes to the standard input of the child that request `child` spawned. An empty one closes it.
    Input { child: u64 },
    /// For a child on a terminal.
    Resize { child: u64, size: TerminalSize },
    /// Answers a child's [`SandboxNews::WantsHost`].
    AllowHost { child: u64, host: String, allowed: bool },
    /// Answered with the caller, moved to `path`.
    Enter { path: String, caller: Caller },
    /// Events follow until it is cancelled, after one progress message that holds the reply to `Subscribe`.
    Subscribe(Subscribe),
    /// A question for the handler that made `call`. The only request that a host also sends.
    Ask { call: u64 },
    #[serde(other)]
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub struct Post {
    pub kind: String,
    pub key: String,
    pub delivery: Delivery,
    pub answer: bool,
    pub caller: Caller,
    /// The call that the plugin is serving, whose grant a streaming job inherits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<u64>,
}

/// What to do with mail, by whether its job is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Delivery {
    DeliverOrStart,
    DeliverOnly,
    StartOnly,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobHead {
    pub kind: String,
    pub key: String,
    pub caller: Caller,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobFailure {
    pub error: Error,
    /// It was dropped, and its plugin is to be told as if it had crashed.
    #[serde(default)]
    pub lost: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Blocked {
    /// Such as "the command `Build`".
    pub handler: String,
    /// What to do about it, if not what one does in Rust.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MailHead {
    pub job: u64,
    pub caller: Caller,
    /// The sender waits for a reply under this message's id.
    pub answer: bool,
}

/// A job that was ended with no chance to tidy up: its generation died, or it ignored a cancel.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LostJob {
    pub kind: String,
    pub key: String,
    pub reason: String,
    /// How many messages it had not read.
    pub unread: usize,
}

impl LostJob {
    #[doc(hidden)]
    pub fn new(kind: String, key: String, reason: String, unread: usize) -> Self {
        Self { kind, key, reason, unread }
    }
}

/// Where a job is running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "place", rename_all = "camelCase")]
#[non_exhaustive]
pub enum JobOwner {
    Nobody,
    /// Or a host that this one has replaced, or that has replaced it.
    ThisHost,
    /// Another live host on the same data directory, reachable at `address`.
    OtherHost {
        address: String,
    },
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spawn {
    pub program: String,
    pub args: Vec<String>,
    /// The child's whole environment.
    pub env: BTreeMap<String, String>,
    /// Its further variables, whose values are not UTF-8.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub raw_env: BTreeMap<String, Vec<u8>>,
    pub directory: String,
    /// Standard input is a pipe; otherwise it is empty.
    pub stdin: bool,
    /// Standard error shares standard output's pipe, which keeps their order.
    pub merge_output: bool,
    /// It starts only once fewer than this many of the plugin's children in this group are alive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<(String, u16)>,
    /// All three streams are a new terminal, which controls the child's new session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminal: Option<TerminalSize>,
    #[serde(skip_serializing_if = "SandboxMode::is_off")]
    pub sandbox: SandboxMode,
    /// Absolute paths at which it may write even in a sandbox.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writable: Vec<String>,
    /// Directories in which it may make files of its own, which go when it does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scratch: Vec<String>,
    /// Its own among the usual homes of credentials.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readable: Vec<String>,
    #[serde(skip_serializing_if = "Network::is_empty")]
    pub network: Network,
    /// Its plugin answers [`SandboxNews::WantsHost`]. Otherwise such a host is refused.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub asks_for_hosts: bool,
}

/// From a child's sandbox.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SandboxNews {
    /// What was refused and how to allow it, for a person.
    Refused(String),
    /// A connection to this host and port waits for [`Request::AllowHost`].
    WantsHost(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // These numbers are the same on every Unix.
        let name = match *self {
            Self::Code(code) => return write!(formatter, "exited with status {code}"),
            Self::Signal(2) => "SIGINT",
            Self::Signal(4) => "SIGILL",
            Self::Signal(6) => "SIGABRT",
            Self::Signal(9) => "SIGKILL",
            Self::Signal(11) => "SIGSEGV",
            Self::Signal(13) => "SIGPIPE",
            Self::Signal(15) => "SIGTERM",
            Self::Signal(signal) => return write!(formatter, "was killed by signal {signal}"),
        };
        write!(formatter, "was killed by {name}")
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Log {
    pub level: Level,
    pub message: String,
}
