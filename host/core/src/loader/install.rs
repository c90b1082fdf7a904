//! Changing what is in the user's plugin directory, a whole build at a time.

use std::env::consts::DLL_SUFFIX;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hotplate_protocol::host::{Description, InstalledPlugin};
use hotplate_protocol::link::Manifest;
use hotplate_protocol::{Error, ErrorCode, did_you_mean};

use super::check::{builds_in, inspect_plugin};
use super::held::{HOLDER, Held};
use super::library::remove_build;
use super::script::is_script;
use super::tree::Tree;
use crate::config::Settings;

fn failed(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Failed, problem)
}

/// The last, since it overrides the others.
pub(super) fn plugin_dir(settings: &Settings) -> Result<&Path, Error> {
    Ok(settings
        .config
        .plugin_dirs
        .last()
        .ok_or_else(|| failed("there is no plugin directory: plugin_dirs is empty"))?)
}

/// Why a host that has `loaded` would refuse this plugin.
pub fn conflict_with(loaded: &Description, manifest: &Manifest) -> Option<String> {
    let mut others = loaded.commands.iter().filter(|command| command.plugin.as_ref() != Some(&manifest.name));
    let claimed =
        others.find(|other| manifest.commands.iter().any(|command| command.name == other.info.name))?;
    let owner = claimed.plugin.as_deref().unwrap_or_default();
    Some(format!("in the running host, the command `{}` belongs to the plugin `{owner}`", claimed.info.name))
}

/// A build that loads, and is ready to take the place of any other of its plugin. Dropping it changes nothing.
pub struct Staged {
    copy: Held,
    directory: PathBuf,
    /// What it will be.
    pub plugin: InstalledPlugin,
}

pub(super) fn cannot_write(directory: &Path) -> impl Fn(io::Error) -> Error {
    move |error| failed(format_args!("cannot write in the plugin directory {}: {error}", directory.display()))
}

/// What a build of `plugin` is called in a plugin directory.
pub fn installed_name(build: &Path, plugin: &str) -> PathBuf {
    match build.file_name().filter(|_| is_script(build)) {
        _ if build.is_dir() => plugin.into(),
        Some(script) => script.into(),
        None => format!("lib{plugin}{DLL_SUFFIX}").into(),
    }
}

/// With `dry_run`, errors do not speak of adding it.
pub async fn stage_plugin(
    settings: &Settings,
    build: &Path,
    shown_as: &Path,
    loaded: Option<&Description>,
    dry_run: bool,
) -> Result<Staged, Error> {
    let directory = plugin_dir(settings)?;
    let refuse = |code, problem: String| {
        Error::new(code, format_args!("{problem}{}", if dry_run { "" } else { "; nothing was added" }))
    };
    // The copy is what gets checked, so the build cannot change afterwards.
    let copy = Held::copy_of(build, directory).map_err(|error| match error.kind() {
        io::ErrorKind::Other => {
            refuse(ErrorCode::InvalidData, format!("cannot load {}: {error}", shown_as.display()))
        }
        _ => cannot_write(directory)(error),
    })?;
    let inspection = inspect_plugin(settings.clone(), &copy.path, shown_as).await.map_err(failed)?;
    let manifest = inspection
        .manifest
        .ok_or_else(|| refuse(ErrorCode::InvalidData, inspection.problem.unwrap_or_default()))?;
    let name = &manifest.name;
    let (path, own) = (directory.join(installed_name(&copy.path, name)), builds_of(directory, name));
    let occupied = (path.symlink_metadata().is_ok() && !own.contains(&path)).then(|| {
        let other = builds_in(directory).find(|(_, build)| *build == path);
        let what =
            other.map_or("is in the way".to_owned(), |(other, _)| format!("holds the plugin `{other}`"));
        format!("{} {what}, and must be renamed first", path.display())
    });
    let claimed = loaded.and_then(|loaded| conflict_with(loaded, &manifest));
    if let Some(problem) = claimed.or(occupied).or_else(|| would_be_lost(&own)) {
        return Err(refuse(ErrorCode::Conflict, problem));
    }
    let plugin = InstalledPlugin { path: path.display().to_string(), manifest };
    Ok(Staged { copy, directory: directory.to_owned(), plugin })
}

/// The last is the newest, and so the one that a host would load.
fn builds_of(directory: &Path, plugin: &str) -> Vec<PathBuf> {
    let mut builds: Vec<_> =
        builds_in(directory).filter(|(name, _)| name == plugin).map(|(_, path)| path).collect();
    builds.sort_by_cached_key(|build| Tree::read(build).map(|tree| tree.stamp()).ok());
    builds
}

/// A script is somebody's source. Only the last of `builds` is kept when they go, and without its hidden files.
fn would_be_lost(builds: &[PathBuf]) -> Option<String> {
    let mut scripts = builds.iter().filter(|build| is_script(build) && !build.is_symlink());
    scripts.find_map(|script| {
        let reason = match Tree::read(script).map(|tree| tree.hidden) {
            _ if Some(script) != builds.last() => "is not the only build of its plugin".to_owned(),
            Ok(hidden) => format!("has {}, which would not be kept", hidden?.display()),
            Err(problem) => format!("cannot be kept: {problem}"),
        };
        Some(format!("{} {reason}; move it out of the plugin directory yourself", script.display()))
    })
}

