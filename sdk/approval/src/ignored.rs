//! The files that a `.rooignore` keeps an agent from.

use std::path::Path;

use hotplate_runner::ToolKind;
use ignore::gitignore::GitignoreBuilder;

use super::action::Action;
use super::files::FileKind;
use super::paths::Target;

/// The commands whose arguments Roo Code checks.
const READERS: [&str; 8] = ["awk", "cat", "grep", "head", "less", "more", "sed", "tail"];

/// The first file that `action` would use and that `patterns` name.
pub fn ignored_path(patterns: &str, action: &Action<'_>) -> Option<String> {
    if patterns.trim().is_empty() {
        return None;
    }
    let mut builder = GitignoreBuilder::new("");
    // Roo Code matches in any letter case. As in git, a line that is no pattern matches nothing.
    builder.case_insensitive(true).ok()?;
    patterns.lines().chain([".rooignore"]).for_each(|line| drop(builder.add_line(None, line)));
    let matcher = builder.build().ok()?;
    let is_directory =
        |way: &Path| action.files.kind(&action.workspace.join(way)) == Some(FileKind::Directory);
    let is_ignored = |Target { path, is_outside, .. }: &Target| {
        // As in git, nothing brings back a file whose directory is ignored.
        let mut ways = Path::new(path).ancestors().filter(|way| *way != "");
        !is_outside && ways.any(|way| matcher.matched(way, is_directory(way)).is_ignore())
    };
    if action.tool.kind != ToolKind::Execute {
        return action.targets.iter().find(|target| is_ignored(target)).map(|target| target.path.clone());
    }
    let line = action.line.as_ref()?;
    let readers = line.commands.iter().filter_map(|command| command.words.split_first());
    let readers = readers.filter(|(program, _)| READERS.contains(&&*program.file_name().text.to_lowercase()));
    let arguments = readers.flat_map(|(_, arguments)| arguments).filter(|word| !word.is_option());
    let read = arguments.filter_map(|word| word.exact()).chain(line.reads.iter().map(String::as_str));
    let mut used = read.flat_map(|file| action.of_line(file)).chain(action.edited.iter().cloned());
    used.find(is_ignored).map(|target| target.path)
}
