//! How hosts on one data directory know that another is alive: each has `hosts/<id>/`, and holds a
//! lock on the `lock` file in it.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

pub struct Presence {
    directory: PathBuf,
    lock: File,
}

impl Presence {
    /// Also removes what dead hosts have left behind.
    pub fn announce(data_dir: &Path, host_id: &str, address: &str) -> io::Result<Self> {
        let hosts = data_dir.join("hosts");
        crate::config::create_private_dir(&hosts)?;
        // Hosts take turns, or one could sweep another away between creating its lock and taking it.
        let turn = File::open(&hosts)?;
        turn.lock()?;
        for entry in hosts.read_dir()?.flatten() {
            if matches!(address_if_alive(data_dir, &entry.file_name().to_string_lossy()), Ok(None)) {
                let _ = std::fs::remove_dir_all(entry.path());
            }
        }
        let directory = hosts.join(host_id);
        crate::config::create_private_dir(&directory)?;
        let mut presence = Self { lock: File::create(directory.join("lock"))?, directory };
        presence.lock.lock()?;
        presence.lock.write_all(address.as_bytes())?;
        turn.unlock()?;
        Ok(presence)
    }

    /// A private directory that goes when the host does.
    pub fn scratch_dir(&self) -> &Path {
        &self.directory
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.directory);
        let _ = self.lock.unlock();
    }
}

pub fn address_if_alive(data_dir: &Path, host_id: &str) -> io::Result<Option<String>> {
    let mut lock = match File::open(data_dir.join("hosts").join(host_id).join("lock")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    // Shared, so that two hosts that both look do not take each other for the owner.
    match lock.try_lock_shared() {
        Ok(()) => lock.unlock().map(|()| None),
        Err(TryLockError::WouldBlock) => {
            let mut address = String::new();
            lock.read_to_string(&mut address)?;
            Ok(Some(address))
        }
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The address of each live host that has announced itself in `directory`.
pub fn live_hosts(directory: &Path) -> Vec<String> {
    let entries = directory.join("hosts").read_dir().into_iter().flatten().flatten();
    entries
        .filter_map(|entry| address_if_alive(directory, &entry.file_name().to_string_lossy()).ok()?)
        .collect()
}
