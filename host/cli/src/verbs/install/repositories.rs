//! Plugins from git: adding them, moving them to a newer commit, and taking that back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use hotplate_authoring::{Builder, without_password};
use hotplate_core::config::Settings;
use hotplate_core::{Change, kept_build, plugin_in, sum_of};
use hotplate_subcommand::{Global, output};

use super::announce;
use super::applying::{apply, stage};
use super::sources::{Before, Repository, Sources, installed_sum};
use crate::args::Update;
use crate::linked::EXECUTABLE;
use crate::session;

/// Each plugin's build, by its name.
async fn build(
    builder: &mut Builder,
    checkout: &std::path::Path,
    repository: &Repository,
) -> Result<BTreeMap<String, PathBuf>> {
    let builds = match repository.all {
        true => builder.build_all(checkout).await,
        false => builder.build_in(checkout, repository.package.as_ref()).await.map(|build| vec![build]),
    };
    let mut named = BTreeMap::new();
    for build in builds.with_context(|| repository.url.clone())? {
        if let Some(other) = named.insert(plugin_in(&build), build) {
            bail!("{} has two plugins called `{}`", repository.url, plugin_in(&other));
        }
    }
    Ok(named)
}

/// Builds that are there already are not loaded again.
async fn stage_changes(
    settings: &Settings,
    builds: BTreeMap<String, PathBuf>,
    removed: Vec<String>,
) -> Result<Change> {
    let changed = builds.into_iter().filter(|(name, build)| sum_of(build) != installed_sum(settings, name));
    stage(settings, &Vec::from_iter(changed.map(|(_, build)| build)), removed).await
}

fn sums_of(builds: &BTreeMap<String, PathBuf>) -> impl Iterator<Item = (String, String)> {
    builds.iter().filter_map(|(name, build)| Some((name.clone(), sum_of(build)?)))
}

pub async fn add(
    global: &Global,
    settings: &Settings,
    url: &str,
    revision: Option<String>,
    package: Option<String>,
    all: bool,
) -> Result<()> {
    let mut builder = Builder::new(&EXECUTABLE);
    let (checkout, commit) = builder.check_out(url, revision.as_deref()).await?;
    let (plugins, left_alone) = (BTreeMap::new(), BTreeSet::new());
    let mut repository =
        Repository { url: without_password(url), revision, commit, all, package, plugins, left_alone };
    let builds = build(&mut builder, &checkout, &repository).await?;
    repository.plugins.extend(sums_of(&builds));
    let change = stage(settings, &Vec::from_iter(builds.into_values()), Vec::new()).await?;
    let mut sources = Sources::open(settings)?;
    if all {
        sources.remember(settings, change.names());
        sources.record.repositories.retain(|known| known.url != repository.url);
    }
    change.names().for_each(|name| sources.leave_alone(name));
    apply(global, settings, change, "added").await?;
    if repository.url != url {
        output::note("the URL's credentials are not kept, so `plugin update` needs a git credential helper");
    }
    sources.record.repositories.push(repository);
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
    let is_meant = |repository: &&mut Repository| {
        source.as_ref().is_none_or(|source| {
            repository.url == without_password(source)
                || repository.plugins.contains_key(&source.replace('-', "_"))
        })
    };
    let chosen = Vec::from_iter(sources.record.repositories.iter_mut().filter(is_meant));
    match (&chosen[..], &source) {
        ([], Some(source)) => {
            bail!("no plugin was added from `{}`, or from git under that name", without_password(source))
        }
        ([], None) => bail!("no plugin was added from git; `hotplate plugin add URL --all` does that"),
        ([first, others @ ..], _) if rev.is_some() && others.iter().any(|other| other.url != first.url) => {
            bail!("--rev is for one repository; name it, or one of its plugins")
        }
        _ => {}
    }
    let (mut builds, mut removed, mut moves) = (BTreeMap::new(), Vec::new(), Vec::new());
    for repository in chosen {
        repository.revision = rev.clone().or(repository.revision.take());
        let (checkout, commit) = builder.check_out(&repository.url, repository.revision.as_deref()).await?;
        let is_as_installed =
            |(name, sum): (&String, &String)| installed_sum(&settings, name).is_none_or(|now| now == *sum);
        if commit == repository.commit && repository.plugins.iter().all(is_as_installed) {
            let pin = repository.revision.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            output::note(format_args!("{} is up to date at {commit:.10}{pin}", repository.url));
            continue;
        }
        let mut newest = build(&mut builder, &checkout, repository).await?;
        let (kept, gone): (BTreeMap<_, _>, BTreeMap<_, _>) = std::mem::take(&mut repository.plugins)
            .into_iter()
            .partition(|(name, _)| newest.contains_key(name));
        removed.extend(gone.into_keys().filter(|name| installed_sum(&settings, name).is_some()));
        // One that the user has removed stays away, and one of the user's own is not replaced.
        newest.retain(|name, _| match (kept.contains_key(name), installed_sum(&settings, name).is_some()) {
            _ if repository.left_alone.contains(name) => false,
            (false, true) => {
                output::note(format_args!("{name} is left alone: you have another plugin of that name"));
                false
            }
            (was_added, is_there) => was_added == is_there,
        });
        repository.plugins = kept.into_iter().chain(sums_of(&newest)).collect();
        moves.push(format!("{} has moved from {:.10} to {commit:.10}", repository.url, repository.commit));
        repository.commit = commit;
        builds.extend(newest);
    }
    if !moves.is_empty() {
        let change = stage_changes(&settings, builds, removed).await?;
        sources.remember(&settings, change.names());
        apply(global, &settings, change, "updated").await?;
    }
    moves.iter().for_each(output::note);
    sources.save()
}

/// Takes back the last update or `add --all`, or else the last rollback of one.
pub async fn roll_back(global: &Global, dry_run: bool) -> Result<()> {
    let settings = local_settings(global)?;
    let mut sources = Sources::open(&settings)?;
    let Before { repositories, plugins } =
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
    let change = stage(&settings, &builds, removed).await?;
    change.builds.iter().for_each(|staged| announce(&staged.plugin, dry_run));
    if dry_run {
        change.removed.iter().for_each(|name| output::note(format_args!("a rollback would remove {name}")));
        return Ok(());
    }
    sources.remember(&settings, change.names());
    apply(global, &settings, change, "brought back").await?;
    for old in repositories.iter().filter(|old| !sources.record.repositories.contains(old)) {
        output::note(format_args!("{} is back at {:.10}", old.url, old.commit));
    }
    sources.record.repositories = repositories;
    sources.save()
}
