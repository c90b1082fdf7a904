//! Working out what applying a worktree would do to the repository's files.

use std::collections::BTreeSet;

use hotplate_git::{
    Difference, Git, differences, is_file_within, joined, listed, merge, names, overwritten_by, path_of,
    shown, without,
};
use hotplate_sdk::prelude::*;

use crate::record::Record;
use crate::repository::Repository;
use crate::scratch::Scratch;
use crate::work::Work;

/// Aborting any of these would take applied work with it. Those in capitals are refs, which need not be files.
const OPERATIONS: [(&str, &str); 6] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
];

pub async fn unfinished_operation(scratch: &Scratch) -> Option<&'static str> {
    for (mark, name) in OPERATIONS {
        let is_there = match mark.ends_with("_HEAD") {
            true => scratch.git.find(mark, "commit").await.is_some(),
            false => scratch.git_dir.join(mark).exists(),
        };
        if is_there {
            return Some(name);
        }
    }
    scratch.has_conflicts.then_some("merge")
}

pub struct Plan {
    /// The repository's index, brought up to date with its files.
    pub scratch: Scratch,
    /// Trees.
    pub base: String,
    pub ours: String,
    pub merged: String,
    pub changes: Vec<Difference>,
    /// Files in which the repository has changed what was applied, or the lines next to it, perhaps by undoing it.
    pub edited: Vec<String>,
    /// Why it cannot be done, and for which paths.
    pub obstacle: Option<(&'static str, Vec<String>)>,
}

impl Plan {
    pub async fn of(repository: &Repository, record: &Record, work: &Work) -> Result<Self> {
        let (git, top) = (&repository.git, repository.top());
        let scratch = Scratch::of(git, top).await?;
        if let Some(operation) = unfinished_operation(&scratch).await {
            let problem =
                format!("the repository is in the middle of a {operation}; finish or abort that first");
            return Err(Error::new(ErrorCode::Conflict, problem));
        }
        let applied = applied_upon(git, record, &work.base).await?;
        scratch.git.bytes(&["add", "--update"]).await?;
        // Of the untracked files, which may be many and large, only those that the work has too.
        for tree in applied.iter().chain([&work.tree]) {
            let theirs = differences(git, &work.base, tree).await?;
            let here = theirs
                .iter()
                .map(|difference| &*difference.path)
                .filter(|path| is_file_within(top, path_of(path)));
            scratch.git.feed(&["update-index", "--add", "--replace", "-z", "--stdin"], &joined(here)).await?;
        }
        let ours = scratch.tree().await?;
        let (base, edited) = match &applied {
            Some(applied) => what_is_left_of(git, applied, &work.base, &ours).await?,
            None => (work.base.clone(), Vec::new()),
        };
        let (merged, conflicts) = merge(git, &base, &ours, &work.tree).await?;
        let changes = differences(git, &ours, &merged).await?;
        let those =
            |is_meant: &dyn Fn(&Difference) -> bool| names(changes.iter().filter(|change| is_meant(change)));
        let obstacles = [
            (
                "had lost its .git, and may be half deleted; use `git restore` or `git rm` there on",
                work.missing.clone(),
            ),
            ("conflicts with the repository in", conflicts),
            (
                "has changed a submodule, which only a merge of its branch can carry over",
                those(&|change| change.is_submodule),
            ),
            ("holds a repository of its own, whose files git cannot carry over", work.nested.clone()),
            ("would overwrite untracked or ignored files at", overwritten_by(&changes, top)),
            (
                "changes files that the repository's sparse checkout leaves out",
                those(&|change| scratch.left_out.contains(&change.path)),
            ),
        ];
        let obstacle = obstacles.into_iter().find(|(_, paths)| !paths.is_empty());
        Ok(Self { scratch, base, ours, merged, changes, edited, obstacle })
    }

    pub fn check(&self, name: &str) -> Result<()> {
        self.obstacle.as_ref().map_or(Ok(()), |(problem, paths)| {
            let refusal = format!("nothing was applied, because `{name}` {problem}: {}", listed(paths));
            Err(Error::new(ErrorCode::Conflict, refusal))
        })
    }
}

/// What has been applied, as a tree that differs by just that from `base`, which a rebase may have moved since.
async fn applied_upon(git: &Git, record: &Record, base: &str) -> Result<Option<String>> {
    let Some(applied) = &record.applied else { return Ok(None) };
    // Git deletes in time what no branch leads to.
    let (Some(tree), Some(old_base)) =
        (git.find(&applied.tree, "tree").await, git.find(&applied.base, "commit").await)
    else {
        return Ok(None);
    };
    if old_base == base {
        return Ok(Some(tree));
    }
    let (moved, conflicts) = merge(git, &old_base, base, &tree).await?;
    Ok(conflicts.is_empty().then_some(moved))
}

/// What was applied before is the base from which more work is merged, except in files where it has been undone.
async fn what_is_left_of(git: &Git, applied: &str, base: &str, ours: &str) -> Result<(String, Vec<String>)> {
    let (again, edited) = merge(git, base, ours, applied).await?;
    let lacking = BTreeSet::from_iter(names(&differences(git, ours, &again).await?));
    let mut undone = differences(git, base, applied).await?;
    undone.retain(|difference| {
        lacking.contains(&shown(&difference.path)) && !edited.contains(&shown(&difference.path))
    });
    Ok((without(git, applied, &undone).await?, edited))
}
