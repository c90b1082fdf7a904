//! A temporary home in which to run a `hotplate`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

pub fn artifact(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// Where the build that this benchmark is part of is.
pub fn own_build() -> Result<PathBuf> {
    Ok(artifact("hotplate")?.with_file_name(""))
}

pub struct Home {
    directory: TempDir,
    /// Where the executable and the libraries are.
    build: PathBuf,
}

impl Home {
    pub fn new() -> Result<Self> {
        Self::with_build(own_build()?)
    }

    pub fn with_build(build: PathBuf) -> Result<Self> {
        // Not TMPDIR, which may be too long for a socket's path.
        Ok(Self { directory: tempfile::Builder::new().prefix("hp").tempdir_in("/tmp")?, build })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn socket(&self) -> PathBuf {
        self.path("bench.sock")
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path(name);
        path.parent().map(std::fs::create_dir_all).transpose()?;
        Ok(std::fs::write(path, text)?)
    }

    /// Puts a library that has been built in the plugin directory.
    pub fn install(&self, library: &str) -> Result<()> {
        let (from, directory) = (self.build.join(library), self.path("hotplate/plugins"));
        std::fs::create_dir_all(&directory)?;
        std::fs::copy(&from, directory.join(from.file_name().context("it has no name")?))
            .with_context(|| from.display().to_string())?;
        Ok(())
    }

    pub fn hotplate(&self, args: &[&str]) -> Result<Command> {
        let mut command = Command::new(self.build.join("hotplate"));
        command.args(args).current_dir(self.directory.path());
        let places = ["XDG_DATA_HOME", "XDG_CACHE_HOME"];
        command.envs(places.map(|name| (name, self.directory.path()))).env("HOTPLATE_SOCKET", self.socket());
        command.env("XDG_RUNTIME_DIR", self.path("run")).env("XDG_CONFIG_HOME", self.path("config"));
        Ok(command)
    }
}
