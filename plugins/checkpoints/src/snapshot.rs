//! Recording a directory as it is now.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

use hotplate_git::{fields, is_file_within, joined, path_of};
use hotplate_protocol::checkpoint::Omission;
use hotplate_sdk::prelude::*;

use crate::notes::{Checkpoint, MODES_FILE, Notes, RECENT_FILE, spelt};
use crate::vault::Vault;

/// Files are added so many at a time, so that a first checkpoint that runs out of time leaves less for the next.
const BATCH: usize = 20_000;
/// From here on they go into one pack, which is much faster than a file for each.
const MANY: usize = 100;

pub struct LargestFile(pub u64);

/// The permissions that git gives an executable file. One that is not has them without the `x`.
pub fn usual_mode(vault: &Vault) -> Result<u32> {
    let probe = vault.path.join("umask");
    let _ = fs::remove_dir(&probe);
    fs::create_dir(&probe)?;
    let mode = probe.metadata()?.permissions().mode() & 0o777;
    Ok(fs::remove_dir(probe).map(|()| mode)?)
}

/// `usual`, with the `x` only if `mode` has it for the owner.
pub fn as_git_gives(usual: u32, mode: u32) -> u32 {
    if mode & 0o100 == 0 { usual & 0o666 } else { usual }
}

#[derive(Default)]
struct Sorted {
    notes: Notes,
    to_add: Vec<Vec<u8>>,
    to_remove: Vec<Vec<u8>>,
    recent: Vec<Vec<u8>>,
}

impl Sorted {
    /// `path` may have changed, or is new.
    fn take(&mut self, top: &Path, path: &[u8], largest: u64, usual: u32) {
        let (file, name) = (top.join(path_of(path)), spelt(path));
        self.notes.modes.remove(&name);
        let omission = match file.symlink_metadata().ok().filter(|_| is_file_within(top, path_of(path))) {
            Some(found) if found.is_symlink() => return self.to_add.push(path.to_vec()),
            Some(found) if found.is_file() && found.len() > largest => Some(Omission::Large),
            Some(found) if found.is_file() && File::open(&file).is_ok() => {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
                self.recent.extend((found.ctime().unsigned_abs() + 1 >= now).then(|| path.to_vec()));
                let mode = found.permissions().mode() & 0o7777;
                self.notes.modes.extend((mode != as_git_gives(usual, mode)).then_some((name, mode)));
                return self.to_add.push(path.to_vec());
            }
            Some(_) => Some(Omission::Unreadable),
            None if file
                .symlink_metadata()
                .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied) =>
            {
                Some(Omission::Unreadable)
            }
            None => None,
        };
        self.notes.left_out.extend(omission.map(|omission| (name, omission)));
        self.to_remove.push(path.to_vec());
    }
}

/// Stops recording the files that have become ignored. Only before a turn: one that hides a file can still be undone.
pub async fn forget_ignored(vault: &Vault) {
    let listing = vault.git.bytes(&["ls-files", "-z", "--cached", "--exclude-standard", "--ignored"]).await;
    if listing.is_ok_and(|ignored| !ignored.is_empty()) {
        // Without it, the next checkpoint starts from an empty index.
        let _ = fs::remove_file(vault.path.join(MODES_FILE));
    }
}

pub async fn take(context: &Context, vault: &Vault) -> Result<Checkpoint> {
    let git = &vault.git;
    let listing = async || {
        tokio::try_join!(
            // Not `status`, which would pass over a file of which only the mode has changed.
            git.bytes(&["diff-files", "-z", "--name-only"]),
            git.bytes(&["ls-files", "-z", "--others", "--exclude-standard"]),
            git.bytes(&["ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory"]),
        )
    };
    let modes_file = vault.path.join(MODES_FILE);
    let known = fs::read(&modes_file).ok().and_then(|modes| serde_json::from_slice(&modes).ok());
    let recent_file = vault.path.join(RECENT_FILE);
    let (modes, recent, (touched, new, ignored)) = match (known, listing().await) {
        (Some(modes), Ok(listed)) => (modes, fs::read(&recent_file).unwrap_or_default(), listed),
        // The index and the modes only save work, so if either is damaged both are made again.
        _ => {
            let _ = fs::remove_file(vault.git_file("index"));
            (Default::default(), Vec::new(), listing().await?)
        }
    };
    let (top, &LargestFile(largest), usual) = (vault.directory.clone(), context.state()?, usual_mode(vault)?);
    let sorting = move || {
        let mut sorted = Sorted { notes: Notes { modes, ..Notes::default() }, ..Sorted::default() };
        for path in BTreeSet::from_iter([&touched, &new, &recent].into_iter().flat_map(|list| fields(list))) {
            match path.ends_with(b"/") {
                true => drop(sorted.notes.left_out.insert(spelt(path), Omission::Repository)),
                false => sorted.take(&top, path, largest, usual),
            }
        }
        // Git also names a directory that is not ignored itself, if all that is in it is.
        let ignored: BTreeSet<_> = fields(&ignored).map(spelt).collect();
        let holds_others = |path: &String| {
            path.ends_with('/')
                && ignored.range(format!("{path}\0")..).next().is_some_and(|next| next.starts_with(path))
        };
        sorted.notes.left_out.extend(
            ignored.iter().filter(|path| !holds_others(path)).map(|path| (path.clone(), Omission::Ignored)),
        );
        sorted
    };
    let Sorted { notes, to_add, to_remove, recent } = tokio::task::spawn_blocking(sorting).await?;

    fs::write(recent_file, joined(recent.iter().map(Vec::as_slice)))?;
    fs::write(modes_file, serde_json::to_vec(&notes.modes)?)?;
    if !to_remove.is_empty() {
        git.feed(
            &["update-index", "--force-remove", "-z", "--stdin"],
            &joined(to_remove.iter().map(Vec::as_slice)),
        )
        .await?;
    }
    for batch in to_add.chunks(BATCH) {
        let git = git.with(&[], if batch.len() >= MANY { &["-c", "core.bigFileThreshold=0"] } else { &[] });
        git.feed(
            &["update-index", "--add", "--remove", "--replace", "-z", "--stdin"],
            &joined(batch.iter().map(Vec::as_slice)),
        )
        .await?;
    }
    let tree = git.line(&["write-tree", "--missing-ok"]).await?;
    let commit = git.feed(&["commit-tree", &tree], &serde_json::to_vec(&notes)?).await?;
    Ok(Checkpoint { commit: String::from_utf8(commit)?.trim_end().to_owned(), tree, notes })
}
