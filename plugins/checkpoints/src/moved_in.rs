//! Files that a turn only seems to have made. It moved or uncovered them, and no checkpoint has them where they were.

use std::time::{Duration, SystemTime};

use hotplate_git::{fields, path_of, shown};
use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::Omission;

use crate::notes::spelt;
use crate::steps::Step;
use crate::vault::Vault;

/// The clock that dates files runs up to a tick behind.
const CLOCK_LAG: Duration = Duration::from_millis(25);

/// Marks them as left out before their step, so that an undo spares them. Returns their names.
pub async fn spare(vault: &Vault, steps: &mut [Step]) -> Result<Vec<String>> {
    let mut spared = Vec::new();
    for Step { before, after, began } in steps {
        let began = SystemTime::UNIX_EPOCH + Duration::from_millis(*began);
        let is_older = |path: &[u8]| {
            let file = vault.directory.join(path_of(path)).symlink_metadata();
            // Not every file system records a birth. A move keeps the time of the last write too.
            let born = file.and_then(|file| file.created().or_else(|_| file.modified()));
            born.is_ok_and(|born| born + CLOCK_LAG < began)
        };
        // One that was renamed from a recorded file is not among these.
        let asking =
            ["diff-tree", "-r", "-z", "--name-only", "-C", "--diff-filter=A", &before.tree, &after.tree];
        for path in fields(&vault.git.bytes(&asking).await?) {
            if !before.notes.leaves_out(path) && is_older(path) {
                before.notes.left_out.insert(spelt(path), Omission::Unreadable);
                spared.push(shown(path));
            }
        }
    }
    Ok(spared)
}
