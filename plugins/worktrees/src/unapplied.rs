//! A worktree's changes that the repository has no copy of.

use std::collections::HashSet;
use std::path::Path;

use hotplate_git::{differences, fields, merge, names, own_names, path_of, shown};
use hotplate_sdk::prelude::*;

use crate::plan::Plan;
use crate::record::Record;
use crate::repository::Repository;
use crate::work::Work;

/// Each kind, in words that follow the worktree's name, and its paths.
pub async fn all(
    repository: &Repository,
    record: &Record,
    work: &Work,
) -> Result<[(&'static str, Vec<String>); 4]> {
    let (unapplied, edited) = unapplied(repository, record, work).await?;
    Ok([
        ("has work that the repository lacks", unapplied),
        ("has work that was applied, but has been edited or undone since", edited),
        ("has changes that are only in its index", only_staged(work).await?),
        ("may have work inside a submodule", used_submodules(record, work).await?),
    ])
}

async fn unapplied(
    repository: &Repository,
    record: &Record,
    work: &Work,
) -> Result<(Vec<String>, Vec<String>)> {
    let git = &repository.git;
    let changed = differences(git, &work.base, &work.tree).await?;
    if changed.is_empty() {
        return Ok((work.nested.clone(), Vec::new()));
    }
    let plan = Plan::of(repository, record, work).await?;
    // A file that the repository has committed is safe, whatever has become of it since.
    let history =
        git.line(&["rev-list", "--objects", "--no-object-names", "HEAD", &format!("^{}", work.base)]).await?;
    let history: HashSet<&str> = history.lines().collect();
    let committed: HashSet<String> =
        names(changed.iter().filter(|change| history.contains(&*change.after))).into_iter().collect();
    let at_risk =
        |paths: Vec<String>| paths.into_iter().filter(|path| !committed.contains(path)).collect::<Vec<_>>();
    let mut lacking = names(&plan.changes);
    lacking.extend(plan.obstacle.into_iter().flat_map(|(_, paths)| paths).chain(work.nested.clone()));
    Ok((at_risk(own_names(lacking)), at_risk(plan.edited)))
}

/// Where the files have other changes to the same lines, those have taken the staged ones' place.
async fn only_staged(work: &Work) -> Result<Vec<String>> {
    let (git, Some(staged)) = (&work.scratch.git, &work.staged) else { return Ok(Vec::new()) };
    let (merged, superseded) = merge(git, "HEAD", &work.tree, staged).await?;
    let mut lacking = differences(git, &work.tree, &merged).await?;
    lacking.retain(|difference| difference.is_added || !superseded.contains(&shown(&difference.path)));
    Ok(own_names(names(&lacking)))
}

/// A submodule's commits and stashes are kept with the worktree, so git itself never removes one of these either.
async fn used_submodules(record: &Record, work: &Work) -> Result<Vec<String>> {
    let entries = work.scratch.git.bytes(&["ls-files", "-z", "--format=%(objectmode) %(path)"]).await?;
    let has_files = |path: &&[u8]| {
        Path::new(&record.worktree.path)
            .join(path_of(path))
            .read_dir()
            .is_ok_and(|mut all| all.next().is_some())
    };
    let checked_out: Vec<_> = fields(&entries)
        .filter_map(|entry| entry.strip_prefix(b"160000 "))
        .filter(has_files)
        .map(shown)
        .collect();
    let cloned = work.scratch.git_dir.join("modules").read_dir().into_iter().flatten().flatten();
    Ok(if checked_out.is_empty() {
        cloned.map(|entry| entry.file_name().display().to_string()).collect()
    } else {
        checked_out
    })
}
