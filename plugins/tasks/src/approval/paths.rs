//! Where a tool's path really leads.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use hotplate_runner::{Tool, ToolKind};

/// Linux's own limit on symlinks in one path.
const MOST_LINKS: usize = 40;

pub struct Target {
    /// From the workspace if it is inside, and absolute otherwise.
    pub path: String,
    pub is_outside: bool,
}

/// Every file that `path` may mean. An agent may resolve `..` before or after following symlinks, so
/// there can be two. The file need not exist.
pub fn targets(workspace: &Path, path: &str) -> Vec<Target> {
    // An agent may or may not expand it.
    if path.starts_with("~/") {
        return vec![Target { path: path.to_owned(), is_outside: true }];
    }
    let whole = workspace.join(path);
    let mut files = vec![follow(&whole), follow(&without_dots(&whole))];
    files.dedup();
    let describe = |file: Option<PathBuf>| match file
        .as_deref()
        .map(|file| (file, file.strip_prefix(workspace)))
    {
        Some((_, Ok(inside))) => Target { path: inside.to_string_lossy().into_owned(), is_outside: false },
        Some((file, _)) => Target { path: file.to_string_lossy().into_owned(), is_outside: true },
        None => Target { path: path.to_owned(), is_outside: true },
    };
    files.into_iter().map(describe).collect()
}

pub fn is_outside(tool: &Tool, targets: &[Target]) -> bool {
    targets.iter().any(|target| target.is_outside)
        || (targets.is_empty() && matches!(tool.kind, ToolKind::Read | ToolKind::Edit))
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, component| {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
        plain
    })
}

/// Not `canonicalize`, which fails on a file that is yet to be created, and on a symlink to one.
fn follow(path: &Path) -> Option<PathBuf> {
    let steps = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    let (mut ahead, mut reached, mut links) = (steps(path), PathBuf::new(), 0);
    while let Some(step) = ahead.pop() {
        reached = without_dots(&reached.join(step));
        if let Ok(target) = reached.read_link() {
            links += 1;
            if links > MOST_LINKS {
                return None;
            }
            reached.pop();
            ahead.extend(steps(&target));
        }
    }
    Some(reached)
}

/// Whether it is one of the files that steer an agent or an editor, which Roo Code guards by a switch of their own.
pub fn is_protected(path: &str) -> bool {
    path.to_lowercase().split('/').any(|name| {
        [".roo", ".vscode", ".roomodes", ".rooignore", ".rooprotected", "agents.md", "agent.md"]
            .contains(&name)
            || [".roorules", ".clinerules"].iter().any(|start| name.starts_with(start))
            || name.ends_with(".code-workspace")
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn dots_and_symlinks_are_resolved_even_for_new_files() {
        let root = tempfile::tempdir().unwrap();
        let workspace = root.path().canonicalize().unwrap().join("work");
        std::fs::create_dir_all(workspace.join("a/b")).unwrap();
        for (link, target) in
            [("out", ".."), ("dangling", "../new"), ("loop", "loop"), ("deep", "a/b"), ("in", "./a")]
        {
            symlink(target, workspace.join(link)).unwrap();
        }
        let is_outside = |path: &str| targets(&workspace, path).iter().any(|target| target.is_outside);
        for path in [
            "../x",
            "../work2/x",
            "a/../../x",
            "/etc/passwd",
            "out/x",
            "dangling",
            "loop",
            "out/../x",
            "deep/../../x",
            "new/../out/x",
            "~/x",
        ] {
            assert!(is_outside(path), "{path}");
        }
        for path in ["x", ".", "new/deep/x", "../work/x", "out/work/x", workspace.join("x").to_str().unwrap()]
        {
            assert!(!is_outside(path), "{path}");
        }
        assert_eq!(targets(&workspace, "in/x")[0].path, "a/x");
    }
}
