//! `plugin new` and `plugin sdk`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::building::carried;
use crate::output;

const SDK: &str = ".hotplate";
/// A crate of one of these names would hide one that the scaffold uses.
const TAKEN: [&str; 6] = ["alloc", "core", "proc_macro", "serde", "std", "test"];

/// A directory to fill, and then to rename to `path`.
pub fn staging_for(path: &Path) -> Result<TempDir> {
    let parent = std::path::absolute(path)?.parent().context("it has no parent directory")?.to_owned();
    let mut builder = tempfile::Builder::new();
    builder.prefix(".hotplate-").permissions(fs::Permissions::from_mode(0o755));
    fs::create_dir_all(&parent)
        .and_then(|()| builder.tempdir_in(&parent))
        .with_context(|| format!("cannot write in {}", parent.display()))
}

/// The name of its command.
fn check_name(name: &str) -> Result<String> {
    if !name.starts_with(|c: char| c.is_ascii_lowercase())
        || !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c))
        || name.len() > 64
    {
        bail!(
            "`{name}` cannot name a plugin: start with a lower-case letter, and use up to 64 of a-z, 0-9, - and _"
        );
    }
    let plugin = name.replace('-', "_");
    let capitalise = |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
    let command: String = plugin.split('_').filter_map(capitalise).collect();
    if TAKEN.contains(&&*plugin)
        || plugin.starts_with("hotplate")
        || carried::standard_plugins().any(|standard| standard == plugin)
        || carried::mentions_command(&command)
        || hotplate_core::is_host_command(&command)
    {
        bail!("the name `{name}` is taken by Rust or by Hotplate; choose another");
    }
    Ok(command)
}

pub fn new(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    let command = check_name(&name)?;
    if path.symlink_metadata().is_ok() && !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        bail!("{} already exists; choose another name", path.display());
    }
    let staging = staging_for(path)?;
    carried::write_sdk(&staging.path().join(SDK))?;
    fs::create_dir(staging.path().join("src"))?;
    let files = [
        (
            "Cargo.toml",
            &*include_str!("../../scaffold/manifest.toml").replace(r#""greet""#, &format!(r#""{name}""#)),
        ),
        (
            "src/lib.rs",
            &include_str!("../../scaffold/lib.rs").replace(r#""Greet""#, &format!(r#""{command}""#)),
        ),
        // Cargo keeps the versions that this release was tested with, and drops the rest.
        ("Cargo.lock", carried::file("Cargo.lock")),
        (".gitignore", "/target\n"),
    ];
    files
        .iter()
        .try_for_each(|(file, text)| fs::write(staging.path().join(file), text))
        .and_then(|()| fs::rename(&staging, path))
        .with_context(|| format!("cannot write {}", path.display()))?;
    let quoted = shlex::try_quote(&path.to_string_lossy())?.into_owned();
    output::note(format_args!(
        "created {}. Next:\n  hotplate dev {quoted}\n  hotplate call {command} --name Ada    # in another terminal",
        path.join("src/lib.rs").display()
    ));
    Ok(())
}

pub fn renew_sdk(directory: &Path) -> Result<()> {
    let sdk = directory.join(SDK);
    if !directory.join("Cargo.toml").is_file() {
        bail!("{} has no Cargo.toml; name the top of a crate or a workspace", directory.display());
    }
    let existed = sdk.symlink_metadata().is_ok();
    if existed && !sdk.join("sdk/plugin/Cargo.toml").is_file() {
        bail!("{} is not a copy of the SDK; move it away", sdk.display());
    }
    let staging = staging_for(&sdk)?;
    let (new, old) = (staging.path().join("new"), staging.path().join("old"));
    carried::write_sdk(&new)?;
    if existed { fs::rename(&sdk, old) } else { Ok(()) }
        .and_then(|()| fs::rename(new, &sdk))
        .with_context(|| format!("cannot replace {}", sdk.display()))?;
    output::note(format_args!("{} is now the SDK of Hotplate {}", sdk.display(), env!("CARGO_PKG_VERSION")));
    Ok(())
}
