//! The steps of a restart, and of linking hosts, that cross between the router and its shell.

use std::path::PathBuf;

use hotplate_protocol::Error;
use hotplate_protocol::host::PluginInfo;

/// A link that the shell has made or accepted.
pub enum PeerKind {
    /// Its hello will say who it is.
    Unknown,
    /// The host that this one is starting in order to replace.
    Predecessor,
    /// The host that this one has started.
    Successor,
}

pub enum RestartStep {
    /// Start a new host, from this executable or else the usual one. Give `Router::add_peer` its link, or report a failure.
    Start(Option<PathBuf>),
    /// Nothing is using the store, so the new host may migrate it.
    Migrate,
    /// End the new host, and report a failure.
    Abandon,
    /// Stop accepting, and leave the socket's files to the new host.
    HandedOver,
    /// Accept connections.
    TookOver,
}

pub enum RestartNews<'a> {
    /// The new host waits for `RestartStep::Migrate`.
    MustMigrate,
    Failed(Error),
    /// For a new host that has loaded its plugins. These are the running host's.
    Loaded(&'a [PluginInfo]),
    /// For a new host whose plugins have started. These listeners of the running host are gone, or have changed.
    Ready(Vec<String>),
    /// For a replaced host: no connection that it has accepted is still to become a client.
    NoNewcomers,
}
