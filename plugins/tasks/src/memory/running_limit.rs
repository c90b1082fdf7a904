//! The turns that run or wait under `max_running`. They are in the host's memory, so that every generation counts them.

use hotplate_sdk::Batch;
use hotplate_sdk::prelude::*;

use crate::mail::{JOB, Order};
use crate::settings::Settings;

pub const SETTING: &str = "max_running";
/// Each has an entry below one of these, with its task's id.
const RUNNING: &str = "running/";
const WAITING: &str = "waiting/";
/// Whoever admits a turn writes it, so that two cannot give away the same place.
const ADMISSIONS: &str = "admissions";

pub async fn join(context: &Context, id: &str) -> Result<()> {
    context.memory().put(&format!("{WAITING}{id}"), &id).await?;
    admit(context, Some(id)).await
}

pub async fn may_run(context: &Context, id: &str) -> Result<bool> {
    Ok(context.memory().get::<String>(&format!("{RUNNING}{id}")).await?.is_some())
}

pub async fn leave(context: &Context, id: &str) -> Result<()> {
    let mut batch = Batch::new();
    batch.delete(&format!("{RUNNING}{id}")).delete(&format!("{WAITING}{id}"));
    context.memory().commit(batch).await?;
    advance(context).await
}

pub async fn advance(context: &Context) -> Result<()> {
    admit(context, None).await
}

/// Lets the oldest run while there is room, and wakes them. The task `awake` will look for itself.
async fn admit(context: &Context, awake: Option<&str>) -> Result<()> {
    let (memory, most) =
        (context.memory(), context.state::<Settings>()?.max_running.map_or(usize::MAX, Into::into));
    loop {
        let admissions = memory.entry::<()>(ADMISSIONS).await?.map(|entry| entry.revision);
        if memory.all::<String>(RUNNING).await?.len() >= most {
            return Ok(());
        }
        // Revisions rise with each write, so the lowest is the oldest.
        let Some(next) = memory.all::<String>(WAITING).await?.into_iter().min_by_key(|entry| entry.revision)
        else {
            return Ok(());
        };
        let mut batch = Batch::new();
        batch.expect(ADMISSIONS, admissions).expect(&next.key, Some(next.revision)).delete(&next.key);
        batch.put(ADMISSIONS, &())?.put(&format!("{RUNNING}{}", next.value), &next.value)?;
        match memory.commit(batch).await {
            Ok(()) if awake == Some(&next.value) => {}
            // A full mailbox refuses this, but then its unread mail wakes it.
            Ok(()) => drop(context.job(JOB, &next.value).send(&Order::Wake).await),
            Err(error) if error.code() == ErrorCode::Conflict => {}
            Err(error) => return Err(error),
        }
    }
}
