//! What hosts on one data directory say to each other. They may be of different releases, so it only ever gains
//! messages and optional fields, and an unknown request is answered `unavailable`.
//!
//! The framing and the kinds are those of a plugin's link. An `Event` has its `seq`, and a `Publish` asks for one. The id
//! of both is the event's `Reach`. A `Request` whose id is 0 is a notice, and gets no answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use hotplate_protocol::Caller;
use hotplate_protocol::host::{ClientInfo, PluginInfo, Subscribe};
use hotplate_protocol::link::{self, LostJob, Schedule};
use hotplate_protocol::restart::HostProcess;
use hotplate_protocol::server::EventHead;
use serde::{Deserialize, Serialize};

use super::effect::JobName;
use super::mail::{Posting, Sender};

pub const VERSION: u32 = 1;
pub const NOTICE: u64 = 0;
/// The `reason` of a neighbour that does not have the job after all.
pub const MOVED: &str = "moved";

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub host_id: String,
    /// Of its latest event.
    pub seq: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The body is its data.
    Call(Call),
    /// The client that made this call has gone.
    Unwatch(u64),
    /// The body is a question for whoever made this call.
    Ask(u64),
    /// The body is the message.
    Post(Posting),
    /// Asks for the events after this `seq`, or else for all that are kept.
    Follow(Option<u64>),

    // The rest is only between hosts of one line.
    /// The events that follow come after this `seq`.
    BeginAt(u64),
    /// Answered by the head, and so only once that has had all that was sent before.
    Flush,
    /// Likewise, with the ids of the clients whose jobs are running.
    ListClientsAtWork,
    FindJob {
        job: JobName,
        is_shared: bool,
    },
    /// Answered with the reply, and the events to publish.
    Memory {
        plugin: Arc<str>,
        request: link::Request,
    },
    /// The body is the payload of an event for one client. `is_from_head`: the head has looked for that client.
    Direct {
        event: EventHead,
        to: String,
        is_from_head: bool,
    },

    /// From a new host: it has started. These listeners are gone from its settings, or have changed.
    Ready {
        process: HostProcess,
        withdrawn: Vec<String>,
    },
    /// The body is all the rows of a plugin's memory.
    Memories {
        plugin: Arc<str>,
        revision: u64,
    },
    Handover(Handover),
    /// From a head that is being replaced, to the older hosts: the listeners that its successor has withdrawn.
    Withdraw(Vec<String>),
    /// From a new head, to a host that was replaced earlier.
    Lead,
    /// The answer to that, to the last head: nothing more will be sent to it.
    Detach,
    Stop,

    /// From a replaced host, whenever it has changed.
    Report(Report),
    /// What it has left unread has come before this.
    JobEnded(JobName),
    JobLost {
        plugin: Arc<str>,
        job: LostJob,
    },
    /// A connection, whose descriptor comes with it. The body is what has been read of it and not run.
    Adopt(MovedClient),
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub command: Arc<str>,
    pub caller: Caller,
    pub stage: CallStage,
    pub is_from_outside: bool,
    /// The plugin that has made it on its own account.
    pub maker: Option<Arc<str>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum CallStage {
    New,
    /// It has passed its hooks, and is in the sender's audit trail.
    Checked,
    /// Likewise, and it follows or cancels a job that the receiver runs.
    ForOwner,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub process: HostProcess,
    pub clients: Vec<ClientInfo>,
    pub calls_in_flight: usize,
    /// It is serving a call that a drain must wait for.
    pub is_working: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    /// The sender, and each host that it has replaced and that is still there.
    pub hosts: Vec<(Report, Vec<RunningJob>)>,
    /// Each with the `seq` that its subscription has got to.
    pub plugins: Vec<(PluginInfo, Option<u64>)>,
    /// Each with its plugin, and the milliseconds until its next run.
    pub schedules: Vec<(Arc<str>, Schedule, u64)>,
    /// How far each other line's events have been relayed.
    pub cursors: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub struct RunningJob {
    pub name: JobName,
    pub is_shared: bool,
    pub starter: Option<Sender>,
    pub generation: Option<u64>,
    pub age_ms: u64,
}

#[derive(Serialize, Deserialize)]
pub struct MovedClient {
    pub caller: Caller,
    pub pid: Option<u32>,
    /// Its `since` is the last event that it has been considered for.
    pub subscription: Subscribe,
}
