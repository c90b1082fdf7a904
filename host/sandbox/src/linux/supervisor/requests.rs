//! From a system call's number and arguments to what it asks for.

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};

use super::thread::Named;
use crate::linux::filter::{SIGNALS, SYS_FCHMODAT2, SYS_RENAMEAT};

/// A file whose attributes are to change.
#[derive(Clone, Copy)]
pub enum Subject {
    Descriptor(i32),
    /// With `AT_` flags.
    Path(Named, i32),
}

/// Its texts and values are addresses in the thread's memory.
pub enum Attribute {
    Length(u64),
    Mode(u32),
    Owner(u32, u32),
    Extended { name: u64, value: u64, size: u64, flags: u32 },
    NoExtended { name: u64 },
}

pub enum Request {
    Open {
        path: Named,
        flags: u32,
        mode: u32,
    },
    MakeDirectory {
        path: Named,
        mode: u32,
    },
    MakeNode {
        path: Named,
        mode: u32,
    },
    Symlink {
        target: u64,
        path: Named,
    },
    Link {
        from: Named,
        to: Named,
        flags: i32,
    },
    Rename {
        from: Named,
        to: Named,
        flags: u32,
    },
    Remove {
        path: Named,
        flags: i32,
    },
    Set(Subject, Attribute),
    Connect {
        socket: i32,
        address: u64,
        length: u32,
    },
    Listen {
        socket: i32,
        backlog: i32,
    },
    /// To a process, or if it is negative to a group.
    Signal(i32),
}

impl Request {
    pub fn of(call: c_long, arguments: [u64; 6]) -> Option<Self> {
        // The kernel too takes only the low half of these.
        let (int, bits) = (arguments.map(|value| value as i32), arguments.map(|value| value as u32));
        let at = |index: usize| Named { directory: int[index], address: arguments[index + 1] };
        let plain = |index: usize| Named { directory: AT_FDCWD, address: arguments[index] };
        let (followed, unfollowed) =
            (Subject::Path(plain(0), 0), Subject::Path(plain(0), AT_SYMLINK_NOFOLLOW));
        let open_file = Subject::Descriptor(int[0]);
        let extended = Attribute::Extended {
            name: arguments[1],
            value: arguments[2],
            size: arguments[3],
            flags: bits[4],
        };
        let no_extended = Attribute::NoExtended { name: arguments[1] };
        Some(match call {
            libc::SYS_openat => Self::Open { path: at(0), flags: bits[2], mode: bits[3] },
            libc::SYS_mkdirat => Self::MakeDirectory { path: at(0), mode: bits[2] },
            libc::SYS_mknodat => Self::MakeNode { path: at(0), mode: bits[2] },
            libc::SYS_symlinkat => Self::Symlink { target: arguments[0], path: at(1) },
            libc::SYS_linkat => Self::Link { from: at(0), to: at(2), flags: int[4] },
            SYS_RENAMEAT => Self::Rename { from: at(0), to: at(2), flags: 0 },
            libc::SYS_renameat2 => Self::Rename { from: at(0), to: at(2), flags: bits[4] },
            libc::SYS_unlinkat => Self::Remove { path: at(0), flags: int[2] },
            libc::SYS_truncate => Self::Set(followed, Attribute::Length(arguments[1])),
            libc::SYS_fchmod => Self::Set(open_file, Attribute::Mode(bits[1])),
            libc::SYS_fchmodat => Self::Set(Subject::Path(at(0), 0), Attribute::Mode(bits[2])),
            SYS_FCHMODAT2 => Self::Set(Subject::Path(at(0), int[3]), Attribute::Mode(bits[2])),
            libc::SYS_fchown => Self::Set(open_file, Attribute::Owner(bits[1], bits[2])),
            libc::SYS_fchownat => Self::Set(Subject::Path(at(0), int[4]), Attribute::Owner(bits[2], bits[3])),
            libc::SYS_setxattr => Self::Set(followed, extended),
            libc::SYS_lsetxattr => Self::Set(unfollowed, extended),
            libc::SYS_fsetxattr => Self::Set(open_file, extended),
            libc::SYS_removexattr => Self::Set(followed, no_extended),
            libc::SYS_lremovexattr => Self::Set(unfollowed, no_extended),
            libc::SYS_fremovexattr => Self::Set(open_file, no_extended),
            libc::SYS_connect => Self::Connect { socket: int[0], address: arguments[1], length: bits[2] },
            libc::SYS_listen => Self::Listen { socket: int[0], backlog: int[1] },
            libc::SYS_fcntl if int[1] == libc::F_SETOWN => Self::Signal(int[2]),
            _ if SIGNALS.contains(&call) => Self::Signal(int[0]),
            _ => return newer_form(call, arguments).and_then(|(call, arguments)| Self::of(call, arguments)),
        })
    }
}

/// The call that has replaced an older one, with the arguments that mean the same.
#[cfg(target_arch = "x86_64")]
fn newer_form(call: c_long, [first, second, third, ..]: [u64; 6]) -> Option<(c_long, [u64; 6])> {
    let here = AT_FDCWD as u64;
    let creates = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64;
    Some(match call {
        libc::SYS_open => (libc::SYS_openat, [here, first, second, third, 0, 0]),
        libc::SYS_creat => (libc::SYS_openat, [here, first, creates, second, 0, 0]),
        libc::SYS_mkdir => (libc::SYS_mkdirat, [here, first, second, 0, 0, 0]),
        libc::SYS_mknod => (libc::SYS_mknodat, [here, first, second, 0, 0, 0]),
        libc::SYS_symlink => (libc::SYS_symlinkat, [first, here, second, 0, 0, 0]),
        libc::SYS_link => (libc::SYS_linkat, [here, first, here, second, 0, 0]),
        libc::SYS_rename => (SYS_RENAMEAT, [here, first, here, second, 0, 0]),
        libc::SYS_unlink => (libc::SYS_unlinkat, [here, first, 0, 0, 0, 0]),
        libc::SYS_rmdir => (libc::SYS_unlinkat, [here, first, libc::AT_REMOVEDIR as u64, 0, 0, 0]),
        libc::SYS_chmod => (libc::SYS_fchmodat, [here, first, second, 0, 0, 0]),
        libc::SYS_chown => (libc::SYS_fchownat, [here, first, second, third, 0, 0]),
        libc::SYS_lchown => (libc::SYS_fchownat, [here, first, second, third, AT_SYMLINK_NOFOLLOW as u64, 0]),
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn newer_form(_: c_long, _: [u64; 6]) -> Option<(c_long, [u64; 6])> {
    None
}
