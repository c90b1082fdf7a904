//! How hosts on one data directory know that another is alive: each has `hosts/<id>/`, and holds a lock on the `lock` file
//! in it, which has its address. A host whose record is deleted makes it again, and until then is known by its beacon.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::config::create_private_dir;

/// Several rounds of a host's upkeep.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Presence {
    directory: PathBuf,
    address: String,
    lock: File,
    _beacon: Option<UnixDatagram>,
}

/// A name that the kernel keeps for as long as the host lives, and that is in no directory that could be deleted.
#[cfg(target_os = "linux")]
fn beacon_of(host_id: &str) -> Option<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(format!("hotplate-{host_id}")).ok()
}

#[cfg(not(target_os = "linux"))]
fn beacon_of(_: &str) -> Option<SocketAddr> {
    None
}

fn has_beacon(host_id: &str) -> bool {
    beacon_of(host_id)
        .is_some_and(|name| UnixDatagram::unbound().and_then(|probe| probe.connect_addr(&name)).is_ok())
}

impl Presence {
    /// Also removes what dead hosts have left behind.
    pub fn announce(data_dir: &Path, host_id: &str, address: &str) -> io::Result<Self> {
        // A host that has several records gets its beacon with the first.
        let beacon = beacon_of(host_id).and_then(|name| UnixDatagram::bind_addr(&name).ok());
        let hosts = data_dir.join("hosts");
        create_private_dir(&hosts)?;
        let directory = hosts.join(host_id);
        Ok(Self {
            lock: write_record(&directory, address)?,
            directory,
            address: address.to_owned(),
            _beacon: beacon,
        })
    }

    /// Makes the record again if it has been deleted.
    pub fn restore(&mut self) -> io::Result<()> {
        if self.directory.join("lock").metadata().map(|file| file.ino()).ok()
            != Some(self.lock.metadata()?.ino())
        {
            self.lock = write_record(&self.directory, &self.address)?;
            tracing::warn!("{} was deleted, and has been made again", self.directory.display());
        }
        Ok(())
    }

    /// A private directory that goes when the host does.
    pub fn scratch_dir(&self) -> &Path {
        &self.directory
    }
}

/// Returns the lock. The directory above `hosts/` must exist.
fn write_record(directory: &Path, address: &str) -> io::Result<File> {
    let hosts = directory.parent().unwrap_or(directory);
    hosts.parent().unwrap_or(hosts).metadata()?;
    create_private_dir(hosts)?;
    // Hosts take turns, or one could sweep another away between creating its lock and taking it.
    let turn = File::open(hosts)?;
    turn.lock()?;
    for entry in hosts.read_dir()?.flatten() {
        if matches!(recorded_address(&entry.path()), Ok(None))
            && !has_beacon(&entry.file_name().to_string_lossy())
        {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
    create_private_dir(directory)?;
    let mut lock = File::create(directory.join("lock"))?;
    // Whoever finds it locked must find the address too.
    lock.write_all(address.as_bytes())?;
    lock.lock()?;
    turn.unlock()?;
    Ok(lock)
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.directory);
        let _ = self.lock.unlock();
    }
}

/// The address in the record at `directory`, if its host holds the lock.
fn recorded_address(directory: &Path) -> io::Result<Option<String>> {
    let mut lock = match File::open(directory.join("lock")) {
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

/// Waits for a live host whose record has been deleted to make it again.
pub fn address_if_alive(data_dir: &Path, host_id: &str) -> io::Result<Option<String>> {
    let (directory, began) = (data_dir.join("hosts").join(host_id), Instant::now());
    loop {
        match recorded_address(&directory)? {
            None if has_beacon(host_id) => {}
            known => return Ok(known),
        }
        if began.elapsed() > RESTORE_TIMEOUT {
            return Err(io::Error::other(format!(
                "the host {host_id} is alive, but its record in hosts/ has been deleted"
            )));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The id of each host that has a record in `data_dir`, and is alive.
pub fn live_host_ids(data_dir: &Path) -> Vec<String> {
    let entries = data_dir.join("hosts").read_dir().into_iter().flatten().flatten();
    let alive = entries.filter(|entry| matches!(recorded_address(&entry.path()), Ok(Some(_))));
    alive.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// The address of each live host that has announced itself in `directory`.
pub fn live_hosts(directory: &Path) -> Vec<String> {
    let entries = directory.join("hosts").read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| recorded_address(&entry.path()).ok()?).collect()
}
