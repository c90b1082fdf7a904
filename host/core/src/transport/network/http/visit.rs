//! What a route knows of its request.

use std::net::SocketAddr;
use std::sync::Arc;

use hotplate_router::{Fault, Permit};
use tokio_util::sync::CancellationToken;

use crate::shared_router::SharedRouter;
use crate::transport::network::stream::Meter;
use crate::transport::network::visitor::{Port, Shared};

/// The connection that a request came on.
pub struct HttpConnection {
    pub shared: Arc<Shared>,
    pub port: Arc<Port>,
    pub address: SocketAddr,
    pub meter: Arc<Meter>,
    pub refusal: Option<Fault>,
    /// Ends it, even in the middle of a write.
    pub cut: CancellationToken,
}

/// A request that has been authenticated.
#[derive(Clone)]
pub struct Visit {
    pub connection: Arc<HttpConnection>,
    pub permit: Arc<Permit>,
}

impl Visit {
    pub fn router(&self) -> &SharedRouter {
        &self.connection.shared.router
    }
}
