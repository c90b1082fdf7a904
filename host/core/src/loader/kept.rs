//! The earlier builds of a plugin, which a rollback brings back.
//!
//! An add keeps what it replaces, in the plugin directory. A save has replaced it before anyone knows, so hosts keep a copy
//! of the last two builds that they have served, in the data directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use sha2::{Digest, Sha256};

use super::library::Library;
use super::tree::Tree;
use crate::config::{Settings, create_private_dir, real_path};
use crate::lock_file::hex;

/// In the data directory. It has a folder for each plugin directory, and in that one for each plugin.
pub const SERVED: &str = "served";
const MOST_SERVED: usize = 2;

pub fn previous_dir(directory: &Path, plugin: &str) -> PathBuf {
    directory.join(format!(".previous-{plugin}"))
}

fn all_served_dir(settings: &Settings, directory: &Path) -> PathBuf {
    let key = Sha256::digest(real_path(directory).as_os_str().as_encoded_bytes());
    settings.config.data_dir.join(SERVED).join(hex(&key[..8]))
}

pub fn served_dir(settings: &Settings, directory: &Path, plugin: &str) -> PathBuf {
    all_served_dir(settings, directory).join(plugin)
}

/// A folder that holds one build, and is named `NANOSECONDS-HASH`.
struct Served {
    since: SystemTime,
    hash: String,
    holder: PathBuf,
}

/// Oldest first.
fn served_in(directory: &Path) -> Vec<Served> {
    let read = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (time, hash) = name.split_once('-')?;
        let since = UNIX_EPOCH + Duration::from_nanos(time.parse().ok()?);
        Some(Served { since, hash: hash.to_owned(), holder: entry.path() })
    };
    let mut served = Vec::from_iter(directory.read_dir().into_iter().flatten().flatten().filter_map(read));
    served.sort_by_key(|one| one.since);
    served
}

/// The hash of the build of each plugin that a host last served from `directory`. Blocks.
pub fn last_served(settings: &Settings, directory: &Path) -> BTreeMap<String, String> {
    let latest = |entry: fs::DirEntry| {
        Some((entry.file_name().into_string().ok()?, served_in(&entry.path()).pop()?.hash))
    };
    all_served_dir(settings, directory)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(latest)
        .collect()
}

/// Notes that `library`, which is from `path`, is being served, and returns whether that is news. Blocks.
pub fn keep_served(directory: &Path, library: &Library, path: &Path) -> io::Result<bool> {
    let (served, hash) = (served_in(directory), hex(&library.hash));
    if served.last().is_some_and(|latest| latest.hash == hash) {
        return Ok(false);
    }
    create_private_dir(directory)?;
    let holder = tempfile::tempdir_in(directory)?;
    library.duplicate(&holder.path().join(path.file_name().unwrap_or_default()))?;
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    fs::rename(&holder, directory.join(format!("{now}-{hash}")))?;
    served
        .iter()
        .rev()
        .skip(MOST_SERVED - 1)
        .try_for_each(|old| fs::remove_dir_all(&old.holder))
        .map(|()| true)
}

/// The one that was in use last comes first. `present` is what the plugin directory has now.
pub fn kept_builds(
    settings: &Settings,
    directory: &Path,
    plugin: &str,
    present: Option<&Path>,
) -> Vec<PathBuf> {
    if plugin.contains(['/', '.']) {
        return Vec::new();
    }
    let (previous, served) =
        (previous_dir(directory, plugin), served_in(&served_dir(settings, directory, plugin)));
    let replaced_at = previous.metadata().and_then(|holder| holder.modified()).ok();
    let mut holders = Vec::from_iter(replaced_at.map(|time| (time, previous)));
    let ((seconds, nanoseconds), _) =
        present.and_then(|build| Tree::read(build).ok()).unwrap_or_default().stamp();
    let saved_at = UNIX_EPOCH + Duration::new(seconds.try_into().unwrap_or(0), nanoseconds as u32);
    // Each was in use until the next came, and the last until it was saved over.
    let in_use_at = |at: usize| served.get(at + 1).map_or(served[at].since.max(saved_at), |next| next.since);
    holders.extend(served.iter().enumerate().map(|(at, one)| (in_use_at(at), one.holder.clone())));
    holders.sort_by_key(|(time, _)| *time);
    holders
        .into_iter()
        .rev()
        .filter_map(|(_, holder)| Some(holder.read_dir().ok()?.next()?.ok()?.path()))
        .collect()
}
