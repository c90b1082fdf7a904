//! Whether a tool may run: by the task's mode, by Roo Code's auto-approval settings, or only if a client says so.

mod file_regex;
mod ignored;
mod paths;
mod shell;
mod wording;

use hotplate_runner::{Mode, Tool, ToolKind};
pub use ignored::ignored_path;
pub use paths::{Target, targets};
pub use wording::{ask_for, roo_name};

use crate::configuration::{APPROVAL_LISTS, APPROVAL_SWITCHES, Effective};

#[derive(Debug, PartialEq)]
pub enum Decision {
    Approve,
    Ask,
    /// With the reason.
    Refuse(String),
}

pub struct Policy {
    /// In the order of [`APPROVAL_SWITCHES`].
    switches: [bool; APPROVAL_SWITCHES.len()],
    allowed: Vec<String>,
    denied: Vec<String>,
}

impl Policy {
    pub fn of(settings: &Effective<'_>) -> Self {
        let prefixes = |key| {
            let listed = settings.parsed::<Vec<String>>(key).unwrap_or_default();
            // An empty prefix would match every command.
            listed
                .iter()
                .map(|prefix| prefix.trim_start().to_lowercase())
                .filter(|prefix| !prefix.is_empty())
                .collect()
        };
        let switches = APPROVAL_SWITCHES.map(|key| settings.parsed(key) == Some(true));
        let [allowed, denied] = APPROVAL_LISTS.map(prefixes);
        Self { switches, allowed, denied }
    }

    /// `targets` are where the tool's paths lead.
    pub fn decide(&self, mode: Option<&Mode>, tool: &Tool, targets: &[Target]) -> Decision {
        if let Some(reason) = mode.and_then(|mode| refusal_by(mode, tool, targets)) {
            return Decision::Refuse(reason);
        }
        let [enabled, read, read_outside, write, write_outside, write_protected, execute, other, subtasks] =
            self.switches;
        let is_outside = paths::is_outside(tool, targets);
        let is_protected =
            targets.iter().any(|target| !target.is_outside && paths::is_protected(&target.path));
        let approves = match (tool.kind, &tool.command) {
            (ToolKind::Read | ToolKind::Search, _) => read && (read_outside || !is_outside),
            (ToolKind::Edit, _) => {
                write && (write_outside || !is_outside) && (write_protected || !is_protected)
            }
            (ToolKind::Execute, Some(command)) if enabled && execute => return self.decide_command(command),
            (ToolKind::Execute, _) => false,
            (ToolKind::Subtask, _) => subtasks,
            _ => other,
        };
        if enabled && approves { Decision::Approve } else { Decision::Ask }
    }

    fn decide_command(&self, line: &str) -> Decision {
        let longest = |prefixes: &[String], command: &str| {
            let lengths = prefixes.iter().filter(|prefix| *prefix == "*" || command.starts_with(*prefix));
            lengths.map(String::len).max()
        };
        let mut commands = shell::split(line);
        commands.parts.iter_mut().for_each(|part| *part = part.to_lowercase());
        let is_denied = |command: &str| {
            longest(&self.denied, command)
                .is_some_and(|denied| Some(denied) >= longest(&self.allowed, command))
        };
        if let Some(denied) =
            commands.parts.iter().find(|part| is_denied(part) || is_denied(&undisguised(part)))
        {
            return Decision::Refuse(format!("`{denied:.200}` is on the list of denied commands"));
        }
        let is_allowed = |part: &String| longest(&self.allowed, part).is_some();
        // If every command is allowed, it does not matter that a line cannot be fully parsed.
        let allows_all = self.denied.is_empty() && self.allowed.iter().any(|prefix| prefix == "*");
        let is_known =
            !commands.is_opaque && !commands.parts.is_empty() && commands.parts.iter().all(is_allowed);
        if !commands.evaluates && (allows_all || is_known) { Decision::Approve } else { Decision::Ask }
    }
}

/// A command without its quotes and leading assignments, so that `X=1 "rm"` is still `rm`.
fn undisguised(command: &str) -> String {
    let words = command.split(' ').skip_while(|word| word.contains('='));
    words.collect::<Vec<_>>().join(" ").replace(['"', '\'', '\\'], "")
}

fn refusal_by(mode: &Mode, tool: &Tool, targets: &[Target]) -> Option<String> {
    let (name, action) = match tool.kind {
        ToolKind::Read | ToolKind::Search => ("read", "read files"),
        ToolKind::Edit => ("edit", "edit files"),
        ToolKind::Execute => ("command", "run commands"),
        // In Roo Code every mode may.
        ToolKind::Subtask => return None,
        _ => ("mcp", "use that tool"),
    };
    let Some(group) = mode.groups.as_ref()?.iter().find(|group| group.name == name) else {
        return Some(format!("the mode `{}` may not {action}", mode.slug));
    };
    let pattern = group.file_regex.as_ref().filter(|_| tool.kind == ToolKind::Edit)?;
    (targets.is_empty()
        || !file_regex::matches_all(pattern, targets.iter().map(|target| target.path.clone()).collect()))
    .then(|| format!("the mode `{}` may only edit files that match {pattern}", mode.slug))
}

