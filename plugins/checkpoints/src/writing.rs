//! Making an undo all or nothing.
//!
//! Its intent is written before any of the directory's files, and it is done once its task's log has it. Whoever opens the
//! vault and finds an intent that the log lacks takes that undo back.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use hotplate_git::{Difference, Rewrite, is_file_within, listed, path_of, shown};
use hotplate_sdk::prelude::*;

use crate::history::{History, Operation, Point, Span};
use crate::notes::{Checkpoint, Modes, Notes, spelt, unspelt};
use crate::reverting::Reverted;
use crate::snapshot;
use crate::vault::{self, Vault};

/// In the vault and not the store: a backup copies the vault only between undos. The number is its format.
const INTENT_FILE: &str = "intent-1.json";

#[derive(Serialize, Deserialize)]
struct Intent {
    task: String,
    /// Its place in the task's log.
    place: usize,
}

pub struct Change<'a> {
    pub now: &'a Checkpoint,
    pub wanted: &'a Reverted,
    pub changes: &'a [Difference],
}

pub fn is_unsettled(context: &Context, directory: &str) -> Result<bool> {
    Ok(vault::path_for(context, directory)?.join(INTENT_FILE).exists())
}

/// Opens a vault whose directory has no half of an undo.
pub async fn open_settled(context: &Context, directory: &str) -> Result<Vault> {
    let mut vault = Vault::open(context, directory).await?;
    if let Some(edited) = settle(context, &vault).await? {
        let exception = match edited.is_empty() {
            true => String::new(),
            false => format!(", but for what has changed since, in {}", listed(&edited)),
        };
        let note = format!("an earlier undo or redo was interrupted, and has been taken back{exception}");
        warn!(directory, "{note}");
        vault.recovery_note = Some(note);
    }
    Ok(vault)
}

/// If it takes an undo back, it returns the files that have been edited since and so stay.
async fn settle(context: &Context, vault: &Vault) -> Result<Option<Vec<String>>> {
    let file = vault.path.join(INTENT_FILE);
    let intent = match fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        // One that is cut short was followed by nothing.
        intent => serde_json::from_slice::<Intent>(&intent?).ok(),
    };
    let is_done = match intent {
        Some(Intent { task, place }) => {
            History::load(context, &task).await?.is_some_and(|history| history.log.len() > place)
        }
        None => false,
    };
    let edited = if is_done {
        vault.journal().discard().await?;
        None
    } else {
        Some(vault.journal().take_back().await.map_err(|error| {
            let problem = format!("an undo or redo has stopped halfway, and cannot be taken back: {error}");
            Error::failed(format_args!("{problem}; the next diff, undo or turn tries again"))
        })?)
    };
    fs::remove_file(file)?;
    Ok(edited)
}

/// Returns the files that it has changed. After the inner error, nothing has changed.
pub async fn write(
    context: &Context,
    vault: &Vault,
    task: &str,
    mut history: History,
    change: Change<'_>,
    entry: impl FnOnce(Span) -> Operation,
) -> Result<Result<Vec<String>>> {
    let written = async {
        // They leave nothing out, since all that differs between them is the undo's doing.
        let point = async |tree: &str, modes: &Modes| {
            let notes = Notes { modes: modes.clone(), ..Notes::default() };
            Ok::<_, Error>(Point::now(&Checkpoint::store(&vault.git, tree, notes).await?.commit))
        };
        let before = point(&change.now.tree, &change.now.notes.modes).await?;
        let after = point(&change.wanted.tree, &change.wanted.modes).await?;
        vault.keep(task, &[&before.commit, &after.commit]).await?;

        let mut intent = File::create(vault.path.join(INTENT_FILE))?;
        intent
            .write_all(&serde_json::to_vec(&Intent { task: task.to_owned(), place: history.log.len() })?)?;
        intent.sync_all()?;
        let files = write_files(vault, &change).await?;
        history.log.push(entry(Span { before, after, only: None }));
        history.save(context, task).await.map(|()| files)
    };
    match (written.await, settle(context, vault).await) {
        (Err(error), Err(unsettled)) => Err(Error::failed(format_args!("{error}\n{unsettled}"))),
        (written, _) => Ok(written),
    }
}

async fn write_files(vault: &Vault, &Change { now, wanted, changes }: &Change<'_>) -> Result<Vec<String>> {
    let (old, new) = (&now.notes.modes, wanted.modes.clone());
    let mut paths = BTreeSet::from_iter(changes.iter().map(|change| change.path.clone()));
    let of_other_modes = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path));
    let mode_changes: Vec<_> = of_other_modes
        .map(|path| unspelt(path))
        .filter(|path| is_file_within(&vault.directory, path_of(path)) && !now.notes.leaves_out(path))
        .filter(|path| paths.insert(path.clone()))
        .collect();
    snapshot::look_again_at(vault, paths.iter().map(Vec::as_slice))?;
    let usual = snapshot::usual_mode(vault)?;
    let mode_for = move |path: &[u8], _, given| {
        new.get(&spelt(path)).copied().unwrap_or_else(|| snapshot::as_git_gives(usual, given))
    };
    let rewrite = Rewrite { from: &now.tree, to: &wanted.tree, changes, mode_changes };
    vault.journal().write(&vault.git, rewrite, mode_for).await?;
    Ok(paths.iter().map(|path| shown(path)).collect())
}
