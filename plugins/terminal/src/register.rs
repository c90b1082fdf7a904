//! Which terminals are open, kept in the host's memory so that every generation sees them all.

use std::num::NonZeroU16;
use std::path::PathBuf;

use hotplate_sdk::Batch;
use hotplate_sdk::prelude::*;

pub const OPENED: &str = "terminalOpened";
pub const CLOSED: &str = "terminalClosed";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TerminalRef {
    pub terminal_id: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terminal {
    /// Later terminals sort after earlier ones.
    pub terminal_id: String,
    pub directory: String,
    pub command: Vec<String>,
    pub columns: NonZeroU16,
    pub rows: NonZeroU16,
}

fn announcement(name: &str, id: &str) -> Publication {
    Publication::new(name, &TerminalRef { terminal_id: id.to_owned() }).about(id)
}

pub async fn announce_opening(context: &Context, id: &str) -> Result<()> {
    context.emit(announcement(OPENED, id)).await
}

pub async fn save(context: &Context, terminal: &Terminal) -> Result<()> {
    context.memory().put(&terminal.terminal_id, terminal).await
}

/// For hooks. With no such terminal the command fails.
pub async fn directory_of(context: Context, TerminalRef { terminal_id }: TerminalRef) -> Result<PathBuf> {
    let terminal = context.memory().get::<Terminal>(&terminal_id).await?;
    let reachable = terminal
        .map(|terminal| PathBuf::from(terminal.directory))
        .filter(|path| context.caller().may_enter(path));
    Ok(reachable.unwrap_or_else(|| context.caller().directory().into()))
}

pub async fn strike(context: &Context, id: &str) -> Result<()> {
    let Some(terminal) = context.memory().get::<Terminal>(id).await? else { return Ok(()) };
    // The event belongs to the terminal's directory, unless that has gone.
    let context = context.enter(&terminal.directory).await.unwrap_or_else(|_| context.clone());
    let mut batch = Batch::new();
    batch.delete(id).emit(announcement(CLOSED, id));
    context.memory().commit(batch).await
}

pub async fn all(context: &Context) -> Result<Vec<Terminal>> {
    Ok(context.memory().all("").await?.into_iter().map(|entry| entry.value).collect())
}
