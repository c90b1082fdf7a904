//! Opening files for a child, and making, renaming and removing their names.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use walkdir::WalkDir;

use super::reply::{Outcome, Reply, errno_of};
use super::special_files;
use super::thread::{Entry, Found, Named, Thread, handle_of, path_of};
use crate::linux::places::{Change, Kind, Refusal, Writes};
use crate::linux::reporter::Reporter;

pub struct Files<'a> {
    pub thread: Thread,
    pub writes: &'a mut Writes,
    pub reporter: &'a Reporter,
}

fn kind_of(found: FileType) -> Kind {
    match found {
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::File,
    }
}

fn is_for_writing(flags: OFlags) -> bool {
    [OFlags::WRONLY, OFlags::RDWR].contains(&(flags & OFlags::ACCMODE))
}

/// The kernel knows which devices and pipes may be opened. But before Linux 6.2, it lets a reader truncate.
pub fn leave_to_kernel(flags: OFlags) -> Outcome {
    if flags.contains(OFlags::TRUNC) && !is_for_writing(flags) {
        Err(Errno::ACCESS)
    } else {
        Ok(Reply::Continue)
    }
}

impl Files<'_> {
    pub fn check(&self, path: &Path, change: Change) -> Result<(), Errno> {
        let Err(refusal) = self.writes.check(path, change) else { return Ok(()) };
        let shown = path.display();
        match refusal {
            Refusal::Outside if self.writes.is_quiet(path) || path.is_relative() => {}
            Refusal::Outside => self.reporter.refused(
                path.parent().unwrap_or(path).display(),
                format!("The sandbox refused a change to {shown}. To allow it, add that or its directory to sandbox.writable."),
            ),
            Refusal::Protected => self.reporter.refused(
                &shown,
                format!(
                    "The sandbox refused a change to {shown}, which could make another program run code later. To allow it, add that \
                     or its directory to sandbox.writable."
                ),
            ),
        }
        Err(Errno::ACCESS)
    }

    pub fn open(&mut self, named: Named, flags: u32, mode: u32) -> Outcome {
        let flags = OFlags::from_bits_retain(flags);
        if flags.contains(OFlags::TMPFILE) {
            // Programs then make a file with a name, as they do on NFS.
            return Err(Errno::OPNOTSUPP);
        }
        let (writes, otherwise) = (is_for_writing(flags), leave_to_kernel(flags));
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let Ok(found) = self.thread.find(named, !is_exclusive && !flags.contains(OFlags::NOFOLLOW)) else {
            return otherwise;
        };
        let (entry, follows) = match found {
            Found::Entry(entry) => (entry, OFlags::NOFOLLOW),
            Found::Descriptor(file) => {
                let (path, found) = (path_of(&file)?, rustix::fs::fstat(&file)?);
                if found.st_nlink > 0 && path.symlink_metadata().is_err() {
                    // It is a pipe, or the name that it was opened by has gone and it has another.
                    return otherwise;
                }
                let kind = Some(FileType::from_raw_mode(found.st_mode));
                (Entry { name: handle_of(&file).into(), path, parent: file, kind }, OFlags::empty())
            }
        };
        let is_terminal = entry.kind == Some(FileType::CharacterDevice)
            && special_files::is_own_terminal(self.thread, &entry.path);
        // libgit2 starts a repository with an empty one, and fills that in as git does.
        let is_new_config =
            entry.kind.is_none() && !is_exclusive && self.writes.may_configure(&entry.path, "");
        let flags = if is_new_config { flags - OFlags::ACCMODE } else { flags };
        let changes = match entry.kind {
            None => flags.contains(OFlags::CREATE),
            Some(FileType::RegularFile | FileType::Fifo) => {
                !is_exclusive && (writes || flags.contains(OFlags::TRUNC))
            }
            Some(_) => false,
        };
        let is_allowed = || {
            is_terminal
                || is_new_config
                || (changes && self.check(&entry.path, Change::Write(Kind::File)).is_ok())
        };
        if flags.contains(OFlags::PATH) || !is_allowed() {
            return otherwise;
        }
        let (thread, Entry { parent, name, path, kind }) = (self.thread, entry);
        let open = move |flags| {
            rustix::fs::openat(
                &parent,
                &name,
                flags | follows | OFlags::CLOEXEC | OFlags::NOCTTY,
                Mode::from_bits_truncate(mode),
            )
        };
        let opened = move |file| Reply::Opened { file, closes_on_exec: flags.contains(OFlags::CLOEXEC) };
        let is_shared = kind == Some(FileType::RegularFile) && self.writes.may_be_shared(&path);
        match kind {
            Some(FileType::Fifo) => {
                Ok(Reply::Slow(Box::new(move || special_files::open_pipe(thread, flags, open).map(opened))))
            }
            Some(_) if is_shared && follows.is_empty() => Err(Errno::ACCESS),
            Some(_) if is_shared => special_files::unshare(&path).and_then(|()| open(flags)).map(opened),
            Some(_) => open(flags).map(opened),
            None => thread
                .adopt_umask()
                .and_then(|()| open(flags))
                .map(opened)
                .inspect(|_| self.writes.note_change(&path)),
        }
    }

    fn make(&mut self, named: Named, kind: Kind, make: impl FnOnce(&Entry) -> Result<(), Errno>) -> Outcome {
        let entry = self.thread.entry(named)?;
        if entry.kind.is_some() {
            return Err(Errno::EXIST);
        }
        self.check(&entry.path, Change::Write(kind))?;
        self.thread.adopt_umask()?;
        make(&entry)?;
        self.writes.note_change(&entry.path);
        if kind == Kind::Directory {
            self.writes.note_new_directory(&entry.path);
        }
        Ok(Reply::Done)
    }

    pub fn make_directory(&mut self, named: Named, mode: u32) -> Outcome {
        let mode = Mode::from_bits_truncate(mode);
        self.make(named, Kind::Directory, |new| rustix::fs::mkdirat(&new.parent, &new.name, mode))
    }

    pub fn make_node(&mut self, named: Named, mode: u32) -> Outcome {
        let kind = match mode & libc::S_IFMT {
            0 | libc::S_IFREG => FileType::RegularFile,
            libc::S_IFIFO => FileType::Fifo,
            _ => return Err(Errno::PERM),
        };
        let mode = Mode::from_bits_truncate(mode);
        self.make(named, Kind::File, |new| rustix::fs::mknodat(&new.parent, &new.name, kind, mode, 0))
    }

    pub fn symlink(&mut self, target: u64, named: Named) -> Outcome {
        let target = self.thread.read_text(target)?;
        self.make(named, Kind::Symlink, |new| rustix::fs::symlinkat(target, &new.parent, &new.name))
    }

    pub fn link(&mut self, from: Named, to: Named, flags: i32) -> Outcome {
        let file = self.thread.find(from, flags & libc::AT_SYMLINK_FOLLOW != 0)?.into_file()?;
        let (old, found) = (path_of(&file)?, rustix::fs::fstat(&file)?);
        // Its new name would let it be written. With this error, programs copy it.
        self.writes.check(&old, Change::Rename).map_err(|_| Errno::XDEV)?;
        let linked = self.make(to, kind_of(FileType::from_raw_mode(found.st_mode)), |new| {
            rustix::fs::linkat(CWD, handle_of(&file), &new.parent, &new.name, AtFlags::SYMLINK_FOLLOW)
        })?;
        if found.st_nlink == 1 {
            self.writes.note_link(&old);
        }
        Ok(linked)
    }

    pub fn remove(&mut self, named: Named, flags: i32) -> Outcome {
        let entry = self.thread.entry(named)?;
        entry.kind.ok_or(Errno::NOENT)?;
        self.check(&entry.path, Change::Remove)?;
        rustix::fs::unlinkat(&entry.parent, &entry.name, AtFlags::from_bits_retain(flags.cast_unsigned()))?;
        self.writes.note_change(&entry.path);
        Ok(Reply::Done)
    }

    pub fn rename(&mut self, from: Named, to: Named, flags: u32) -> Outcome {
        let flags = RenameFlags::from_bits_retain(flags);
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL);
        }
        let (from, to) = (self.thread.entry(from)?, self.thread.entry(to)?);
        if flags.is_empty()
            && self.writes.replaces_git_config(&from.path, &to.path)
            && self.replace_git_config(&from, &to)?
        {
            return Ok(Reply::Done);
        }
        self.check_move(&from, &to)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            self.check_move(&to, &from)?;
        } else if to.kind.is_some() {
            self.check(&to.path, Change::Remove)?;
        }
        rustix::fs::renameat_with(&from.parent, &from.name, &to.parent, &to.name, flags)?;
        if from.kind == Some(FileType::Directory) {
            self.writes.note_moved_directory();
        }
        [from, to].iter().for_each(|entry| self.writes.note_change(&entry.path));
        Ok(Reply::Done)
    }

    fn check_move(&self, from: &Entry, to: &Entry) -> Result<(), Errno> {
        let kind = kind_of(from.kind.ok_or(Errno::NOENT)?);
        if kind != Kind::Directory {
            return self
                .check(&from.path, Change::Rename)
                .and_then(|()| self.check(&to.path, Change::Write(kind)));
        }
        self.check(&from.path, Change::MoveDirectory)?;
        self.check(&to.path, Change::MoveDirectory)?;
        let inside =
            self.writes.is_stricter_at(&to.path, &from.path).then(|| WalkDir::new(&from.path).min_depth(1));
        for found in inside.into_iter().flatten() {
            let found = found.map_err(|_| Errno::XDEV)?;
            let change =
                if found.file_type().is_dir() { Change::MoveDirectory } else { Change::Write(Kind::File) };
            let moved = to.path.join(found.path().strip_prefix(&from.path).map_err(|_| Errno::XDEV)?);
            // With this error `mv` copies, and each file is then checked by itself.
            self.writes.check(&moved, change).map_err(|_| Errno::XDEV)?;
        }
        Ok(())
    }

    /// Git writes a new configuration beside the old, and renames it. Returns whether that has been allowed and done.
    fn replace_git_config(&self, from: &Entry, to: &Entry) -> Result<bool, Errno> {
        let read = |entry: &Entry| {
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::openat(&entry.parent, &entry.name, flags, Mode::empty()).ok()?);
            let mode = Mode::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode);
            let text = std::io::read_to_string(file.take(Writes::LARGEST_CONFIG)).ok()?;
            Some((text, mode))
        };
        let Some((text, mode)) = read(from).filter(|_| self.writes.check(&from.path, Change::Remove).is_ok())
        else {
            return Ok(false);
        };
        // As when a branch is deleted.
        let is_unchanged = read(to).is_some_and(|(old, _)| old == text);
        if !is_unchanged && !self.writes.may_configure(&to.path, &text) {
            return Ok(false);
        }
        rustix::fs::unlinkat(&from.parent, &from.name, AtFlags::empty())?;
        if !is_unchanged {
            // A copy, since the child may still have its own file open.
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut copy = File::from(rustix::fs::openat(&from.parent, &from.name, flags, mode)?);
            copy.write_all(text.as_bytes()).map_err(errno_of)?;
            rustix::fs::renameat(&from.parent, &from.name, &to.parent, &to.name)?;
        }
        Ok(true)
    }
}
