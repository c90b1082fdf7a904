//! A temporary home in which to run the `hotplate` that was built beside this benchmark.

use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;
use tokio::process::Command;

pub struct Home(TempDir);

impl Home {
    pub fn new() -> Result<Self> {
        // Not TMPDIR, which may be too long for a socket's path.
        Ok(Self(tempfile::Builder::new().prefix("hp").tempdir_in("/tmp")?))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn socket(&self) -> PathBuf {
        self.path("hotplate.sock")
    }

    pub fn hotplate(&self, args: &[&str]) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("hotplate"));
        command.args(args).current_dir(self.0.path()).kill_on_drop(true);
        command
            .envs(["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"].map(|name| (name, self.0.path())));
        command.env("HOTPLATE_SOCKET", self.socket());
        Ok(command)
    }
}
