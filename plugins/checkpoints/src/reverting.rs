//! Working out a directory as it would be without what some steps changed. No file is touched.

use std::collections::BTreeSet;

use hotplate_git::{Git, differences, merge, shown, without};
use hotplate_sdk::prelude::*;

use crate::notes::{Checkpoint, Modes, unspelt};
use crate::steps::Step;

pub struct Reverted {
    pub tree: String,
    pub modes: Modes,
    /// Files that something else has changed in the same lines. The tree has them as they were before the step.
    pub conflicts: Vec<String>,
}

/// `steps` are newest first.
pub async fn revert(git: &Git, from: &Checkpoint, steps: &[Step]) -> Result<Reverted> {
    let mut reverted =
        Reverted { tree: from.tree.clone(), modes: from.notes.modes.clone(), conflicts: Vec::new() };
    for step @ Step { before, after, .. } in steps {
        let mut changes = differences(git, &before.tree, &after.tree).await?;
        let all = changes.len();
        changes.retain(|change| step.knows(&change.path));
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
                && step.knows(&unspelt(path))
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
