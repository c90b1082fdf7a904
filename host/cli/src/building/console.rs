//! The web console's files. Cargo must not need Node, so they are built later, from sources that the executable carries.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hotplate_core::config::{cache_dir, distribution};
use hotplate_core::lock_file::hex;
use sha2::{Digest, Sha256};

use super::{carried, npm};

/// With their media types.
pub const FILES: [(&str, &str); 4] = [
    ("index.html", "text/html; charset=utf-8"),
    ("console.js", "text/javascript; charset=utf-8"),
    ("console.css", "text/css; charset=utf-8"),
    ("licences.txt", "text/plain; charset=utf-8"),
];
/// Below a distribution's prefix.
pub const IN_DISTRIBUTION: &str = "share/hotplate/console";

/// Named after the sources, so that each release has its own.
fn in_cache() -> Option<PathBuf> {
    let hash = carried::CONSOLE.iter().fold(Sha256::new(), |hash, (_, text)| hash.chain_update(text));
    Some(cache_dir()?.join("console").join(hex(&hash.finalize()[..8])))
}

fn is_whole(directory: &Path) -> bool {
    FILES.iter().all(|(name, _)| directory.join(name).is_file())
}

pub fn find() -> Option<PathBuf> {
    let shipped = distribution().map(|prefix| prefix.join(IN_DISTRIBUTION));
    shipped.into_iter().chain(in_cache()).find(|directory| is_whole(directory))
}

/// Builds them, unless they are here already.
pub async fn build() -> Result<PathBuf> {
    if let Some(found) = find() {
        return Ok(found);
    }
    let home = in_cache().context("there is no home directory to keep the console in; set XDG_CACHE_HOME")?;
    let beside = home.parent().unwrap_or(&home);
    let staging = std::fs::create_dir_all(beside).and_then(|()| tempfile::tempdir_in(beside));
    let staging = staging.with_context(|| format!("cannot write in {}", beside.display()))?;
    carried::CONSOLE
        .iter()
        .try_for_each(|(name, text)| carried::write_file(&staging.path().join(name), text))?;
    let ui = staging.path().join("host/ui");
    let purpose = "building the console";
    npm::install(&ui, purpose).await?;
    npm::run(&ui, "node", &["console/build.js", "built"], purpose).await?;
    // Another build may have finished meanwhile.
    if !is_whole(&home) {
        let _ = std::fs::remove_dir_all(&home);
        std::fs::rename(ui.join("built"), &home)
            .with_context(|| format!("cannot write {}", home.display()))?;
    }
    Ok(home)
}
