//! Working out a directory as it would be without what some steps changed. No file is touched.

use std::collections::BTreeSet;

use hotplate_git::{Git, differences, merge, shown, without};
use hotplate_sdk::prelude::*;

use crate::history::Step;
use crate::notes::{Checkpoint, Modes};

pub struct Reverted {
    pub tree: String,
    pub modes: Modes,
    /// Files that something else has changed in the same lines. The tree has them as they were before the step.
    pub conflicts: Vec<String>,
}

/// The two ends of each step, newest first. Every step must have ended.
pub async fn ends_of(git: &Git, steps: &[&Step]) -> Result<Vec<[Checkpoint; 2]>> {
    let mut ends = Vec::new();
    for Step { before, after, .. } in steps.iter().rev() {
        let after = after.as_ref().unwrap_or(before);
        ends.push(
            tokio::try_join!(Checkpoint::load(git, &before.commit), Checkpoint::load(git, &after.commit))?
                .into(),
        );
    }
    Ok(ends)
}

pub async fn revert(git: &Git, from: &Checkpoint, steps: &[[Checkpoint; 2]]) -> Result<Reverted> {
    let mut reverted =
        Reverted { tree: from.tree.clone(), modes: from.notes.modes.clone(), conflicts: Vec::new() };
    for [before, after] in steps {
        // A file that one end left out only seems to have come or gone, as when the step has changed what is ignored.
        let is_known = |path: &[u8]| !before.notes.leaves_out(path) && !after.notes.leaves_out(path);
        let mut changes = differences(git, &before.tree, &after.tree).await?;
        let all = changes.len();
        changes.retain(|change| is_known(&change.path));
        let earlier = if changes.len() == all {
            before.tree.clone()
        } else {
            without(git, &after.tree, &changes).await?
        };
        if reverted.tree == after.tree {
            reverted.tree = earlier;
        } else if !changes.is_empty() {
            let (merged, conflicts) = merge(git, &after.tree, &reverted.tree, &earlier).await?;
            let mut marked =
                if conflicts.is_empty() { Vec::new() } else { differences(git, &earlier, &merged).await? };
            marked.retain(|change| conflicts.contains(&shown(&change.path)));
            reverted.tree = without(git, &merged, &marked).await?;
            reverted.conflicts.extend(conflicts);
        }
        let (old, new) = (&before.notes.modes, &after.notes.modes);
        for path in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            if old.get(path) != new.get(path)
                && reverted.modes.get(path) == new.get(path)
                && is_known(&crate::notes::unspelt(path))
            {
                reverted.modes.remove(path);
                reverted.modes.extend(old.get(path).map(|&mode| (path.clone(), mode)));
            }
        }
    }
    reverted.conflicts.sort();
    reverted.conflicts.dedup();
    Ok(reverted)
}
