//! A run and its steps, as they are stored.

use hotplate_sdk::Caller;
use hotplate_sdk::prelude::*;
use hotplate_standard::workflow::{RunStatus, RunStep, StepKind, WorkflowRun};

/// Raised when a run or its steps change in a way that an older plugin would misread.
pub const FORMAT: u32 = 1;

pub type Failure = hotplate_protocol::Error;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    pub id: String,
    pub workflow: String,
    /// In the run's directory.
    pub starter: Caller,
    pub rights: Option<Vec<String>>,
    /// That of the command that started it.
    pub grant: Option<String>,
    /// The host that it was started on.
    pub first_host: String,
    /// The digest by which a repeated start finds it.
    pub start_key: Option<String>,
    pub status: RunStatus,
    pub created_at: u64,
    pub updated_at: u64,
    /// It needs a job now. If it has none, it was cut off.
    pub is_active: bool,
    /// When it next needs one otherwise.
    pub wake_at: Option<u64>,
    pub waiting_for: Option<String>,
    pub setback: Option<Setback>,
    pub cost: f64,
    pub result: Value,
    pub error: Option<Failure>,
    /// The step whose failure ended it.
    pub failed_step: Option<String>,
    /// Fields of a later version, kept as they are.
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, Value>,
}

/// Passes that have got nowhere, through no fault of the run's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    pub count: u32,
    /// Those of them that ended in a crash of the workflow's plugin.
    pub crashes: u32,
    pub problem: String,
    /// When the next is tried, unless it has been.
    pub until: Option<u64>,
}

/// What `waiting_for` begins with while a step is asking.
pub const AN_ANSWER: &str = "an answer";

impl Record {
    pub fn is_asking(&self) -> bool {
        !self.status.has_ended() && self.waiting_for.as_ref().is_some_and(|what| what.starts_with(AN_ANSWER))
    }

    /// Whom its steps run as.
    pub fn caller(&self) -> Caller {
        match &self.rights {
            Some(grants) => {
                self.starter.with_grants(grants, &format!("the `rights` of the workflow `{}`", self.workflow))
            }
            None => self.starter.clone(),
        }
    }

    pub fn due_at(&self) -> Option<u64> {
        if self.is_active { Some(self.created_at) } else { self.wake_at }
    }

    /// Without its input, result and steps.
    pub fn summary(&self) -> WorkflowRun {
        WorkflowRun {
            run_id: self.id.clone(),
            workflow: self.workflow.clone(),
            status: self.status,
            directory: self.starter.directory_str().to_owned(),
            created_at: self.created_at,
            updated_at: self.updated_at,
            token: self.starter.token().map(Into::into),
            waiting_for: self.waiting_for.clone(),
            cost: self.cost,
            host: None,
            input: Value::Null,
            result: Value::Null,
            error: self.error.clone(),
            steps: Vec::new(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    #[serde(flatten)]
    pub shown: RunStep,
    /// Since it was last retried by hand.
    #[serde(default)]
    pub failures: u32,
    /// Its latest attempt has begun, and has had no outcome.
    #[serde(default)]
    pub is_open: bool,
    /// That attempt was declared unsafe to repeat.
    #[serde(default)]
    pub once: bool,
    /// A person must allow the next.
    #[serde(default)]
    pub needs_leave: bool,
    /// How many steps the run had when this one ended. If it has more, the workflow has gone on from here.
    #[serde(default)]
    pub steps_at_end: usize,
    /// Rises with each step of the run that ends.
    #[serde(default)]
    pub ended_as: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskProgress>,
}

/// How far an agent's or a shell's step has got.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskProgress {
    /// Where it was started, which its idempotency key belongs to.
    pub directory: Option<String>,
    pub worktree: Option<String>,
    pub is_on_fleet: bool,
    /// The task of an earlier step that it continues.
    pub continues: Option<String>,
    /// How often an edit has given it another place, and so another task.
    pub moves: u32,
    /// What the step's earlier tasks have cost.
    pub cost_elsewhere: f64,
    /// The task's turns before this attempt's prompt. If it has more, the prompt has been sent.
    pub turns_before: Option<u64>,
    /// What the task had cost before this step.
    pub cost_before: Option<f64>,
    /// The `ts` of the task's ask that the step is showing.
    pub ask_ts: Option<u64>,
}

impl Step {
    pub fn new(name: &str, kind: StepKind, now: u64) -> Self {
        let shown = RunStep {
            name: name.to_owned(),
            kind,
            status: RunStatus::Waiting,
            started_at: now,
            ended_at: None,
            wake_at: None,
            attempts: 0,
            result: Value::Null,
            error: None,
            task_id: None,
            cost: 0.0,
            ask: None,
        };
        Self {
            shown,
            failures: 0,
            is_open: false,
            once: false,
            needs_leave: false,
            steps_at_end: 0,
            ended_as: 0,
            task: None,
        }
    }

    /// The workflow's own plugin runs it.
    pub fn is_local(&self) -> bool {
        matches!(self.shown.kind, StepKind::Step | StepKind::Call)
    }

    pub fn ask_ts(&self) -> Option<u64> {
        self.task.as_ref()?.ask_ts
    }
}
