//! `plugin add`, `rollback` and `remove`. Without `--connect` they need no host, so they also repair one that cannot start.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use hotplate_authoring::{Builder, Origin, encoded};
use hotplate_client::host::*;
use hotplate_client::{Client, ErrorCode};
use hotplate_core::config::{Settings, real_path};
use hotplate_core::{Staged, Tree};
use hotplate_subcommand::{Global, Purpose, Session as _, output, paths};

use crate::args::Add;
use crate::linked::EXECUTABLE;
use crate::session::Session;
use crate::{given_settings, session};

fn origin_of(Add { source, rev, package }: Add) -> Result<Origin> {
    let path = Path::new(&source);
    let is_url = source.split_once(':').is_some_and(|(scheme, _)| !scheme.contains('/')) && !path.exists();
    let is_path = path.is_file()
        || path.join("Cargo.toml").exists()
        || hotplate_core::is_script(path)
        || source.contains(['/', '.'])
        || package.is_some();
    Ok(match rev {
        revision if is_url => Origin::Git { url: source, revision, package },
        Some(_) => bail!("--rev is for a git URL; for a repository on this machine, write file:///its/path"),
        None if is_path => Origin::Path { path: source.into(), package },
        None => Origin::standard(&EXECUTABLE, &source)
            .with_context(|| format!("there is no script, library or crate at {source}"))?,
    })
}

fn note(done: &str, InstalledPlugin { manifest, path }: &InstalledPlugin) {
    output::note(format_args!("{done} {} {} as {path}", manifest.name, manifest.version));
}

/// What the host does meanwhile is only in its own log.
async fn explaining_a_wait<T>(call: impl Future<Output = T>) -> T {
    let mut call = std::pin::pin!(call);
    if let Ok(outcome) = tokio::time::timeout(Duration::from_secs(3), &mut call).await {
        return outcome;
    }
    output::note("the host is still trying it, and may be installing its packages; its log says more");
    call.await
}

pub async fn add(global: &Global, add: Add) -> Result<()> {
    let settings = session::load_settings(global)?;
    let remote = if global.connect.is_some() { Some(session::running_host(global).await?) } else { None };
    let mut builder = Builder::new(&EXECUTABLE);
    let library = builder.build(&origin_of(add)?).await?.library;
    let tree =
        Tree::read(&library).map_err(|problem| anyhow!("cannot read {}: {problem}", library.display()))?;
    if let Some(file) = tree.open_to_all() {
        bail!(
            "other users can write to {}, and may have; if they have not, take that away with `chmod go-w`",
            file.display()
        );
    }
    if let Some(client) = remote {
        let request = AddPlugin { library: encoded(&library)?, dry_run: false };
        note("added", &explaining_a_wait(client.call(&request)).await?);
        return Ok(());
    }
    put_in_place(global, &settings, &library, "added").await
}

pub async fn roll_back(global: &Global, name: &str) -> Result<()> {
    let name = name.replace('-', "_");
    if global.connect.is_some() {
        note("brought back", &session::running_host(global).await?.call(&RollBackPlugin { name }).await?);
        return Ok(());
    }
    let settings = session::load_settings(global)?;
    let previous = hotplate_core::previous_build(&settings, &name)?;
    put_in_place(global, &settings, &previous, "brought back").await
}

async fn put_in_place(global: &Global, settings: &Settings, build: &Path, done: &str) -> Result<()> {
    let client = Client::connect(&settings.config.socket).await.ok();
    client.iter().try_for_each(given_settings::require_this_release)?;
    // A hook that is down refuses `Describe`, and this library may be what repairs it.
    let loaded = match &client {
        Some(client) => client.call(&Describe {}).await.ok(),
        None => None,
    };
    let staged = hotplate_core::stage_plugin(settings, build, build, loaded.as_ref(), false).await?;
    let name = staged.plugin.manifest.name.clone();
    if settings.config.plugins.get(&name).is_some_and(|table| !table.enabled) {
        note(done, &staged.install()?);
        output::note(format_args!(
            "it is turned off by plugins.{name}.enabled, so no host has run its on_start"
        ));
        return Ok(());
    }
    let tried = match &client {
        Some(client) => try_in(client, &staged).await?,
        None if staged.replaced().is_empty() => None,
        None => try_in_private_host(global, &staged).await?,
    };
    let was_tried = tried.is_some();
    let added = tried.map_or_else(|| staged.install(), Ok)?;
    note(done, &added);
    match client {
        Some(client) => note_what_runs(&client, added, was_tried).await?,
        None if was_tried => {}
        None => output::note("no host has run its on_start yet"),
    }
    Ok(())
}

/// The host installs it if it starts. `None` if that host has another plugin directory.
async fn try_in(client: &Client, staged: &Staged) -> Result<Option<InstalledPlugin>> {
    match client.call(&AddStagedPlugin { path: paths::directory(Some(staged.path()))? }).await {
        Err(error) if error.code() == Some(ErrorCode::NotFound) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

/// `None` if no host can start here, as for lack of a secret that only the real one has.
async fn try_in_private_host(global: &Global, staged: &Staged) -> Result<Option<InstalledPlugin>> {
    let Ok(session) = Session::open(global, Purpose::TryBuild).await else { return Ok(None) };
    let outcome = try_in(&session.client, staged).await;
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
    let is_removed_build = |plugin: &PluginInfo| {
        plugin.name == name
            && Path::new(&plugin.source).parent().map(real_path) == Some(real_path(&directory))
    };
    let is_in_use = async || client.call(&ListPlugins {}).await.map(|all| all.iter().any(is_removed_build));
    if is_in_use().await? {
        // Unasked, the host would wait for the file to come back. This fails if the plugin has no other build.
        let _ = client.call(&ReloadPlugin { name: name.clone() }).await;
    }
    // A load that was under way ends first.
    for _ in 0..200 {
        if !is_in_use().await? {
            return note_jobs_left(&client, &settings, &name).await;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    output::note("the running host is still using it; see `hotplate plugin list`");
    Ok(())
}

async fn note_jobs_left(client: &Client, settings: &Settings, name: &str) -> Result<()> {
    if let left @ 1.. = client.call(&GetStatus {}).await?.jobs.iter().filter(|job| job.plugin == name).count()
    {
        let grace = humantime::format_duration(settings.config.limits.job_grace);
        output::note(format_args!(
            "its jobs ({left}) have {grace} to finish, and are then cancelled (limits.job_grace)"
        ));
    }
    Ok(())
}
