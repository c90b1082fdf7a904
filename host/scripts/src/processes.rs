//! Ending the processes that a script's job has started.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// Only Linux lists a process's children, so elsewhere the further descendants end with the generation.
fn children_of(process: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|id| id.parse().ok()).collect()
}

pub fn kill_with_descendants(mut processes: Vec<i32>) {
    while let Some(process) = processes.pop() {
        let Some(pid) = Pid::from_raw(process.max(0)) else { continue };
        // Stopped, it starts no more children, and keeps those that it has.
        let _ = kill_process(pid, Signal::STOP);
        processes.extend(children_of(process));
        let _ = kill_process(pid, Signal::KILL);
    }
}
