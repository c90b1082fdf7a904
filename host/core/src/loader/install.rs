//! Changing what is in the user's plugin directory, a whole build at a time.

use std::env::consts::DLL_SUFFIX;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hotplate_protocol::host::{Description, InstalledPlugin};
use hotplate_protocol::link::Manifest;
use hotplate_protocol::{Error, ErrorCode, did_you_mean};

use super::check::{builds_in, inspect_plugin};
use super::held::{HOLDER, Held};
use super::kept::{kept_builds, previous_dir, served_dir};
use super::library::remove_build;
use super::script::is_script;
use super::tree::Tree;
use crate::config::{Settings, create_private_dir};
use crate::lock_file::hex;

fn failed(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Failed, problem)
}

/// The last, since it overrides the others.
pub fn plugin_dir(settings: &Settings) -> Result<&Path, Error> {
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

/// A build that loads, and is ready to take the place of any other of its plugin.
pub struct Staged {
    copy: Held,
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

async fn stage(settings: &Settings, build: &Path, shown_as: &Path) -> Result<Staged, Error> {
    let directory = plugin_dir(settings)?;
    // The copy is what gets checked, so the build cannot change afterwards.
    let copy = Held::copy_of(build, directory).map_err(|error| match error.kind() {
        io::ErrorKind::Other => {
            Error::new(ErrorCode::InvalidData, format!("cannot load {}: {error}", shown_as.display()))
        }
        _ => cannot_write(directory)(error),
    })?;
    let inspection = inspect_plugin(settings.clone(), &copy.path, shown_as).await.map_err(failed)?;
    let manifest = inspection
        .manifest
        .ok_or_else(|| Error::new(ErrorCode::InvalidData, inspection.problem.unwrap_or_default()))?;
    let name = &manifest.name;
    let (path, own) = (directory.join(installed_name(&copy.path, name)), builds_of(directory, name));
    let occupied = (path.symlink_metadata().is_ok() && !own.contains(&path)).then(|| {
        let other = builds_in(directory).find(|(_, build)| *build == path);
        let what =
            other.map_or("is in the way".to_owned(), |(other, _)| format!("holds the plugin `{other}`"));
        format!("{} {what}, and must be renamed first", path.display())
    });
    // A folder that goes back to what it was keeps its hidden files, which are still its own.
    let is_rollback = || sum_of(&copy.path).is_some_and(|sum| kept_build(settings, name, &sum).is_some());
    let lost =
        would_be_lost(&own).filter(|_| !(own == [path.clone()] && copy.path.is_dir() && is_rollback()));
    if let Some(problem) = occupied.or(lost) {
        return Err(Error::new(ErrorCode::Conflict, problem));
    }
    let plugin = InstalledPlugin { path: path.display().to_string(), manifest };
    Ok(Staged { copy, plugin })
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

/// Moves what no copy of the folder `old` has, such as its logs, into the one that has taken its place.
fn carry_over(old: &Path, new: &Path) -> io::Result<()> {
    let are_folders = !old.is_symlink() && old.is_dir() && new.is_dir();
    let omitted = if are_folders { Tree::outline(old).omitted } else { Vec::new() };
    // One that is behind a symlink is not the folder's.
    let is_own = |name: &&PathBuf| name.ancestors().skip(1).all(|parent| !old.join(parent).is_symlink());
    omitted.iter().filter(is_own).try_for_each(|name| {
        new.join(name).parent().map_or(Ok(()), create_private_dir)?;
        fs::rename(old.join(name), new.join(name))
    })
}

fn sync(build: &Path) -> io::Result<()> {
    Tree::read(build).map_err(io::Error::other)?.sync()
}

fn keep_as_previous(copy: &Held, directory: &Path, plugin: &str) -> io::Result<()> {
    let discarded = tempfile::Builder::new().prefix(HOLDER).tempdir_in(directory)?;
    replace(copy.holder.path(), &previous_dir(directory, plugin), &discarded.path().join("old"))
}

/// The SHA-256 of a build, as a bundle's lock file has it.
pub fn sum_of(build: &Path) -> Option<String> {
    Some(hex(&Tree::read(build).ok()?.sums().ok()?.total()))
}

/// What the user's plugin directory has of a plugin.
pub fn installed_build(settings: &Settings, plugin: &str) -> Option<PathBuf> {
    builds_of(plugin_dir(settings).ok()?, plugin).into_iter().rfind(|build| build.exists())
}

impl Staged {
    pub fn path(&self) -> &Path {
        &self.copy.path
    }

    pub fn name(&self) -> &str {
        &self.plugin.manifest.name
    }
}

/// Builds that are installed together, and plugins that go with that. Dropping it changes nothing.
pub struct Change {
    directory: PathBuf,
    pub builds: Vec<Staged>,
    pub removed: Vec<String>,
}

impl Change {
    /// Checks each build, which comes with what errors call it. `loaded` is what a running host has.
    pub async fn stage(
        settings: &Settings,
        builds: &[(&Path, &Path)],
        removed: Vec<String>,
        mut loaded: Option<Description>,
    ) -> Result<Self, Error> {
        let mut change = Self { directory: plugin_dir(settings)?.to_owned(), builds: Vec::new(), removed };
        for (build, shown_as) in builds {
            let staged = stage(settings, build, shown_as).await?;
            if change.names().any(|name| name == staged.name()) {
                return Err(Error::new(
                    ErrorCode::Conflict,
                    format_args!("two builds are of `{}`", staged.name()),
                ));
            }
            change.builds.push(staged);
        }
        // Its own plugins may take each other's commands.
        let is_replaced = |owner: &Option<String>| change.names().any(|name| Some(name) == owner.as_deref());
        loaded.iter_mut().for_each(|loaded| loaded.commands.retain(|command| !is_replaced(&command.plugin)));
        let claimed =
            change.builds.iter().find_map(|staged| conflict_with(loaded.as_ref()?, &staged.plugin.manifest));
        let lost =
            || change.removed.iter().find_map(|name| would_be_lost(&builds_of(&change.directory, name)));
        match claimed.or_else(|| change.contested_command()).or_else(lost) {
            Some(problem) => Err(Error::new(ErrorCode::Conflict, problem)),
            None => Ok(change),
        }
    }

    fn contested_command(&self) -> Option<String> {
        let mut owners = std::collections::BTreeMap::new();
        self.builds.iter().find_map(|staged| {
            staged.plugin.manifest.commands.iter().find_map(|command| {
                let other =
                    owners.insert(&command.name, staged.name()).filter(|other| *other != staged.name())?;
                Some(format!("both `{other}` and `{}` have the command `{}`", staged.name(), command.name))
            })
        })
    }

    /// Of the plugins that it adds or removes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.builds.iter().map(Staged::name).chain(self.removed.iter().map(String::as_str))
    }

    /// Keeps each build that it replaces, for a rollback. Adding a build that is there already keeps the one before.
    pub fn install(self) -> Result<Vec<InstalledPlugin>, Error> {
        let directory = &self.directory;
        let mut outgoing = Vec::new();
        // All is written before anything is moved, so that a full disk changes nothing.
        for (index, name) in self.names().enumerate() {
            let (builds, incoming) = (builds_of(directory, name), self.builds.get(index).map(Staged::path));
            let differs =
                |build: &&PathBuf| incoming.is_none_or(|incoming| sum_of(build) != sum_of(incoming));
            let keep = |build: &PathBuf| {
                Held::copy_of(build, directory).and_then(|copy| sync(&copy.path).map(|()| copy))
            };
            let kept = builds.iter().rfind(|build| build.exists()).filter(differs).map(keep).transpose();
            let kept = incoming.map_or(Ok(()), sync).and(kept).map_err(cannot_write(directory))?;
            outgoing.push((name.to_owned(), builds, kept));
        }
        let mut installed = Vec::new();
        for Staged { copy, plugin } in self.builds {
            let (path, old) = (Path::new(&plugin.path), copy.holder.path().join(".old"));
            replace(&copy.path, path, &old).map_err(cannot_write(directory))?;
            if let Err(error) = carry_over(&old, path) {
                let _ = copy.holder.keep();
                return Err(failed(format_args!(
                    "the rest of the old folder is still in {}: {error}",
                    old.display()
                )));
            }
            installed.push(plugin);
        }
        for (name, mut builds, kept) in outgoing {
            kept.map_or(Ok(()), |kept| keep_as_previous(&kept, directory, &name))
                .map_err(cannot_write(directory))?;
            builds.retain(|build| installed.iter().all(|plugin| build != Path::new(&plugin.path)));
            remove_builds(builds)?;
        }
        Ok(installed)
    }
}

/// The build that a rollback adds: the one that was in use last, of those that are not there now.
pub fn previous_build(settings: &Settings, name: &str) -> Result<PathBuf, Error> {
    let (directory, present) = (plugin_dir(settings)?, installed_build(settings, name));
    let (kept, sum) =
        (kept_builds(settings, directory, name, present.as_deref()), present.as_deref().and_then(sum_of));
    if let Some(build) = kept.into_iter().find(|build| sum_of(build) != sum) {
        return Ok(build);
    }
    check_installed(directory, name, String::new())?;
    let problem =
        format!("no earlier build of `{name}` is kept: no other has been added, or loaded by a host");
    Err(Error::new(ErrorCode::NotFound, problem))
}

/// The earlier build that has this [`sum_of`], if it is still kept.
pub fn kept_build(settings: &Settings, name: &str, sum: &str) -> Option<PathBuf> {
    let kept = kept_builds(settings, plugin_dir(settings).ok()?, name, None);
    kept.into_iter().find(|build| sum_of(build).as_deref() == Some(sum))
}

/// Refuses any build that `Change::stage` has not left in this host's own plugin directory.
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
            .and_then(|copy| sync(&copy.path).and_then(|()| keep_as_previous(&copy, directory, name)))
            .map_err(cannot_write(directory))?,
        None => {
            let kept = [previous_dir(directory, name), served_dir(settings, directory, name)];
            builds.extend(kept.into_iter().filter(|path| path.exists()));
        }
    }
    remove_builds(builds).map(|()| directory.to_owned())
}
