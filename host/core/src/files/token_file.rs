//! `tokens.json` in the data directory, which all hosts on that directory share.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hotplate_protocol::access::TokenInfo;
use hotplate_protocol::{Error, ErrorCode};
use serde::{Deserialize, Serialize};

use super::cached::{self, Stamp};

/// Raised by any new kind of limit, which an older host would otherwise ignore.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct StoredToken {
    /// Unlike the name, never used again.
    pub id: String,
    pub sha256: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

#[derive(Serialize, Deserialize)]
struct Contents<T> {
    format: u32,
    tokens: T,
}

pub struct TokenFile(PathBuf);

impl TokenFile {
    pub fn within(data_dir: &Path) -> Self {
        Self(data_dir.join("tokens.json"))
    }

    fn unusable(&self, problem: impl std::fmt::Display) -> Error {
        Error::new(ErrorCode::Unavailable, format_args!("cannot use {}: {problem}", self.0.display()))
    }

    pub fn stamp(&self) -> Stamp {
        self.0.metadata().ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }

    /// The stamp, if it can be had without waiting.
    pub fn cached_stamp(&self) -> Option<Stamp> {
        cached::stamp(&self.0)
    }

    pub fn read(&self) -> Result<Vec<StoredToken>, Error> {
        let bytes = match std::fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.map_err(|error| self.unusable(error))?,
        };
        let contents = serde_json::from_slice::<Contents<serde_json::Value>>(&bytes)
            .map_err(|error| self.unusable(error))?;
        if contents.format > FORMAT {
            return Err(self.unusable("a newer Hotplate wrote it; upgrade"));
        }
        serde_json::from_value(contents.tokens).map_err(|error| self.unusable(error))
    }

    /// Waits for other hosts' edits.
    pub fn lock(&self) -> Result<Editor<'_>, Error> {
        let lock = File::create(self.0.with_extension("lock")).and_then(|lock| lock.lock().map(|()| lock));
        Ok(Editor { file: self, lock: lock.map_err(|error| self.unusable(error))? })
    }
}

pub struct Editor<'a> {
    file: &'a TokenFile,
    lock: File,
}

impl Editor<'_> {
    /// A file that cannot be read is left as it is.
    pub fn edit(self, change: impl FnOnce(&mut Vec<StoredToken>) -> Result<(), Error>) -> Result<(), Error> {
        let (path, mut tokens) = (&self.file.0, self.file.read()?);
        change(&mut tokens)?;
        let directory = path.parent().unwrap_or(path);
        let replace = || {
            let mut next = tempfile::Builder::new().prefix(".tokens-").tempfile_in(directory)?;
            next.write_all(&serde_json::to_vec_pretty(&Contents { format: FORMAT, tokens })?)?;
            next.as_file().sync_all()?;
            next.persist(path)?;
            File::open(directory)?.sync_all()
        };
        replace().map_err(|error| self.file.unusable(error))
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        // Closing would not release it while another thread is starting a process.
        let _ = self.lock.unlock();
    }
}