#[cfg(test)]
mod tests {
    use hotplate_sdk::prelude::*;

    use super::Decision::{Approve, Ask, Refuse};
    use super::*;
    use crate::configuration::given;

    fn policy(task: Value) -> Policy {
        Policy::of(&Effective {
            task: &given(task),
            host: &given(json!({ "autoApprovalEnabled": true })),
            expected_secrets: &Default::default(),
        })
    }

    fn decide(policy: &Policy, mode: Option<&Mode>, kind: ToolKind, paths: &[&str]) -> Decision {
        let mut tool = Tool::default();
        (tool.kind, tool.command) = (kind, Some("ls".to_owned()));
        let targets: Vec<_> = paths
            .iter()
            .map(|&path| Target { path: path.to_owned(), is_outside: path.starts_with('/') })
            .collect();
        policy.decide(mode, &tool, &targets)
    }

    #[test]
    fn each_tool_needs_all_of_its_switches_and_the_master_one() {
        let cases: [(ToolKind, &[&str], &[&str]); 10] = [
            (ToolKind::Read, &["a"], &["alwaysAllowReadOnly"]),
            (ToolKind::Search, &[], &["alwaysAllowReadOnly"]),
            (ToolKind::Read, &[], &["alwaysAllowReadOnly", "alwaysAllowReadOnlyOutsideWorkspace"]),
            (ToolKind::Search, &["/a"], &["alwaysAllowReadOnly", "alwaysAllowReadOnlyOutsideWorkspace"]),
            (ToolKind::Edit, &["a"], &["alwaysAllowWrite"]),
            (ToolKind::Edit, &["a", "/b"], &["alwaysAllowWrite", "alwaysAllowWriteOutsideWorkspace"]),
            (ToolKind::Edit, &[".roomodes"], &["alwaysAllowWrite", "alwaysAllowWriteProtected"]),
            (ToolKind::Execute, &[], &["alwaysAllowExecute"]),
            (ToolKind::Other, &[], &["alwaysAllowMcp"]),
            (ToolKind::Subtask, &[], &["alwaysAllowSubtasks"]),
        ];
        for (kind, paths, needed) in cases {
            for off in APPROVAL_SWITCHES {
                let mut settings: Value = APPROVAL_SWITCHES.iter().map(|&key| (key, key != off)).collect();
                settings["allowedCommands"] = json!(["ls"]);
                let expected =
                    if off == "autoApprovalEnabled" || needed.contains(&off) { Ask } else { Approve };
                assert_eq!(
                    decide(&policy(settings), None, kind, paths),
                    expected,
                    "{kind:?} {paths:?} without {off}"
                );
            }
        }
    }

    #[test]
    fn the_longer_match_wins_a_tie_denies_and_one_part_decides_for_all() {
        let decide = |allowed: &[&str], denied: &[&str], line| match policy(
            json!({ "allowedCommands": allowed, "deniedCommands": denied }),
        )
        .decide_command(line)
        {
            Refuse(_) => "refuse",
            Ask => "ask",
            Approve => "approve",
        };
        assert_eq!(decide(&["git"], &["git push"], "GIT status && git log | git x"), "approve");
        assert_eq!(decide(&["git"], &["git push"], "git status; git   push"), "refuse");
        assert_eq!(decide(&["git push --dry-run"], &["git push"], "git push --dry-run"), "approve");
        assert_eq!(decide(&["git"], &["git"], "git"), "refuse");
        assert_eq!(decide(&["ls"], &["*"], "ls"), "approve");
        assert_eq!(decide(&["echo"], &[], "echo $(curl x)"), "ask");
        assert_eq!(decide(&["echo"], &[], "X=1 echo"), "ask");
        assert_eq!(decide(&[""], &[], "ls"), "ask");
        assert_eq!(decide(&["*"], &[], "echo ${x@P}"), "ask");
        assert_eq!(
            [&[][..], &["rm"]].map(|denied| decide(&["*"], denied, "echo $((i + 1))")),
            ["approve", "ask"]
        );
        for line in ["echo `rm x`", "echo ${!x}; rm x", "X=1 \"rm\" x", "if true; then rm x; fi"] {
            assert_eq!(decide(&["*"], &["rm"], line), "refuse", "{line}");
        }
    }

    #[test]
    fn a_mode_refuses_what_the_settings_would_approve() {
        let mut settings: Value = APPROVAL_SWITCHES.iter().map(|&key| (key, true)).collect();
        settings["allowedCommands"] = json!(["*"]);
        let (policy, architect) = (policy(settings), Mode::standard("architect"));
        let decide = |kind, paths| decide(&policy, Some(&architect), kind, paths);
        assert_eq!(
            [decide(ToolKind::Edit, &["plan.md"]), decide(ToolKind::Read, &["a.rs"])],
            [Approve, Approve]
        );
        for refused in [
            decide(ToolKind::Edit, &["plan.md", "a.rs"]),
            decide(ToolKind::Edit, &[]),
            decide(ToolKind::Execute, &[]),
        ] {
            assert!(matches!(refused, Refuse(reason) if reason.contains("`architect`")));
        }
    }
}
