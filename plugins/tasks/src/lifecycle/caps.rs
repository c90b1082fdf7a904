//! The part of a task's life in which it reaches a cap.

use hotplate_sdk::prelude::*;
use hotplate_standard::task::{CAP_REACHED, MessageKind};

use super::Lifecycle;
use crate::configuration::{MAX_COST, MAX_REQUESTS};
use crate::events;
use crate::lifecycle::allowance::Reached;
use crate::store::record::Queued;

impl Lifecycle {
    pub fn ask_about_cap(&mut self, text: &Value) {
        self.is_asking_about_cap = true;
        self.wait_for_client(MessageKind::ask(CAP_REACHED), &text.to_string());
    }

    pub fn renew_allowance(&mut self) {
        self.record.counted_from = (self.record.token_usage.requests, self.record.token_usage.total_cost);
    }

    /// Fails the task, with its queue kept, and `unstarted` at the front of that. Continuing it is choosing to go on.
    pub fn stop_at_cap(&mut self, Reached { key, cause }: &Reached, unstarted: Option<Queued>) {
        self.record.cap = Some((*key).to_owned());
        if [MAX_REQUESTS, MAX_COST].contains(key) {
            self.renew_allowance();
        }
        match unstarted {
            Some(prompt) => self.postpone(prompt, cause),
            None => self.give_up(cause),
        }
        // What an agent has left running ends with it.
        self.signal(&[events::RELEASED]);
    }

    pub(super) fn add_output(&mut self, text: &str) {
        let was_spent = self.output.as_ref().is_some_and(|budget| budget.is_spent());
        let stored = self.output.as_mut().map_or(text, |budget| budget.take(text));
        self.transcript.stream(&MessageKind::say("command_output"), stored);
        if !was_spent && stored.len() < text.len() {
            self.notice("Of this turn's further output only the end is kept (plugins.tasks.max_output).");
        }
    }

    /// Also closes the open message.
    pub(super) fn finish_output(&mut self) {
        if let Some((missing, end)) = self.output.take().map(|budget| budget.finish()) {
            if missing > 0 {
                self.notice(&format!("{missing} bytes of output are missing here."));
            }
            self.transcript.stream(&MessageKind::say("command_output"), &end);
        }
        self.transcript.close();
    }
}
