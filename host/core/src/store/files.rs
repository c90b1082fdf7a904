//! Whether the store's files are still where a later host will look for them. SQLite goes on writing to deleted ones.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hotplate_protocol::Error;

use super::sqlite::broken;

/// The database and its log, each with the inode that is open.
#[derive(Clone)]
pub struct StoreFiles([(PathBuf, u64); 2]);

impl StoreFiles {
    pub fn of(database: &Path) -> io::Result<Self> {
        let identify = |path: PathBuf| path.metadata().map(|file| (path, file.ino()));
        // SQLite keeps the log beside the file that a symlink leads to.
        let mut log = database.canonicalize()?.into_os_string();
        log.push("-wal");
        Ok(Self([identify(database.to_owned())?, identify(log.into())?]))
    }

    pub fn check(&self) -> Result<(), Error> {
        let is_gone = |(path, inode): &&(PathBuf, u64)| {
            path.metadata()
                .map_or_else(|error| error.kind() == ErrorKind::NotFound, |file| file.ino() != *inode)
        };
        let Some((path, _)) = self.0.iter().find(is_gone) else { return Ok(()) };
        Err(broken(format_args!(
            "{} has been deleted or moved from the data directory, so nothing can be stored; put it back, or restart the host",
            path.file_name().unwrap_or_default().display()
        )))
    }
}
