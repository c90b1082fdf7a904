//! Our own executable under another name, for an agent to run.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hotplate_sdk::prelude::*;
use tokio_util::task::AbortOnDropHandle;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// A worker is the host's executable, whose file an upgrade may have replaced.
fn installed() -> Option<PathBuf> {
    std::env::current_exe().ok().filter(|path| path.is_file())
}

/// For an agent that is about to start it. If its file has gone, that is a copy in `directory`.
pub fn own_executable(directory: &Path) -> io::Result<PathBuf> {
    let copy = directory.join("hotplate");
    installed().map_or_else(|| copy_to(&copy).map(|()| copy), Ok)
}

/// A symlink, until an upgrade deletes what it leads to. It then becomes a copy, since a sandbox cannot follow `/proc`.
pub struct StandIn {
    _watching: Option<AbortOnDropHandle<()>>,
}

impl StandIn {
    pub fn at(path: PathBuf) -> io::Result<Self> {
        let Some(installed) = installed() else {
            return copy_to(&path).map(|()| Self { _watching: None });
        };
        std::os::unix::fs::symlink(installed, &path)?;
        let watching = async move {
            while path.is_file() {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || copy_to(&path)).await {
                warn!(
                    "Hotplate's executable has been deleted, so the agent can run no more commands: {error}"
                );
            }
        };
        Ok(Self { _watching: Some(AbortOnDropHandle::new(tokio::spawn(watching))) })
    }
}

fn copy_to(path: &Path) -> io::Result<()> {
    let staged = path.with_added_extension("new");
    std::fs::copy("/proc/self/exe", &staged)?;
    std::fs::rename(staged, path)
}
