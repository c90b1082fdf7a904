//! Why a diff or an undo may not be just what its turns did.

use std::collections::BTreeSet;

use hotplate_git::{listed, shown};
use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::{Caveats, LeftOut};

use crate::history::{History, State};
use crate::neighbours;
use crate::notes::{Checkpoint, unspelt};
use crate::steps::Work;
use crate::vault::Vault;

const MOST_LEFT_OUT: usize = 100;

/// `meant` are the turns that were asked for, recorded or not, and `work` is theirs.
pub async fn of(
    context: &Context,
    vault: &Vault,
    task: &str,
    history: &History,
    meant: &[u64],
    work: &Work,
) -> Result<Caveats> {
    let turns = Vec::from_iter(meant.iter().filter_map(|turn| history.turns.get(turn)));
    let mut left_out = BTreeSet::new();
    for commit in BTreeSet::from_iter(turns.iter().flat_map(|turn| [&turn.start.commit, &turn.last.commit])) {
        let omitted = Checkpoint::load(&vault.git, commit).await?.notes.left_out.into_iter();
        left_out.extend(omitted.map(|(path, reason)| LeftOut { reason, path: shown(&unspelt(&path)) }));
    }
    let mut warnings = Vec::from_iter(meant.iter().filter_map(|number| match history.turns.get(number) {
        None => Some(format!("turn {number} has no checkpoint, so what it changed is not included")),
        Some(turn) if turn.state == State::EndedLate => Some(format!(
            "the end of turn {number} was recorded late, so changes that followed it may be included"
        )),
        Some(_) => None,
    }));
    if !work.users_files.is_empty() {
        let files = listed(&Vec::from_iter(work.users_files.iter().cloned()));
        warnings.push(format!("what changed while none of its tools ran is not included, in {files}"));
    }
    for other in neighbours::during(context, task, &history.directory, &turns).await? {
        let name = if context.caller().may_enter(other.directory.as_ref()) {
            format!("the task {}", other.task_id)
        } else {
            "another task".to_owned()
        };
        warnings.push(format!("{name} ran there at the same time, so what that changed may be included"));
    }
    Ok(Caveats { left_out: left_out.into_iter().take(MOST_LEFT_OUT).collect(), warnings })
}
