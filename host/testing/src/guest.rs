//! Calls from another directory, or by someone with fewer rights.

use std::path::Path;
use std::sync::Arc;

use hotplate_sdk::{Event, Result};
use serde::Serialize;
use serde_json::Value;

use crate::client::{Call, Client};

/// What a test's token allows. By default that is no grant, and every command and directory.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Token(pub(crate) hotplate_protocol::access::Scope);

impl Token {
    /// A token with no grant and no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives it a grant.
    pub fn grant(mut self, grant: &str) -> Self {
        self.0.grants.push(grant.to_owned());
        self
    }

    /// Limits it to the directories that are named this way, and what is below them. A relative path starts from the
    /// [workspace](crate::Host::workspace).
    pub fn directory(mut self, path: impl AsRef<Path>) -> Self {
        self.0.directories.get_or_insert_default().push(path.as_ref().to_string_lossy().into_owned());
        self
    }

    /// Limits it to the commands that match the globs that are named this way.
    pub fn command(mut self, glob: &str) -> Self {
        self.0.commands.get_or_insert_default().push(glob.to_owned());
        self
    }
}

/// Another client, from [`Host::in_directory`](crate::Host::in_directory) or [`Host::with_token`](crate::Host::with_token).
/// It lasts until the host is restarted.
pub struct Guest {
    pub(crate) client: Arc<Client>,
    pub(crate) directory: Option<String>,
}

impl Guest {
    /// The same client, with its calls made in `path`. The host resolves and checks that as it would any client's.
    #[must_use]
    pub fn in_directory(&self, path: impl AsRef<Path>) -> Self {
        Self { client: self.client.clone(), directory: Some(path.as_ref().to_string_lossy().into_owned()) }
    }

    /// Calls a command, and waits for its outcome.
    #[track_caller]
    pub fn call(&self, command: &str, data: impl Serialize) -> Result<Value> {
        self.begin(command, data).finish()
    }

    /// Starts a call.
    #[track_caller]
    pub fn begin(&self, command: &str, data: impl Serialize) -> Call {
        self.client.begin(command, data, self.directory.as_deref())
    }

    /// Takes the events that this client has been allowed to see so far.
    pub fn events(&self) -> Vec<Event> {
        self.client.take_events()
    }
}
