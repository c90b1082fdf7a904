//! Putting builds in the user's plugin directory, once a host has tried them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use hotplate_client::host::*;
use hotplate_client::{Client, Command, ErrorCode};
use hotplate_core::config::Settings;
use hotplate_core::journal::audit_plugin;
use hotplate_core::{Change, Tree, installed_build, plugin_dir};
use hotplate_subcommand::{Global, Purpose, Session as _, output, paths};

use crate::given_settings;
use crate::session::Session;

pub fn note(done: &str, InstalledPlugin { manifest, path }: &InstalledPlugin) {
    output::note(format_args!("{done} {} {} as {path}", manifest.name, manifest.version));
}

pub fn announce(InstalledPlugin { manifest, .. }: &InstalledPlugin, dry_run: bool) {
    let verb = if dry_run { "a rollback would install" } else { "installing" };
    output::note(format_args!("{verb} {} {}", manifest.name, manifest.version));
}

pub fn check_trust(build: &Path) -> Result<()> {
    let tree = Tree::read(build).map_err(|problem| anyhow!("cannot read {}: {problem}", build.display()))?;
    if let Some(file) = tree.open_to_all() {
        bail!(
            "other users can write to {}, and may have; if they have not, take that away with `chmod go-w`",
            file.display()
        );
    }
    Ok(())
}

pub async fn stage(settings: &Settings, builds: &[PathBuf], removed: Vec<String>) -> Result<Change> {
    builds.iter().try_for_each(|build| check_trust(build))?;
    let client = Client::connect(&settings.config.socket).await.ok();
    client.iter().try_for_each(given_settings::require_this_release)?;
    // A hook that is down refuses `Describe`, and this library may be what repairs it.
    let loaded = match &client {
        Some(client) => client.call(&Describe {}).await.ok(),
        None => None,
    };
    let builds = Vec::from_iter(builds.iter().map(|build| (build.as_path(), build.as_path())));
    Change::stage(settings, &builds, removed, loaded)
        .await
        .map_err(|error| anyhow!("{error}; nothing was added"))
}

pub fn note_removal(settings: &Settings, name: &str) {
    output::note(format_args!(
        "removed {name} from {}",
        plugin_dir(settings).unwrap_or(Path::new("")).display()
    ));
    audit_plugin(&settings.config, "owner", RemovePlugin::NAME, name, None);
    if settings.config.hooks.iter().any(|hook| hook.plugin == name) {
        let origin = settings.origin("hooks");
        output::note(format_args!("{origin} names it as a hook, whose commands are refused without it"));
    }
}

pub async fn apply(global: &Global, settings: &Settings, change: Change, done: &str) -> Result<()> {
    let client = Client::connect(&settings.config.socket).await.ok();
    let is_enabled = |name: &str| settings.config.plugins.get(name).is_none_or(|table| table.enabled);
    let is_at_risk =
        change.builds.len() > 1 || change.names().any(|name| installed_build(settings, name).is_some());
    let tried = match &client {
        _ if !change.names().any(is_enabled) => None,
        Some(client) => try_in(client, &change).await?,
        None if is_at_risk => try_in_private_host(global, &change).await?,
        None => None,
    };
    let (was_tried, removed) = (tried.is_some(), change.removed.clone());
    let added = tried.map_or_else(|| change.install(), Ok)?;
    removed.iter().for_each(|name| note_removal(settings, name));
    for plugin in added {
        let name = &plugin.manifest.name;
        note(done, &plugin);
        audit_plugin(&settings.config, "owner", AddPlugin::NAME, name, Some(&plugin.manifest.version));
        match &client {
            _ if !is_enabled(name) => output::note(format_args!(
                "it is turned off by plugins.{name}.enabled, so no host has run its on_start"
            )),
            Some(client) => note_what_runs(client, plugin, was_tried).await?,
            None if was_tried => {}
            None => output::note("no host has run its on_start yet"),
        }
    }
    Ok(())
}

/// The host installs them if they start. `None` if that host has another plugin directory.
async fn try_in(client: &Client, change: &Change) -> Result<Option<Vec<InstalledPlugin>>> {
    // With no build to go by, a host could not tell whether the directory is its own.
    if change.builds.is_empty() {
        return Ok(None);
    }
    let paths =
        change.builds.iter().map(|staged| paths::directory(Some(staged.path()))).collect::<Result<_>>()?;
    match client.call(&AddStagedPlugin { paths, remove: change.removed.clone() }).await {
        Err(error) if error.code() == Some(ErrorCode::NotFound) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

/// `None` if no host can start here, as for lack of a secret that only the real one has.
async fn try_in_private_host(global: &Global, change: &Change) -> Result<Option<Vec<InstalledPlugin>>> {
    let Ok(session) = Session::open(global, Purpose::Quiet).await else { return Ok(None) };
    let outcome = try_in(&session.client, change).await;
    session.close().await;
    outcome
}

async fn note_what_runs(client: &Client, added: InstalledPlugin, was_tried: bool) -> Result<()> {
    let name = added.manifest.name;
    let running = match was_tried {
        true => client.call(&ListPlugins {}).await?.into_iter().find(|plugin| plugin.name == name),
        false => match client.call(&ReloadPlugin { name: name.clone() }).await {
            Err(error) if error.code() == Some(ErrorCode::NotFound) => {
                output::note("the running host has other plugin directories, and does not see it");
                return Ok(());
            }
            outcome => Some(outcome.context("the running host has not loaded it")?),
        },
    };
    match running {
        Some(plugin) if plugin.source == added.path => output::note("the running host has loaded it"),
        Some(plugin) => output::note(format_args!("the running host goes on using {}", plugin.source)),
        None => output::note(format_args!("the running host has it turned off by plugins.{name}.enabled")),
    }
    Ok(())
}
