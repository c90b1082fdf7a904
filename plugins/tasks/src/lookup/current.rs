//! The current task: what a command with no task id acts on.

use std::collections::VecDeque;

use futures_util::future::{try_join, try_join_all};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Caller, Entry};
use parking_lot::Mutex;

use crate::lookup::short_ids;
use crate::lookup::start_order::Turn;
use crate::memory::keys::{self, connection_key, directory_key};
use crate::store::record::Record;

fn keys(context: &Context, caller: &Caller) -> Vec<String> {
    let directory = directory_key(context.caller().directory_str());
    caller.client().map(connection_key).into_iter().chain([directory]).collect()
}

/// Makes a task current for `caller`'s connection and for the task's directory, which is `context`'s.
pub async fn set(context: &Context, caller: &Caller, id: &str) -> Result<()> {
    keys::put(context, &keys(context, caller), &id).await
}

/// The last tasks that could not be created, each with a key and the task that was current there before. The next may have
/// taken one of them for its own predecessor.
#[derive(Default)]
pub struct Unmade(Mutex<VecDeque<(String, String, Option<String>)>>);

impl Unmade {
    const MOST: usize = 256;

    fn note(&self, key: &str, id: &str, earlier: Option<String>) {
        // Where reads had to wait their turn, the task has found itself.
        let (earlier, mut all) = (earlier.filter(|earlier| earlier != id), self.0.lock());
        all.push_front((key.to_owned(), id.to_owned(), earlier));
        all.truncate(Self::MOST);
    }

    /// The task `id`, or else the last before it that is not known to have failed.
    fn last_made(&self, key: &str, id: &str) -> Option<String> {
        let (all, mut id) = (self.0.lock(), id);
        // Bounded, since a key that was tried twice can make a circle.
        for _ in 0..=all.len() {
            match all.iter().find(|(place, task, _)| place == key && task == id) {
                Some((.., earlier)) => id = earlier.as_deref()?,
                None => return Some(id.to_owned()),
            }
        }
        None
    }

    /// Failures come in any order, so each takes back all that are known by then.
    async fn take_back(&self, context: &Context, key: &str) -> Result<()> {
        while let Some(entry) = context.memory().entry::<String>(key).await? {
            let made = self.last_made(key, &entry.value);
            if made.as_ref() == Some(&entry.value) {
                break;
            }
            match replace(context, key, &entry, made.as_deref()).await {
                Err(error) if error.code() == ErrorCode::Conflict => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }
}

/// Makes a new task current while `create` runs. If that fails, the earlier tasks are current again.
pub async fn set_if_created(
    context: &Context,
    caller: &Caller,
    id: &str,
    turn: Option<Turn>,
    create: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (keys, memory) = (keys(context, caller), context.memory());
    let unmade: &Unmade = context.state()?;
    // With an idempotency key, it may have failed before.
    unmade.0.lock().retain(|(_, task, _)| task != id);
    // In one trip, since the connection's next task is waiting for the turn. The host answers in order.
    let reading = try_join_all(keys.iter().map(|key| memory.get::<String>(key)));
    let (earlier, ()) = try_join(reading, set(context, caller, id)).await?;
    drop(turn);
    let created = create.await;
    if created.is_err() {
        keys.iter().zip(earlier).for_each(|(key, earlier)| unmade.note(key, id, earlier));
        for key in &keys {
            unmade.take_back(context, key).await.ok();
        }
    }
    created
}

/// If the task is its directory's current one, moves that entry to the back of the line for eviction.
pub async fn refresh(context: &Context, id: &str) -> Result<()> {
    let key = directory_key(context.caller().directory_str());
    match context.memory().entry::<String>(&key).await? {
        Some(entry) if entry.value == id => replace(context, &key, &entry, Some(id)).await,
        _ => Ok(()),
    }
}

/// Fails with `conflict` if the entry has changed since.
async fn replace(context: &Context, key: &str, entry: &Entry<String>, new: Option<&str>) -> Result<()> {
    let mut batch = Batch::new();
    batch.expect(key, Some(entry.revision));
    match new {
        Some(new) => batch.put(key, &new)?,
        None => batch.delete(key),
    };
    context.memory().commit(batch).await
}

/// The last task that the calling connection started or resumed.
pub async fn of_connection(context: &Context) -> Result<Option<String>> {
    match context.caller().client() {
        Some(client) => context.memory().get(&connection_key(client)).await,
        None => Ok(None),
    }
}

/// The connection's, or else the latest that this host started or resumed in the caller's directory.
pub async fn find(context: &Context) -> Result<Option<String>> {
    match of_connection(context).await? {
        Some(id) => Ok(Some(id)),
        None => context.memory().get(&directory_key(context.caller().directory_str())).await,
    }
}

/// The task that a command names, or else the current one.
pub async fn resolve(context: &Context, named: Option<String>) -> Result<String> {
    let id = match named.filter(|id| !id.is_empty()) {
        Some(id) => Some(short_ids::completed(context, id).await?),
        None => find(context).await?,
    };
    id.ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no current task; give a taskId"))
}

/// For an answer that names no task: a sub-task of the current one that waits for it. Roo Code's clients name none.
pub async fn or_waiting_subtask(context: &Context, named: Option<String>) -> Result<Option<String>> {
    if named.as_ref().is_some_and(|id| !id.is_empty()) {
        return Ok(named);
    }
    let mut ahead = VecDeque::from_iter(find(context).await?);
    while let Some(id) = ahead.pop_front() {
        match Record::load(context, &id).await? {
            Some(record) if record.pending_ask.is_some() => return Ok(Some(id)),
            record => ahead.extend(record.into_iter().flat_map(|record| record.subtasks)),
        }
    }
    Ok(None)
}
