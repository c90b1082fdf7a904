//! Configuring Codex, whose adapter trusts any directory that it is started in and cannot be told not to.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hotplate_sdk::prelude::*;
use tempfile::TempDir;

use crate::settings::Profile;
use crate::stand_in::StandIn;
use crate::{private_dir, project};

/// These can run code, or stop the agent from asking.
const PROJECT_FILES: [&str; 3] = ["config.toml", "hooks.json", "rules"];

/// Makes a directory for the start of its `PATH`, with a `bwrap` that works inside our sandbox, where the real one cannot.
pub fn stand_in_for_bubblewrap() -> Result<(TempDir, StandIn)> {
    let directory = private_dir::create("hotplate-bwrap-")?;
    // Codex resolves a symlink, and with it the name by which our executable knows its part.
    let stand_in = StandIn::at(directory.path().join("hotplate-bwrap"))?;
    let script = directory.path().join("bwrap");
    let line =
        format!("exec {}/hotplate-bwrap \"$@\"", shlex::try_quote(&directory.path().to_string_lossy())?);
    std::fs::write(&script, format!("#!/bin/sh\n{line}\n"))?;
    std::fs::set_permissions(script, PermissionsExt::from_mode(0o700))?;
    Ok((directory, stand_in))
}

pub fn check_project(profile: &Profile, directory: &Path) -> Result<()> {
    let top = directory.ancestors().find(|above| above.join(".git").exists()).unwrap_or(directory);
    let home = std::env::var("HOME").ok();
    let of_project =
        project::directories(directory, home.as_ref()).take_while(|above| above.starts_with(top));
    let mut files = of_project.flat_map(|above| PROJECT_FILES.map(|name| above.join(".codex").join(name)));
    match files.find(|file| !profile.project_config && file.exists()) {
        Some(file) => Err(Error::failed(format_args!(
            "{0} would load {1}, which can run code; if you trust it, set plugins.acp.agents.{0}.project_config",
            profile.name,
            file.display()
        ))),
        None => Ok(()),
    }
}
