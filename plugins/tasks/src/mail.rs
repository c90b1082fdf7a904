//! What a command mails to a task's job.

use hotplate_sdk::Caller;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{AskQuestion, Configuration, QueuedMessage, RunSubtask};

use crate::configuration::{Given, notices_on};
use crate::settings::Settings;
use crate::store::record::{Parent, Queued, now};

/// The kind of job that takes orders. Its key is the task's id.
pub const JOB: &str = "task";

#[derive(Clone, Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<String>,
}

impl Prompt {
    pub fn sent_by(self, sender: &Caller) -> Queued {
        let message = QueuedMessage {
            id: uuid::Uuid::new_v4().to_string(),
            timestamp: now(),
            text: self.text,
            images: self.images,
        };
        Queued { message, sender: sender.clone() }
    }
}

/// Mail to a task. The sender may be an older or a newer generation, so variants only gain
/// optional fields.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    Start {
        prompt: Prompt,
        choices: Choices,
        #[serde(default)]
        inherited: Option<Inherited>,
        /// Set if the id comes from an idempotency key, and so may be taken.
        #[serde(default)]
        digest: Option<String>,
    },
    Resume {
        prompt: Option<Prompt>,
        choices: Choices,
        #[serde(default)]
        run_queued: bool,
    },
    Answer {
        ts: Option<u64>,
        approve: bool,
        text: Option<String>,
    },
    Send(Prompt),
    /// As `Send`, but it answers no ask.
    Queue(Prompt),
    Cancel,
    Close,
    /// Closes the task, if the sending connection started its latest turn.
    Replace,
    DeleteQueued(String),
    Delete,
    /// Deletes the task, unless it has run since this time.
    Prune(u64),
    Tell(String),
    /// Only starts the job, which then records a crash or starts a queued turn.
    Wake,
    /// From its agent, during a turn. It is answered once a client has.
    Question(AskQuestion),
    /// Likewise. It is answered with the id of the sub-task, once that has started.
    Delegate(RunSubtask),
    SubtaskEnded {
        id: String,
        result: String,
    },
}

/// What a sub-task has from its parent, besides its choices.
#[derive(Serialize, Deserialize)]
pub struct Inherited {
    pub parent: Parent,
    pub must_ask: bool,
}

/// Reads a text key that Hotplate adds to Roo Code's `configuration`, such as `runner`.
pub fn setting(configuration: Option<&Configuration>, key: &str) -> Result<Option<String>> {
    match configuration.and_then(|configuration| configuration.get(key)) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        Some(_) => Err(Error::invalid(format!("configuration.{key}"), "expected a string")),
    }
}

/// The parts of a client's `configuration` that a task keeps.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    pub runner: Option<String>,
    pub given: Given,
    /// About its keys that have no effect.
    pub notices: Vec<String>,
}

impl Choices {
    pub fn read(context: &Context, configuration: Option<&Configuration>) -> Result<Self> {
        let Some(all) = configuration else { return Ok(Self::default()) };
        context.state::<Settings>()?.unhonoured.log_once(all);
        Ok(Self {
            runner: setting(configuration, "runner")?,
            given: Given::read(all, "configuration.")?,
            notices: notices_on(all)?,
        })
    }
}
