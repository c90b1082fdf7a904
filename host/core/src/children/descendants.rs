//! Signalling everything below this process.

use rustix::process::{Pid, Signal};

/// Walks `/proc`, because a descendant can leave `child`'s process group and session.
#[cfg(target_os = "linux")]
pub fn signal_all(_child: Pid, signal: Signal) {
    let mut children_of = std::collections::HashMap::<i32, Vec<i32>>::new();
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        if let Some(parent) = std::fs::read(entry.path().join("stat")).ok().and_then(|stat| parent_in(&stat))
        {
            children_of.entry(parent).or_default().push(pid);
        }
    }
    let mut parents = vec![rustix::process::getpid().as_raw_pid()];
    while let Some(parent) = parents.pop() {
        for pid in children_of.remove(&parent).unwrap_or_default() {
            let _ = Pid::from_raw(pid).map(|pid| rustix::process::kill_process(pid, signal));
            parents.push(pid);
        }
    }
}

/// The line is `pid (name) state parent …`, and the name may hold anything.
#[cfg(target_os = "linux")]
fn parent_in(stat: &[u8]) -> Option<i32> {
    String::from_utf8_lossy(stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

#[cfg(not(target_os = "linux"))]
pub fn signal_all(child: Pid, signal: Signal) {
    let _ = rustix::process::kill_process_group(child, signal);
}
