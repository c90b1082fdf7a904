//! Commands as the tools of an MCP server. It is a client of the router like any other, and makes no check of its own
//! but what is offered.

mod arguments;
mod coercion;
mod commands;
mod handover;
mod http;
mod offers;
mod portable;
mod results;
mod server;
mod stdio;
mod tools;

pub use async_trait::async_trait;
pub use commands::{CHANGE_EVENTS, Commands, Progress, Selection};
pub use handover::KeptSession;
pub use http::Sessions;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

/// Returns when the client has closed its end.
pub async fn serve_stdio(commands: impl Commands) -> std::io::Result<()> {
    serve(server::Server::new(std::sync::Arc::new(commands))).await
}

async fn serve(server: server::Server) -> std::io::Result<()> {
    server.follow_changes().await;
    let (transport, written) = stdio::Stdio::open(server.input_ended.clone());
    let outcome = match server.serve(transport).await {
        Ok(running) => running.waiting().await.map(drop).map_err(Into::into),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(std::io::Error::other(error.to_string())),
    };
    written.await;
    outcome
}
