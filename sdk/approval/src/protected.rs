//! The files whose edits need `alwaysAllowWriteProtected`: they steer an agent, or make git, an agent, an editor or a
//! shell run code later.

use std::path::{Path, PathBuf};

use super::files::{FileKind, Files};

/// Of a file or of any directory above it, in lower case.
const NAMES: &str = "\
    .git .gitattributes .gitmodules .githooks .husky .lefthook .overcommit.yml .pre-commit-config.yaml .simple-git-hooks.json \
    .agents agent.md agents.md agents.override.md .mcp.json .claude .claude.json .codex \
    .gemini .opencode opencode.json opencode.jsonc kilo.json kilo.jsonc .cursor .cursorrules .windsurf \
    .roo .rooignore .roomodes .rooprotected .devcontainer .idea .vscode .zed \
    .bash_login .bash_profile .bashrc .envrc .profile .zlogin .zprofile .zshenv .zshrc";
/// In any case at the top, where a file system may ignore it. Further down, `docs/claude.md` is only a page.
const GUIDES: [&str; 3] = ["CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"];
const NAME_STARTS: [&str; 7] =
    [".clinerules", ".kilo", ".lefthook", ".roorules", "lefthook.", "lefthook-local.", ".gitconfig"];
const NAME_ENDS: [&str; 2] = [".code-workspace", ".gitconfig"];
/// Below `.config`, `.cache` or `.local/share`.
const PROGRAMS: [&str; 5] = ["git", "hotplate", "kilo", "opencode", "fish"];
/// `core.hooksPath` can make any directory that of the hooks. A directory that gains a `HEAD` can become a repository.
const GIT_FILES: &str = "\
    HEAD applypatch-msg commit-msg fsmonitor-watchman post-applypatch post-checkout post-commit post-index-change post-merge \
    post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase \
    pre-receive prepare-commit-msg proc-receive push-to-checkout reference-transaction sendemail-validate";
const LARGEST_GIT_CONFIG: u64 = 1024 * 1024;

pub fn has_protected_name(path: &str) -> bool {
    let lower = path.to_lowercase();
    let names: Vec<_> = lower.split('/').collect();
    let is_protected = |name: &&str| {
        NAMES.split_whitespace().any(|known| known == *name)
            || NAME_STARTS.iter().any(|start| name.starts_with(start))
            || NAME_ENDS.iter().any(|end| name.ends_with(end))
    };
    let is_programs_own =
        |pair: &[&str]| [".config", ".cache", "share"].contains(&pair[0]) && PROGRAMS.contains(&pair[1]);
    let file_name = path.rsplit('/').next().unwrap_or_default();
    names.iter().any(is_protected)
        || GUIDES.iter().any(|guide| *guide == file_name || guide.eq_ignore_ascii_case(path))
        || names.windows(2).any(is_programs_own)
        || GIT_FILES.split_whitespace().any(|name| name == file_name)
}

/// Whether `file`, which has no symlink in it, is protected for what it is to this repository and not for its name.
pub fn has_protected_role(files: &dyn Files, workspace: &Path, file: &Path) -> bool {
    let is = |path: PathBuf, kind| files.kind(&path) == Some(kind);
    let is_git_directory = |above: &Path| {
        is(above.join("HEAD"), FileKind::File)
            && (is(above.join("objects"), FileKind::Directory) || is(above.join("commondir"), FileKind::File))
    };
    // A worktree may lie within a bare repository.
    let is_around_worktree = |above: &Path| {
        above != workspace
            && workspace.starts_with(above)
            && file.starts_with(workspace)
            && files.kind(&workspace.join(".git")).is_some()
    };
    file.ancestors().skip(1).any(|above| is_git_directory(above) && !is_around_worktree(above))
        || linked_places(files, workspace)
            .any(|place| file.starts_with(&place) && !workspace.starts_with(&place))
}

/// Where the repository's protected symlinks, its hooks and its git settings lead.
fn linked_places(files: &dyn Files, workspace: &Path) -> impl Iterator<Item = PathBuf> {
    let top =
        workspace.ancestors().find(|above| files.kind(&above.join(".git")).is_some()).unwrap_or(workspace);
    let is_named =
        |entry: &PathBuf| has_protected_name(&entry.file_name().unwrap_or_default().to_string_lossy());
    let named = files.entries(top).into_iter().filter(is_named);
    let hooks = top.join(".git/hooks");
    let places = named.chain(files.entries(&hooks)).chain([hooks]);
    places.chain(named_by_git_config(files, top)).filter_map(|place| super::paths::follow(files, &place))
}

fn named_by_git_config(files: &dyn Files, top: &Path) -> Vec<PathBuf> {
    let text = files.text(&top.join(".git/config"), LARGEST_GIT_CONFIG).unwrap_or_default();
    let place = |line: &str| {
        let (key, value) = line.split_once('=')?;
        let value = Some(value.trim().trim_matches('"')).filter(|value| !value.is_empty())?;
        match &*key.trim().to_lowercase() {
            "hookspath" | "fsmonitor" => Some(top.join(value)),
            "path" => Some(top.join(".git").join(value)),
            _ => None,
        }
    };
    text.lines().filter_map(place).collect()
}
