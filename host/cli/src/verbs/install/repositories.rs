//! Plugins from git: adding them, moving them to a newer commit, and taking that back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use hotplate_authoring::{Builder, without_password};
use hotplate_core::config::Settings;
use hotplate_core::{kept_build, plugin_in, sum_of};
use hotplate_subcommand::{Global, output};

use super::applying::{announce, apply, stage};
use super::sources::{Before, Repository, Sources, installed_sum};
use crate::args::Update;
use crate::linked::EXECUTABLE;
use crate::session;

/// Installs all or none, as something that one rollback takes back. Builds that are there already are not loaded again.
pub async fn install(
    global: &Global,
    settings: &Settings,
    sources: &mut Sources,
    mut builds: Vec<PathBuf>,
    removed: Vec<String>,
    done: &str,
) -> Result<()> {
    builds.retain(|build| {
        sum_of(build).is_none_or(|sum| installed_sum(settings, &plugin_in(build)) != Some(sum))
    });
    if builds.is_empty() && removed.is_empty() {
        output::note("no plugin has changed");
        return Ok(());
    }
    let change = stage(settings, &builds, removed).await?;
    sources.remember(settings, change.names());
    apply(global, settings, change, done).await
}

/// Gives `repository` the plugins of `checkout`, and returns the builds to install and the plugins to remove. `is_demanded` says
/// of a plugin, and of whether one of its name is installed, that the user wants the repository's whatever they have done.
async fn advance(
    builder: &mut Builder,
    settings: &Settings,
    (repository, checkout): (&mut Repository, &Path),
    is_demanded: impl Fn(&str, bool) -> bool,
) -> Result<(Vec<PathBuf>, Vec<String>)> {
    let built = match repository.all {
        true => builder.build_all(checkout).await,
        false => builder.build_in(checkout, repository.package.as_ref()).await.map(|build| vec![build]),
    };
    let (mut earlier, mut builds) = (std::mem::take(&mut repository.plugins), Vec::new());
    for build in built.with_context(|| repository.url.clone())? {
        let (name, sum) = (plugin_in(&build), sum_of(&build).unwrap_or_default());
        let (installed, known) = (installed_sum(settings, &name), earlier.remove(&name));
        if repository.plugins.contains_key(&name) {
            bail!("{} has two plugins called `{name}`", repository.url);
        } else if installed == known || is_demanded(&name, installed.is_some()) {
            builds.push(build);
        } else if installed.is_some_and(|own| own != sum) {
            output::note(format_args!(
                "{name} is left as you have it; `hotplate plugin update {name}` would replace it"
            ));
        }
        repository.plugins.insert(name, sum);
    }
    earlier.retain(|name, sum| installed_sum(settings, name).as_ref() == Some(sum));
    Ok((builds, earlier.into_keys().collect()))
}

pub async fn add(
    global: &Global,
    settings: &Settings,
    url: &str,
    revision: Option<String>,
    package: Option<String>,
    all: bool,
) -> Result<()> {
    let (mut builder, mut sources) = (Builder::new(&EXECUTABLE), Sources::open(settings)?);
    let (checkout, commit) = builder.check_out(url, revision.as_deref()).await?;
    let mut repository =
        Repository { url: without_password(url), revision, commit, all, package, plugins: BTreeMap::new() };
    let known = &mut sources.record.repositories;
    let replaced =
        known.extract_if(.., |other| other.is(&repository) || (all && other.url == repository.url));
    repository.plugins = replaced.flat_map(|other| other.plugins).collect();
    let (builds, removed) =
        advance(&mut builder, settings, (&mut repository, &checkout), |_, is_installed| {
            !all || !is_installed
        })
        .await?;
    // A plugin that was added by itself follows only where it has last come from.
    known
        .retain(|other| other.all || other.plugins.keys().all(|name| !repository.plugins.contains_key(name)));
    let has_credentials = repository.url != url;
    known.push(repository);
    match all {
        true => install(global, settings, &mut sources, builds, removed, "added").await?,
        false => apply(global, settings, stage(settings, &builds, Vec::new()).await?, "added").await?,
    }
    if has_credentials {
        output::note("the URL's credentials are not kept, so `plugin update` needs a git credential helper");
    }
    sources.save()
}

