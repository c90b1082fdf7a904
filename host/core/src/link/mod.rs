//! Talking to one generation of a plugin, in a worker or in this process. `worker` and `outflow` are the worker's end.

mod buffers;
mod connection;
mod log;
mod open;
mod outflow;
mod sink;
mod worker;

pub use connection::Link;
pub use log::PluginLog;
pub use open::load_library;
pub use worker::run_worker;
