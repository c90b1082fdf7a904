//! What steps are given, and what they give.

use std::marker::PhantomData;
use std::time::Duration;

use hotplate_sdk::SandboxMode;
use hotplate_standard::task::OUTPUT_SCHEMA;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::wire::{Policy, Work};

pub(crate) fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

/// A step's name and options. Where none is needed, a plain `&str` serves.
#[must_use]
pub struct Step {
    pub(crate) name: String,
    pub(crate) policy: Policy,
}

impl Step {
    /// A name that a run uses again gets a counter. One that is used beside other steps must be used only once.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), policy: Policy::default() }
    }

    /// How often it is tried again after a failure.
    pub fn retries(mut self, retries: u32) -> Self {
        self.policy.retries = retries;
        self
    }

    /// The pause before its first retry, instead of a second. It doubles with each.
    pub fn backoff(mut self, pause: Duration) -> Self {
        self.policy.backoff_ms = Some(millis(pause));
        self
    }

    /// An attempt that takes longer is stopped, and fails with `timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout_ms = Some(millis(timeout));
        self
    }

    /// It is unsafe to repeat. If it is interrupted, the run waits for a person to say whether it runs again.
    pub fn once(mut self) -> Self {
        self.policy.once = true;
        self
    }
}

/// What [`Run::agent`](crate::Run::agent) is to do. Where no option is needed, the prompt serves.
#[must_use]
pub struct Agent<Returned = ()>(pub(crate) Work, PhantomData<fn() -> Returned>);

/// What [`Run::shell`](crate::Run::shell) is to run. Where no option is needed, the command line serves.
#[must_use]
pub struct Shell(pub(crate) Work);

/// What [`Run::approve`](crate::Run::approve) is to ask. Where no option is needed, the question serves.
#[must_use]
pub struct Approval(pub(crate) Work);

macro_rules! from_text {
    ($($name:ty),*) => {$(
        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self::new(text)
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self::new(text)
            }
        }
    )*};
}

from_text!(Step, Agent, Shell, Approval);

macro_rules! options_of_a_task {
    () => {
        /// Where it works, from the run's directory.
        pub fn directory(mut self, path: impl Into<String>) -> Self {
            self.0.directory = Some(path.into());
            self
        }

        /// Confines its processes.
        pub fn sandbox(self, mode: SandboxMode) -> Self {
            self.setting("sandbox", mode.to_string())
        }

        /// Sends it to the fleet, where it may run more than once.
        pub fn fleet(mut self) -> Self {
            self.0.fleet = true;
            self
        }

        /// Any key of its task's `configuration`, such as `runner`, `model`, `mode` or `tools`.
        pub fn setting(mut self, key: &str, value: impl Into<Value>) -> Self {
            self.0.configuration.insert(key.to_owned(), value.into());
            self
        }
    };
}

impl Agent {
    /// A task of the default runner.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self(Work { text: prompt.into(), ..Work::default() }, PhantomData)
    }
}

impl<Returned> Agent<Returned> {
    options_of_a_task!();

    /// The agent must give a `T`, which becomes the result's `value`.
    pub fn returns<T: JsonSchema>(self) -> Agent<T> {
        Agent(self.setting(OUTPUT_SCHEMA, schemars::schema_for!(T).to_value()).0, PhantomData)
    }

    /// It works in a new git worktree.
    pub fn worktree(mut self) -> Self {
        self.0.worktree = true.into();
        self
    }

    /// In US dollars. Past it, the run waits for a person.
    pub fn max_cost(self, dollars: f64) -> Self {
        self.setting("allowedMaxCost", dollars)
    }

    /// Continues the task of an earlier step.
    pub fn task<T>(mut self, earlier: &AgentResult<T>) -> Self {
        self.0.task = Some(earlier.task_id.clone());
        self
    }
}

impl Shell {
    /// For `/bin/sh`.
    pub fn new(command: impl Into<String>) -> Self {
        Self(Work { text: command.into(), ..Work::default() })
    }

    options_of_a_task!();

    /// The step fails if the command does.
    pub fn check(mut self) -> Self {
        self.0.check = true;
        self
    }
}

impl Approval {
    /// If this or its detail changes, it is asked again.
    pub fn new(question: impl Into<String>) -> Self {
        Self(Work { text: question.into(), ..Work::default() })
    }

    /// What the person should read first.
    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = detail.into();
        self
    }

    /// What a caller from the network must have in order to answer.
    pub fn grant(mut self, grant: impl Into<String>) -> Self {
        self.0.grant = Some(grant.into());
        self
    }
}

/// How an agent's turn has ended.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentResult<T = ()> {
    /// Its answer.
    pub text: String,
    /// What [`Agent::returns`] asked for.
    pub value: T,
    /// Its task.
    pub task_id: String,
    /// Where it worked. Not known for the fleet.
    pub directory: Option<String>,
    /// The name of its worktree.
    pub worktree: Option<String>,
}

/// How a command has ended.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ShellResult {
    /// It exited with status 0.
    pub ok: bool,
    /// The last 64 KiB that it printed.
    pub output: String,
    /// How it ended otherwise.
    pub error: Option<String>,
    /// Its task.
    pub task_id: String,
}
