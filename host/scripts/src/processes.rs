//! Ending the processes that a script's job has started.

use rustix::process::{Pid, Signal, kill_process};

#[cfg(target_os = "linux")]
fn children_of(process: i32) -> Vec<i32> {
    let threads = procfs::process::Process::new(process).and_then(|process| process.tasks());
    let children = threads.into_iter().flatten().flat_map(|thread| thread?.children()).flatten();
    children.map(u32::cast_signed).collect()
}

/// Only Linux lists a process's children, so elsewhere the further descendants end with the generation.
#[cfg(not(target_os = "linux"))]
fn children_of(_: i32) -> Vec<i32> {
    Vec::new()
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
