//! Which of a turn's tools are running, and so whether what changes in its directory is its work or its user's. No I/O.

use hotplate_runner::{Tool, ToolKind, Update};
use hotplate_standard::checkpoint::Interval;

/// The files of edits go into a call and a record. Past this many, the whole interval counts as work.
const MOST_EDITS: usize = 1000;

/// A turn has a checkpoint wherever this changes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    /// No tool is known to run. One that asks no leave is heard of only afterwards.
    #[default]
    Thinking,
    /// For a client's answer.
    Waiting,
    Working,
}

#[derive(Default)]
pub struct Activity {
    /// Without this, nothing says when the runner changes files.
    reports_tools: bool,
    /// Those that may change files, without their content.
    running: Vec<Tool>,
    /// The runner has a command going, which it may not have reported as a tool yet.
    has_command: bool,
    /// The rest is of the time since the last checkpoint.
    phase: Phase,
    has_worked: bool,
    tools_used: usize,
    edits: Vec<String>,
    subtask: Option<String>,
}

/// An agent's own helper, which must itself ask leave to change anything.
fn only_delegates(tool: &Tool) -> bool {
    matches!(tool.kind, ToolKind::Other | ToolKind::Subtask) && tool.mcp.is_none() && tool.number.is_none()
}

fn is_same(one: &Tool, other: &Tool) -> bool {
    (one.kind, &one.title, &one.command, &one.paths, one.number)
        == (other.kind, &other.title, &other.command, &other.paths, other.number)
}

impl Activity {
    pub fn note_request_for_leave(&mut self) {
        self.reports_tools = true;
    }

    pub fn start(&mut self, tool: &Tool) {
        if !matches!(tool.kind, ToolKind::Read | ToolKind::Search) {
            let mut tool = tool.clone();
            tool.content = String::new();
            self.running.push(tool);
            self.tools_used += 1;
        }
    }

    pub fn note(&mut self, update: &Update) {
        match update {
            Update::ReportsAllTools => self.reports_tools = true,
            Update::Running(lines) => self.has_command = !lines.is_empty(),
            Update::ToolUnasked(tool) => self.note_unasked(tool),
            Update::WithdrawOne(number) => self.end(|running| running.number == Some(*number)),
            Update::ToolEnded(tool, _) => self.end(|running| is_same(running, tool)),
            _ => {}
        }
    }

    fn note_unasked(&mut self, tool: &Tool) {
        self.reports_tools = true;
        match tool.kind {
            ToolKind::Read | ToolKind::Search => {}
            ToolKind::Other if tool.mcp.is_none() => {}
            ToolKind::Edit if !tool.paths.is_empty() && self.edits.len() + tool.paths.len() <= MOST_EDITS => {
                self.edits.extend(tool.paths.iter().cloned());
            }
            // It may have begun at any time since the last checkpoint.
            _ => {
                self.start(tool);
                self.phase = Phase::Working;
                self.has_worked = true;
            }
        }
    }

    fn end(&mut self, is_meant: impl Fn(&Tool) -> bool) {
        if let Some(place) = self.running.iter().position(is_meant) {
            self.running.remove(place);
        }
    }

    pub fn name_subtask(&mut self, id: &str) {
        self.subtask = Some(id.to_owned());
    }

    pub fn end_subtask(&mut self) {
        self.end(|tool| tool.kind == ToolKind::Subtask && !only_delegates(tool));
    }

    /// The phase that it is in now, if that is not the one of its last checkpoint.
    pub fn new_phase(&self, is_asking: bool) -> Option<Phase> {
        let phase = match is_asking {
            true if self.running.iter().all(only_delegates) => Phase::Waiting,
            false if self.running.is_empty() => Phase::Thinking,
            _ => Phase::Working,
        };
        Some(phase).filter(|&phase| phase != self.phase)
    }

    /// Of the time from the last checkpoint until `next` begins.
    pub fn interval(&self, next: Phase) -> Interval {
        let is_known = |phase| self.reports_tools || phase == Phase::Waiting;
        Interval {
            was_idle: is_known(self.phase) && !self.has_worked && !self.has_command,
            edits: self.edits.clone(),
            subtask: self.subtask.clone().filter(|_| self.tools_used == 1),
            is_idle: is_known(next) && next != Phase::Working,
            is_waiting: next == Phase::Waiting,
        }
    }

    /// Without a checkpoint, the last interval goes on.
    pub fn enter(&mut self, phase: Phase, has_checkpoint: bool) {
        if has_checkpoint {
            self.has_worked = false;
            self.tools_used = self.running.len();
            self.edits.clear();
            self.subtask = None;
        } else if !self.interval(phase).was_idle {
            self.has_worked = true;
        }
        self.phase = phase;
        self.has_worked |= phase == Phase::Working;
    }
}
