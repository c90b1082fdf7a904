//! `plugin add` and `plugin remove`. Without `--connect` they need no host, so they also repair one that cannot start.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use base64::Engine;
use hotplate_client::host::{AddPlugin, Describe, InstalledPlugin, ListPlugins, ReloadPlugin, RemovePlugin};
use hotplate_client::{Client, ErrorCode};

use crate::args::{Add, Global};
use crate::building::{Builder, Origin};
use crate::{output, session};

fn origin_of(Add { source, rev, package }: Add) -> Result<Origin> {
    let path = Path::new(&source);
    let is_url = source.split_once(':').is_some_and(|(scheme, _)| !scheme.contains('/')) && !path.exists();
    let is_path = path.is_file()
        || path.join("Cargo.toml").exists()
        || source.contains(['/', '.'])
        || package.is_some();
    Ok(match rev {
        revision if is_url => Origin::Git { url: source, revision, package },
        Some(_) => bail!("--rev is for a git URL; for a repository on this machine, write file:///its/path"),
        None if is_path => Origin::Path { path: source.into(), package },
        None => {
            Origin::standard(&source).with_context(|| format!("there is no library or crate at {source}"))?
        }
    })
}

/// For a host that cannot read this machine's files.
pub fn encoded(library: &Path) -> Result<String> {
    let bytes = std::fs::read(library).with_context(|| format!("cannot read {}", library.display()))?;
    Ok(base64::prelude::BASE64_STANDARD.encode(bytes))
}

fn note_added(InstalledPlugin { manifest, path }: &InstalledPlugin) {
    output::note(format_args!("added {} {} as {path}", manifest.name, manifest.version));
}

pub async fn add(global: &Global, add: Add) -> Result<()> {
    let settings = session::load_settings(global)?;
    let remote = if global.connect.is_some() { Some(session::running_host(global).await?) } else { None };
    let mut builder = Builder::default();
    let library = builder.build(&origin_of(add)?).await?.library;
    let file = File::open(&library).with_context(|| format!("cannot read {}", library.display()))?;
    if file.metadata()?.mode() & 0o002 != 0 {
        bail!(
            "other users can write to {}, and may have; if they have not, take that away with `chmod go-w`",
            library.display()
        );
    }
    if let Some(client) = remote {
        note_added(&client.call(&AddPlugin { library: encoded(&library)?, dry_run: false }).await?);
        return Ok(());
    }
    let client = Client::connect(&settings.config.socket).await.ok();
    // A hook that is down refuses `Describe`, and this library may be what repairs it.
    let loaded = match &client {
        Some(client) => client.call(&Describe {}).await.ok(),
        None => None,
    };
    let added = hotplate_core::add_plugin(&settings, file, &library, loaded.as_ref(), false).await?;
    note_added(&added);
    let Some(client) = client else { return Ok(()) };
    match client.call(&ReloadPlugin { name: added.manifest.name }).await {
        Ok(plugin) if plugin.source == added.path => output::note("the running host has loaded it"),
        Ok(plugin) => output::note(format_args!("the running host goes on using {}", plugin.source)),
        Err(error) if error.code() == Some(ErrorCode::NotFound) => {
            output::note("the running host has other plugin directories, and does not see it")
        }
        Err(error) => return Err(error).context("the running host has not loaded it"),
    }
    Ok(())
}

pub async fn remove(global: &Global, name: &str) -> Result<()> {
    let name = name.replace('-', "_");
    if global.connect.is_some() {
        session::running_host(global).await?.call(&RemovePlugin { name: name.clone() }).await?;
        output::note(format_args!("removed {name}"));
        return Ok(());
    }
    let settings = session::load_settings(global)?;
    let directory = hotplate_core::remove_plugin(&settings, &name)?;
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
            .any(|plugin| plugin.name == name && Path::new(&plugin.source).parent() == Some(&directory))
        {
            return Ok(());
        }
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    output::note("the running host is still using it; see `hotplate plugin list`");
    Ok(())
}
