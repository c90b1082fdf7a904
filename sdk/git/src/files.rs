//! The files that a merge would write.

use std::collections::BTreeSet;
use std::path::Path;

use crate::run::path_of;
use crate::trees::{Difference, names};

/// Whether the way from `top` to `path` is all directories, and no symlink.
pub fn has_real_parents(top: &Path, path: &Path) -> bool {
    let mut parents = path.ancestors().skip(1);
    parents.all(|above| top.join(above).symlink_metadata().is_ok_and(|found| found.is_dir()))
}

pub fn is_file_within(top: &Path, path: &Path) -> bool {
    top.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir()) && has_real_parents(top, path)
}

/// Whether adding a file would destroy one that the merge does not know of. Git spares untracked files, but not
/// ignored ones.
fn is_blocked(top: &Path, path: &Path, deleted: &BTreeSet<&Path>) -> bool {
    if path.ancestors().any(|above| is_file_within(top, above)) {
        return !path.ancestors().any(|above| deleted.contains(above));
    }
    let mut below = top.join(path).read_dir().into_iter().flatten().flatten();
    below.any(|entry| is_blocked(top, &path.join(entry.file_name()), deleted))
}

/// The paths at which `changes` would destroy a file below `top` that is in neither of their trees.
pub fn overwritten_by(changes: &[Difference], top: &Path) -> Vec<String> {
    let deleted =
        changes.iter().filter(|change| change.is_deleted).map(|change| path_of(&change.path)).collect();
    names(changes.iter().filter(|change| change.is_added && is_blocked(top, path_of(&change.path), &deleted)))
}
