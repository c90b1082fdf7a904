//! The commands.

use std::path::{Path, PathBuf};

use hotplate_protocol::Command as _;
use hotplate_protocol::checkpoint::*;
use hotplate_protocol::task::{GetTask, Task};
use hotplate_sdk::prelude::*;

use crate::history::{History, Point, Step};
use crate::reverting::{ends_of, revert};
use crate::vault::{self, Vault};
use crate::{caveats, excludes, snapshot};

pub const UNDO: &str = "undo";
pub const SWEEP: &str = "sweep";

/// It is the caller's right to the task that is checked here.
async fn task(context: &Context, id: String) -> Result<Task> {
    if id.is_empty() {
        return Err(Error::invalid("taskId", "the id is empty"));
    }
    context.call(GetTask::NAME, &GetTask { task_id: Some(id) }).await
}

pub async fn locate(context: Context, id: String) -> Result<PathBuf> {
    Ok(task(&context, id)
        .await
        .map_or_else(|_| context.caller().directory().into(), |task| task.directory.into()))
}

pub async fn record(context: Context, Moment { task_id, turn, is_end }: Moment) -> Result<()> {
    let directory = context.caller().directory_str();
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    if directory == "/" || home.is_some_and(|home| home.starts_with(directory)) {
        return Err(Error::failed("a home or root directory is not recorded"));
    }
    let vault = Vault::open(&context, directory).await?;
    let mut history = History::load(&context, &task_id).await?.unwrap_or_else(|| History::new(directory));
    if !is_end {
        // Stored first, so that deleting the task also deletes what a first checkpoint that is cut short leaves.
        if history.turns.is_empty() {
            history.save(&context, &task_id).await?;
        }
        std::fs::write(vault.git_file("info/exclude"), excludes::of(&context).await?)?;
        snapshot::forget_ignored(&vault).await;
    }
    let commit = snapshot::take(&context, &vault).await?.commit;
    vault.keep(&task_id, &commit).await?;
    history.close(&commit, is_end.then_some(turn));
    if !is_end {
        history.turns.insert(turn, Step::from(Point::now(&commit)));
        history.last_undo = None;
    }
    history.save(&context, &task_id).await
}

pub async fn diff(context: Context, DiffTask { task_id, turn }: DiffTask) -> Result<TaskDiff> {
    let Task { task_id, status, turns, directory, .. } = task(&context, task_id).await?;
    History::of(&context, &task_id).await?;
    let vault = Vault::open(&context, &directory).await?;
    let mut history = History::of(&context, &task_id).await?;
    turn.into_iter().try_for_each(|turn| history.check_turn(turn))?;
    if history.has_open_turn() && Path::new(&directory).is_dir() {
        let commit = snapshot::take(&context, &vault).await?.commit;
        history.close(&commit, status.is_active().then_some(turns));
        if !status.is_active() {
            vault.keep(&task_id, &commit).await?;
            history.save(&context, &task_id).await?;
        }
    }
    let is_meant = |number: &u64| {
        turn.map_or_else(
            || history.turns.get(number).is_none_or(|step| !step.is_undone),
            |turn| turn == *number,
        )
    };
    let steps: Vec<_> =
        history.turns.iter().filter(|(number, _)| is_meant(number)).map(|(_, step)| step).collect();
    let ends = ends_of(&vault.git, &steps).await?;
    let mut caveats =
        caveats::of(&context, &task_id, &history, (1..=turns).filter(is_meant), &steps, &ends).await?;
    let Some([_, last]) = ends.first() else {
        let nothing = vault.git.line(&["mktree"]).await?;
        return Ok(TaskDiff { diff: hotplate_git::diff(&vault.git, &nothing, &nothing).await?, caveats });
    };
    let start = revert(&vault.git, last, &ends).await?;
    if !start.conflicts.is_empty() {
        caveats.warnings.push(format!(
            "edits from between its turns are included, in {}",
            hotplate_git::listed(&start.conflicts)
        ));
    }
    Ok(TaskDiff { diff: hotplate_git::diff(&vault.git, &start.tree, &last.tree).await?, caveats })
}

/// In a job, which a cancel or a time-out cannot stop halfway.
pub async fn undo(context: Context, request: UndoTask) -> Result<Undone> {
    let task = task(&context, request.task_id.clone()).await?;
    History::of(&context, &task.task_id).await?;
    let there = context
        .enter(&task.directory)
        .await
        .map_err(|error| Error::new(ErrorCode::Conflict, format_args!("nothing was undone: {error}")))?;
    there.job(UNDO, &uuid::Uuid::new_v4().to_string()).request(&(task, request)).await
}

pub async fn forget(context: Context, task: String) -> Result<()> {
    let Some(History { directory, .. }) = History::load(&context, &task).await? else { return Ok(()) };
    let vault = Vault::open(&context, &directory).await?;
    vault.release(&task).await?;
    context.store().delete(&task).await?;
    if vault.git_file("HEAD").exists() {
        context.job(SWEEP, &directory).send(&()).await?;
    }
    Ok(())
}

/// Once for however many tasks have been deleted meanwhile.
pub async fn sweep(context: Context, mut mailbox: Mailbox<()>) -> Result<()> {
    mailbox.recv().await;
    // Tasks are often deleted in a run.
    while let Ok(Some(_)) = tokio::time::timeout(std::time::Duration::from_millis(200), mailbox.recv()).await
    {
    }
    if !vault::path_for(&context, mailbox.key())?.join("git").exists() {
        return Ok(());
    }
    Vault::open(&context, mailbox.key()).await?.sweep().await
}
