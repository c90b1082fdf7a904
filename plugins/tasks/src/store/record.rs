//! How a task is stored.
//!
//! | Key | Value |
//! |---|---|
//! | `task/<id>` | its [`Record`] |
//! | `queue/<id>` | the ids of its [queued](crate::store::queue) messages, if it has any |
//! | `queued/<id>/<message id>` | one of those, as a [`Queued`] |
//! | `message/<id>/<ts>` | one message of its transcript |
//! | `partial-answer/<id>` | the [`PartialAnswer`] of its latest turn that had one |
//! | `deleted/<id>` | its id, until its checkpoints have been deleted too |
//! | `by-time/<created>/<id>` | its id |
//! | `by-directory/<directory>\0<created>/<id>` | its id |
//! | `by-update/<updated>/<id>` | its id, while it is at rest |
//! | `unfinished/<created>/<id>` | its status, unless that is `completed`; `running` also stands for `waiting` |
//! | `unindexed` | how far [older tasks](crate::store::indexing) have been indexed |
//!
//! The words of its prompts and results go with its key in `by-time`.

use std::collections::BTreeSet;

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Caller, SandboxMode};
pub use hotplate_standard::now;
use hotplate_standard::task::{
    Configuration, Message, NOTICE, PlanStep, QueuedMessage, Task, TaskStatus, TokenUsage, ToolUsage,
};

/// Raised when a record changes in a way that an older plugin would misread.
const FORMAT: u32 = 1;
const LONGEST_TITLE: usize = 200;
/// Of one message. A program's answer fits whole, with the line that says what it leaves out.
const LONGEST_INDEXED: usize = 65 * 1024;
pub const UNFINISHED: &str = "unfinished/";
pub const BY_UPDATE: &str = "by-update/";
pub const BY_DIRECTORY: &str = "by-directory/";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    pub id: String,
    pub status: TaskStatus,
    /// False in a running task that is between one turn and the next.
    pub turn_open: bool,
    /// The host that last made it run.
    pub host: String,
    /// Who started it, in its directory.
    pub creator: Caller,
    /// The connection that sent the latest turn, the only one whose `StartNewTask` replaces this task.
    pub connection: Option<String>,
    pub title: String,
    pub runner: Option<String>,
    /// The keys of its `configuration` that are not secret.
    pub configuration: Configuration,
    /// The names of its secret keys. Their values are only in the host's memory.
    pub secret_names: BTreeSet<String>,
    /// A caller without the grant `auto-approve` has sent it text or settings, so no setting approves its tools.
    #[serde(default)]
    pub must_ask: bool,
    /// The `ts` of the ask that it is waiting on.
    pub pending_ask: Option<u64>,
    /// The runner's token for carrying on.
    pub resume: Option<Value>,
    pub created_at: u64,
    pub updated_at: u64,
    pub turns: u64,
    pub token_usage: TokenUsage,
    pub tool_usage: ToolUsage,
    pub error: Option<String>,
    #[serde(default)]
    pub crashed: bool,
    /// The answer of its last turn is checked JSON.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_output: bool,
    /// The cap at which its last turn ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cap: Option<String>,
    /// The requests and the cost from which its caps count.
    #[serde(default)]
    pub counted_from: (u64, f64),
    /// Its latest request has had no report of what it used.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_owed_usage: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<String>,
    #[serde(default, skip_serializing_if = "SandboxMode::is_off")]
    pub sandbox: SandboxMode,
    /// The prompt of a turn that waits under `max_running`, so that a host's death does not lose it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_prompt: Option<Queued>,
    /// For its agent, at its next turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub news: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_checkpoints: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// Those that the open turn waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subtasks: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<PlanStep>,
    /// Of the `StartNewTask` that made it, if that had an idempotency key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_digest: Option<String>,
    /// Fields of a later version, kept as they are.
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, Value>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub id: String,
    /// How many tasks there are above the one that has this parent.
    pub depth: u32,
}

/// The result of a turn that did not complete. It is no message, since clients take a `completion_result` for success.
#[derive(Serialize, Deserialize)]
pub struct PartialAnswer {
    format: u32,
    pub turn: u64,
    pub text: String,
}

