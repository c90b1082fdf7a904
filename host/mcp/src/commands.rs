//! Where the commands come from, and which of them are offered.

use futures_util::future::BoxFuture;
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
pub trait Commands: Send + Sync + 'static {
    fn offered(&self) -> impl Future<Output = Result<Vec<CommandInfo>, Error>> + Send;

    /// Dropping it cancels the call.
    fn call(
        &self,
        name: &str,
        data: Value,
        progress: Progress,
    ) -> impl Future<Output = Result<Value, Error>> + Send;

    /// Has an item for each later change.
    fn changes(&self) -> impl Future<Output = BoxStream<'static, ()>> + Send;
}

/// [`Commands`] behind a pointer. With a type parameter instead, rmcp's whole server would be built once for each way.
pub trait AnyCommands: Send + Sync {
    fn offered(&self) -> BoxFuture<'_, Result<Vec<CommandInfo>, Error>>;
    fn call<'a>(
        &'a self,
        name: &'a str,
        data: Value,
        progress: Progress,
    ) -> BoxFuture<'a, Result<Value, Error>>;
    fn changes(&self) -> BoxFuture<'_, BoxStream<'static, ()>>;
}

impl<C: Commands> AnyCommands for C {
    fn offered(&self) -> BoxFuture<'_, Result<Vec<CommandInfo>, Error>> {
        Box::pin(Commands::offered(self))
    }

    fn call<'a>(
        &'a self,
        name: &'a str,
        data: Value,
        progress: Progress,
    ) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(Commands::call(self, name, data, progress))
    }

    fn changes(&self) -> BoxFuture<'_, BoxStream<'static, ()>> {
        Box::pin(Commands::changes(self))
    }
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
            _ if command.info.internal => false,
            [] => command.plugin.is_some() && !command.info.hidden_from_mcp,
            globs => globs.iter().any(|glob| glob.matches(&command.info.name)),
        });
        commands.map(|command| command.info).collect()
    }
}
