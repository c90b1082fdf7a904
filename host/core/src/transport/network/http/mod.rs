//! HTTP: its connections and its routes. Each route is a client of the same router as a socket's.

mod attached;
mod commands;
mod connection;
mod events;
mod guard;
mod mcp;
mod metrics;
mod openapi;
mod response;
mod routes;
mod tickets;
mod visit;
mod webhooks;
mod websocket;

pub use connection::serve;
pub use response::refusal_bytes;
