//! The web console's files. Cargo must not need Node, so they are built later, from sources that the executable carries.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hotplate_core::config::{cache_dir, distribution};
use hotplate_core::lock_file::hex;
use hotplate_subcommand::output;
use sha2::{Digest, Sha256};

use super::npm;
use crate::executable::{Executable, write_file};

/// With their media types.
pub const FILES: [(&str, &str); 4] = [
    ("index.html", "text/html; charset=utf-8"),
    ("console.js", "text/javascript; charset=utf-8"),
    ("console.css", "text/css; charset=utf-8"),
    ("licences.txt", "text/plain; charset=utf-8"),
];
/// Below a distribution's prefix.
pub const IN_DISTRIBUTION: &str = "share/hotplate/console";
/// For `import.meta.dirname`.
const OLDEST_NODE: (u32, u32) = (20, 11);
const STAGING: &str = ".building-";

/// Named after the sources, so that each release has its own.
fn in_cache(executable: &Executable) -> Option<PathBuf> {
    let hash = executable.console.iter().fold(Sha256::new(), |hash, (_, text)| hash.chain_update(text));
    Some(cache_dir()?.join("console").join(hex(&hash.finalize()[..8])))
}

fn is_whole(directory: &Path) -> bool {
    FILES.iter().all(|(name, _)| directory.join(name).is_file())
}

fn find(executable: &Executable) -> Option<PathBuf> {
    let shipped = distribution().map(|prefix| prefix.join(IN_DISTRIBUTION));
    shipped.into_iter().chain(in_cache(executable)).find(|directory| is_whole(directory))
}

/// Builds them, unless they are here already. They appear all at once, so a build may be stopped at any point.
pub async fn build(executable: &Executable) -> Result<PathBuf> {
    if let Some(found) = find(executable) {
        return Ok(found);
    }
    check_node().await?;
    let home = in_cache(executable)
        .context("there is no home directory to keep the console in; set XDG_CACHE_HOME")?;
    let beside = home.parent().unwrap_or(&home);
    let cannot_write =
        || format!("cannot write in {}; XDG_CACHE_HOME chooses another place", beside.display());
    let _lock = lock(beside, ".lock").await.with_context(cannot_write)?;
    if is_whole(&home) {
        return Ok(home);
    }
    output::note("building the console with npm, which is done once for each release");
    remove_abandoned_builds(beside);
    let staging = tempfile::Builder::new().prefix(STAGING).tempdir_in(beside).with_context(cannot_write)?;
    executable.console.iter().try_for_each(|(name, text)| write_file(&staging.path().join(name), text))?;
    let ui = staging.path().join("host/ui");
    let purpose = "building the console";
    npm::install(&ui, purpose)
        .await
        .context("the console's packages come from the npm registry; try again once npm can reach it")?;
    npm::run(&ui, "node", &["console/build.js", "built"], purpose).await?;
    put_in_place(&ui.join("built"), &home).with_context(cannot_write)?;
    Ok(home)
}

async fn check_node() -> Result<()> {
    let parsed = |version: &str| {
        let mut numbers = version.strip_prefix('v')?.split('.').map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    };
    let lack = match npm::version_of("node").await {
        None => "there is no `node` on PATH".to_owned(),
        Some(version) if parsed(&version) < Some(OLDEST_NODE) => format!("`node` is {version}"),
        Some(_) if npm::version_of("npm").await.is_none() => "there is no `npm` on PATH".to_owned(),
        Some(_) => return Ok(()),
    };
    let (major, minor) = OLDEST_NODE;
    bail!(
        "the console must be built once, with Node {major}.{minor} or later and npm, but {lack}; install them from \
         https://nodejs.org and try again, or use a bundle that carries the console, such as `full`"
    )
}

/// It is asked for again and again, since a thread that waited for it would outlast Ctrl-C.
pub(super) async fn lock(directory: &Path, name: &str) -> std::io::Result<File> {
    fs::create_dir_all(directory)?;
    let file = File::create(directory.join(name))?;
    let mut has_waited = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if std::mem::replace(&mut has_waited, true) => {}
            Err(TryLockError::WouldBlock) => output::note(format_args!(
                "waiting for another hotplate that is building in {}",
                directory.display()
            )),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// The caller has the lock, so these are of commands that were killed.
fn remove_abandoned_builds(directory: &Path) {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(STAGING)) {
        let _ = fs::remove_dir_all(entry.path());
    }
}

fn put_in_place(built: &Path, home: &Path) -> std::io::Result<()> {
    // After a power cut they could otherwise be there, and empty.
    FILES.iter().try_for_each(|(name, _)| File::open(built.join(name))?.sync_all())?;
    let _ = fs::remove_dir_all(home);
    fs::rename(built, home)
}
