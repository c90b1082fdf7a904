//! The files that a `.rooignore` keeps an agent from.

use std::path::Path;

use hotplate_runner::{Tool, ToolKind};
use ignore::gitignore::GitignoreBuilder;

use super::paths::{self, Target};
use super::shell;

/// The commands whose arguments Roo Code checks.
const READERS: [&str; 8] = ["awk", "cat", "grep", "head", "less", "more", "sed", "tail"];

/// The first file that `tool` would use and that `patterns` name. `targets` are where its paths lead.
pub fn ignored_path(patterns: &str, workspace: &Path, tool: &Tool, targets: &[Target]) -> Option<String> {
    if patterns.trim().is_empty() {
        return None;
    }
    let mut builder = GitignoreBuilder::new("");
    // Roo Code matches in any letter case. As in git, a line that is no pattern matches nothing.
    builder.case_insensitive(true).ok()?;
    patterns.lines().chain([".rooignore"]).for_each(|line| drop(builder.add_line(None, line)));
    let matcher = builder.build().ok()?;
    let is_ignored = |Target { path, is_outside }: &&Target| {
        // As in git, nothing brings back a file whose directory is ignored.
        let mut ways = Path::new(path).ancestors().filter(|way| *way != "");
        !is_outside && ways.any(|way| matcher.matched(way, workspace.join(way).is_dir()).is_ignore())
    };
    if tool.kind != ToolKind::Execute {
        return targets.iter().find(is_ignored).map(|target| target.path.clone());
    }
    let directory = Path::new(tool.paths.first().map_or("", String::as_str));
    let commands =
        shell::split(tool.command.as_ref()?).parts.into_iter().filter_map(|part| shlex::split(&part));
    let readers = commands
        .filter(|words| words.first().is_some_and(|program| READERS.contains(&&*program.to_lowercase())));
    let files = readers.flat_map(|words| words.into_iter().skip(1)).filter(|word| !word.starts_with('-'));
    let mut read = files.flat_map(|file| paths::targets(workspace, &directory.join(file).to_string_lossy()));
    read.find(|target| is_ignored(&target)).map(|target| target.path)
}
