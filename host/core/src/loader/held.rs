//! A hidden copy of a build, which cannot change while it is checked, and sending one to another machine.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::script::{Entry, is_script};
use super::tree::Tree;
use crate::config::create_private_dir;

/// A host skips hidden folders.
pub const HOLDER: &str = ".adding-";

/// No build takes this long to be tried.
const ABANDONED_AGE: Duration = Duration::from_secs(24 * 3600);

/// Dropping it removes it.
pub struct Held {
    pub holder: TempDir,
    pub path: PathBuf,
}

/// Removes the copies of processes that were killed.
fn remove_abandoned(directory: &Path) {
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry.file_name().to_string_lossy().starts_with(HOLDER)
            && age().is_some_and(|age| age > ABANDONED_AGE)
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

fn holder_in(directory: &Path) -> io::Result<TempDir> {
    create_private_dir(directory)?;
    remove_abandoned(directory);
    let holder = tempfile::Builder::new().prefix(HOLDER).tempdir_in(directory)?;
    fs::set_permissions(&holder, std::os::unix::fs::PermissionsExt::from_mode(0o700)).map(|()| holder)
}

/// A file's name tells its language, and a folder's nothing.
fn name_of(build: &Path) -> &Path {
    Path::new(build.file_name().filter(|_| !build.is_dir()).unwrap_or("folder".as_ref()))
}

fn tree_of(build: &Path) -> io::Result<Tree> {
    if build.is_dir() {
        Entry::of(build).map_err(io::Error::other)?;
    }
    Tree::read(build).map_err(io::Error::other)
}

impl Held {
    pub fn copy_of(build: &Path, directory: &Path) -> io::Result<Self> {
        let (tree, holder) = (tree_of(build)?, holder_in(directory)?);
        let path = holder.path().join(name_of(build));
        tree.copy(&path).map(|_| Self { holder, path })
    }

    /// Of what [`pack`] has made.
    pub fn unpacked(bytes: &[u8], directory: &Path) -> io::Result<Self> {
        let loose = holder_in(directory)?;
        if bytes.get(257..262) == Some(b"ustar") {
            tar::Archive::new(bytes).unpack(&loose)?;
        } else {
            fs::write(loose.path().join("library"), bytes)?;
        }
        match &loose.path().read_dir()?.collect::<io::Result<Vec<_>>>()?[..] {
            [build] => Self::copy_of(&build.path(), directory),
            _ => Err(io::Error::other("an archive must hold one script, or one folder")),
        }
    }
}

/// A library's bytes, or a tar archive of a script.
pub fn pack(build: &Path) -> io::Result<Vec<u8>> {
    if is_script(build) { tree_of(build)?.archive(name_of(build)) } else { fs::read(build) }
}
