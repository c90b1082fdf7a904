//! How a worktree is stored: under `<repository>\0<name>`.

use hotplate_protocol::did_you_mean;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Entry};
use hotplate_standard::worktree::Worktree;

pub const CREATED: &str = "worktreeCreated";
pub const APPLIED: &str = "worktreeApplied";
pub const REMOVED: &str = "worktreeRemoved";

/// Raised when a record changes in a way that an older plugin would misread.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub worktree: Worktree,
    pub applied: Option<AppliedWork>,
    /// Its `.git` has been made again, so whatever deleted that may have deleted other files.
    #[serde(default, rename = "wasRepaired", skip_serializing_if = "std::ops::Not::not")]
    pub was_repaired: bool,
    /// The name of the journal of an apply that has begun to write, and has not finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applying: Option<String>,
    /// Fields of a later version, kept as they are.
    #[serde(flatten)]
    unknown: serde_json::Map<String, Value>,
}

/// What applying has written to the repository's files so far: the difference between these two.
#[derive(Serialize, Deserialize)]
pub struct AppliedWork {
    pub base: String,
    pub tree: String,
}

impl Record {
    pub fn new(worktree: Worktree) -> Self {
        Self {
            format: FORMAT,
            worktree,
            applied: None,
            was_repaired: false,
            applying: None,
            unknown: serde_json::Map::new(),
        }
    }

    fn key(&self) -> String {
        format!("{}\0{}", self.worktree.repository, self.worktree.name)
    }

    pub async fn save(&self, context: &Context, event: Option<&str>) -> Result<()> {
        let mut batch = Batch::new();
        batch.put(&self.key(), self)?;
        self.commit(context, batch, event).await
    }

    /// To `path`, in the context's repository.
    pub async fn move_to(mut self, context: &Context, path: String) -> Result<()> {
        let mut batch = Batch::new();
        batch.delete(&self.key());
        (self.worktree.repository, self.worktree.path) = (context.caller().directory_str().to_owned(), path);
        batch.put(&self.key(), &self)?;
        self.commit(context, batch, None).await
    }

    pub async fn delete(&self, context: &Context) -> Result<()> {
        let mut batch = Batch::new();
        batch.delete(&self.key());
        self.commit(context, batch, Some(REMOVED)).await
    }

    async fn commit(&self, context: &Context, mut batch: Batch, event: Option<&str>) -> Result<()> {
        if let Some(event) = event {
            batch.emit(Publication::new(event, &self.worktree).about(&self.worktree.name));
        }
        context.store().commit(batch).await
    }
}

/// Of one repository, or of all.
pub async fn stored(context: &Context, repository: Option<&str>) -> Result<Vec<Record>> {
    let prefix = repository.map_or_else(String::new, |top| format!("{top}\0"));
    let mut records = Vec::new();
    for Entry { key, value, .. } in context.store().all::<Value>(&prefix).await? {
        if value["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            let problem = "a newer Hotplate stored these worktrees; upgrade to use them";
            return Err(Error::new(ErrorCode::Unavailable, problem));
        }
        match serde_json::from_value(value) {
            Ok(record) => records.push(record),
            Err(error) => warn!(
                "the worktree {} is left to git, since its record is damaged: {error}",
                key.replace('\0', ": ")
            ),
        }
    }
    Ok(records)
}

pub fn pick(mut records: Vec<Record>, name: &str, top: &std::path::Path) -> Result<Record> {
    match records.iter().position(|record| record.worktree.name == name) {
        Some(index) => Ok(records.swap_remove(index)),
        None => {
            let hint = did_you_mean(name, records.iter().map(|record| &*record.worktree.name));
            let top = top.display();
            Err(Error::new(ErrorCode::NotFound, format_args!("{top} has no worktree `{name:.128}`{hint}")))
        }
    }
}
