//! The commands of clients.

use std::path::{Path, PathBuf};

use hotplate_protocol::Command as _;
use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::*;
use hotplate_standard::task::{GetTask, Task};

use crate::history::{History, Operation};
use crate::reverting::revert;
use crate::snapshot::{self, Ignored};
use crate::steps::Work;
use crate::undo::{self, Request};
use crate::{caveats, writing};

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

pub async fn diff(context: Context, DiffTask { task_id, turn }: DiffTask) -> Result<TaskDiff> {
    let Task { task_id, directory, .. } = task(&context, task_id).await?;
    History::of(&context, &task_id).await?;
    let vault = writing::open_settled(&context, &directory).await?;
    // Again, since a turn may have begun during the wait for the vault.
    let Task { task_id, status, turns, .. } = task(&context, task_id).await?;
    let mut history = History::of(&context, &task_id).await?;
    turn.into_iter().try_for_each(|turn| history.check_turn(turn))?;
    if history.has_open_turn() && Path::new(&directory).is_dir() {
        let commit = snapshot::take(&context, &vault, Ignored::Keep).await?.commit;
        history.close(&commit, status.is_active().then_some(turns));
        if !status.is_active() {
            vault.keep(&task_id, &[&commit]).await?;
            history.save(&context, &task_id).await?;
        }
    }
    let undone = history.undone_turns();
    let meant = match turn {
        Some(turn) => vec![turn],
        None => (1..=turns).filter(|turn| !undone.contains(turn)).collect(),
    };
    let recorded = Vec::from_iter(meant.iter().filter_map(|turn| history.turns.get(turn)));
    let work = Work::of(&vault.git, &recorded).await?;
    let mut caveats = caveats::of(&context, &vault, &task_id, &history, &meant, &work).await?;
    caveats.warnings.extend(vault.recovery_note.clone());
    let Some(last) = work.steps.first().map(|step| &step.after) else {
        let nothing = vault.git.line(&["mktree"]).await?;
        return Ok(TaskDiff { diff: hotplate_git::diff(&vault.git, &nothing, &nothing).await?, caveats });
    };
    let start = revert(&vault.git, last, &work.steps).await?;
    if !start.conflicts.is_empty() {
        caveats.warnings.push(format!(
            "edits from between its own are included, in {}",
            hotplate_git::listed(&start.conflicts)
        ));
    }
    Ok(TaskDiff { diff: hotplate_git::diff(&vault.git, &start.tree, &last.tree).await?, caveats })
}

pub async fn list_turns(context: Context, ListTurns { task_id }: ListTurns) -> Result<TurnList> {
    let task = task(&context, task_id).await?;
    let history =
        History::load(&context, &task.task_id).await?.unwrap_or_else(|| History::new(&task.directory));
    if writing::is_unsettled(&context, &task.directory)? {
        writing::open_settled(&context, &task.directory).await?;
    }
    let undone = history.undone_turns();
    let status = |turn| TurnStatus {
        turn,
        recorded: history.turns.contains_key(&turn),
        undone: undone.contains(&turn),
    };
    let undo = |(_, undo): (usize, &Operation)| Undo { turns: undo.turns.clone(), at: undo.change.after.at };
    Ok(TurnList {
        turns: (1..=task.turns).map(status).collect(),
        undos: history.standing_undos().into_iter().map(undo).collect(),
    })
}

pub async fn undo(context: Context, UndoTask { task_id, turn, force }: UndoTask) -> Result<Undone> {
    change_files(&context, task_id, Request::Undo { turn, force }).await
}

pub async fn redo(context: Context, RedoTask { task_id, turn }: RedoTask) -> Result<Undone> {
    change_files(&context, task_id, Request::Redo { turn }).await
}

/// In a job, which a cancel or a time-out cannot stop halfway.
async fn change_files(context: &Context, id: String, request: Request) -> Result<Undone> {
    let task = task(context, id).await?;
    History::of(context, &task.task_id).await?;
    let there = context.enter(&task.directory).await.map_err(|error| {
        Error::new(ErrorCode::Conflict, format_args!("{}: {error}", request.nothing_done()))
    })?;
    there.job(undo::JOB, &undo::new_key(&task.directory)).request(&(task.task_id, request)).await
}
