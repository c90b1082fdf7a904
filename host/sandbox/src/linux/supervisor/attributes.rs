//! Changing a file's mode, owner, length or extended attributes, of which Landlock guards only the length, and only lately.

use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Uid, XattrFlags};
use rustix::io::Errno;

use super::entries::Files;
use super::reply::{Outcome, Reply};
use super::requests::{Attribute, Subject};
use super::special_files;
use super::thread::{Thread, handle_of, path_of};
use crate::linux::places::{Change, Kind};

const LARGEST_EXTENDED: u64 = 64 * 1024;

fn open(thread: Thread, subject: Subject) -> Result<OwnedFd, Errno> {
    match subject {
        Subject::Descriptor(libc::AT_FDCWD) => Err(Errno::BADF),
        Subject::Descriptor(descriptor) => thread.follow(descriptor),
        Subject::Path(named, flags) => match thread.read_text(named.address)? {
            path if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 => thread.follow(named.directory),
            path => {
                thread.find_text(named.directory, path, flags & libc::AT_SYMLINK_NOFOLLOW == 0)?.into_file()
            }
        },
    }
}

/// The other kinds need rights that the keeper may have, and the child has not.
fn extended_name(thread: Thread, address: u64) -> Result<Vec<u8>, Errno> {
    let is_ordinary = |name: &Vec<u8>| name.starts_with(b"user.") || name.starts_with(b"system.posix_acl_");
    Some(thread.read_text(address)?).filter(is_ordinary).ok_or(Errno::OPNOTSUPP)
}

pub fn set(files: &Files<'_>, subject: Subject, attribute: Attribute) -> Outcome {
    let (thread, file) = (files.thread, open(files.thread, subject)?);
    let (path, found) = (path_of(&file)?, rustix::fs::fstat(&file)?);
    let kind = FileType::from_raw_mode(found.st_mode);
    if matches!(attribute, Attribute::Mode(mode) if Mode::from_raw_mode(mode) == Mode::from_raw_mode(found.st_mode))
    {
        // Programs make sure of the mode of their own directories.
        return Ok(Reply::Done);
    }
    // A pipe or a deleted file is nobody else's.
    let (is_nameless, is_length) =
        (path.is_relative() || found.st_nlink == 0, matches!(attribute, Attribute::Length(_)));
    if !is_nameless && !special_files::is_own_terminal(thread, &path) {
        files.check(&path, if is_length { Change::Write(Kind::File) } else { Change::Attributes })?;
    }
    // Its names in the sandbox have gone, and it has another.
    if !is_nameless && path.symlink_metadata().is_err() {
        return Err(Errno::ACCESS);
    }
    let file = match found.st_nlink > 1 && files.writes.may_be_shared(&path) {
        true => special_files::unshare(&path).and_then(|()| {
            rustix::fs::open(&path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        })?,
        false => file,
    };
    let handle = handle_of(&file);
    match attribute {
        Attribute::Length(_) if kind != FileType::RegularFile => Err(Errno::INVAL),
        Attribute::Length(length) => rustix::fs::ftruncate(
            rustix::fs::open(handle, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
            length,
        ),
        Attribute::Mode(_) if kind == FileType::Symlink => Err(Errno::OPNOTSUPP),
        Attribute::Mode(mode) => rustix::fs::chmod(handle, Mode::from_bits_truncate(mode)),
        Attribute::Owner(user, group) => {
            let given = |id: u32| (id != u32::MAX).then_some(id);
            let (user, group) = (given(user).map(Uid::from_raw), given(group).map(Gid::from_raw));
            rustix::fs::chownat(&file, "", user, group, AtFlags::EMPTY_PATH)
        }
        Attribute::Extended { size, .. } if size > LARGEST_EXTENDED => Err(Errno::TOOBIG),
        Attribute::Extended { name, value, size, flags } => {
            let (name, value) = (extended_name(thread, name)?, thread.read(value, size as usize)?);
            rustix::fs::setxattr(handle, name, &value, XattrFlags::from_bits_retain(flags))
        }
        Attribute::NoExtended { name } => rustix::fs::removexattr(handle, extended_name(thread, name)?),
    }
    .map(|()| Reply::Done)
}
