//! Recording a directory as it is now.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

use hotplate_git::{Git, fields, joined};
use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::Omission;

use crate::adding::{self, Addition};
use crate::looking::{Found, look_at};
use crate::notes::{Checkpoint, MODES_FILE, Modes, Notes, RECENT_FILE, spelt};
use crate::vault::Vault;

const CACHED_BUT_IGNORED: [&str; 5] = ["ls-files", "-z", "--cached", "--exclude-standard", "--ignored"];

pub struct LargestFile(pub u64);

/// What becomes of recorded files that are ignored by now.
pub enum Ignored {
    /// A turn that hides a file can still be undone.
    Keep,
    /// Only before a turn.
    Forget,
}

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

/// Has the next checkpoint look at these files, even if git sees no change or ignores them.
pub fn look_again_at<'a>(vault: &Vault, paths: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
    let mut recent = File::options().append(true).create(true).open(vault.path.join(RECENT_FILE))?;
    Ok(recent.write_all(&joined(paths))?)
}

/// Each is paths, as git lists them with `-z`.
struct Listings {
    touched: Vec<u8>,
    new: Vec<u8>,
    /// Not recorded, and ignored.
    ignored: Vec<u8>,
    /// Recorded, and to be so no longer.
    forgotten: Vec<u8>,
}

impl Listings {
    async fn of(git: &Git, ignored: &Ignored) -> Result<Self> {
        let forgotten = async {
            match ignored {
                Ignored::Forget => git.bytes(&CACHED_BUT_IGNORED).await,
                Ignored::Keep => Ok(Vec::new()),
            }
        };
        let (touched, new, ignored, forgotten) = tokio::try_join!(
            // Not `status`, which would pass over a file of which only the mode has changed.
            git.bytes(&["diff-files", "-z", "--name-only"]),
            git.bytes(&["ls-files", "-z", "--others", "--exclude-standard"]),
            git.bytes(&["ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory"]),
            forgotten,
        )?;
        Ok(Self { touched, new, ignored, forgotten })
    }
}

/// Git ignores only untracked files. None if the directory is in no repository.
async fn tracked_though_ignored(context: &Context, top: &Path) -> Vec<u8> {
    let users_git = Git::new(context).with(&[], &["-C", &top.to_string_lossy()]);
    users_git.bytes(&CACHED_BUT_IGNORED).await.unwrap_or_default()
}

#[derive(Default)]
struct Sorted {
    notes: Notes,
    new: Vec<Addition>,
    changed: Vec<Addition>,
    to_remove: Vec<Vec<u8>>,
    recent: Vec<Vec<u8>>,
    /// In seconds since 1970.
    began: u64,
}

impl Sorted {
    /// `path` may have changed, or is new. Returns its size if it is to be added.
    fn examine(&mut self, path: &[u8], found: Found, largest: u64, usual: u32) -> Option<u64> {
        let name = spelt(path);
        self.notes.modes.remove(&name);
        let omission = match found {
            Found::Symlink => return Some(0),
            Found::File { metadata, .. } if metadata.len() > largest => Some(Omission::Large),
            Found::File { metadata, is_readable: true } => {
                self.recent
                    .extend((metadata.ctime().unsigned_abs() + 1 >= self.began).then(|| path.to_vec()));
                let mode = metadata.permissions().mode() & 0o7777;
                self.notes.modes.extend((mode != as_git_gives(usual, mode)).then_some((name, mode)));
                return Some(metadata.len());
            }
            Found::File { .. } | Found::Unreadable => Some(Omission::Unreadable),
            Found::Nothing => None,
        };
        self.notes.left_out.extend(omission.map(|omission| (name, omission)));
        self.to_remove.push(path.to_vec());
        None
    }

    fn note_ignored(&mut self, listing: &[u8]) {
        // Git also names a directory that is not ignored itself, if all that is in it is.
        let ignored: BTreeSet<_> = fields(listing).map(spelt).collect();
        let holds_others = |path: &String| {
            path.ends_with('/')
                && ignored.range(format!("{path}\0")..).next().is_some_and(|next| next.starts_with(path))
        };
        let Notes { left_out, tracked, .. } = &mut self.notes;
        let ignored = ignored.iter().filter(|path| !holds_others(path) && !tracked.contains(*path));
        left_out.extend(ignored.map(|path| (path.clone(), Omission::Ignored)));
    }
}

pub async fn take(context: &Context, vault: &Vault, ignored: Ignored) -> Result<Checkpoint> {
    let (modes_file, recent_file) = (vault.path.join(MODES_FILE), vault.path.join(RECENT_FILE));
    let known = fs::read(&modes_file).ok().and_then(|modes| serde_json::from_slice(&modes).ok());
    // The index and the modes only save work, so if either is missing or damaged both are made again.
    let list_afresh = async || {
        let _ = fs::remove_file(vault.git_file("index"));
        Ok::<_, Error>((Modes::new(), Vec::new(), Listings::of(&vault.git, &ignored).await?))
    };
    let listing = async {
        let Some(modes) = known else { return list_afresh().await };
        match Listings::of(&vault.git, &ignored).await {
            Ok(listings) => Ok((modes, fs::read(&recent_file).unwrap_or_default(), listings)),
            Err(_) => list_afresh().await,
        }
    };
    let (listed, tracked) = tokio::join!(listing, tracked_though_ignored(context, &vault.directory));
    let (modes, recent, listings) = listed?;
    let (top, &LargestFile(largest), usual) = (vault.directory.clone(), context.state()?, usual_mode(vault)?);
    let sorting = move || {
        let notes = Notes { modes, tracked: fields(&tracked).map(spelt).collect(), ..Notes::default() };
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut sorted = Sorted { notes, began, ..Sorted::default() };
        let new = BTreeSet::from_iter(fields(&listings.new));
        let mut paths = BTreeSet::from_iter(
            [&listings.touched, &recent, &tracked].into_iter().flat_map(|list| fields(list)),
        );
        for path in fields(&listings.forgotten) {
            if sorted.notes.tracked.contains(&spelt(path)) {
                continue;
            }
            paths.remove(path);
            sorted.notes.modes.remove(&spelt(path));
            sorted.notes.left_out.insert(spelt(path), Omission::Ignored);
            sorted.to_remove.push(path.to_vec());
        }
        let paths = Vec::from_iter(paths.union(&new).copied());
        for (&path, found) in paths.iter().zip(look_at(&top, &paths)) {
            if path.ends_with(b"/") {
                sorted.notes.left_out.insert(spelt(path), Omission::Repository);
            } else if let Some(bytes) = sorted.examine(path, found, largest, usual) {
                let additions = if new.contains(path) { &mut sorted.new } else { &mut sorted.changed };
                additions.push(Addition { path: path.to_vec(), bytes });
            }
        }
        sorted.note_ignored(&listings.ignored);
        sorted
    };
    let Sorted { notes, new, changed, to_remove, recent, .. } = tokio::task::spawn_blocking(sorting).await?;

    fs::write(recent_file, joined(recent.iter().map(Vec::as_slice)))?;
    fs::write(modes_file, serde_json::to_vec(&notes.modes)?)?;
    let git = vault.index_writer();
    if !to_remove.is_empty() {
        let paths = joined(to_remove.iter().map(Vec::as_slice));
        git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &paths).await?;
    }
    adding::add(vault, new, changed).await?;
    Checkpoint::store(&vault.git, &git.line(&["write-tree", "--missing-ok"]).await?, notes).await
}