/// Renames `from` to `to`. A folder that is there, or that comes, cannot do that in one step.
fn replace(from: &Path, to: &Path, aside: &Path) -> io::Result<()> {
    let is_in_the_way = to.symlink_metadata().is_ok_and(|old| old.is_dir() || from.is_dir());
    if is_in_the_way {
        fs::rename(to, aside)?;
    }
    fs::rename(from, to).inspect_err(|_| _ = is_in_the_way.then(|| fs::rename(aside, to)))
}

fn synced(copy: Held) -> io::Result<Held> {
    Tree::read(&copy.path).map_err(io::Error::other)?.sync().map(|()| copy)
}

fn keep_as_previous(copy: &Held, directory: &Path, plugin: &str) -> io::Result<()> {
    let discarded = tempfile::Builder::new().prefix(HOLDER).tempdir_in(directory)?;
    replace(copy.holder.path(), &previous_dir(directory, plugin), &discarded.path().join("old"))
}

impl Staged {
    pub fn path(&self) -> &Path {
        &self.copy.path
    }

    /// The builds that it replaces.
    pub fn replaced(&self) -> Vec<PathBuf> {
        builds_of(&self.directory, &self.plugin.manifest.name)
    }

    /// Keeps the build that it replaces, for a rollback. Adding a build that is there already keeps the one before.
    pub fn install(self) -> Result<InstalledPlugin, Error> {
        let mut replaced = self.replaced();
        let Self { copy, directory, plugin } = self;
        let hash = |build: &Path| Some(Tree::read(build).ok()?.sums().ok()?.total());
        let earlier =
            replaced.iter().rfind(|build| build.exists()).filter(|build| hash(build) != hash(&copy.path));
        let swap = || {
            let kept = earlier.map(|build| synced(Held::copy_of(build, &directory)?)).transpose()?;
            let copy = synced(copy)?;
            replace(&copy.path, Path::new(&plugin.path), &copy.holder.path().join(".old"))?;
            kept.map_or(Ok(()), |kept| keep_as_previous(&kept, &directory, &plugin.manifest.name))
        };
        swap().map_err(cannot_write(&directory))?;
        replaced.retain(|build| build != Path::new(&plugin.path));
        remove_builds(replaced).map(|()| plugin)
    }
}

fn previous_dir(directory: &Path, plugin: &str) -> PathBuf {
    directory.join(format!(".previous-{plugin}"))
}

/// The build that a rollback adds.
pub fn previous_build(settings: &Settings, name: &str) -> Result<PathBuf, Error> {
    let directory = plugin_dir(settings)?;
    let listing = previous_dir(directory, name).read_dir().ok().filter(|_| !name.contains('/'));
    if let Some(Ok(build)) = listing.and_then(|mut listing| listing.next()) {
        return Ok(build.path());
    }
    check_installed(directory, name, String::new())?;
    let problem =
        format!("no earlier build of `{name}` is kept: only `plugin add` keeps the one that it replaces");
    Err(Error::new(ErrorCode::NotFound, problem))
}

/// Refuses any build that `stage_plugin` has not left in this host's own plugin directory.
pub(super) fn check_staged(settings: &Settings, path: &Path) -> Result<(), Error> {
    let (real, own) = (path.canonicalize().unwrap_or_default(), plugin_dir(settings)?.canonicalize().ok());
    let holder =
        real.parent().filter(|holder| holder.parent().is_some() && holder.parent() == own.as_deref());
    if holder
        .and_then(Path::file_name)
        .is_some_and(|name| name.as_encoded_bytes().starts_with(HOLDER.as_bytes()))
    {
        return Ok(());
    }
    Err(Error::new(ErrorCode::NotFound, "no such build is staged in this host's plugin directory"))
}

fn remove_builds(builds: impl IntoIterator<Item = PathBuf>) -> Result<(), Error> {
    builds.into_iter().try_for_each(|build| {
        remove_build(&build)
            .map_err(|error| failed(format_args!("cannot remove {}: {error}", build.display())))
    })
}

/// The error has `advice` unless the name looks misspelt.
fn check_installed(directory: &Path, name: &str, advice: String) -> Result<(), Error> {
    let plugins: Vec<_> = builds_in(directory).map(|(plugin, _)| plugin).collect();
    if plugins.iter().any(|plugin| plugin == name) {
        return Ok(());
    }
    let hint = did_you_mean(name, plugins.iter().map(String::as_str));
    let hint = if hint.is_empty() { advice } else { hint };
    let problem = format!("there is no plugin `{name:.200}` in {}{hint}", directory.display());
    Err(Error::new(ErrorCode::NotFound, problem))
}

/// Returns the directory that it was in. A script may be the only copy of its source, so a rollback brings it back.
pub fn remove_plugin(settings: &Settings, name: &str) -> Result<PathBuf, Error> {
    let directory = plugin_dir(settings)?;
    let advice = format!("; one from elsewhere is turned off by plugins.{name:.200}.enabled = false");
    check_installed(directory, name, advice)?;
    let mut builds = builds_of(directory, name);
    if let Some(problem) = would_be_lost(&builds) {
        return Err(Error::new(ErrorCode::Conflict, problem));
    }
    match builds.last().filter(|build| is_script(build) && !build.is_symlink()) {
        Some(script) => Held::copy_of(script, directory)
            .and_then(|copy| keep_as_previous(&synced(copy)?, directory, name))
            .map_err(cannot_write(directory))?,
        None => builds.extend(Some(previous_dir(directory, name)).filter(|path| path.exists())),
    }
    remove_builds(builds).map(|()| directory.to_owned())
}
