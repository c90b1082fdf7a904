//! What the router asks the shell to do. Where that has a result, it comes back as an `Input`.

use std::path::PathBuf;
use std::sync::Arc;

use hotplate_protocol::Caller;
use hotplate_protocol::access::CreateToken;
use hotplate_protocol::journal::{AuditEntry, ReadAuditTrail, ReadPluginLog};
use hotplate_protocol::link::{Spawn, TerminalSize};
use serde::{Deserialize, Serialize};

use super::build::{Build, Report};
use super::keys::Operation;
use super::restart::RestartStep;
use crate::base::{
    CallId, Charge, ClientId, ExchangeId, GenerationId, OfferId, PeerId, PluginRequest, StoreId, Time,
};

pub enum Effect {
    /// `Router::take_output` has something new for this client.
    WriteToClient(ClientId),
    /// A client that had its limit of calls in flight may be read again.
    ResumeClient(ClientId),
    /// End the connection now, with its output unsent.
    CutClient(ClientId),

    /// Start `build` and shake hands with it, for a new generation or one that is asleep. Answer with `Input::Launched`.
    Launch {
        generation: GenerationId,
        build: Box<Build>,
    },
    /// `Router::take_messages` has something for this generation.
    WriteToLink(GenerationId),
    CloseLink(GenerationId),
    /// End this generation's worker, and give nothing more from it. The generation stays.
    Sleep(GenerationId),
    /// Get the schemas of a generation that started out asleep. Answer with `Input::Described`.
    Describe {
        generation: GenerationId,
        build: Box<Build>,
    },
    Reported(OfferId, Box<Report>),

    /// Answer with `Input::Finished`. The charge bounds the queue of these, so keep it until then.
    Load(CallId, LoadRequest, Charge),
    /// A trial has ended, so offer its plugin's other builds.
    Rescan,
    /// Answer with `Input::Finished` and then `Input::Tokens`, and keep the charge until then.
    EditTokens(CallId, Box<TokenRequest>, Charge),
    /// Answer with `Input::Tokens`.
    ReadTokens,
    /// Give it the time, and add it to the audit trail, which may have this many bytes.
    Audit(Box<AuditEntry>, u64),
    /// Answer with `Input::Finished`, and keep the charge until then.
    ReadJournal(CallId, Box<JournalQuery>, Charge),

    /// Answer with `Input::Stored`. Writes take effect in the order that they were asked for.
    Store(StoreId, StoreWork),
    /// Answer with `Input::Resolved`. The path is absolute, or starts with `~`.
    Resolve(CallId, PathBuf),
    /// A child is known by the request that spawned it.
    Child(PluginRequest, ChildAction),

    /// Connect to the host with this id, and give `Input::PeerEnded` if that fails.
    LinkToHost(PeerId, String),
    /// `Router::take_for_peer` has something.
    WriteToPeer(PeerId),
    /// End the link now.
    CutPeer(PeerId),
    Restart(RestartStep),

    /// Give `Input::TimePassed` at this time. It replaces any earlier one.
    WakeAt(Time),
    /// The host has begun to stop.
    Stop,
}

pub enum LoadRequest {
    Reload {
        name: String,
    },
    /// Answered only if it fails. Otherwise give `Input::TrialStaged`, and offer the library.
    Try {
        path: PathBuf,
        library: Option<Vec<u8>>,
    },
    Add {
        library: Vec<u8>,
        dry_run: bool,
    },
    AddStaged {
        paths: Vec<PathBuf>,
        remove: Vec<String>,
    },
    RollBack {
        name: String,
        dry_run: bool,
    },
    ListRollbacks {
        plugins: Vec<String>,
    },
    Remove {
        name: String,
    },
}

pub enum JournalQuery {
    Audit(ReadAuditTrail),
    Log(ReadPluginLog),
}

pub enum TokenRequest {
    /// It has been checked, but its directories are still as `caller` wrote them.
    Create {
        caller: Caller,
        request: CreateToken,
    },
    List,
    Revoke {
        name: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobName {
    pub plugin: Arc<str>,
    pub kind: String,
    pub key: String,
}

impl std::fmt::Display for JobName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.kind, self.key)
    }
}

pub enum StoreWork {
    Keys {
        plugin: Arc<str>,
        operation: Operation,
    },
    /// Which live host of another line runs a shared job.
    FindOwner(JobName),
    /// Take a shared job's key, unless such a host has it.
    Claim(JobName),
    Release(JobName),
}

impl StoreWork {
    /// Who runs a job matters only among hosts that are alive, so that need not outlast the machine.
    pub fn must_reach_the_disk(&self) -> bool {
        matches!(self, Self::Keys { .. }) && self.writes()
    }

    pub fn writes(&self) -> bool {
        match self {
            Self::Keys { operation, .. } => {
                matches!(operation, Operation::Commit(_) | Operation::TakeTurn { .. })
            }
            Self::FindOwner(_) => false,
            Self::Claim(_) | Self::Release(_) => true,
        }
    }
}

/// All but the first are for a child that has been spawned and has not ended.
pub enum ChildAction {
    /// Report with `Input::Child`, and last of all with `ChildNews::Ended`.
    Spawn(Box<Spawn>),
    /// An empty write closes the child's stdin.
    Write(ExchangeId, Vec<u8>),
    Resize(ExchangeId, TerminalSize),
    /// Whether its sandbox may let it reach this host.
    AnswerForHost(ExchangeId, String, bool),
    /// `Router::wants_output_of` is true again.
    ResumeOutput,
    End,
}
