//! Taking back what turns changed, in the directory's own files.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use hotplate_git::{Difference, differences, is_file_within, listed, names, overwritten_by, path_of, shown};
use hotplate_protocol::checkpoint::{News, TELL, UndoTask, Undone};
use hotplate_protocol::task::Task;
use hotplate_sdk::Mail;
use hotplate_sdk::prelude::*;

use crate::history::{History, Point, Step};
use crate::notes::{Checkpoint, MODES_FILE, RECENT_FILE, spelt, unspelt};
use crate::reverting::{Reverted, ends_of, revert};
use crate::vault::Vault;
use crate::{caveats, moved_in, neighbours, snapshot};

fn refusal(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Conflict, format_args!("nothing was undone, because {problem}"))
}

pub async fn carry_out(context: Context, mut mailbox: Mailbox<(Task, UndoTask)>) -> Result<()> {
    let Some(Mail { message: (task, request), answer, .. }) = mailbox.recv().await else { return Ok(()) };
    let outcome = undo(&context, &task, request).await;
    if let Some(undone) = outcome.as_ref().ok().filter(|undone| !undone.files.is_empty()) {
        let (turns, files) =
            (listed(&Vec::from_iter(undone.turns.iter().map(u64::to_string))), listed(&undone.files));
        let what = if undone.restored { "brought back" } else { "undone" };
        let text = format!("The user has {what} the changes of turn {turns}, in {files}.");
        if let Err(error) = context.call::<()>(TELL, &News { task_id: task.task_id.clone(), text }).await {
            warn!(task = task.task_id, "its agent will not be told of the undo: {error}");
        }
    }
    answer.send(outcome);
    Ok(())
}

async fn undo(context: &Context, task: &Task, UndoTask { turn, force, .. }: UndoTask) -> Result<Undone> {
    // From here on, a turn that is to be recorded waits.
    let (id, vault) = (&task.task_id, Vault::open(context, &task.directory).await?);
    if let Some(other) = neighbours::running(context, &task.directory).await? {
        let name = if context.caller().may_enter(other.directory.as_ref()) {
            &other.task_id
        } else {
            "of someone else"
        };
        return Err(refusal(format_args!("the task {name} is running there; wait for it, or cancel it")));
    }
    let mut history = History::of(context, id).await?;
    let now = snapshot::take(context, &vault).await?;
    vault.keep(id, &now.commit).await?;
    history.close(&now.commit, None);
    history.save(context, id).await?;

    let (steps, turns, meant) = match (&history.last_undo, turn) {
        (Some((step, turns)), None) => (vec![step], turns.clone(), Vec::new()),
        _ => {
            let first = turn.unwrap_or(task.turns);
            history.check_turn(first)?;
            let (turns, steps): (Vec<u64>, _) =
                history.turns.range(first..).filter(|(_, step)| !step.is_undone).unzip();
            (steps, turns, Vec::from_iter(first..=task.turns))
        }
    };
    let mut ends = ends_of(&vault.git, &steps).await?;
    let mut caveats = caveats::of(context, id, &history, meant.into_iter(), &steps, &ends).await?;
    let spared = moved_in::spare(&vault, &steps, &mut ends).await?;
    if !spared.is_empty() {
        let files = listed(&spared);
        caveats.warnings.push(format!(
            "these stay, since they are older than the turn and were not recorded before it: {files}"
        ));
    }
    let restored = turns.iter().any(|turn| history.turns.get(turn).is_some_and(|step| step.is_undone));
    if steps.is_empty() {
        return Ok(Undone { files: Vec::new(), turns, restored, caveats });
    }
    let wanted = revert(&vault.git, &now, &ends).await?;
    if !wanted.conflicts.is_empty() {
        return Err(refusal(format_args!(
            "the same lines have been changed since, in {}",
            listed(&wanted.conflicts)
        )));
    }
    let changes = differences(&vault.git, &now.tree, &wanted.tree).await?;
    if !force && !changes.is_empty() && steps.iter().any(|step| step.is_late) {
        return Err(refusal(format_args!(
            "a turn's end was recorded late, so later work would go too if there is any in {}; look at the diff, and use force",
            listed(&names(&changes))
        )));
    }
    let in_the_way = overwritten_by(&changes, &vault.directory);
    if !in_the_way.is_empty() {
        return Err(refusal(format_args!(
            "it would overwrite files that are not recorded, at {}",
            listed(&in_the_way)
        )));
    }

    let began = Point::now(&now.commit);
    let written = write(&vault, &now, &wanted, &changes).await;
    // Even of one that has failed halfway, so that it can be taken back.
    let after = snapshot::take(context, &vault).await?;
    vault.keep(id, &after.commit).await?;
    let flipped = if written.is_ok() { turns.clone() } else { Vec::new() };
    history
        .turns
        .iter_mut()
        .filter(|(turn, _)| flipped.contains(turn))
        .for_each(|(_, step)| step.is_undone ^= true);
    let step = Step { after: Some(Point::now(&after.commit)), ..Step::from(began) };
    if written.is_ok() || after.tree != now.tree {
        history.last_undo = Some((step, flipped));
    }
    history.save(context, id).await?;
    let files = written.map_err(|error| match after.tree == now.tree {
        true => Error::failed(format_args!("nothing was undone: {error}")),
        false => Error::failed(format_args!(
            "{error}\nit is partly undone; `hotplate task undo` with no turn takes that back"
        )),
    })?;
    Ok(Undone { files, turns, restored, caveats })
}

/// Returns the files that it has changed.
async fn write(
    vault: &Vault,
    now: &Checkpoint,
    wanted: &Reverted,
    changes: &[Difference],
) -> Result<Vec<String>> {
    // This checks every file before it writes any, and so also refuses one that has just been edited.
    vault.git.bytes(&["read-tree", "-m", "-u", &now.tree, &wanted.tree]).await?;
    let (old, usual) = (&now.notes.modes, snapshot::usual_mode(vault)?);
    let of_other_modes =
        old.keys().chain(wanted.modes.keys()).filter(|path| old.get(*path) != wanted.modes.get(*path));
    let paths: BTreeSet<_> = of_other_modes
        .map(|path| unspelt(path))
        .chain(changes.iter().map(|change| change.path.clone()))
        .collect();
    for path in paths.iter().filter(|path| is_file_within(&vault.directory, path_of(path))) {
        let file = vault.directory.join(path_of(path));
        let found = file.symlink_metadata()?;
        let mode = wanted
            .modes
            .get(&spelt(path))
            .copied()
            .unwrap_or_else(|| snapshot::as_git_gives(usual, found.permissions().mode()));
        if found.is_file() {
            fs::set_permissions(file, Permissions::from_mode(mode))?;
        }
    }
    fs::write(vault.path.join(MODES_FILE), serde_json::to_vec(&wanted.modes)?)?;
    let mut recent = fs::read(vault.path.join(RECENT_FILE)).unwrap_or_default();
    recent.extend(hotplate_git::joined(paths.iter().map(Vec::as_slice)));
    fs::write(vault.path.join(RECENT_FILE), recent)?;
    Ok(paths.iter().map(|path| shown(path)).collect())
}
