//! What a transport knows of a new client.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::access::Permit;

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// It speaks frames, and so gets the Ack and the default events.
    Frames,
    /// It only subscribes.
    Stream,
    /// It makes one call. It is not announced or listed, and is no connection to a plugin.
    Request,
}

pub struct Arrival {
    pub transport: &'static str,
    pub manner: Manner,
    pub pid: Option<u32>,
    pub address: Option<SocketAddr>,
    /// `None` for the host's own user.
    pub permit: Option<Arc<Permit>>,
}

impl Arrival {
    pub fn of_owner(pid: Option<u32>) -> Self {
        Self { transport: "unix", manner: Manner::Frames, pid, address: None, permit: None }
    }

    pub fn over(transport: &'static str, address: SocketAddr, permit: Arc<Permit>) -> Self {
        Self { transport, manner: Manner::Frames, pid: None, address: Some(address), permit: Some(permit) }
    }
}
