//! Codex, whose adapter trusts any directory that it is started in and cannot be told not to.

use std::path::Path;

use hotplate_sdk::prelude::*;

use crate::settings::Profile;

/// These can run code, or stop the agent from asking.
const PROJECT_FILES: [&str; 3] = ["config.toml", "hooks.json", "rules"];

pub fn check_project(profile: &Profile, directory: &Path) -> Result<()> {
    let depth = directory.ancestors().position(|above| above.join(".git").exists()).unwrap_or(0);
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let of_project = directory.ancestors().take(depth + 1).filter(|above| Some(*above) != home.as_deref());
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
