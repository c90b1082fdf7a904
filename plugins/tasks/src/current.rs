//! The current task: what a command with no task id acts on.

use hotplate_protocol::host::ClientInfo;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Caller};

fn connection_key(client: &str) -> String {
    format!("connection/{client}")
}

fn directory_key(caller: &Caller) -> String {
    format!("directory/{}", caller.directory_str())
}

/// Makes a task current for `caller`'s connection and for the task's directory, which is `context`'s.
pub async fn set(context: &Context, caller: &Caller, id: &str) -> Result<()> {
    let mut batch = Batch::new();
    for key in caller.client().map(connection_key).into_iter().chain([directory_key(context.caller())]) {
        batch.put(&key, &id)?;
    }
    context.memory().commit(batch).await
}

/// The last task that the calling connection started or resumed.
pub async fn of_connection(context: &Context) -> Result<Option<String>> {
    match context.caller().client() {
        Some(client) => context.memory().get(&connection_key(client)).await,
        None => Ok(None),
    }
}

/// The connection's, or else the latest that this host started or resumed in the caller's directory.
pub async fn find(context: &Context) -> Result<Option<String>> {
    match of_connection(context).await? {
        Some(id) => Ok(Some(id)),
        None => context.memory().get(&directory_key(context.caller())).await,
    }
}

/// The task that a command names, or else the current one.
pub async fn resolve(context: &Context, named: Option<String>) -> Result<String> {
    let id = match named.filter(|id| !id.is_empty()) {
        Some(id) => Some(id),
        None => find(context).await?,
    };
    id.ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no current task; give a taskId"))
}

pub async fn forget_connection(context: Context, event: Event) -> Result<()> {
    context.memory().delete(&connection_key(&event.parse::<ClientInfo>()?.client_id)).await
}
