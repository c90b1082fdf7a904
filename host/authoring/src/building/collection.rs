//! Finding all the plugins of a team's repository: those at its top, and those in its `plugins` folder.

use std::path::{Path, PathBuf};

use hotplate_core::{builds_in, is_script};

const FOLDER: &str = "plugins";

/// Files and folders, in order.
pub fn scripts_in(repository: &Path) -> Vec<PathBuf> {
    let folder = repository.join(FOLDER);
    let builds = builds_in(repository).chain(builds_in(&folder)).map(|(_, build)| build);
    let mut scripts = Vec::from_iter(builds.filter(|build| *build != folder && is_script(build)));
    scripts.sort();
    // A repository of one script is that script's folder, with its modules.
    if matches!(&scripts[..], [only] if only.is_file() && only.parent() == Some(repository)) {
        return vec![repository.to_owned()];
    }
    scripts
}

/// The workspace or crate that it is, or else the crates in it.
pub fn crates_in(repository: &Path) -> Vec<PathBuf> {
    let is_crate = |directory: &PathBuf| directory.join("Cargo.toml").is_file();
    if is_crate(&repository.to_owned()) {
        return vec![repository.to_owned()];
    }
    let entries =
        [repository.read_dir(), repository.join(FOLDER).read_dir()].into_iter().flatten().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut crates = Vec::from_iter(visible.map(|entry| entry.path()).filter(is_crate));
    crates.sort();
    crates
}