/// A prompt that waits for its turn.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub message: QueuedMessage,
    pub sender: Caller,
}

impl Queued {
    /// Of its text and images.
    pub fn size(&self) -> usize {
        self.message.text.len() + self.message.images.iter().map(String::len).sum::<usize>()
    }
}

pub fn task_key(id: &str) -> String {
    format!("task/{id}")
}

pub fn partial_answer_key(id: &str) -> String {
    format!("partial-answer/{id}")
}

pub fn messages_prefix(id: &str) -> String {
    format!("message/{id}/")
}

pub fn message_key(id: &str, ts: u64) -> String {
    format!("{}{ts:020}", messages_prefix(id))
}

/// The index of all tasks, or of one directory's.
pub fn index_prefix(directory: Option<&str>) -> String {
    directory.map_or_else(|| "by-time/".to_owned(), |directory| format!("{BY_DIRECTORY}{directory}\0"))
}

/// The prefixes of a directory's index, and of the indexes of all the directories below it.
pub fn index_prefixes_below(directory: &str) -> [String; 2] {
    [index_prefix(Some(directory)), format!("{BY_DIRECTORY}{}/", directory.trim_end_matches('/'))]
}

pub async fn waiting_ask(context: &Context, record: Option<&Record>) -> Result<Option<Message>> {
    match record.and_then(|record| Some(message_key(&record.id, record.pending_ask?))) {
        Some(key) => context.store().get(&key).await,
        None => Ok(None),
    }
}

pub fn not_found(id: &str) -> Error {
    Error::new(ErrorCode::NotFound, format_args!("there is no task `{id:.128}`"))
}

fn damaged(id: &str, problem: impl std::fmt::Display) -> Error {
    Error::failed(format_args!(
        "the record of the task {id} is damaged ({problem}); restore a backup, or remove it with `hotplate task delete {id}`"
    ))
}

/// Whether a value can be sent to a client, allowing for the envelope around it.
pub fn fits_in_a_frame(context: &Context, value: &impl Serialize) -> Result<bool> {
    const AROUND_IT: usize = 1024;
    Ok(serde_json::to_vec(&(value, context.caller()))?.len() + AROUND_IT <= context.frame_limit())
}

impl Record {
    /// A task that has had no turn.
    pub fn new(id: &str, prompt: &str, creator: Caller, created_at: u64) -> Self {
        Self {
            format: FORMAT,
            id: id.to_owned(),
            status: TaskStatus::Interrupted,
            turn_open: false,
            host: String::new(),
            creator,
            connection: None,
            title: prompt.trim().chars().take(LONGEST_TITLE).collect(),
            runner: None,
            configuration: Configuration::new(),
            secret_names: BTreeSet::new(),
            must_ask: false,
            pending_ask: None,
            resume: None,
            created_at,
            updated_at: created_at,
            turns: 0,
            token_usage: TokenUsage::default(),
            tool_usage: ToolUsage::default(),
            error: None,
            crashed: false,
            has_output: false,
            cap: None,
            counted_from: (0, 0.0),
            is_owed_usage: false,
            held_by: None,
            sandbox: SandboxMode::Off,
            held_prompt: None,
            news: Vec::new(),
            has_checkpoints: false,
            parent: None,
            subtasks: Vec::new(),
            plan: Vec::new(),
            start_digest: None,
            unknown: serde_json::Map::new(),
        }
    }

    pub async fn load(context: &Context, id: &str) -> Result<Option<Self>> {
        Self::read(context, id).await?
    }

    /// The outer error is the store's, and the inner one this record's own.
    pub async fn read(context: &Context, id: &str) -> Result<Result<Option<Self>>> {
        let stored = match context.store().get::<Value>(&task_key(id)).await {
            Ok(Some(stored)) => stored,
            Ok(None) => return Ok(Ok(None)),
            Err(error) if error.code() == ErrorCode::Failed => return Ok(Err(damaged(id, error))),
            Err(error) => return Err(error),
        };
        if stored["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            let problem = format!("a newer Hotplate stored the task {id}; upgrade to open it");
            return Ok(Err(Error::new(ErrorCode::Unavailable, problem)));
        }
        Ok(serde_json::from_value(stored).map_err(|error| damaged(id, error)))
    }

