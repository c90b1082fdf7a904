//! Giving the approval rules a task's settings and the real files.

use std::path::{Path, PathBuf};

use hotplate_approval::{FileKind, Files, Policy};

use crate::configuration::Effective;

pub fn policy_of(settings: &Effective<'_>) -> Policy {
    Policy::new(|key| settings.parsed(key) == Some(true), |key| settings.parsed(key).unwrap_or_default())
}

pub struct Disk;

impl Files for Disk {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        Some(match path.metadata().ok()? {
            found if found.is_file() => FileKind::File,
            found if found.is_dir() => FileKind::Directory,
            _ => FileKind::Other,
        })
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        path.read_link().ok()
    }

    fn entries(&self, directory: &Path) -> Vec<PathBuf> {
        directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    fn text(&self, path: &Path, limit: u64) -> Option<String> {
        // Reading a pipe would wait for ever.
        path.metadata().ok().filter(|found| found.is_file() && found.len() <= limit)?;
        Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
    }
}

#[test]
fn the_rules_see_real_symlinks_hooks_and_git_settings() {
    let root = tempfile::tempdir().unwrap();
    let workspace = root.path().canonicalize().unwrap();
    std::fs::create_dir_all(workspace.join(".git/hooks")).unwrap();
    std::fs::write(workspace.join(".git/config"), "[core]\nhooksPath = ci\n").unwrap();
    std::os::unix::fs::symlink("../../check.sh", workspace.join(".git/hooks/pre-push")).unwrap();
    let is_protected = |path: &str| {
        let mut tool = hotplate_runner::Tool::default();
        (tool.kind, tool.paths) = (hotplate_runner::ToolKind::Edit, vec![path.to_owned()]);
        hotplate_approval::Action::new(&Disk, &workspace, &tool).edits_protected_file()
    };
    assert_eq!(["ci/lib.sh", "check.sh", "other.sh"].map(is_protected), [true, true, false]);
}
