//! The part of a task's life in which it waits for sub-tasks.

use hotplate_sdk::prelude::*;
use hotplate_standard::task::MessageKind;

use super::Lifecycle;
use crate::events;

impl Lifecycle {
    pub fn delegate(&mut self, subtask: &str) {
        self.transcript.add_subtask(subtask);
        for name in [events::SPAWNED, events::DELEGATED] {
            self.transcript.event(name, json!([self.record.id, subtask]));
        }
        if self.record.subtasks.is_empty() {
            self.signal(&[events::PAUSED]);
        }
        self.record.subtasks.push(subtask.to_owned());
    }

    /// Does nothing if the turn that started it has ended.
    pub fn take_subtask_result(&mut self, subtask: &str, result: &str) {
        let Some(index) = self.record.subtasks.iter().position(|id| id == subtask) else { return };
        self.record.subtasks.remove(index);
        self.transcript.add(MessageKind::say("subtask_result"), result, &[]);
        self.transcript.event(events::DELEGATION_COMPLETED, json!([self.record.id, subtask, result]));
        self.transcript.event(events::DELEGATION_RESUMED, json!([self.record.id, subtask]));
        if self.record.subtasks.is_empty() {
            self.signal(&[events::UNPAUSED]);
        }
    }
}