    pub fn depth(&self) -> u32 {
        self.parent.as_ref().map_or(0, |parent| parent.depth)
    }

    /// What orders it in the listings.
    pub fn position(&self) -> String {
        format!("{:020}/{}", self.created_at, self.id)
    }

    pub fn index_keys(&self) -> [String; 4] {
        let prefixes =
            [index_prefix(None), index_prefix(Some(self.creator.directory_str())), UNFINISHED.to_owned()];
        let [by_time, by_directory, unfinished] = prefixes.map(|prefix| prefix + &self.position());
        [by_time, by_directory, unfinished, self.key_by_update()]
    }

    fn key_by_update(&self) -> String {
        format!("{BY_UPDATE}{:020}/{}", self.updated_at, self.id)
    }

    /// Brings the listings up to date. `before` is the record as they have it, if they do.
    pub fn index(&self, before: Option<&Self>, batch: &mut Batch) -> Result<()> {
        let [by_time, by_directory, unfinished, by_update] = self.index_keys();
        if let Some(before) = before.filter(|before| !before.status.is_active()) {
            batch.delete(&before.key_by_update());
        }
        if !self.status.is_active() {
            batch.put(&by_update, &self.id)?;
        }
        if before.is_none() {
            batch.put(&by_time, &self.id)?.put(&by_directory, &self.id)?;
        }
        match self.listed_status() {
            status if before.is_some_and(|before| before.listed_status() == status) => {}
            TaskStatus::Completed => drop(batch.delete(&unfinished)),
            status => drop(batch.put(&unfinished, &status)?),
        }
        Ok(())
    }

    pub fn listed_status(&self) -> TaskStatus {
        if self.status.is_active() { TaskStatus::Running } else { self.status }
    }

    /// Lets it be found by `message`, if that is a prompt or a result.
    pub fn index_message(&self, message: &Message, batch: &mut Batch) {
        let is_wanted = match message.kind.said() {
            Some("user_feedback") => true,
            Some("completion_result") => message.partial != Some(true),
            // The first prompt is the one such message that is created whole.
            Some("text") => message.partial.is_none() && !message.text.starts_with(NOTICE),
            _ => false,
        };
        if is_wanted {
            self.index_text(&message.text, batch);
        }
    }

    fn index_text(&self, text: &str, batch: &mut Batch) {
        if !text.is_empty() {
            let key = index_prefix(None) + &self.position();
            batch.add_words(&key, &text[..text.floor_char_boundary(LONGEST_INDEXED)]);
        }
    }

    /// Of its last turn.
    pub fn put_partial_answer(&self, text: String, batch: &mut Batch) -> Result<()> {
        self.index_text(&text, batch);
        batch.put(&partial_answer_key(&self.id), &PartialAnswer { format: 1, turn: self.turns, text })?;
        Ok(())
    }

    /// Drops what is true only while a turn is open, and returns the sub-tasks that it was waiting for.
    pub fn leave_turn(&mut self) -> Vec<String> {
        (self.turn_open, self.pending_ask, self.held_by) = (false, None, None);
        self.give_up_on_usage();
        std::mem::take(&mut self.subtasks)
    }

    pub fn give_up_on_usage(&mut self) {
        self.token_usage.partial |= std::mem::take(&mut self.is_owed_usage);
    }

    pub fn summary(self) -> Task {
        Task {
            task_id: self.id,
            status: self.status,
            title: self.title,
            directory: self.creator.directory_str().to_owned(),
            runner: self.runner,
            created_at: self.created_at,
            updated_at: self.updated_at,
            turns: self.turns,
            token_usage: self.token_usage,
            tool_usage: self.tool_usage,
            error: self.error,
            crashed: self.crashed,
            has_output: self.has_output,
            cap: self.cap,
            held_by: self.held_by,
            sandbox: self.sandbox,
            host: None,
            pending_ask: None,
            queued_messages: None,
            parent_task_id: self.parent.map(|parent| parent.id),
            running_subtasks: self.subtasks,
            plan: self.plan,
        }
    }
}
