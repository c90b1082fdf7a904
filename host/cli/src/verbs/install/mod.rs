//! `plugin add`, `update`, `rollback` and `remove`. Without `--connect` they need no host, so they also repair one that cannot start.

mod applying;
mod repositories;
mod sources;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use applying::{announce, apply, check_trust, note, note_removal, stage};
use hotplate_authoring::{Builder, Origin, encoded};
use hotplate_client::Client;
use hotplate_client::host::*;
use hotplate_core::config::{Settings, real_path};
use hotplate_subcommand::{Global, output};
pub use repositories::update;
use sources::{Sources, installed_sum};

use crate::args::Add;
use crate::linked::EXECUTABLE;
use crate::session;

fn origin_of(Add { source, rev, package, all }: Add) -> Result<Origin> {
    let path = Path::new(&source);
    let is_url = source.split_once(':').is_some_and(|(scheme, _)| !scheme.contains('/')) && !path.exists();
    let is_path = path.is_file()
        || path.join("Cargo.toml").exists()
        || hotplate_core::is_script(path)
        || source.contains(['/', '.'])
        || package.is_some()
        || all;
    Ok(match rev {
        revision if is_url => Origin::Git { url: source, revision, package },
        Some(_) => bail!("--rev is for a git URL; for a repository on this machine, write file:///its/path"),
        None if is_path => Origin::Path { path: source.into(), package },
        None => Origin::standard(&EXECUTABLE, &source)
            .with_context(|| format!("there is no script, library or crate at {source}"))?,
    })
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
    let (settings, all, origin) = (session::load_settings(global)?, add.all, origin_of(add)?);
    let mut builder = Builder::new(&EXECUTABLE);
    if global.connect.is_some() {
        if all {
            bail!("--all takes no --connect: run it on the host's machine, or add each with --package");
        }
        let client = session::running_host(global).await?;
        let library = builder.build(&origin).await?.library;
        check_trust(&library)?;
        let request = AddPlugin { library: encoded(&library)?, dry_run: false };
        note("added", &explaining_a_wait(client.call(&request)).await?);
        return Ok(());
    }
    let builds = match origin {
        Origin::Git { url, revision, package } => {
            return repositories::add(global, &settings, &url, revision, package, all).await;
        }
        Origin::Path { path, .. } if all => {
            builder.build_all(&path).await.with_context(|| path.display().to_string())?
        }
        origin => vec![builder.build(&origin).await?.library],
    };
    if !all {
        return apply(global, &settings, stage(&settings, &builds, Vec::new()).await?, "added").await;
    }
    let mut sources = Sources::open(&settings)?;
    repositories::install(global, &settings, &mut sources, builds, Vec::new(), "added").await?;
    sources.save()
}

pub async fn roll_back(global: &Global, name: Option<String>, dry_run: bool) -> Result<()> {
    let Some(name) = name.map(|name| name.replace('-', "_")) else {
        return repositories::roll_back(global, dry_run).await;
    };
    if global.connect.is_some() {
        let client = session::running_host(global).await?;
        announce(&client.call(&RollBackPlugin { name: name.clone(), dry_run: true }).await?, dry_run);
        if !dry_run {
            note("brought back", &client.call(&RollBackPlugin { name, dry_run }).await?);
        }
        return Ok(());
    }
    let settings = session::load_settings(global)?;
    let change = stage(&settings, &[hotplate_core::previous_build(&settings, &name)?], Vec::new()).await?;
    change.builds.iter().for_each(|staged| announce(&staged.plugin, dry_run));
    if dry_run {
        return Ok(());
    }
    let mut sources = Sources::open(&settings)?;
    apply(global, &settings, change, "brought back").await?;
    installed_sum(&settings, &name).into_iter().for_each(|sum| sources.note_rollback(&name, &sum));
    sources.save()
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
    note_removal(&settings, &name);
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
