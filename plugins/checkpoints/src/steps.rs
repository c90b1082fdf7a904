//! What turns have changed, told apart from what their user changed meanwhile.

use std::collections::BTreeSet;

use hotplate_git::{Git, differences, names, without};
use hotplate_sdk::prelude::*;

use crate::history::{Span, Turn};
use crate::notes::{Checkpoint, spelt};

/// One change to a directory.
pub struct Step {
    pub before: Checkpoint,
    pub after: Checkpoint,
    /// In milliseconds since 1970.
    pub began: u64,
}

impl Step {
    pub async fn load(git: &Git, Span { before, after, .. }: &Span) -> Result<Self> {
        let loaded =
            tokio::try_join!(Checkpoint::load(git, &before.commit), Checkpoint::load(git, &after.commit))?;
        Ok(Self { before: loaded.0, after: loaded.1, began: before.at })
    }

    /// A file that one end left out only seems to have come or gone, as when the step has changed what is ignored.
    pub fn knows(&self, path: &[u8]) -> bool {
        let (before, after, name) = (&self.before.notes, &self.after.notes, spelt(path));
        // `git rm` of a tracked file in an ignored directory leaves only that directory to be seen.
        let was_watched = before.tracked.contains(&name) && !after.left_out.contains_key(&name);
        !before.leaves_out(path) && (was_watched || !after.leaves_out(path))
    }
}

#[derive(Default)]
pub struct Work {
    /// Newest first.
    pub steps: Vec<Step>,
    /// Those that changed during the turns, while none of their tools ran.
    pub users_files: BTreeSet<String>,
}

impl Work {
    /// `turns` are oldest first.
    pub async fn of(git: &Git, turns: &[&Turn]) -> Result<Self> {
        let mut work = Self::default();
        for turn in turns {
            for span in turn.parts() {
                let step = Step::load(git, &span).await?;
                match &span.only {
                    None => work.steps.push(step),
                    Some(edits) => work.add_edits(git, step, edits).await?,
                }
            }
        }
        work.steps.reverse();
        Ok(work)
    }

    /// Of all that changed in `step`, only `edits` are work.
    async fn add_edits(&mut self, git: &Git, mut step: Step, edits: &BTreeSet<String>) -> Result<()> {
        let mut changes = differences(git, &step.before.tree, &step.after.tree).await?;
        changes.retain(|change| step.knows(&change.path));
        let (own, users): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| edits.contains(&spelt(&change.path)));
        self.users_files.extend(names(&users));
        if own.is_empty() {
            return Ok(());
        }
        step.before.tree = without(git, &step.after.tree, &own).await?;
        let modes = &mut step.before.notes.modes;
        modes.retain(|path, _| edits.contains(path));
        modes.extend(step.after.notes.modes.clone().into_iter().filter(|(path, _)| !edits.contains(path)));
        self.steps.push(step);
        Ok(())
    }
}
