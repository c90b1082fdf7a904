//! How a task is stored.
//!
//! | Key | Value |
//! |---|---|
//! | `task/<id>` | its [`Record`] |
//! | `queue/<id>` | its [`Queued`] messages, if it has any |
//! | `message/<id>/<ts>` | one message of its transcript |
//! | `by-time/<created>/<id>` | its id |
//! | `by-directory/<directory>\0<created>/<id>` | its id |

use std::collections::BTreeSet;
use std::time::SystemTime;

use hotplate_protocol::task::{Configuration, QueuedMessage, Task, TaskStatus, TokenUsage, ToolUsage};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Caller};

/// Raised when a record changes in a way that an older plugin would misread.
const FORMAT: u32 = 1;
const LONGEST_TITLE: usize = 200;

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
    /// Fields of a later version, kept as they are.
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, Value>,
}

/// A prompt that waits for its turn.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub message: QueuedMessage,
    pub sender: Caller,
}

/// Milliseconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(u64::MAX))
}

pub fn task_key(id: &str) -> String {
    format!("task/{id}")
}

pub fn queue_key(id: &str) -> String {
    format!("queue/{id}")
}

pub fn messages_prefix(id: &str) -> String {
    format!("message/{id}/")
}

pub fn message_key(id: &str, ts: u64) -> String {
    format!("{}{ts:020}", messages_prefix(id))
}

/// The index of all tasks, or of one directory's.
pub fn index_prefix(directory: Option<&str>) -> String {
    directory.map_or_else(|| "by-time/".to_owned(), |directory| format!("by-directory/{directory}\0"))
}

/// The prefixes of a directory's index, and of the indexes of all the directories below it.
pub fn index_prefixes_below(directory: &str) -> [String; 2] {
    [index_prefix(Some(directory)), format!("by-directory/{}/", directory.trim_end_matches('/'))]
}

pub fn not_found(id: &str) -> Error {
    Error::new(ErrorCode::NotFound, format_args!("there is no task `{id:.128}`"))
}

pub async fn load_queue(context: &Context, id: &str) -> Result<Vec<Queued>> {
    Ok(context.store().get(&queue_key(id)).await?.unwrap_or_default())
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
            unknown: serde_json::Map::new(),
        }
    }

    pub async fn load(context: &Context, id: &str) -> Result<Option<Self>> {
        let Some(stored) = context.store().get::<Value>(&task_key(id)).await? else { return Ok(None) };
        if stored["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(Error::new(
                ErrorCode::Unavailable,
                format_args!("a newer Hotplate stored the task {id}; upgrade to open it"),
            ));
        }
        Ok(Some(serde_json::from_value(stored)?))
    }

    pub fn index_keys(&self) -> [String; 2] {
        [None, Some(self.creator.directory_str())]
            .map(|directory| format!("{}{:020}/{}", index_prefix(directory), self.created_at, self.id))
    }

    /// Adds a new task to the listings.
    pub fn index(&self, batch: &mut Batch) -> Result<()> {
        self.index_keys().iter().try_for_each(|key| batch.put(key, &self.id).map(drop))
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
            host: None,
            pending_ask: None,
            queued_messages: None,
        }
    }
}
