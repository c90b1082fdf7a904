//! What the rules may learn of the file system.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    File,
    Directory,
    Other,
}

/// Each answer is empty where there is no such file, or it cannot be read.
pub trait Files: Sync {
    /// Symlinks are followed.
    fn kind(&self, path: &Path) -> Option<FileKind>;

    fn link_target(&self, path: &Path) -> Option<PathBuf>;

    fn entries(&self, directory: &Path) -> Vec<PathBuf>;

    /// Only of a plain file of up to `limit` bytes.
    fn text(&self, path: &Path, limit: u64) -> Option<String>;
}

/// Paths with their contents: `-> target` for a symlink. A directory is whatever has something below it.
#[cfg(test)]
pub struct Listed(pub &'static [(&'static str, &'static str)]);

#[cfg(test)]
impl Files for Listed {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        let (found, _) = self.0.iter().find(|(known, _)| Path::new(known).starts_with(path))?;
        Some(if path == *found { FileKind::File } else { FileKind::Directory })
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        Some(self.text(path, u64::MAX)?.strip_prefix("-> ")?.into())
    }

    fn entries(&self, directory: &Path) -> Vec<PathBuf> {
        let paths = self.0.iter().flat_map(|(known, _)| Path::new(known).ancestors());
        paths.filter(|path| path.parent() == Some(directory)).map(Into::into).collect()
    }

    fn text(&self, path: &Path, _: u64) -> Option<String> {
        self.0.iter().find(|(known, _)| path == *known).map(|(_, text)| (*text).to_owned())
    }
}
