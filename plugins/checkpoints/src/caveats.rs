//! Why a diff or an undo may not be just what its turns did.

use std::collections::BTreeSet;

use hotplate_git::shown;
use hotplate_protocol::checkpoint::{Caveats, LeftOut};
use hotplate_sdk::prelude::*;

use crate::history::{History, Step};
use crate::neighbours;
use crate::notes::{Checkpoint, unspelt};

const MOST_LEFT_OUT: usize = 100;

/// `meant` are the turns that were asked for, recorded or not, and `ends` those of `steps`.
pub async fn of(
    context: &Context,
    task: &str,
    history: &History,
    meant: impl Iterator<Item = u64>,
    steps: &[&Step],
    ends: &[[Checkpoint; 2]],
) -> Result<Caveats> {
    let all = ends.iter().flatten().flat_map(|checkpoint| &checkpoint.notes.left_out);
    let left_out: BTreeSet<_> =
        all.map(|(path, &reason)| LeftOut { reason, path: shown(&unspelt(path)) }).collect();
    let mut warnings = Vec::from_iter(meant.filter_map(|turn| match history.turns.get(&turn) {
        None => Some(format!("turn {turn} has no checkpoint, so what it changed is not included")),
        Some(step) if step.is_late => Some(format!(
            "the end of turn {turn} was recorded late, so changes that followed it may be included"
        )),
        Some(_) => None,
    }));
    for other in neighbours::during(context, task, &history.directory, steps).await? {
        let name = if context.caller().may_enter(other.directory.as_ref()) {
            format!("the task {}", other.task_id)
        } else {
            "another task".to_owned()
        };
        warnings.push(format!("{name} ran there at the same time, so what that changed may be included"));
    }
    Ok(Caveats { left_out: left_out.into_iter().take(MOST_LEFT_OUT).collect(), warnings })
}
