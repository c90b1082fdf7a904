//! Which terminals are open, kept in the host's memory so that every generation sees them all.

use std::num::NonZeroU16;

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Scan};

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

pub async fn strike(context: &Context, id: &str) -> Result<()> {
    let Some(terminal) = context.memory().get::<Terminal>(id).await? else { return Ok(()) };
    // The event belongs to the terminal's directory, unless that has gone.
    let context = context.enter(&terminal.directory).await.unwrap_or_else(|_| context.clone());
    let mut batch = Batch::new();
    batch.delete(id).emit(announcement(CLOSED, id));
    context.memory().commit(batch).await
}

pub async fn all(context: &Context) -> Result<Vec<Terminal>> {
    let mut terminals: Vec<Terminal> = Vec::new();
    loop {
        let after = terminals.last().map(|last| last.terminal_id.clone());
        let page = context.memory().scan(Scan::prefix("").after(after)).await?;
        terminals.extend(page.entries.into_iter().map(|entry| entry.value));
        if !page.more {
            return Ok(terminals);
        }
    }
}
