//! Making an apply all or nothing. A worktree's record names a journal before any file is written, and no longer does once
//! the apply is stored. So a journal that is still named is of an apply that failed or was interrupted.

use std::fs;
use std::path::PathBuf;

use hotplate_git::{Journal, Lock, listed};
use hotplate_sdk::prelude::*;

use crate::record::{self, Record};
use crate::repository::Repository;

/// Among this plugin's files, where nothing that works in a repository can forge one.
fn directory(context: &Context) -> Result<PathBuf> {
    Ok(context.own_directory()?.join("applying"))
}

/// Its lock also keeps a backup from copying an apply that is under way.
async fn open(repository: &Repository, name: &str) -> Result<Journal> {
    let path = directory(&repository.context)?.join(name);
    fs::create_dir_all(&path)?;
    Ok(Journal::at(path.join("journal"), repository.top(), &Lock::on(&path.join("lock")).await?))
}

pub async fn begin(repository: &Repository, record: &mut Record) -> Result<Journal> {
    let name = uuid::Uuid::new_v4().to_string();
    record.applying = Some(name.clone());
    record.save(&repository.context, None).await?;
    open(repository, &name).await
}

/// Takes back the repository's unfinished applies, and deletes the journals that are done with. The caller has its lock.
pub async fn settle(repository: &Repository) -> Result<()> {
    let context = &repository.context;
    for mut record in record::stored(context, Some(context.caller().directory_str())).await? {
        let Some(journal) = record.applying.take() else { continue };
        let name = &record.worktree.name;
        let edited = open(repository, &journal).await?.take_back().await.map_err(|error| {
            let problem = format!("`{name}` is partly applied, and that cannot be taken back: {error}");
            Error::failed(format_args!("{problem}; each worktree command tries again"))
        })?;
        if !edited.is_empty() {
            warn!(
                "an unfinished apply of `{name}` is taken back, but for what has changed since: {}",
                listed(&edited)
            );
        }
        record.save(context, None).await?;
    }
    // Listed before the records are read, since a journal is made only once its record names it.
    let Ok(journals) = directory(context).map(|directory| directory.read_dir()) else { return Ok(()) };
    let journals = Vec::from_iter(journals.into_iter().flatten().flatten());
    let records = if journals.is_empty() { Vec::new() } else { record::stored(context, None).await? };
    for journal in journals {
        if records.iter().all(|record| record.applying.as_deref() != journal.file_name().to_str()) {
            // Another repository's command may be deleting it too.
            let _ = tokio::task::spawn_blocking(move || fs::remove_dir_all(journal.path())).await;
        }
    }
    Ok(())
}
