//! Telling that a build has changed, without reading its content.

use std::path::Path;
use std::time::Duration;

use super::settling::DELETION_DELAY;
use super::tree::Tree;
use super::trust;

/// How long a folder must stay as it is before it counts as written.
const FOLDER_DELAY: Duration = Duration::from_millis(500);

/// Changes whenever a build's content may have. First is when it was written, and last whether others could replace it.
pub type Stamp = (((i64, i64), u64), bool);

/// What a build looks like from outside.
#[derive(Clone, Copy, PartialEq)]
pub struct Look {
    pub stamp: Stamp,
    file_count: usize,
}

impl Look {
    pub fn at(path: &Path) -> Self {
        // Why it cannot be read is found out by staging it.
        let tree = Tree::read(path);
        let content = tree.as_ref().map(Tree::stamp).unwrap_or_default();
        let is_open = trust::open_to_others(path).is_some();
        Self { stamp: (content, is_open), file_count: tree.map_or(0, |tree| tree.file_count()) }
    }

    /// How long a folder that looks like this needs to settle. A file that it has lost may be about to come back.
    pub fn folder_delay(self, earlier: Option<Self>) -> Duration {
        let has_lost_files = earlier.is_some_and(|earlier| self.file_count < earlier.file_count);
        if has_lost_files { DELETION_DELAY } else { FOLDER_DELAY }
    }
}
