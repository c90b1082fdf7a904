//! The other tasks that work in a directory.

use std::path::Path;

use hotplate_protocol::Command as _;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{ListTasks, Task, TaskPage, TaskStatus};

use crate::history::{History, Turn};

/// Whether one is the other, or lies below it and in no repository or worktree of its own.
fn overlap(one: &Path, other: &Path) -> bool {
    let is_part = |inner: &Path, outer: &Path| {
        inner.starts_with(outer)
            && !inner.ancestors().take_while(|above| *above != outer).any(|above| above.join(".git").exists())
    };
    is_part(one, other) || is_part(other, one)
}

/// Of one page. The caller may have no right to see them.
async fn there(context: &Context, directory: &str, query: ListTasks) -> Result<Vec<Task>> {
    let page: TaskPage =
        context.as_host().call(ListTasks::NAME, &ListTasks { limit: Some(500), ..query }).await?;
    Ok(page.tasks.into_iter().filter(|task| overlap(task.directory.as_ref(), directory.as_ref())).collect())
}

pub async fn running(context: &Context, directory: &str) -> Result<Option<Task>> {
    let query = ListTasks { status: vec![TaskStatus::Running, TaskStatus::Waiting], ..ListTasks::default() };
    Ok(there(context, directory, query).await?.into_iter().find(|task| task.status.is_active()))
}

fn times_of(turn: &Turn) -> (u64, u64) {
    (turn.start.at, if turn.is_open() { u64::MAX } else { turn.last.at })
}

/// Those that ran during the work of `turns`, of the latest 500 in the directory or below it and the latest 500 anywhere.
pub async fn during(context: &Context, task: &str, directory: &str, turns: &[&Turn]) -> Result<Vec<Task>> {
    let is_during = |(from, to): (u64, u64)| {
        turns.iter().flat_map(|turn| &turn.spans).any(|span| from < span.after.at && span.before.at < to)
    };
    let below = ListTasks { directory: Some(directory.to_owned()), below: true, ..ListTasks::default() };
    let (below, anywhere) =
        tokio::try_join!(there(context, directory, below), there(context, directory, ListTasks::default()))?;
    let mut found = Vec::<Task>::new();
    for other in below.into_iter().chain(anywhere) {
        let lifetime = (other.created_at, if other.status.is_active() { u64::MAX } else { other.updated_at });
        if other.task_id == task
            || !is_during(lifetime)
            || found.iter().any(|known| known.task_id == other.task_id)
        {
            continue;
        }
        // Its checkpoints say more exactly when it ran.
        let history = History::load(context, &other.task_id)
            .await?
            .filter(|history| history.turns.len() as u64 == other.turns);
        if history.is_none_or(|history| history.turns.values().map(times_of).any(is_during)) {
            found.push(other);
        }
    }
    Ok(found)
}
