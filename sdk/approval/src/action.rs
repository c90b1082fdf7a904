//! A tool together with the files that it would touch and the commands that it would run.

use std::path::{Path, PathBuf};

use hotplate_runner::{Tool, ToolKind};

use super::files::Files;
use super::paths::{Target, targets};
use super::protected::{has_protected_name, has_protected_role};
use super::shell::{self, Line};

/// Each costs some look-ups in the file system. A line with more counts as writing anywhere.
const MOST_REDIRECTIONS: usize = 256;

pub struct Action<'a> {
    pub files: &'a dyn Files,
    pub tool: &'a Tool,
    pub workspace: &'a Path,
    /// Where the tool's paths lead.
    pub targets: Vec<Target>,
    /// Of a shell command.
    pub(crate) line: Option<Line>,
    /// The files that it edits, or that its command line writes.
    pub edited: Vec<Target>,
    /// It edits a file that is not among those.
    pub edits_unknown_file: bool,
}

impl<'a> Action<'a> {
    pub fn new(files: &'a dyn Files, workspace: &'a Path, tool: &'a Tool) -> Self {
        let targets: Vec<_> = tool.paths.iter().flat_map(|path| targets(files, workspace, path)).collect();
        let line = tool.command.as_deref().filter(|_| tool.kind == ToolKind::Execute).map(shell::read);
        let mut action =
            Self { files, tool, workspace, targets, line, edited: Vec::new(), edits_unknown_file: false };
        if let Some(line) = &action.line {
            action.edits_unknown_file = line.writes_unknown_file || line.writes.len() > MOST_REDIRECTIONS;
            action.edited =
                line.writes.iter().take(MOST_REDIRECTIONS).flat_map(|file| action.of_line(file)).collect();
        } else if tool.kind == ToolKind::Edit {
            action.edits_unknown_file = action.targets.is_empty();
            action.edited = action.targets.clone();
        }
        action
    }

    /// Where a path in the command line leads.
    pub fn of_line(&self, path: &str) -> Vec<Target> {
        let directory = self.tool.paths.first().filter(|_| !path.starts_with("~/"));
        targets(
            self.files,
            self.workspace,
            &directory.map_or_else(PathBuf::new, Into::into).join(path).to_string_lossy(),
        )
    }

    pub fn edits(&self) -> bool {
        self.edits_unknown_file || !self.edited.is_empty()
    }

    pub fn edits_outside(&self) -> bool {
        self.edits_unknown_file || self.edited.iter().any(|target| target.is_outside)
    }

    pub fn edits_protected_file(&self) -> bool {
        let is_protected = |Target { path, named, file, .. }: &Target| {
            has_protected_name(path)
                || has_protected_name(named)
                || file.as_deref().is_some_and(|file| has_protected_role(self.files, self.workspace, file))
        };
        self.edits_unknown_file || self.edited.iter().any(is_protected)
    }
}
