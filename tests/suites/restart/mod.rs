//! `hotplate restart`, `stop --drain`, and the relay between hosts on one data directory.

mod draining;
mod failures;
mod handover;
mod load;
mod neighbours;
mod upgrades;

use std::path::Path;

use crate::support::*;

const TERMINAL: &str = "libhotplate_terminal.so";
/// Prints the pid of the host that runs it, which is its keeper's parent.
const WHICH_HOST: &str = "cut -d ' ' -f 4 /proc/$PPID/stat";

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

impl Sandbox {
    /// Only a new host gets the probe's second build, since `plugin_dirs` needs a restart.
    fn configure_next_probe(&self) {
        self.install(PROBE_NEXT, "../next/libprobe.so");
        self.save(
            "home/.config/hotplate/config.toml",
            "builtins = false\nplugin_dirs = ['../../../plugins', '../../../next']",
        );
    }

    /// Returns the new host's pid.
    #[track_caller]
    fn restart(&self) -> u32 {
        self.restart_as(&artifact("hotplate"))
    }

    #[track_caller]
    fn restart_as(&self, executable: &Path) -> u32 {
        let host = Finished::of(&mut self.command_of(executable, &["restart", "--json"])).json();
        host["pid"].as_u64().unwrap() as u32
    }
}

impl Peer {
    /// A shell task that prints its host's pid, and ends once the file `gate` exists.
    fn held_shell(&mut self, gate: &str) -> String {
        let id = self.shell(&format!("{WHICH_HOST}; {}", until_exists(gate)));
        self.events_until_one(|event| {
            event.label() == "say:command_output" && event.envelope["subject"] == id
        });
        id
    }

    /// The pids that a task's turns have printed.
    fn hosts_of(&mut self, id: &str) -> Vec<u32> {
        self.said(id, "command_output").concat().lines().map(|line| line.trim().parse().unwrap()).collect()
    }

    fn old_hosts(&mut self) -> Vec<Value> {
        self.status()["oldHosts"].as_array().cloned().unwrap_or_default()
    }

    fn until_alone(&mut self) {
        wait_until("the old hosts have gone", || self.old_hosts().is_empty());
    }

    fn screen_until(&mut self, attached: u64, wanted: &str) -> String {
        let mut seen = String::new();
        while !seen.contains(wanted) {
            seen += &text(&self.progress(attached)["text"]);
        }
        seen
    }
}