fn local_settings(global: &Global) -> Result<Settings> {
    if global.connect.is_some() {
        bail!(
            "this is about the plugins that came from git, and takes no --connect; run it on the host's machine"
        );
    }
    session::load_settings(global)
}

pub async fn update(global: &Global, Update { source, rev }: Update) -> Result<()> {
    let settings = local_settings(global)?;
    let (mut builder, mut sources) = (Builder::new(&EXECUTABLE), Sources::open(&settings)?);
    let (url, plugin) = (source.as_deref().map(without_password), source.map(|name| name.replace('-', "_")));
    let has_plugin =
        |repository: &Repository| plugin.as_ref().is_some_and(|name| repository.plugins.contains_key(name));
    let is_meant = |repository: &&mut Repository| {
        has_plugin(repository)
            || url
                .as_ref()
                .is_none_or(|url| url.trim_end_matches('/') == repository.url.trim_end_matches('/'))
    };
    let chosen = Vec::from_iter(sources.record.repositories.iter_mut().filter(is_meant));
    match (&chosen[..], &url) {
        ([], Some(source)) => bail!("no plugin was added from `{source}`, or from git under that name"),
        ([], None) => bail!("no plugin was added from git; `hotplate plugin add URL --all` does that"),
        ([first, others @ ..], _) if rev.is_some() && others.iter().any(|other| other.url != first.url) => {
            bail!("--rev is for one repository; name it, or one of its plugins")
        }
        _ => {}
    }
    let (mut builds, mut removed, mut moves) = (Vec::new(), Vec::new(), Vec::new());
    for repository in chosen {
        repository.revision = rev.clone().or(repository.revision.take());
        let (checkout, commit) = builder.check_out(&repository.url, repository.revision.as_deref()).await?;
        let pin = repository.revision.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        if commit == repository.commit && !has_plugin(repository) {
            output::note(format_args!("{} is up to date at {commit:.10}{pin}", repository.url));
            continue;
        }
        moves.push(format!("{} is now at {commit:.10}{pin}", repository.url));
        repository.commit = commit;
        let is_named = |name: &str, _| plugin.as_deref() == Some(name);
        let (newest, gone) = advance(&mut builder, &settings, (repository, &checkout), is_named).await?;
        builds.extend(newest);
        removed.extend(gone);
    }
    if !moves.is_empty() {
        install(global, &settings, &mut sources, builds, removed, "updated").await?;
    }
    moves.iter().for_each(output::note);
    sources.save()
}

/// Takes back the last update or `add --all`, or else the last rollback of one.
pub async fn roll_back(global: &Global, dry_run: bool) -> Result<()> {
    let settings = local_settings(global)?;
    let mut sources = Sources::open(&settings)?;
    let Before { repositories, successors, plugins } =
        sources.record.before.clone().context("there has been no update to take back; name a plugin")?;
    let (mut builds, mut removed) = (Vec::new(), Vec::new());
    for (name, sum) in plugins.into_iter().filter(|(name, sum)| *sum != installed_sum(&settings, name)) {
        let no_longer_kept = || {
            let commits = repositories.iter().filter(|repository| repository.plugins.contains_key(&name));
            let advice = commits
                .map(|old| format!("; `hotplate plugin update {name} --rev {}` builds it again", old.commit));
            anyhow!(
                "`{name}` has changed since, and its build of then is no longer kept{}",
                String::from_iter(advice)
            )
        };
        match sum {
            Some(sum) => builds.push(kept_build(&settings, &name, &sum).ok_or_else(no_longer_kept)?),
            None => removed.push(name),
        }
    }
    if builds.is_empty() && removed.is_empty() {
        bail!("each plugin of the last update has been rolled back already");
    }
    let change = stage(&settings, &builds, removed).await?;
    change.builds.iter().for_each(|staged| announce(&staged.plugin, dry_run));
    if dry_run {
        change.removed.iter().for_each(|name| output::note(format_args!("a rollback would remove {name}")));
        return Ok(());
    }
    let known = &mut sources.record.repositories;
    known.retain(|repository| !successors.iter().chain(&repositories).any(|other| other.is(repository)));
    known.extend(repositories.iter().cloned());
    sources.remember(&settings, change.names());
    apply(global, &settings, change, "brought back").await?;
    repositories
        .iter()
        .for_each(|old| output::note(format_args!("{} is back at {:.10}", old.url, old.commit)));
    sources.save()
}
