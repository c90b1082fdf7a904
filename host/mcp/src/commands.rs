//! Where the commands come from, and which of them are offered.

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use hotplate_protocol::Error;
use hotplate_protocol::host::{CommandInfo, Description, PLUGIN_LOADED, PLUGIN_UNLOADED};
use serde_json::Value;
use tokio::sync::mpsc;
use wildmatch::WildMatch;

/// After these the commands may be others.
pub const CHANGE_EVENTS: [&str; 2] = [PLUGIN_LOADED, PLUGIN_UNLOADED];

/// `None` if the client has not asked for any.
pub type Progress = Option<mpsc::Sender<Value>>;

/// A way to a host.
#[async_trait]
pub trait Commands: Send + Sync + 'static {
    async fn offered(&self) -> Result<Vec<CommandInfo>, Error>;

    /// Dropping it cancels the call.
    async fn call(&self, name: &str, data: Value, progress: Progress) -> Result<Value, Error>;

    /// Has an item for each later change.
    async fn changes(&self) -> BoxStream<'static, ()>;
}

#[derive(Clone)]
pub struct Selection {
    /// With none, it is the plugins' commands that are not hidden.
    pub globs: Vec<String>,
}

impl Selection {
    pub fn of(&self, description: Description) -> Vec<CommandInfo> {
        let globs: Vec<_> = self.globs.iter().map(|glob| WildMatch::new(glob)).collect();
        let commands = description.commands.into_iter().filter(|command| match &globs[..] {
            _ if command.info.internal || command.info.not_for_agents => false,
            [] => command.plugin.is_some() && !command.info.hidden_from_mcp,
            globs => globs.iter().any(|glob| glob.matches(&command.info.name)),
        });
        commands.map(|command| command.info).collect()
    }
}
