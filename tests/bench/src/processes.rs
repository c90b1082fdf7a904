//! A server that a benchmark has started, and what it and its descendants use.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal};

pub fn pin(pid: u32, cores: &str) -> Result<()> {
    let pinned = Command::new("taskset").args(["-a", "-p", "-c", cores, &pid.to_string()]).output();
    ensure!(pinned.context("cannot run taskset")?.status.success(), "cannot keep {pid} to the cores {cores}");
    Ok(())
}

/// Stopped on drop.
pub struct Running(Child);

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        Self::start_as_it_is(command.stdin(Stdio::null()).stdout(Stdio::null()))
    }

    /// With the input and output that it has been given.
    pub fn start_as_it_is(command: &mut Command) -> Result<Self> {
        let started = command.stderr(Stdio::null()).spawn();
        started.map(Self).with_context(|| {
            format!(
                "cannot start {}; docs/performance.md lists what is needed",
                command.get_program().display()
            )
        })
    }

    /// It is reaped on drop.
    pub fn kill(&mut self) -> Result<()> {
        Ok(self.0.kill()?)
    }

    fn threads(&self) -> Vec<(u32, std::path::PathBuf)> {
        let (mut found, mut ahead) = (Vec::new(), vec![self.0.id()]);
        while let Some(pid) = ahead.pop() {
            for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
                let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                ahead.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
                found.push((pid, thread.path()));
            }
        }
        found
    }

    fn pids(&self) -> Vec<u32> {
        let mut pids: Vec<u32> = self.threads().into_iter().map(|(pid, _)| pid).collect();
        pids.dedup();
        pids
    }

    /// In megabytes: its share of what is not a file's pages, and so cannot be dropped when memory is short.
    pub fn private_memory(&self) -> f64 {
        let kibibytes = |pid| {
            let summary = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
            summary.lines().find_map(|line| {
                line.strip_prefix("Pss_Anon:")?.split_whitespace().next()?.parse::<f64>().ok()
            })
        };
        self.pids().into_iter().filter_map(kibibytes).sum::<f64>() * 1024.0 / 1e6
    }

    /// By the thread of that name, to files and sockets alike.
    pub fn bytes_written_by(&self, name: &str) -> u64 {
        let written = |(_, thread): (u32, std::path::PathBuf)| {
            fs::read_to_string(thread.join("comm")).ok().filter(|own| own.trim_end() == name)?;
            let counts = fs::read_to_string(thread.join("io")).ok()?;
            counts.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse::<u64>().ok())
        };
        self.threads().into_iter().filter_map(written).sum()
    }

    /// Keeps its own threads to one set of cores, and its descendants' to another.
    pub fn pin(&self, own: &str, descendants: &str) -> Result<()> {
        self.pids()
            .into_iter()
            .try_for_each(|pid| pin(pid, if pid == self.0.id() { own } else { descendants }))
    }

    pub fn processor_time(&self) -> Duration {
        let nanoseconds = |(_, thread): (u32, std::path::PathBuf)| {
            fs::read_to_string(thread.join("schedstat")).ok()?.split_whitespace().next()?.parse::<u64>().ok()
        };
        Duration::from_nanos(self.threads().into_iter().filter_map(nanoseconds).sum())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}
