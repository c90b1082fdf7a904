//! What a listener hands to either protocol.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use hotplate_router::{Fault, Permit};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use super::gate::Gate;
use super::stream::Stream;
use super::tickets::Tickets;
use crate::config::{self, Protocol};
use crate::files::TokenSync;
use crate::shared_router::SharedRouter;

/// One table of the configuration, ready for use.
pub struct Port {
    pub name: Arc<str>,
    pub settings: config::Listener,
    pub protocol: Protocol,
    pub tls: Option<TlsAcceptor>,
}

impl Port {
    pub fn scheme(&self) -> &'static str {
        match (self.protocol, self.tls.is_some()) {
            (Protocol::Tcp, false) => "tcp",
            (Protocol::Tcp, true) => "tls",
            (Protocol::Http, false) => "http",
            (Protocol::Http, true) => "https",
        }
    }
}

/// What the connections of all listeners have in common.
pub struct Shared {
    pub router: SharedRouter,
    pub tokens: Arc<TokenSync>,
    pub gate: Gate,
    pub webhook_gate: Gate,
    pub tickets: Tickets,
    pub mcp_sessions: Arc<hotplate_mcp::Sessions>,
    pub connections: TaskTracker,
    /// Open sockets, which include those that are not clients yet.
    pub sockets: Arc<Semaphore>,
    pub being_refused: Arc<Semaphore>,
}

impl Shared {
    /// Checks a token against the file as it is now, which another host may just have changed.
    pub async fn authenticate(&self, address: IpAddr, token: &str) -> Result<Arc<Permit>, Fault> {
        self.tokens.refresh().await;
        self.gate.admit(&self.router, address, token)
    }
}

/// A connection that is past the allow-list and TLS.
pub struct Visitor {
    pub stream: Stream,
    pub address: SocketAddr,
    /// By when it must have authenticated.
    pub deadline: Instant,
    /// Why it is only told to go away.
    pub refusal: Option<Fault>,
}
