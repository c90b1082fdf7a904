//! Bringing the records and the worktrees back in line after something else has deleted, broken or moved them.

use std::fs;
use std::path::Path;

use hotplate_sdk::prelude::*;

use crate::record::{self, Record};
use crate::remove::{Commits, dismantle};
use crate::repository::Repository;
use crate::{journals, trash};

async fn records_of(repository: &Repository) -> Result<Vec<Record>> {
    record::stored(&repository.context, Some(repository.context.caller().directory_str())).await
}

/// The repository's worktrees. The lock is taken only if there is something to repair, so that reading never waits for a checkout.
pub async fn standing(repository: &Repository) -> Result<Vec<Record>> {
    let records = records_of(repository).await?;
    let is_sound = |record: &Record| {
        record.applying.is_none()
            && !repository.has_lost(record)
            && missing_link(repository, record).is_none()
    };
    if !records.iter().all(is_sound) || !moved_here(repository, &records).await?.is_empty() {
        let _lock = repository.lock().await?;
        return repair(repository).await;
    }
    if !records.is_empty() {
        repository.prepare_container()?;
    }
    Ok(records)
}

/// Returns the repository's worktrees that are still there. The caller has the lock.
pub async fn repair(repository: &Repository) -> Result<Vec<Record>> {
    for old in moved_here(repository, &records_of(repository).await?).await? {
        let path = repository.path_for(&old.worktree.name);
        repository.git.ask(&["worktree", "repair", "--", &path]).await?;
        old.move_to(&repository.context, path).await?;
    }
    journals::settle(repository).await?;
    let (gone, mut standing): (Vec<_>, Vec<_>) =
        records_of(repository).await?.into_iter().partition(|record| repository.has_lost(record));
    for record in &gone {
        dismantle(repository, record, Commits::Keep).await?;
    }
    if !standing.is_empty() {
        repository.prepare_container()?;
    }
    for record in &mut standing {
        if let Some(link) = missing_link(repository, record) {
            record.was_repaired = true;
            record.save(&repository.context, None).await?;
            let file = Path::new(&record.worktree.path).join(".git");
            let _ = fs::remove_file(&file);
            // Until this works, the container keeps git from the repository's own checkout.
            let _ = fs::File::create_new(file)
                .and_then(|mut file| std::io::Write::write_all(&mut file, link.as_bytes()));
        }
    }
    trash::empty(repository).await;
    Ok(standing)
}

/// What the worktree's `.git` should say, if that has gone or leads elsewhere. A directory there may hold work.
fn missing_link(repository: &Repository, record: &Record) -> Option<String> {
    let (top, git_dir) =
        (Path::new(&record.worktree.path), repository.git_dir_of(record).ok()?.canonicalize().ok()?);
    top.symlink_metadata().ok().filter(fs::Metadata::is_dir)?;
    let leads_there = |link: String| {
        link.strip_prefix("gitdir: ")
            .is_some_and(|to| top.join(to.trim_end()).canonicalize().is_ok_and(|to| to == git_dir))
    };
    let is_sound = top.join(".git").symlink_metadata().is_ok_and(|found| {
        found.is_dir() || (found.is_file() && fs::read_to_string(top.join(".git")).is_ok_and(leads_there))
    });
    (!is_sound).then(|| format!("gitdir: {}\n", git_dir.display()))
}

/// The records of worktrees that have come here with their repository.
async fn moved_here(repository: &Repository, known: &[Record]) -> Result<Vec<Record>> {
    let names =
        repository.container().read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut strays: Vec<String> = names.filter_map(|name| name.into_string().ok()).collect();
    strays.retain(|name| !name.starts_with('.') && known.iter().all(|record| record.worktree.name != *name));
    let mut moved = Vec::new();
    if strays.is_empty() {
        return Ok(moved);
    }
    let mut all = record::stored(&repository.context, None).await?;
    all.sort_by_key(|record| std::cmp::Reverse(record.worktree.created_at));
    for record in all {
        let old = &record.worktree;
        if strays.contains(&old.name)
            && !Path::new(&old.path).exists()
            && [&old.path, &repository.path_for(&old.name)]
                .iter()
                .any(|path| repository.git_dir_at(path.as_ref()).is_ok())
            && repository.git.find(&old.base, "commit").await.is_some()
        {
            strays.retain(|name| *name != old.name);
            moved.push(record);
        }
    }
    Ok(moved)
}
