//! Changing what is in the user's plugin directory, a whole file at a time.

use std::env::consts::DLL_SUFFIX;
use std::fs::Permissions;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hotplate_protocol::host::{Description, InstalledPlugin};
use hotplate_protocol::link::Manifest;
use hotplate_protocol::{Error, ErrorCode, did_you_mean};
use tempfile::NamedTempFile;

use super::check::{inspect_plugin, libraries_of};
use crate::config::{Settings, create_private_dir};

fn failed(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Failed, problem)
}

/// The last, since it overrides the others.
fn plugin_dir(settings: &Settings) -> Result<&Path, Error> {
    Ok(settings
        .config
        .plugin_dirs
        .last()
        .ok_or_else(|| failed("there is no plugin directory: plugin_dirs is empty"))?)
}

/// A host skips hidden files.
pub(super) fn hidden_copy(mut library: impl Read, directory: &Path) -> io::Result<NamedTempFile> {
    create_private_dir(directory)?;
    let mut copy = tempfile::Builder::new().prefix(".adding-").tempfile_in(directory)?;
    io::copy(&mut library, &mut copy)?;
    copy.as_file().set_permissions(Permissions::from_mode(0o644))?;
    Ok(copy)
}

/// Why a host that has `loaded` would refuse this plugin.
pub fn conflict_with(loaded: &Description, manifest: &Manifest) -> Option<String> {
    let mut others = loaded.commands.iter().filter(|command| command.plugin.as_ref() != Some(&manifest.name));
    let claimed =
        others.find(|other| manifest.commands.iter().any(|command| command.name == other.info.name))?;
    let owner = claimed.plugin.as_deref().unwrap_or_default();
    Some(format!("in the running host, the command `{}` belongs to the plugin `{owner}`", claimed.info.name))
}

/// Puts a library in place of any other of its plugin, if it loads. With `dry_run` it is only checked.
pub async fn add_plugin(
    settings: &Settings,
    library: impl Read,
    shown_as: &Path,
    loaded: Option<&Description>,
    dry_run: bool,
) -> Result<InstalledPlugin, Error> {
    let directory = plugin_dir(settings)?;
    let cannot_write =
        |error| failed(format_args!("cannot write in the plugin directory {}: {error}", directory.display()));
    // The copy is what gets checked, so the library cannot change afterwards.
    let copy = hidden_copy(library, directory).map_err(cannot_write)?;
    let inspection = inspect_plugin(settings.clone(), copy.path(), shown_as).await.map_err(failed)?;
    let refuse = |code, problem: String| {
        Error::new(code, format_args!("{problem}{}", if dry_run { "" } else { "; nothing was added" }))
    };
    let manifest = inspection
        .manifest
        .ok_or_else(|| refuse(ErrorCode::InvalidData, inspection.problem.unwrap_or_default()))?;
    let (name, libraries) = (&manifest.name, libraries_of(directory).collect::<Vec<_>>());
    let path = directory.join(format!("lib{name}{DLL_SUFFIX}"));
    let occupant = libraries.iter().find(|(plugin, file)| *file == path && plugin != name);
    let occupied = occupant.map(|(other, _)| {
        format!("{} holds the plugin `{other}`, and must be renamed first", path.display())
    });
    if let Some(problem) = loaded.and_then(|loaded| conflict_with(loaded, &manifest)).or(occupied) {
        return Err(refuse(ErrorCode::Conflict, problem));
    }
    if !dry_run {
        copy.as_file().sync_all().and_then(|()| Ok(copy.persist(&path)?)).map_err(cannot_write)?;
        remove_files(libraries.into_iter().filter(|(plugin, file)| plugin == name && *file != path))?;
    }
    Ok(InstalledPlugin { path: path.display().to_string(), manifest })
}

fn remove_files(libraries: impl IntoIterator<Item = (String, PathBuf)>) -> Result<(), Error> {
    libraries.into_iter().try_for_each(|(_, file)| {
        std::fs::remove_file(&file)
            .map_err(|error| failed(format_args!("cannot remove {}: {error}", file.display())))
    })
}

/// Returns the directory that it was in.
pub fn remove_plugin(settings: &Settings, name: &str) -> Result<PathBuf, Error> {
    let directory = plugin_dir(settings)?;
    let (own, others): (Vec<_>, Vec<_>) = libraries_of(directory).partition(|(plugin, _)| plugin == name);
    if own.is_empty() {
        let hint = Some(did_you_mean(name, others.iter().map(|(plugin, _)| &**plugin)))
            .filter(|hint| !hint.is_empty());
        let hint = hint.unwrap_or_else(|| {
            format!("; one from elsewhere is turned off by plugins.{name:.200}.enabled = false")
        });
        return Err(Error::new(
            ErrorCode::NotFound,
            format_args!("there is no plugin `{name:.200}` in {}{hint}", directory.display()),
        ));
    }
    remove_files(own).map(|()| directory.to_owned())
}
