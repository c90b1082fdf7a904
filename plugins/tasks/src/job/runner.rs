//! A turn's call to its runner, and stopping that so that nothing of it is left to change files.

use std::time::Duration;

use hotplate_runner::{Question, Update};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Answer, Call, Step};
use hotplate_standard::task::TaskStatus;

use super::stored::{Stored, WHILE_STOPPING};
use super::subtasks;

/// A runner is promised five seconds.
const STOP_TIMEOUT: Duration = Duration::from_secs(6);
/// The host kills a process within 1.3 s of its being dropped.
const UNWATCHED_EXIT: Duration = Duration::from_millis(1500);

pub struct Runner {
    call: Call,
    /// It ends its processes when it is told to stop, and then returns.
    will_stop: bool,
    stop_signal: Option<Answer>,
    has_returned: bool,
}

impl Runner {
    pub fn new(call: Call) -> Self {
        Self { call, will_stop: false, stop_signal: None, has_returned: false }
    }

    /// `None` for a step that was only about stopping. Cancel safe.
    pub async fn next(&mut self) -> Option<Result<Step>> {
        let step = match self.call.next().await {
            Ok(Step::Question(question, answer)) => match question.parse() {
                Ok(Question::WillStop) => {
                    self.will_stop = true;
                    answer.send(Ok(()));
                    return None;
                }
                Ok(Question::Stop) => {
                    self.stop_signal = Some(answer);
                    return None;
                }
                _ => Ok(Step::Question(question, answer)),
            },
            step => step,
        };
        match &step {
            // It is the host that ends the processes of a plugin that has crashed.
            Err(error) if error.code() == ErrorCode::PluginCrashed => self.will_stop = false,
            Ok(Step::Done(_)) | Err(_) => self.has_returned = true,
            Ok(_) => {}
        }
        Some(step)
    }

    async fn stop(mut self, task: &mut Stored) {
        // A refusal would fail the runner before it has ended its processes.
        let mut unanswered = Vec::new();
        while self.will_stop && !self.has_returned {
            if let Some(signal) = self.stop_signal.take() {
                signal.send(Ok(()));
            }
            match self.next().await {
                Some(Ok(Step::Question(_, answer))) => unanswered.push(answer),
                Some(Ok(Step::Progress(update))) => {
                    if let Ok(update @ Update::PartialAnswer(_)) = update.parse() {
                        task.lifecycle().update(update);
                    }
                }
                _ => {}
            }
        }
        if !self.has_returned && task.is_recording() {
            drop(self);
            tokio::time::sleep(UNWATCHED_EXIT).await;
        }
    }
}

/// Stops the runner, if there is one, and the turn's sub-tasks. Call it before the turn's end is committed.
pub async fn stop(task: &mut Stored, runner: &mut Option<Runner>) {
    let Some(runner) = runner.take() else { return };
    let is_host_stopping = task.lifecycle().record.status == TaskStatus::Interrupted;
    // The host does not exit before its children.
    if is_host_stopping && !task.is_recording() {
        return;
    }
    let timeout = if is_host_stopping { WHILE_STOPPING } else { STOP_TIMEOUT };
    let mut has_stopped = tokio::time::timeout(timeout, runner.stop(task)).await.is_ok();
    if task.is_recording() {
        has_stopped &= subtasks::await_orphans(task).await;
    }
    if !has_stopped {
        task.leave_end_unrecorded();
    }
}
