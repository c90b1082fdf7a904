//! What the kernel can say of a path from its cache alone. This never waits for a file system, so the host's thread can
//! ask, and leave to another thread only what is not known here. It needs Linux 5.12.

use std::path::Path;

/// Changes whenever a file does: its inode, size and change time. `None` if it is not there.
pub type Stamp = Option<(u64, u64, i64, i64)>;

/// `path`, if that is known to be a directory and to need no resolving.
pub fn plain_directory(path: &Path) -> Option<&str> {
    // A relative path that is joined to a directory may be empty, and so leave a slash.
    let text =
        path.to_str().map(|text| text.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(text))?;
    let is_plain =
        text == "/" || text.strip_prefix('/')?.split('/').all(|part| !matches!(part, "" | "." | ".."));
    (is_plain && system::is_directory_without_symlinks(path)).then_some(text)
}

pub use system::stamp;

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags};
    use rustix::io::{Errno, Result};

    fn open(path: &Path, flags: OFlags, resolve: ResolveFlags) -> Result<OwnedFd> {
        rustix::fs::openat2(
            CWD,
            path,
            flags | OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
            resolve | ResolveFlags::CACHED,
        )
    }

    pub fn is_directory_without_symlinks(path: &Path) -> bool {
        open(path, OFlags::DIRECTORY, ResolveFlags::NO_SYMLINKS).is_ok()
    }

    /// `None` if it is not known.
    pub fn stamp(path: &Path) -> Option<super::Stamp> {
        let file = match open(path, OFlags::empty(), ResolveFlags::empty()) {
            Err(Errno::NOENT) => return Some(None),
            opened => opened.ok()?,
        };
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        let facts = rustix::fs::statx(file, c"", flags, StatxFlags::BASIC_STATS).ok()?;
        Some(Some((facts.stx_ino, facts.stx_size, facts.stx_ctime.tv_sec, facts.stx_ctime.tv_nsec.into())))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn is_directory_without_symlinks(_: &std::path::Path) -> bool {
        false
    }

    pub fn stamp(_: &std::path::Path) -> Option<super::Stamp> {
        None
    }
}

#[test]
fn what_needs_resolving_is_never_taken_as_plain() {
    let temporary = tempfile::tempdir().unwrap();
    let root = temporary.path().canonicalize().unwrap();
    std::fs::create_dir(root.join("real")).unwrap();
    std::fs::write(root.join("file"), "").unwrap();
    std::os::unix::fs::symlink("real", root.join("link")).unwrap();
    for path in ["link", "link/", "real/..", "real/.", "./real", "real//", "file", "missing"] {
        assert_eq!(plain_directory(&root.join(path)), None, "{path}");
    }
    assert!(
        plain_directory(&root.join("real/")).is_none_or(|found| Some(found) == root.join("real").to_str())
    );
}
