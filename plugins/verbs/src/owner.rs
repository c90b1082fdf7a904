//! Finding the host that can act on a task.

use anyhow::{Context, Result, bail};
use hotplate_client::Client;
use hotplate_standard::task::{GetTask, Task};
use hotplate_subcommand::Session;

/// The task, and a client of the host that is running it, or else the session's own.
pub async fn reach_task(session: &impl Session, id: &str) -> Result<(Task, Client)> {
    let task = session.client().call(&GetTask { task_id: Some(id.to_owned()) }).await?;
    let client = match task.host.as_deref().and_then(|address| address.strip_prefix("unix://")) {
        Some(_) if session.client().endpoint().socket().is_none() => {
            bail!("the task is running on another host of that machine")
        }
        Some(socket) => {
            session.other_host(socket.as_ref()).await.context("the task is running on another host")?
        }
        None => session.client().clone(),
    };
    Ok((task, client))
}
