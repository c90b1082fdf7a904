//! The checkpoints that `tasks` asks for: before a turn, where its tools start and stop, and after it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::{Interval, Moment};

use crate::history::{History, Point, State, Turn};
use crate::notes::spelt;
use crate::snapshot::{self, Ignored};
use crate::vault::Vault;
use crate::{excludes, packing, writing};

async fn open(context: &Context) -> Result<Vault> {
    let directory = context.caller().directory_str();
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    if directory == "/" || home.is_some_and(|home| home.starts_with(directory)) {
        return Err(Error::failed("a home or root directory is not recorded"));
    }
    let vault = writing::open_settled(context, directory).await?;
    // It waits for the vault, and so runs however this call ends.
    packing::request(context, directory).await;
    Ok(vault)
}

pub async fn record(context: Context, moment: Moment) -> Result<()> {
    if moment.is_end {
        return advance(context, moment).await;
    }
    let (Moment { task_id, turn, .. }, vault) = (moment, open(&context).await?);
    let mut history = History::load(&context, &task_id)
        .await?
        .unwrap_or_else(|| History::new(context.caller().directory_str()));
    // Stored first, so that deleting the task also deletes what a first checkpoint that is cut short leaves.
    if history.turns.is_empty() {
        history.save(&context, &task_id).await?;
    }
    std::fs::write(vault.git_file("info/exclude"), excludes::of(&context).await?)?;
    let commit = snapshot::take(&context, &vault, Ignored::Forget).await?.commit;
    vault.keep(&task_id, &[&commit]).await?;
    history.close(&commit, None);
    history.turns.insert(turn, Turn::starting_at(Point::now(&commit)));
    history.save(&context, &task_id).await
}

/// Adds a checkpoint to a turn that is open.
pub async fn advance(context: Context, Moment { task_id, turn, is_end, since_last }: Moment) -> Result<()> {
    let Interval { was_idle, edits, subtask, is_idle, is_waiting } = since_last;
    let vault = open(&context).await?;
    let mut history = History::of(&context, &task_id).await?;
    let Some(turn) = history.turns.get_mut(&turn).filter(|turn| turn.is_open()) else { return Ok(()) };
    let now = Point::now(&snapshot::take(&context, &vault, Ignored::Keep).await?.commit);
    if now.commit != turn.last.commit {
        vault.keep(&task_id, &[&now.commit]).await?;
    }
    let edits =
        BTreeSet::from_iter(edits.iter().flat_map(|edit| names_within(&vault.directory, edit.as_ref())));
    // A sub-task knows better what it did, since it may have waited for its user too.
    let delegated = match subtask.filter(|_| edits.is_empty()) {
        Some(subtask) => first_turn_of(&context, &subtask, &history.directory).await?,
        None => None,
    };
    turn.advance(now, (was_idle || delegated.is_some()).then_some(edits));
    if let Some(Turn { spans, .. }) = delegated {
        let ends = Vec::from_iter(spans.iter().flat_map(|span| [&*span.before.commit, &*span.after.commit]));
        vault.keep(&task_id, &ends).await?;
        spans.into_iter().for_each(|span| turn.add_span(span));
    }
    turn.state = match (is_end, is_idle) {
        (true, _) => State::Ended,
        (false, true) if is_waiting => State::Waiting,
        (false, true) => State::Thinking,
        (false, false) => State::Working,
    };
    history.save(&context, &task_id).await
}

/// From here on, what the turn has done is not known. This does not wait for the vault, which may be what failed: while
/// a turn runs, nothing else writes its task's history.
pub async fn missed(context: Context, Moment { task_id, turn, .. }: Moment) -> Result<()> {
    let mut history = History::of(&context, &task_id).await?;
    let Some(turn) = history.turns.get_mut(&turn).filter(|turn| turn.is_open()) else { return Ok(()) };
    turn.state = State::Working;
    history.save(&context, &task_id).await
}

/// If that is its only turn, and all of it was recorded in `directory`.
async fn first_turn_of(context: &Context, task: &str, directory: &str) -> Result<Option<Turn>> {
    let history = History::load(context, task).await?;
    let history = history.filter(|history| history.directory == directory && history.turns.len() == 1);
    Ok(history.and_then(|mut history| history.turns.remove(&1)).filter(|turn| turn.state == State::Ended))
}

/// What a checkpoint calls the file at `path`, and the one that it leads to if it is a symlink.
fn names_within(top: &Path, path: &Path) -> Vec<String> {
    let path = top.join(path);
    // The file may be gone, and its directory too.
    let resolved = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    let itself = path.ancestors().skip(1).find_map(resolved);
    let name = |file: PathBuf| Some(spelt(file.strip_prefix(top).ok()?.as_os_str().as_encoded_bytes()));
    [itself, path.canonicalize().ok()].into_iter().flatten().filter_map(name).collect()
}
