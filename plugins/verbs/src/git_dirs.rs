//! Letting a sandboxed process commit in a linked worktree.

use std::path::{Path, PathBuf};

/// What a commit changes in the repository of a linked worktree. Not its hooks or its configuration.
const SHARED_WITH_WORKTREES: [&str; 5] = ["objects", "refs", "logs", "reftable", "lfs"];

/// What git writes outside the linked worktree that `directory` is in. An earlier turn could have written its `.git`, so
/// that counts only if the repository points back.
pub fn git_dirs_of(directory: &Path) -> Option<Vec<PathBuf>> {
    let followed = |file: &Path, lead: &str| {
        // Reading a pipe would wait for ever.
        file.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= 8192)?;
        let line = std::fs::read_to_string(file).ok()?;
        file.parent()?.join(line.strip_prefix(lead)?.trim_end()).canonicalize().ok()
    };
    let pointer = directory.ancestors().map(|top| top.join(".git")).find(|pointer| pointer.exists())?;
    let own =
        followed(&pointer, "gitdir: ").filter(|own| followed(&own.join("gitdir"), "") == Some(pointer))?;
    let common = own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    let is_plain = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let shared = SHARED_WITH_WORKTREES.iter().map(|name| common.join(name)).filter(is_plain);
    common.join("HEAD").is_file().then(|| shared.chain([own.clone()]).collect())
}
