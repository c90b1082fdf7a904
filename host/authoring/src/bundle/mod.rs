//! `bundle`: from a profile to a folder that runs wherever it is put, and its archive or packages.

mod check;
mod folder;
mod format;
mod npm;
mod platform;
mod plugins;
mod profile;
mod wheel;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use check::Checker;
use folder::{DATA, EXECUTABLE, Folder, PROGRAM};
pub use format::Format;
use hotplate_core::config::{DISTRIBUTION_FILE, DISTRIBUTION_LOCK_FILE as LOCK_FILE};
use hotplate_core::lock_file::LockFile;
use hotplate_subcommand::output;
use plugins::Packer;
use profile::Profile;
use wheel::Wheel;

use crate::building::console;
use crate::executable::Executable;
use crate::scaffold::staging_for;

const SOCKET_UNIT: &str = include_str!("../../../../config/systemd/hotplate.socket");
const SERVICE_UNIT: &str = include_str!("../../../../config/systemd/hotplate.service");

/// Turns a finished folder into what is shipped, in a directory, and returns the names of that.
type Packing = Box<dyn FnOnce(Folder, &Path) -> Result<Vec<String>> + Send>;

fn packing(profile: &Profile, target: &str, format: Format) -> Result<Packing> {
    Ok(match format {
        Format::Archive => {
            let top = format!("{}-{}", profile.name, profile.version);
            Box::new(move |folder, directory| {
                let archive = format!("{top}.tar.gz");
                folder.archive(Path::new(&top), &directory.join(&archive))?;
                fs::rename(folder.0, directory.join(&top))?;
                Ok(vec![top, archive])
            })
        }
        Format::Wheel => {
            let wheel = Wheel::new(profile, target)?;
            Box::new(move |folder, directory| Ok(vec![wheel.write(&folder, directory)?]))
        }
        Format::Npm => {
            let packages = npm::Packages::new(profile, target)?;
            Box::new(move |folder, directory| packages.write(&folder, directory))
        }
    })
}

fn check_free(paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    match paths.into_iter().find(|path| path.symlink_metadata().is_ok()) {
        Some(taken) => bail!("{} already exists; remove it, or raise the profile's version", taken.display()),
        None => Ok(()),
    }
}

pub async fn bundle(executable: &'static Executable, path: &Path, format: Format, out: &Path) -> Result<()> {
    let profile = Profile::load(executable, path)?;
    let pack = packing(&profile, executable.target, format).with_context(|| path.display().to_string())?;
    let top = out.join(format!("{}-{}", profile.name, profile.version));
    // A wheel's name is known only once its plugins have been built.
    if format == Format::Archive {
        check_free([top.clone(), top.with_added_extension("tar.gz")])?;
    }
    let staging = staging_for(&top)?;
    let staging = staging.path();
    let folder = Folder(staging.join("folder"));
    // First, because a missing Node should not be found out after minutes of compiling.
    let has_console = profile.console.unwrap_or(format != Format::Archive);
    let mut files = if has_console { add_console(executable, &folder).await? } else { BTreeMap::new() };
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
    lock.files.extend(add_texts(executable, &profile, format, built_in, &folder)?);
    folder.write(LOCK_FILE, DATA, toml::to_string(&lock)?.as_bytes())?;
    let packed = staging.join("packed");
    fs::create_dir(&packed)?;
    // On another thread, so that Ctrl-C is heard.
    let (names, packed) =
        tokio::task::spawn_blocking(move || pack(folder, &packed).map(|names| (names, packed))).await??;
    check_free(names.iter().map(|name| out.join(name)))?;
    for name in names {
        let path = out.join(&name);
        fs::rename(packed.join(name), &path).with_context(|| format!("cannot write {}", path.display()))?;
        output::line(path.display())?;
    }
    Ok(())
}

async fn add_console(executable: &Executable, folder: &Folder) -> Result<BTreeMap<String, String>> {
    let built = console::build(executable)
        .await
        .context("the bundle is to have the console, unless its profile says `console = false`")?;
    let add = |(name, _)| {
        let file = format!("{}/{name}", console::IN_DISTRIBUTION);
        folder.write(&file, DATA, File::open(built.join(name))?).map(|sum| (file, sum))
    };
    console::FILES.into_iter().map(add).collect()
}

fn add_texts(
    executable: &Executable,
    profile: &Profile,
    format: Format,
    built_in: Vec<&str>,
    folder: &Folder,
) -> Result<BTreeMap<String, String>> {
    let mut config = profile.config.clone();
    config.insert("builtins".into(), if built_in.is_empty() { false.into() } else { built_in.into() });
    config.extend(profile.locked.then(|| ("lock_file".into(), format!("../../{LOCK_FILE}").into())));
    let prefix = match format {
        Format::Archive => format!("opt/{}/current/", profile.name),
        // uv, pipx and `pip install --user` link it there.
        Format::Wheel => String::new(),
        // Not the launcher, since Node does not pass systemd's socket on.
        Format::Npm => npm::Packages::new(profile, executable.target)?.usual_place(),
    };
    let service = SERVICE_UNIT.replace("%h/.cargo/", &format!("%h/.local/{prefix}"));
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
