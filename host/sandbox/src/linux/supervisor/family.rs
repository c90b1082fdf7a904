//! Which processes are the sandbox's: those below the keeper, to which every orphan among them goes.

use procfs::process::{FDInfo, FDTarget, Process, all_processes};
use rustix::io::Errno;

fn is_ours(pid: i32) -> bool {
    let parent = |pid: i32| Process::new(pid).and_then(|process| process.stat()).ok().map(|stat| stat.ppid);
    let keeper = rustix::process::getpid().as_raw_pid();
    std::iter::successors(parent(pid), |&above| parent(above)).any(|above| above == keeper)
}

/// For a signal. A group is wholly ours or not at all, since the child leads a session.
pub fn check_target(target: i32) -> Result<(), Errno> {
    let member = match target {
        0 => return Ok(()),
        -1 => return Err(Errno::PERM),
        1.. => Process::new(target).ok().map(|process| process.pid),
        _ => {
            let mut all = all_processes().into_iter().flatten().flat_map(|process| process?.stat());
            all.find(|stat| Some(stat.pgrp) == target.checked_neg()).map(|stat| stat.pid)
        }
    };
    is_ours(member.ok_or(Errno::SRCH)?).then_some(()).ok_or(Errno::PERM)
}

fn descriptors() -> impl Iterator<Item = (i32, FDInfo)> {
    let ours = all_processes().into_iter().flatten().flatten().filter(|process| is_ours(process.pid));
    ours.flat_map(|process| process.fd().into_iter().flatten().flatten().map(move |open| (process.pid, open)))
}

/// The inodes of the sockets that they have open.
pub fn sockets() -> impl Iterator<Item = u64> {
    descriptors()
        .filter_map(|(_, open)| if let FDTarget::Socket(inode) = open.target { Some(inode) } else { None })
}

/// Whether one of them holds the other end of `/dev/pts/NUMBER`.
pub fn has_made_terminal(number: u32) -> bool {
    let wanted = format!("tty-index:\t{number}");
    let masters = descriptors()
        .filter(|(_, open)| matches!(&open.target, FDTarget::Path(path) if path.ends_with("ptmx")));
    let mut details =
        masters.flat_map(|(pid, open)| std::fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", open.fd)));
    details.any(|details| details.lines().any(|line| line == wanted))
}
