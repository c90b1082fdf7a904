//! The files whose edits need `alwaysAllowWriteProtected`: they steer an agent, or make git, an agent, an editor or a
//! shell run code later.

use std::path::{Path, PathBuf};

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
pub fn has_protected_role(workspace: &Path, file: &Path) -> bool {
    let is_git_directory = |above: &Path| {
        above.join("HEAD").is_file() && (above.join("objects").is_dir() || above.join("commondir").is_file())
    };
    // A worktree may lie within a bare repository.
    let is_around_worktree = |above: &Path| {
        above != workspace
            && workspace.starts_with(above)
            && file.starts_with(workspace)
            && workspace.join(".git").exists()
    };
    file.ancestors().skip(1).any(|above| is_git_directory(above) && !is_around_worktree(above))
        || linked_places(workspace).any(|place| file.starts_with(&place) && !workspace.starts_with(&place))
}

/// Where the repository's protected symlinks, its hooks and its git settings lead.
fn linked_places(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    let top = workspace.ancestors().find(|above| above.join(".git").exists()).unwrap_or(workspace);
    let entries = |directory: PathBuf| directory.read_dir().into_iter().flatten().flatten();
    let named = entries(top.into()).filter(|entry| has_protected_name(&entry.file_name().to_string_lossy()));
    let hooks = top.join(".git/hooks");
    let places = named.chain(entries(hooks.clone())).map(|entry| entry.path()).chain([hooks]);
    places.chain(named_by_git_config(top)).filter_map(|place| super::paths::follow(&place))
}

fn named_by_git_config(top: &Path) -> Vec<PathBuf> {
    let path = top.join(".git/config");
    let is_readable = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_GIT_CONFIG);
    let text = is_readable.then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
    let place = |line: &str| {
        let (key, value) = line.split_once('=')?;
        let value = Some(value.trim().trim_matches('"')).filter(|value| !value.is_empty())?;
        match &*key.trim().to_lowercase() {
            "hookspath" | "fsmonitor" => Some(top.join(value)),
            "path" => Some(top.join(".git").join(value)),
            _ => None,
        }
    };
    String::from_utf8_lossy(&text).lines().filter_map(place).collect()
}
