//! Starting a task only once, however often that is asked for.
//!
//! The key gives the task's id. So the task's one writer settles any race, and there is no record of keys to keep in step.

use hotplate_sdk::prelude::*;
use hotplate_standard::task::{StartNewTask, TaskRef};
use sha2::{Digest, Sha256};

use crate::lookup::access;
use crate::mail::Choices;
use crate::store::record::Record;

const FIELD: &str = "idempotencyKey";
const LONGEST_KEY: usize = 256;

pub struct Claim {
    pub task_id: String,
    /// Of what was asked for, without secrets: those are never stored, and may have been renewed.
    pub digest: String,
}

/// Tasks are stored under what this returns, so its input must keep its form.
fn name_of(value: &impl Serialize) -> Result<String> {
    let hash = Sha256::digest(serde_json::to_vec(value)?);
    Ok(uuid::Builder::from_custom_bytes(hash[..16].try_into()?).into_uuid().to_string())
}

/// A key belongs to one token, or to the host's user, in one directory.
fn task_id_for(context: &Context, key: &str) -> Result<String> {
    name_of(&(context.caller().token(), context.caller().directory_str(), key))
}

pub async fn find(context: Context, key: String) -> Result<Option<String>> {
    Ok(Record::load(&context, &task_id_for(&context, &key)?).await?.map(|record| record.id))
}

impl Claim {
    pub fn of(context: &Context, task: &StartNewTask, choices: &Choices) -> Result<Option<Self>> {
        let Some(key) = &task.idempotency_key else { return Ok(None) };
        if !(1..=LONGEST_KEY).contains(&key.len()) {
            return Err(Error::invalid(FIELD, format_args!("it must have 1 to {LONGEST_KEY} bytes")));
        }
        let images = task.images.as_deref().unwrap_or_default();
        let worktree = task.configuration.as_ref().and_then(|all| all.get("worktree"));
        Ok(Some(Self {
            task_id: task_id_for(context, key)?,
            digest: name_of(&(&task.text, images, &choices.runner, &choices.given.plain, worktree))?,
        }))
    }

    /// The task, if it has been started.
    pub async fn started(&self, context: &Context) -> Result<Option<TaskRef>> {
        let Some(record) = Record::load(context, &self.task_id).await? else { return Ok(None) };
        access::check_task(context.caller(), &record)?;
        if record.start_digest.as_ref() != Some(&self.digest) {
            let problem = format!(
                "{FIELD}: it has started the task {}, with another prompt or other settings; use a new key",
                record.id
            );
            return Err(Error::new(ErrorCode::Conflict, problem));
        }
        Ok(Some(TaskRef { task_id: record.id }))
    }
}
