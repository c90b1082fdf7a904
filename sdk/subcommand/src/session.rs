//! A verb's way to a host.

use std::path::Path;

use anyhow::Result;
use hotplate_client::Client;

use crate::global::Global;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Work will run, so the host must not stop before it ends, and others may want to watch.
    RunWork,
    Manage,
    /// What goes wrong is in the answer, so a private host keeps its log to itself.
    Quiet,
}

/// The running host, or a private one that lasts as long as the verb. The executable provides it.
// Verbs run on one thread.
#[allow(async_fn_in_trait)]
pub trait Session: Sized {
    async fn open(global: &Global, purpose: Purpose) -> Result<Self>;

    fn client(&self) -> &Client;

    /// Another host of this machine, which must suit the same purpose.
    async fn other_host(&self, socket: &Path) -> Result<Client>;

    /// Stops a private host, and waits until it has cleaned up.
    async fn close(self);
}
