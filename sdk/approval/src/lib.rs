//! Whether a tool may run: by the task's mode, by Roo Code's auto-approval settings, or only if a client says so.
//!
//! It does no I/O: what it needs to know of files comes through [`Files`]. It may change with any release.

#![forbid(unsafe_code)]

mod action;
mod commands;
mod decision;
mod file_regex;
mod files;
mod ignored;
mod paths;
mod protected;
mod shell;
#[cfg(test)]
mod tests;
mod time_limit;

pub use action::Action;
use commands::CommandLists;
pub use decision::Decision;
pub use files::{FileKind, Files};
use hotplate_runner::{Effect, Mode, ToolKind};
pub use ignored::ignored_path;
pub use paths::{Target, is_outside};

pub const APPROVAL_SWITCHES: [&str; 9] = [
    "autoApprovalEnabled",
    "alwaysAllowReadOnly",
    "alwaysAllowReadOnlyOutsideWorkspace",
    "alwaysAllowWrite",
    "alwaysAllowWriteOutsideWorkspace",
    "alwaysAllowWriteProtected",
    "alwaysAllowExecute",
    "alwaysAllowMcp",
    "alwaysAllowSubtasks",
];

pub const APPROVAL_LISTS: [&str; 2] = ["allowedCommands", "deniedCommands"];

pub struct Policy {
    /// In the order of [`APPROVAL_SWITCHES`].
    switches: [bool; APPROVAL_SWITCHES.len()],
    commands: CommandLists,
}

impl Policy {
    /// Each function gives a setting by its key.
    pub fn new(is_on: impl Fn(&str) -> bool, list: impl Fn(&str) -> Vec<String>) -> Self {
        let switches = APPROVAL_SWITCHES.map(is_on);
        let [allowed, denied] = APPROVAL_LISTS.map(list);
        Self { switches, commands: CommandLists::new(&allowed, &denied) }
    }

    pub fn decide(&self, mode: Option<&Mode>, action: &Action<'_>) -> Decision {
        if let Some(reason) = mode.and_then(|mode| refusal_by(mode, action)) {
            return Decision::Refuse(reason);
        }
        let [enabled, read, read_outside, write, write_outside, write_protected, execute, other, subtasks] =
            self.switches;
        let may_edit = || {
            write
                && (write_outside || !action.edits_outside())
                && (write_protected || !action.edits_protected_file())
        };
        let approves = match (action.tool.kind, &action.line) {
            (ToolKind::Read | ToolKind::Search, _) => {
                read && (read_outside || !paths::is_outside(action.tool, &action.targets))
            }
            (ToolKind::Edit, _) => may_edit(),
            (ToolKind::Execute, Some(line)) => match self.commands.decide(line) {
                Decision::Approve => execute && (!action.edits() || may_edit()),
                // Denied whatever the switches say, or `--yes` would approve it.
                other => return other,
            },
            (ToolKind::Execute, _) => false,
            (ToolKind::Subtask, _) => subtasks,
            _ => match action.tool.effect {
                Some(Effect::Read) => read || other,
                Some(Effect::Destructive) => false,
                _ => other,
            },
        };
        if enabled && approves { Decision::Approve } else { Decision::Ask }
    }
}

fn refusal_by(mode: &Mode, action: &Action<'_>) -> Option<String> {
    let groups = mode.groups.as_ref()?;
    let group = |name: &str| groups.iter().find(|group| group.name == name);
    let may_not = |what: &str| Some(format!("the mode `{}` may not {what}", mode.slug));
    let (name, what) = match action.tool.kind {
        ToolKind::Read | ToolKind::Search => ("read", "read files"),
        ToolKind::Edit => ("edit", "edit files"),
        ToolKind::Execute => ("command", "run commands"),
        // In Roo Code every mode may.
        ToolKind::Subtask => return None,
        _ => ("mcp", "use that tool"),
    };
    if group(name).is_none() {
        return may_not(what);
    }
    if !action.edits() {
        return None;
    }
    let Some(edit) = group("edit") else { return may_not("edit files, which a redirection does") };
    let pattern = edit.file_regex.as_ref()?;
    let paths = action.edited.iter().map(|target| target.path.clone()).collect();
    (action.edits_unknown_file || !file_regex::matches_all(pattern, paths))
        .then(|| format!("the mode `{}` may only edit files that match {pattern}", mode.slug))
}
