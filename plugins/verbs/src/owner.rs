//! Finding the host that can act on a task or a run.

use anyhow::{Context, Result, bail};
use hotplate_client::Client;
use hotplate_standard::task::{GetTask, Task};
use hotplate_subcommand::Session;

/// The task, and a client of the host that is running it, or else the session's own.
pub async fn reach_task(session: &impl Session, id: &str) -> Result<(Task, Client)> {
    let task = session.client().call(&GetTask { task_id: Some(id.to_owned()) }).await?;
    let client = reach(session, "task", task.host.as_deref()).await?;
    Ok((task, client))
}

/// A client of the host at `address`, which is running a `what`, or else the session's own.
pub async fn reach(session: &impl Session, what: &str, address: Option<&str>) -> Result<Client> {
    match address.and_then(|address| address.strip_prefix("unix://")) {
        Some(_) if session.client().endpoint().socket().is_none() => {
            bail!("the {what} is running on another host of that machine")
        }
        Some(socket) => session
            .other_host(socket.as_ref())
            .await
            .with_context(|| format!("the {what} is running on another host")),
        None => Ok(session.client().clone()),
    }
}
