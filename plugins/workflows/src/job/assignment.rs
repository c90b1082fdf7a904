//! What a follower is given and what it reports, whether its task is here or in the fleet.

use std::time::Duration;

use hotplate_sdk::prelude::*;
use hotplate_standard::task::{AGENT_SANDBOX, Configuration, OUTPUT_SCHEMA};
use hotplate_standard::workflow::StepKind;
use hotplate_workflow::wire::StepRequest;
use tokio::sync::{mpsc, oneshot};

use crate::clock;
use crate::ledger::TaskEnding;
use crate::record::{Failure, Step, TaskProgress};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// About two minutes.
const MOST_TRIES: u32 = 18;

/// One attempt at an agent's or a shell's step. The request is never stored, so its settings may hold keys.
pub struct Assignment {
    /// With the run's rights.
    pub context: Context,
    pub run_id: String,
    pub number: usize,
    pub step: Step,
    pub request: StepRequest,
}

pub enum News {
    Progress {
        task_id: Option<String>,
        progress: TaskProgress,
        cost: f64,
    },
    /// The `ts`, question and detail of the task's ask.
    Asking(Option<(u64, String, String)>),
    Ended(TaskEnding),
}

pub struct Letter {
    pub number: usize,
    pub news: News,
    pub stored: oneshot::Sender<()>,
}

pub struct Reporter {
    pub number: usize,
    pub letters: mpsc::UnboundedSender<Letter>,
}

impl Reporter {
    /// Returns once the news is stored.
    pub async fn tell(&self, news: News) {
        let (stored, acknowledged) = oneshot::channel();
        if self.letters.send(Letter { number: self.number, news, stored }).is_err()
            || acknowledged.await.is_err()
        {
            std::future::pending().await
        }
    }
}

/// How a task's turn has ended.
pub struct Turn {
    pub task_id: String,
    pub directory: Option<String>,
    pub answer: Option<String>,
    pub error: Option<String>,
}

/// Whether the same call may well succeed a little later.
pub fn may_pass(error: &Error) -> bool {
    use ErrorCode::*;
    matches!(error.code(), Unavailable | Overloaded | PluginCrashed | Cancelled | Timeout)
}

pub fn failure_of(error: &Error) -> Failure {
    Failure::new(error.code(), error)
}

pub fn failed(code: ErrorCode, problem: impl std::fmt::Display, is_final: bool) -> TaskEnding {
    TaskEnding::Failed { error: Failure::new(code, problem), is_final }
}

/// Pauses before another try, or gives up.
#[derive(Default)]
pub struct Tries(u32);

impl Tries {
    pub async fn after(&mut self, error: &Error) -> Option<TaskEnding> {
        self.0 += 1;
        if !may_pass(error) || self.0 >= MOST_TRIES {
            return Some(TaskEnding::Failed { error: failure_of(error), is_final: false });
        }
        tokio::time::sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << self.0))).await;
        None
    }
}

impl Assignment {
    pub fn progress(&self) -> TaskProgress {
        self.step.task.clone().unwrap_or_default()
    }

    pub fn is_shell(&self) -> bool {
        self.request.kind == StepKind::Shell
    }

    /// Completes when this attempt has run for its timeout.
    pub fn timeout(&self) -> impl Future<Output = TaskEnding> + use<> {
        let context = self.context.clone();
        let deadline = self.request.policy.timeout_ms.map(|span| clock::now(&context).saturating_add(span));
        async move {
            clock::until(&context, deadline).await;
            failed(ErrorCode::Timeout, "it took longer than its timeout", false)
        }
    }

    /// For each of its turns.
    pub fn configuration(&self) -> Configuration {
        let mut configuration = self.request.work.configuration.clone();
        if self.is_shell() {
            configuration.entry("runner").or_insert("shell".into());
        } else {
            configuration.entry(AGENT_SANDBOX).or_insert("workspace-write".into());
        }
        match configuration.entry(OUTPUT_SCHEMA).or_insert(false.into()) {
            // Both allow any value, but an empty setting counts as one that is not set.
            schema if *schema == json!({}) => *schema = true.into(),
            _ => {}
        }
        configuration
    }

    /// For the turn that makes its task.
    pub fn first_configuration(&self) -> Configuration {
        let mut configuration = self.configuration();
        configuration.extend(self.progress().worktree.map(|name| ("worktree".to_owned(), name.into())));
        configuration
    }

    pub fn ending(&self, Turn { task_id, directory, answer, error }: Turn) -> TaskEnding {
        let is_typed = self.configuration().get(OUTPUT_SCHEMA).is_some_and(|schema| *schema != false);
        match (answer, error) {
            // A command that has run has an answer, even if it has failed.
            (Some(output), error) if self.is_shell() && (error.is_none() || !self.request.work.check) => {
                TaskEnding::Done(
                    json!({ "ok": error.is_none(), "output": output, "error": error, "taskId": task_id }),
                )
            }
            (answer, Some(error)) => {
                let output = answer.filter(|_| self.is_shell()).unwrap_or_default();
                let end = output[output.ceil_char_boundary(output.len().saturating_sub(1000))..].trim_end();
                failed(
                    ErrorCode::Failed,
                    format_args!("{error}{}{end}", if end.is_empty() { "" } else { ":\n" }),
                    false,
                )
            }
            (answer, None) => {
                let text = answer.unwrap_or_default();
                let value = if is_typed { serde_json::from_str(&text) } else { Ok(Value::Null) };
                let Ok(value) = value else {
                    return failed(ErrorCode::Failed, "its task has ended without a result", false);
                };
                let worktree = self.progress().worktree;
                TaskEnding::Done(
                    json!({ "text": text, "value": value, "taskId": task_id, "directory": directory, "worktree": worktree }),
                )
            }
        }
    }
}
