//! Signalling everything below this process.

use rustix::process::{Pid, Signal};

/// Walks `/proc`, because a descendant can leave `child`'s process group and session.
#[cfg(target_os = "linux")]
pub fn signal_all(_child: Pid, signal: Signal) {
    let mut children_of = std::collections::HashMap::<i32, Vec<i32>>::new();
    for stat in procfs::process::all_processes().into_iter().flatten().flat_map(|process| process?.stat()) {
        children_of.entry(stat.ppid).or_default().push(stat.pid);
    }
    let mut parents = vec![rustix::process::getpid().as_raw_pid()];
    while let Some(parent) = parents.pop() {
        for pid in children_of.remove(&parent).unwrap_or_default() {
            let _ = Pid::from_raw(pid).map(|pid| rustix::process::kill_process(pid, signal));
            parents.push(pid);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn signal_all(child: Pid, signal: Signal) {
    let _ = rustix::process::kill_process_group(child, signal);
}
