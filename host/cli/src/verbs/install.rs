//! `plugin add` and `plugin remove`.

use std::env::consts::DLL_SUFFIX;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hotplate_client::host::{ListPlugins, ReloadPlugin};
use hotplate_client::{Client, ErrorCode, did_you_mean};
use hotplate_core::config::{Settings, create_private_dir};
use hotplate_core::libraries_of;

use super::inspect;
use crate::args::{Add, Global};
use crate::building::{Builder, Origin};
use crate::{builtins, output, session};

/// The last, since it overrides the others.
fn plugin_dir(settings: &Settings) -> Result<&Path> {
    Ok(settings.config.plugin_dirs.last().context("there is no plugin directory: plugin_dirs is empty")?)
}

fn origin_of(Add { source, rev, package }: Add) -> Result<Origin> {
    let is_url =
        source.split_once(':').is_some_and(|(place, _)| !place.contains('/')) && !Path::new(&source).exists();
    Ok(match rev {
        revision if is_url => Origin::Git { url: source, revision, package },
        Some(_) => bail!("--rev is for a git URL; for a repository on this machine, write file:///its/path"),
        None if Path::new(&source).exists() || source.contains(['/', '.']) || package.is_some() => {
            Origin::Path { path: source.into(), package }
        }
        None => {
            Origin::standard(&source).with_context(|| format!("there is no library or crate at {source}"))?
        }
    })
}

pub async fn add(global: &Global, add: Add) -> Result<()> {
    let settings = session::load_settings(global)?;
    let directory = plugin_dir(&settings)?;
    let cannot_write = || format!("cannot write in the plugin directory {}", directory.display());
    create_private_dir(directory).with_context(cannot_write)?;
    let mut builder = Builder::default();
    let built = builder.build(&origin_of(add)?).await?;

    // The copy is what gets checked, so the library cannot change afterwards. A host skips hidden files.
    let mut copy =
        tempfile::Builder::new().prefix(".adding-").tempfile_in(directory).with_context(cannot_write)?;
    let mut original =
        File::open(&built.library).with_context(|| format!("cannot read {}", built.library.display()))?;
    io::copy(&mut original, &mut copy)
        .and_then(|_| copy.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644)))
        .and_then(|()| copy.as_file().sync_all())
        .with_context(cannot_write)?;
    let inspection = inspect::for_running_host(settings.clone(), copy.path(), &built.library).await?;
    let manifest = match (inspection.manifest, inspection.problem) {
        (Some(manifest), None) => manifest,
        (_, problem) => bail!("{}; nothing was added", problem.unwrap_or_default()),
    };
    let (name, libraries) = (manifest.name, libraries_of(directory).collect::<Vec<_>>());
    let path = directory.join(format!("lib{name}{DLL_SUFFIX}"));
    if let Some((other, _)) = libraries.iter().find(|(plugin, file)| *file == path && *plugin != name) {
        bail!("{} holds the plugin `{other}`; rename that file first", path.display());
    }
    copy.persist(&path).with_context(cannot_write)?;
    remove_files(
        libraries.into_iter().filter(|(plugin, file)| *plugin == name && *file != path).map(|(_, file)| file),
    )?;
    output::note(format_args!("added {name} {} as {}", manifest.version, path.display()));

    let Ok(client) = Client::connect(&settings.config.socket).await else { return Ok(()) };
    match client.call(&ReloadPlugin { name }).await {
        Ok(plugin) if Path::new(&plugin.source) == path => output::note("the running host has loaded it"),
        Ok(plugin) => output::note(format_args!("the running host goes on using {}", plugin.source)),
        Err(error) if error.code() == Some(ErrorCode::NotFound) => {
            output::note("the running host has other plugin directories, and does not see it")
        }
        Err(error) => return Err(error).context("the running host has not loaded it"),
    }
    Ok(())
}

fn remove_files(files: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    files.into_iter().try_for_each(|file| {
        fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))
    })
}

pub async fn remove(global: &Global, name: &str) -> Result<()> {
    let settings = session::load_settings(global)?;
    let directory = plugin_dir(&settings)?;
    let (own, others): (Vec<_>, Vec<_>) =
        libraries_of(directory).partition(|(plugin, _)| *plugin == name.replace('-', "_"));
    let Some((name, _)) = own.first().cloned() else {
        let hint = if builtins::ALL.iter().any(|builtin| builtin.name == name) {
            format!("; to turn a standard plugin off, set plugins.{name}.enabled = false")
        } else {
            did_you_mean(name, others.iter().map(|(plugin, _)| &**plugin))
        };
        bail!("there is no plugin `{name}` in {}{hint}", directory.display());
    };
    remove_files(own.into_iter().map(|(_, file)| file))?;
    output::note(format_args!("removed {name} from {}", directory.display()));
    if settings.config.hooks.iter().any(|hook| hook.plugin == name) {
        output::note(format_args!(
            "{} names it as a hook, whose commands are refused without it",
            settings.origin("hooks")
        ));
    }
    let Ok(client) = Client::connect(&settings.config.socket).await else { return Ok(()) };
    // So that the next command finds it gone. The host notices by itself within moments.
    for _ in 0..200 {
        let plugins = client.call(&ListPlugins {}).await?;
        if !plugins
            .iter()
            .any(|plugin| plugin.name == name && Path::new(&plugin.source).parent() == Some(directory))
        {
            return Ok(());
        }
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    output::note("the running host is still using it; see `hotplate plugin list`");
    Ok(())
}
