//! What has been done in a worktree.

use hotplate_git::{fields, shown};
use hotplate_sdk::prelude::*;

use crate::record::Record;
use crate::repository::Repository;
use crate::scratch::Scratch;

pub struct Work {
    pub scratch: Scratch,
    /// The commit that it is measured from.
    pub base: String,
    /// Its files as they are now, less the ignored ones.
    pub tree: String,
    /// Its own index, unless that has conflicts.
    pub staged: Option<String>,
    /// Repositories that have been made inside it, whose files are in no tree of this one.
    pub nested: Vec<String>,
    /// Files that may have gone by accident, along with its `.git`.
    pub missing: Vec<String>,
}

impl Work {
    pub async fn of(repository: &Repository, record: &Record) -> Result<Self> {
        repository.check_whole(record)?;
        let scratch = Scratch::of(&repository.git_in(record)?, record.worktree.path.as_ref()).await?;
        let staged = scratch.tree().await.ok();
        let missing = match record.was_repaired {
            true => fields(&scratch.git.bytes(&["ls-files", "-z", "--deleted"]).await?).map(shown).collect(),
            false => Vec::new(),
        };
        let untracked = scratch.git.bytes(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        let nested: Vec<String> =
            fields(&untracked).filter_map(|path| path.strip_suffix(b"/")).map(shown).collect();
        let exclusions: Vec<String> = nested.iter().map(|path| format!(":(exclude,literal){path}")).collect();
        let adding = ["add", "--all", "--"].into_iter().chain(exclusions.iter().map(String::as_str));
        scratch.git.bytes(&Vec::from_iter(adding)).await?;
        let (tree, mut base) = (scratch.tree().await?, record.worktree.base.clone());
        // Commits that it shares with the repository by now, through a merge or a rebase either way, are not its work.
        if let Some(head) = scratch.git.find("HEAD", "commit").await
            && let Ok(shared) = repository.git.line(&["merge-base", "HEAD", &head]).await
            && shared != base
            && !repository.git.is_ancestor(&shared, &base).await
        {
            base = shared;
        }
        Ok(Self { scratch, base, tree, staged, nested, missing })
    }
}
