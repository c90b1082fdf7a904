//! `bundle`: from a profile to a folder that runs wherever it is put, and its archive.

mod check;
mod folder;
mod plugins;
mod profile;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail};
use check::Checker;
use folder::{DATA, EXECUTABLE, Folder, PROGRAM};
use hotplate_core::config::DISTRIBUTION_FILE;
use hotplate_core::lock_file::LockFile;
use hotplate_subcommand::output;
use plugins::Packer;
use profile::Profile;

use crate::building::console;
use crate::executable::Executable;
use crate::scaffold::staging_for;

const LOCK_FILE: &str = "hotplate.lock";
const SOCKET_UNIT: &str = include_str!("../../../../config/systemd/hotplate.socket");
const SERVICE_UNIT: &str = include_str!("../../../../config/systemd/hotplate.service");

pub async fn bundle(executable: &'static Executable, path: &Path, out: &Path) -> Result<()> {
    let profile = Profile::load(executable, path)?;
    let top = format!("{}-{}", profile.name, profile.version);
    let (directory, archive) = (out.join(&top), out.join(format!("{top}.tar.gz")));
    if let Some(taken) = [&directory, &archive].into_iter().find(|path| path.symlink_metadata().is_ok()) {
        bail!("{} already exists; remove it, or raise the profile's version", taken.display());
    }
    let staging = staging_for(&directory)?;
    let staging = staging.path();
    let folder = Folder(staging.join("folder"));
    // First, because a missing Node should not be found out after minutes of compiling.
    let mut files = if profile.console { add_console(executable, &folder).await? } else { BTreeMap::new() };
    let program =
        hotplate_core::own_executable().and_then(File::open).context("cannot read this executable")?;
    files.insert(EXECUTABLE.to_owned(), folder.write(EXECUTABLE, PROGRAM, program)?);
    let mut lock = LockFile {
        format: LockFile::FORMAT,
        name: profile.name.clone(),
        version: profile.version.clone(),
        hotplate: env!("CARGO_PKG_VERSION").to_owned(),
        target: executable.target.to_owned(),
        plugins: BTreeMap::new(),
        files,
    };
    let checker = Checker::new(path, &profile.config, staging)?;
    let built_in = Packer { executable, checker, folder: &folder, staging, lock: &mut lock }
        .add_all(&profile.plugins)
        .await?;
    lock.files.extend(add_texts(executable, &profile, built_in, &folder)?);
    folder.write(LOCK_FILE, DATA, toml::to_string(&lock)?.as_bytes())?;
    let staged_archive = staging.join("archive");
    let (finished, to) = (folder.0.clone(), staged_archive.clone());
    // On another thread, so that Ctrl-C is heard.
    tokio::task::spawn_blocking(move || folder.archive(Path::new(&top), &to))
        .await?
        .and_then(|()| fs::rename(finished, &directory))
        .and_then(|()| fs::rename(&staged_archive, &archive))
        .with_context(|| format!("cannot write {}", archive.display()))?;
    [directory, archive].iter().try_for_each(|path| Ok(output::line(path.display())?))
}

async fn add_console(executable: &Executable, folder: &Folder) -> Result<BTreeMap<String, String>> {
    let built = console::build(executable).await.context("the profile has `console = true`")?;
    let add = |(name, _)| {
        let file = format!("{}/{name}", console::IN_DISTRIBUTION);
        folder.write(&file, DATA, File::open(built.join(name))?).map(|sum| (file, sum))
    };
    console::FILES.into_iter().map(add).collect()
}

fn add_texts(
    executable: &Executable,
    profile: &Profile,
    built_in: Vec<&str>,
    folder: &Folder,
) -> Result<BTreeMap<String, String>> {
    let mut config = profile.config.clone();
    config.insert("builtins".into(), if built_in.is_empty() { false.into() } else { built_in.into() });
    config.extend(profile.locked.then(|| ("lock_file".into(), format!("../../{LOCK_FILE}").into())));
    let service = SERVICE_UNIT.replace("%h/.cargo/", &format!("%h/.local/opt/{}/current/", profile.name));
    let texts = [
        (DISTRIBUTION_FILE, &*config.to_string()),
        ("share/systemd/user/hotplate.service", &service),
        ("share/systemd/user/hotplate.socket", SOCKET_UNIT),
        ("share/doc/hotplate/LICENSE-APACHE", executable.file("LICENSE-APACHE")),
        ("share/doc/hotplate/LICENSE-MIT", executable.file("LICENSE-MIT")),
    ];
    texts
        .into_iter()
        .map(|(name, text)| Ok((name.to_owned(), folder.write(name, DATA, text.as_bytes())?)))
        .collect()
}
