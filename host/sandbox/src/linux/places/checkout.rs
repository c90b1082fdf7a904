//! What a checkout has on disk: its git directory, and the places outside that whose files git or an agent will run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::git::LARGEST_CONFIG;
use crate::real_path::real_path;

/// What commits change in the repository of a linked worktree.
const SHARED_WITH_WORKTREES: [&str; 10] = [
    "objects",
    "refs",
    "logs",
    "reftable",
    "lfs",
    "rr-cache",
    "packed-refs*",
    "shallow*",
    "gc.*",
    "config.lock",
];
/// Each can make an agent that starts in that directory run code, or stop asking.
const AGENTS_SETTINGS: &str = ".claude .mcp.json .codex .gemini .opencode opencode.json opencode.jsonc \
    .kilo .kilocode kilo.json kilo.jsonc .roo/mcp.json .cursor/mcp.json .cursor/hooks.json";
const MOST_CONFIG_FILES: usize = 32;
const MOST_LINKS: usize = 8;

pub fn is_git_dir(directory: &Path) -> bool {
    directory.join("HEAD").is_file() && directory.join("objects").is_dir()
}

fn read_small(file: &Path) -> Option<String> {
    // Reading a pipe would wait for ever.
    file.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_CONFIG)?;
    std::fs::read_to_string(file).ok()
}

/// The path that a file such as a worktree's `.git` holds, after `lead`.
fn followed(file: &Path, lead: &str) -> Option<PathBuf> {
    file.parent()?.join(read_small(file)?.strip_prefix(lead)?.trim_end()).canonicalize().ok()
}

/// The git settings of the child's user.
#[derive(Default)]
pub struct User {
    home: PathBuf,
    config_files: Vec<PathBuf>,
}

impl User {
    pub fn of(variables: &BTreeMap<String, String>) -> Self {
        let home = PathBuf::from(variables.get("HOME").map_or("/", String::as_str));
        let config = variables.get("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
        Self {
            config_files: vec!["/etc/gitconfig".into(), home.join(".gitconfig"), config.join("git/config")],
            home,
        }
    }

    /// The top of the checkout that `directory` is in. A repository of dot files is not that of every project below it.
    pub fn top_above<'a>(&self, directory: &'a Path) -> Option<&'a Path> {
        directory
            .ancestors()
            .find(|top| top.join(".git").exists())
            .filter(|top| !real_path(&self.home).starts_with(top))
    }
}

/// The git directory that is shared by the checkout at `top`, and what commits write there.
pub fn written_by_commits(top: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
    let pointer = top.join(".git");
    if pointer.symlink_metadata().ok()?.is_dir() {
        return is_git_dir(&pointer).then(|| (pointer.clone(), vec![pointer]));
    }
    // Anyone can write such a file, so it counts only if the repository points back.
    let own =
        followed(&pointer, "gitdir: ").filter(|own| followed(&own.join("gitdir"), "") == Some(pointer))?;
    let common = own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    let shared = SHARED_WITH_WORKTREES.iter().map(|name| common.join(name));
    is_git_dir(common).then(|| (common.to_owned(), shared.chain([own.clone()]).collect()))
}

/// For a directory that an agent may start in, and that may be the top of a checkout. Some may not exist yet.
pub fn protected_places(top: &Path, user: &User) -> Vec<PathBuf> {
    let own = followed(&top.join(".git"), "gitdir: ").unwrap_or_else(|| top.join(".git"));
    let common = followed(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
    let mut places = Vec::from_iter(AGENTS_SETTINGS.split_whitespace().map(|name| top.join(name)));
    if common.is_dir() {
        let files = [&user.config_files[..], &[common.join("config"), own.join("config.worktree")]].concat();
        places.extend(named_by(files, top, user).into_iter().chain([common.join("hooks")]));
    }
    let inside = places.iter().flat_map(|place| WalkDir::new(place).max_depth(2)).flatten();
    let links = Vec::from_iter(inside.filter(|entry| entry.path_is_symlink()).map(|link| link.into_path()));
    // A git directory has rules of its own.
    places
        .iter()
        .chain(&links)
        .flat_map(|place| each_hop(place))
        .filter(|place| !place.starts_with(&common))
        .collect()
}

/// These files of git's configuration, those that they include, and the hooks that any of them names.
fn named_by(mut files: Vec<PathBuf>, top: &Path, user: &User) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for _ in 0..MOST_CONFIG_FILES {
        let Some(file) = files.pop() else { break };
        for (key, value) in
            read_small(&real_path(&file)).unwrap_or_default().lines().filter_map(|line| line.split_once('='))
        {
            let value = value.trim().trim_matches('"');
            let from = |base: &Path| {
                value.strip_prefix("~/").map_or_else(|| base.join(value), |below| user.home.join(below))
            };
            match &*key.trim().to_lowercase() {
                // Husky writes that one anew at every `npm install`.
                "hookspath" if !value.ends_with("/_") => places.push(from(top)),
                "fsmonitor" if value.contains('/') => places.push(from(top)),
                "path" => files.extend(file.parent().map(from)),
                _ => {}
            }
        }
        places.push(file);
    }
    places
}

/// `path`, and each place to which symlinks lead from there, though the last may not exist.
fn each_hop(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let located = |path: &Path| Some(real_path(path.parent()?).join(path.file_name()?));
    let hops =
        std::iter::successors(located(path), move |hop| located(&hop.parent()?.join(hop.read_link().ok()?)));
    hops.take(MOST_LINKS).chain([path.to_owned()])
}
