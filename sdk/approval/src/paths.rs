//! Where a tool's path really leads.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use hotplate_runner::{Tool, ToolKind};

use super::files::Files;

/// Linux's own limit on symlinks in one path.
const MOST_LINKS: usize = 40;

#[derive(Clone)]
pub struct Target {
    /// From the workspace if it is inside, and absolute otherwise.
    pub path: String,
    pub is_outside: bool,
    /// Where it is, if that is known.
    pub file: Option<PathBuf>,
    /// As the agent wrote it, but from the workspace if it is inside. A symlink may hide a protected name.
    pub named: String,
}

/// Every file that `path` may mean. An agent may resolve `..` before or after following symlinks, so
/// there can be two. The file need not exist.
pub fn targets(files: &dyn Files, workspace: &Path, path: &str) -> Vec<Target> {
    let whole = workspace.join(path);
    let plain = without_dots(&whole);
    // An agent may or may not expand `~`.
    let mut meant =
        if path.starts_with("~/") { vec![None] } else { vec![follow(files, &whole), follow(files, &plain)] };
    meant.dedup();
    let named = plain.strip_prefix(workspace).unwrap_or(&plain).to_string_lossy();
    let describe = |file: Option<PathBuf>| {
        let inside = file.as_deref().and_then(|file| file.strip_prefix(workspace).ok());
        let shown = inside.or(file.as_deref()).map_or(path.into(), Path::to_string_lossy).into_owned();
        Target { path: shown, is_outside: inside.is_none(), named: named.to_string(), file }
    };
    meant.into_iter().map(describe).collect()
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
pub fn follow(files: &dyn Files, path: &Path) -> Option<PathBuf> {
    let steps = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    let (mut ahead, mut reached, mut links) = (steps(path), PathBuf::new(), 0);
    while let Some(step) = ahead.pop() {
        reached = without_dots(&reached.join(step));
        if let Some(target) = files.link_target(&reached) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::Listed;

    #[test]
    fn dots_and_symlinks_are_resolved_even_for_new_files() {
        let files = Listed(&[
            ("/work/out", "-> .."),
            ("/work/dangling", "-> ../new"),
            ("/work/loop", "-> loop"),
            ("/work/deep", "-> a/b"),
            ("/work/in", "-> ./a"),
        ]);
        let workspace = Path::new("/work");
        let is_outside = |path: &str| targets(&files, workspace, path).iter().any(|target| target.is_outside);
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
        for path in ["x", ".", "new/deep/x", "../work/x", "out/work/x", "/work/x"] {
            assert!(!is_outside(path), "{path}");
        }
        assert_eq!(targets(&files, workspace, "in/x")[0].path, "a/x");
    }
}
