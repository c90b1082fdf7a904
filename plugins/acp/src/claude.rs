//! Configuring Claude, which takes its options with each session.

use std::path::Path;

use hotplate_sdk::prelude::*;

const LARGEST_GUIDE: u64 = 256 * 1024;

/// The session's `_meta`.
pub fn session_options(project_config: bool, directory: &Path) -> Value {
    // Nothing shows a suggestion for the next prompt, and making one costs a request.
    let mut meta = json!({ "claudeCode": { "options": { "promptSuggestions": false } } });
    if !project_config {
        // A repository's own settings could run hooks, or stop the agent from asking.
        meta["claudeCode"]["options"]["settingSources"] = json!(["user"]);
        // Without them it does not read this either.
        if let Some(guide) = guide_in(directory) {
            meta["systemPrompt"] =
                json!({ "append": format!("The repository's CLAUDE.md says:\n\n{guide}") });
        }
    }
    meta
}

fn guide_in(directory: &Path) -> Option<String> {
    let path = directory.join("CLAUDE.md").canonicalize().ok().filter(|path| path.starts_with(directory))?;
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST_GUIDE)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}
