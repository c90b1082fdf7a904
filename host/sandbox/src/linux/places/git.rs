//! What of a repository a child may change: enough to commit, and nothing that makes git run code later.

use std::ffi::OsStr;
use std::path::Path;

use super::change::{Change, Kind};

/// Below these, a name is a branch's or an object's.
const DATA: [&str; 3] = ["objects", "refs", "logs"];
/// The configuration, and what says where that is.
const SETTINGS: [&str; 4] = ["config", "config.worktree", "commondir", "gitdir"];
/// What `git init`, `clone` and a first commit need. None names a program or a further file.
const HARMLESS_SETTINGS: [(&str, &str); 6] = [
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks autocrlf sparsecheckout",
    ),
    ("extensions", "objectformat refstorage"),
    ("user", "name email"),
    ("branch", "remote merge"),
    ("remote", "url fetch tagopt promisor partialclonefilter"),
    ("advice", "detachedhead"),
];
pub const LARGEST_CONFIG: u64 = 1024 * 1024;

/// Whose a repository is.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// The child works in it.
    Project,
    /// It was further down in the child's directory, and may be deleted.
    Nested,
    /// The child has made it.
    Child,
}

/// A file system may ignore case, and Windows' has short names.
pub fn is_git_dir_name(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case("git~1")
}

/// `inside` is a path within a git directory, or empty for that itself.
pub fn allows(owner: Owner, inside: &Path, change: Change) -> bool {
    let inside = inside.to_string_lossy().to_lowercase();
    let names: Vec<_> = inside.split('/').collect();
    let is_sensitive = inside.is_empty()
        || (!DATA.contains(&names[0])
            && names.iter().any(|name| *name == "hooks" || SETTINGS.contains(name)));
    match change {
        Change::MoveDirectory => false,
        // `git init` makes one such, to see whether it can.
        Change::Write(Kind::Symlink) => {
            owner == Owner::Child && matches!(names[..], [name] if name.len() == 7 && name.starts_with('t'))
        }
        _ if !is_sensitive => true,
        Change::Remove => owner != Owner::Project,
        Change::Attributes => owner == Owner::Child || inside.is_empty(),
        Change::Write(Kind::Directory) => inside.is_empty() || (owner == Owner::Child && inside == "hooks"),
        Change::Write(Kind::File) => owner == Owner::Child && inside.ends_with(".sample"),
        Change::Rename => false,
    }
}

/// Outside a git directory: with this file a directory could become a repository, with a configuration of its own.
pub fn would_make_repository(path: &Path, change: Change) -> bool {
    path.ends_with("HEAD") && matches!(change, Change::Write(Kind::File | Kind::Symlink))
}

/// Only in the plain form that git itself writes.
pub fn is_harmless(config: &str) -> bool {
    let mut keys = "";
    config.lines().map(str::trim).filter(|line| !line.is_empty()).all(|line| {
        let is_plain =
            !line.contains(['\\', '\r']) && line.matches(']').count() <= usize::from(line.ends_with(']'));
        if let Some(header) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let section = header.split(' ').next().unwrap_or_default();
            keys = HARMLESS_SETTINGS.iter().find(|(known, _)| *known == section).map_or("", |(_, keys)| keys);
            return is_plain;
        }
        // A URL with `::` names a helper program.
        let is_known =
            |(key, _): (&str, &str)| keys.split_whitespace().any(|known| known.eq_ignore_ascii_case(key));
        is_plain && !line.contains("::") && line.split_once(" = ").is_some_and(is_known)
    })
}

#[test]
fn only_the_settings_of_a_plain_clone_are_harmless() {
    let cloned = "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://example.com/a\n[branch \"a/b\"]\n\tremote = origin\n";
    assert!(is_harmless(cloned));
    for more in [
        "[core]\n\tfsmonitor = x",
        "[core] fsmonitor = x",
        "[core] fsmonitor = x [a]",
        "[include]\n\tpath = x",
        "[alias]\n\turl = !x",
        "[remote \"a\"]\n\turl = ext::x",
        "[alias]\n[user \"\\\n\tname = !x",
    ] {
        assert!(!is_harmless(&format!("{cloned}{more}")), "{more}");
    }
}
