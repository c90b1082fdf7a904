//! The files that a repository, or a user, has for an agent.

use std::path::{Path, PathBuf};

use hotplate_sdk::prelude::*;

const LARGEST_FILE: u64 = 256 * 1024;

fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

/// Null if it cannot be read, which the agent itself will complain of.
pub fn read_json(path: &Path) -> Value {
    let text = read(path).unwrap_or_default();
    jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &Default::default())
        .unwrap_or_default()
}

/// The repository's instructions in the file `name`, for an agent that ignores them along with the repository's settings.
pub fn guide(directory: &Path, name: &str) -> Option<String> {
    let path = directory.join(name).canonicalize().ok().filter(|path| path.starts_with(directory))?;
    Some(format!("The repository's {name} says:\n\n{}", read(&path)?))
}

/// `directory` and those above it, but not the home directory, whose files are the user's own.
pub fn directories<'a>(
    directory: &'a Path,
    home: Option<&String>,
) -> impl Iterator<Item = &'a Path> + use<'a> {
    let home = home.and_then(|home| PathBuf::from(home).canonicalize().ok());
    directory.ancestors().filter(move |above| Some(*above) != home.as_deref())
}
