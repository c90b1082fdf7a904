//! A client as its transport sees it.

use std::net::SocketAddr;
use std::sync::Arc;

use hotplate_protocol::{Error, ErrorCode};

use super::event::Event;
use super::permit::Permit;
use crate::base::Limits;

/// Why the host ends a connection: the reason that it is counted under, and what the client is told.
pub type Fault = (&'static str, Error);

pub fn too_many_connections(limits: &Limits) -> Fault {
    let problem =
        format!("the host has its limit of {} connections (limits.connections)", limits.connections);
    ("too_many_connections", Error::new(ErrorCode::Overloaded, problem))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// It speaks frames, and so gets the Ack and the default events.
    Frames,
    /// It only subscribes.
    Stream,
    /// It makes one call. It is not announced or listed, and is no connection to a plugin.
    Request,
}

/// What a transport knows of a new client.
pub struct Arrival {
    pub transport: &'static str,
    pub manner: Manner,
    pub pid: Option<u32>,
    pub address: Option<SocketAddr>,
    /// The name of its network listener.
    pub listener: Option<Arc<str>>,
    /// `None` for the host's own user.
    pub permit: Option<Arc<Permit>>,
    /// It begins subscribed to every event. A test's client cannot ask, since the hook under test may refuse that.
    pub hears_everything: bool,
}

impl Arrival {
    pub fn of_owner(pid: Option<u32>) -> Self {
        Self {
            transport: "unix",
            manner: Manner::Frames,
            pid,
            address: None,
            listener: None,
            permit: None,
            hears_everything: false,
        }
    }

    pub fn over(
        transport: &'static str,
        listener: Arc<str>,
        address: SocketAddr,
        permit: Arc<Permit>,
    ) -> Self {
        Self {
            transport,
            address: Some(address),
            listener: Some(listener),
            permit: Some(permit),
            ..Self::of_owner(None)
        }
    }
}

/// One piece of a client's output.
#[derive(Clone)]
pub enum Parcel {
    /// Whole frames, for a client that speaks them.
    Frames(Arc<Vec<u8>>),
    Event(Arc<Event>),
    /// For a client that speaks no frames: the result of its call, or the error that ends the call or the client.
    Outcome(Arc<Result<Vec<u8>, Error>>),
    /// Likewise, the progress of its call.
    Progress(Arc<[u8]>),
}

impl Parcel {
    /// What to write to a client that speaks frames.
    pub fn frames(&self) -> &[u8] {
        match self {
            Self::Frames(frames) => frames,
            Self::Event(event) => event.frame(),
            Self::Outcome(_) | Self::Progress(_) => &[],
        }
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Outcome(outcome) => (**outcome).as_ref().map_or_else(|error| error.message.len(), Vec::len),
            Self::Progress(value) => value.len(),
            parcel => parcel.frames().len(),
        }
    }
}

/// What a client's writer does next.
pub enum Output {
    /// It counts against the client until the writer asks for more.
    Write(Parcel),
    /// `half_closed`: the client has finished sending, and may have gone altogether.
    Wait { half_closed: bool },
    /// `farewell`: the last frame was an error, and the client may still be sending.
    Close { farewell: bool },
    /// The connection goes to the host that has replaced this one. Read no more, and call `Router::release_client`.
    Move,
}
