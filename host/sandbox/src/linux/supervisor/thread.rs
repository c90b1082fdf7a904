//! A thread of the sandbox that waits in a system call: its memory, its descriptors, and where its paths lead.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use procfs::process::Process;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};

use super::reply::errno_of;

/// Their devices' major number.
const PSEUDO_TERMINALS: i32 = 136;
const MOST_SYMLINKS: usize = 40;
/// A read must not run into the next page, which may not be mapped.
const SMALLEST_PAGE: u64 = 4096;

/// A path as a system call has it.
#[derive(Clone, Copy)]
pub struct Named {
    /// Where it starts if it is relative.
    pub directory: i32,
    /// Of its text, in the thread's memory.
    pub address: u64,
}

/// A name in a directory that the supervisor holds open, so that it stays the one that was checked.
pub struct Entry {
    pub parent: OwnedFd,
    /// With its closing slash, if it had one.
    pub name: OsString,
    pub path: PathBuf,
    /// `None` if nothing is there.
    pub kind: Option<FileType>,
}

pub enum Found {
    Entry(Entry),
    /// One of the thread's own descriptors, named as `/dev/stdout` does it.
    Descriptor(OwnedFd),
}

/// A path that leads to just this file, whatever becomes of its names.
pub fn handle_of(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

/// It is not absolute for a pipe or the like.
pub fn path_of(file: impl AsFd) -> Result<PathBuf, Errno> {
    Ok(OsString::from_vec(rustix::fs::readlink(handle_of(file), Vec::new())?.into_bytes()).into())
}

#[derive(Clone, Copy)]
pub struct Thread(Pid);

impl Thread {
    pub fn new(id: Pid) -> Self {
        Self(id)
    }

    #[allow(unsafe_code)]
    pub fn read(self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0_u8; length];
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let theirs = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: in this process it writes only to `bytes`.
        let copied = unsafe { libc::process_vm_readv(self.0.as_raw_pid(), &ours, 1, &theirs, 1, 0) };
        if copied == length.cast_signed() { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    pub fn read_text(self, mut address: u64) -> Result<Vec<u8>, Errno> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let length = (SMALLEST_PAGE - address % SMALLEST_PAGE).min(512);
            let piece = self.read(address, length as usize)?;
            let end = memchr::memchr(0, &piece);
            text.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(text);
            }
            address = address.wrapping_add(length);
        }
        Err(Errno::NAMETOOLONG)
    }

    /// One of the first fields of its status.
    fn status(self, label: &str, radix: u32) -> Result<u32, Errno> {
        let mut start = [0; 512];
        let file = std::fs::File::open(format!("/proc/{}/status", self.0.as_raw_pid()));
        let length = file.and_then(|mut file| file.read(&mut start)).map_err(errno_of)?;
        let status = String::from_utf8_lossy(&start[..length]);
        let value = status.split('\n').find_map(|line| line.strip_prefix(label));
        value.and_then(|value| u32::from_str_radix(value.trim(), radix).ok()).ok_or(Errno::SRCH)
    }

    pub fn process(self) -> Result<Pid, Errno> {
        Pid::from_raw(self.status("Tgid:", 10)?.cast_signed()).ok_or(Errno::SRCH)
    }

    /// Whether it has gone, or a signal waits for it that is meant to end a wait.
    pub fn is_told_to_stop(self) -> bool {
        let signals =
            [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGKILL, libc::SIGALRM, libc::SIGTERM];
        let stopping: u64 = signals.iter().map(|signal| 1 << (signal - 1)).sum();
        Process::new(self.0.as_raw_pid()).and_then(|thread| thread.status()).map_or(true, |status| {
            status.state.starts_with('Z')
                || (status.sigpnd | status.shdpnd) & !status.sigblk & !status.sigign & stopping != 0
        })
    }

    /// The number in `/dev/pts` of the terminal that controls it.
    pub fn terminal(self) -> Option<u32> {
        let (major, minor) =
            Process::new(self.0.as_raw_pid()).and_then(|thread| thread.stat()).ok()?.tty_nr();
        (major == PSEUDO_TERMINALS).then_some(minor.cast_unsigned())
    }

    /// Whether it has given up changing anything, by a hard limit of no resident memory. Linux ignores that limit, yet hands it
    /// down and lets nobody raise it again. A Landlock rule of its own would not do, since the supervisor makes its changes.
    #[allow(unsafe_code)]
    pub fn only_reads(self) -> Result<bool, Errno> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: it writes only to `limit`.
        let outcome =
            unsafe { libc::prlimit(self.0.as_raw_pid(), libc::RLIMIT_RSS, std::ptr::null(), &raw mut limit) };
        if outcome == 0 { Ok(limit.rlim_max == 0) } else { Err(errno_of(std::io::Error::last_os_error())) }
    }

    /// Makes the keeper create files as the thread would.
    pub fn adopt_umask(self) -> Result<(), Errno> {
        rustix::process::umask(Mode::from_bits_retain(self.status("Umask:", 8)?));
        Ok(())
    }

    /// The very file that the thread has open, as is needed for a socket.
    pub fn borrow(self, descriptor: i32) -> Result<OwnedFd, Errno> {
        let process = rustix::process::pidfd_open(self.process()?, PidfdFlags::empty())?;
        rustix::process::pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())
    }

    /// What one of its descriptors leads to, or with `AT_FDCWD` its directory.
    pub fn follow(self, descriptor: i32) -> Result<OwnedFd, Errno> {
        let link = match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0.as_raw_pid()),
            _ => format!("/proc/{}/fd/{descriptor}", self.0.as_raw_pid()),
        };
        rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map_err(|_| Errno::BADF)
    }

    /// For a path through one of its own descriptors, which here would mean the keeper's: that one, and what follows.
    fn own_descriptor_in(self, path: &[u8]) -> Option<(i32, Option<Vec<u8>>)> {
        let by_number = || {
            path.strip_prefix(b"/proc/")?
                .strip_prefix(format!("{}/fd/", self.process().ok()?.as_raw_pid()).as_bytes())
        };
        let starts: [&[u8]; 3] = [b"/proc/self/fd/", b"/proc/thread-self/fd/", b"/dev/fd/"];
        let rest = starts.iter().find_map(|start| path.strip_prefix(*start)).or_else(by_number)?;
        let mut parts = rest.splitn(2, |byte| *byte == b'/');
        let descriptor = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
        Some((descriptor, parts.next().map(|below| [b"./", below].concat())))
    }

    pub fn find(self, named: Named, follows_symlink: bool) -> Result<Found, Errno> {
        self.find_text(named.directory, self.read_text(named.address)?, follows_symlink)
    }

    pub fn find_text(self, directory: i32, mut path: Vec<u8>, follows_symlink: bool) -> Result<Found, Errno> {
        let mut start = (!path.starts_with(b"/")).then(|| self.follow(directory)).transpose()?;
        for _ in 0..MOST_SYMLINKS {
            match self.own_descriptor_in(&path) {
                Some((descriptor, Some(below))) => (start, path) = (Some(self.follow(descriptor)?), below),
                Some((descriptor, None)) if follows_symlink => {
                    return self.follow(descriptor).map(Found::Descriptor);
                }
                _ => {}
            }
            let entry = Entry::open(start.as_ref().map_or(CWD, AsFd::as_fd), &path)?;
            if !follows_symlink || entry.kind != Some(FileType::Symlink) {
                return Ok(Found::Entry(entry));
            }
            path = rustix::fs::readlinkat(&entry.parent, &entry.name, Vec::new())?.into_bytes();
            start = Some(entry.parent);
        }
        Err(Errno::LOOP)
    }

    /// A symlink at its end is not followed.
    pub fn entry(self, named: Named) -> Result<Entry, Errno> {
        match self.find(named, false)? {
            Found::Entry(entry) => Ok(entry),
            Found::Descriptor(_) => Err(Errno::PERM),
        }
    }
}

impl Entry {
    fn open(start: impl AsFd, path: &[u8]) -> Result<Self, Errno> {
        let end = path.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1);
        let split = path[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
        let (above, name, bare_name): (&[u8], &[u8], &[u8]) = match &path[split..end] {
            b"" | b"." | b".." => (path, b".", b""),
            bare_name if split == 0 => (b".", path, bare_name),
            bare_name => (&path[..split], &path[split..], bare_name),
        };
        // Another process's links in /proc may lead to other mounts, where the same path is another place.
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let parent = rustix::fs::openat2(start, above, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?;
        let mut path = path_of(&parent)?;
        path.extend((!bare_name.is_empty()).then(|| OsStr::from_bytes(bare_name)));
        let found = rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW);
        let kind = found.ok().map(|found| FileType::from_raw_mode(found.st_mode));
        Ok(Self { parent, name: OsStr::from_bytes(name).to_owned(), path, kind })
    }
}

impl Found {
    /// The file itself, open only as a path.
    pub fn into_file(self) -> Result<OwnedFd, Errno> {
        match self {
            Self::Descriptor(file) => Ok(file),
            Self::Entry(Entry { parent, name, .. }) => rustix::fs::openat(
                parent,
                name,
                OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            ),
        }
    }
}
