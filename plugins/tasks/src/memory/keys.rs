//! What tasks keep in the host's memory, and for how long.
//!
//! | Key | Value | Kept |
//! |---|---|---|
//! | `connection/<client>` | its current task's id | until a sweep finds the connection closed |
//! | `directory/<path>` | its current task's id | while that task runs, and then until it is evicted |
//! | `secrets/<id>` | the secret keys of a task's `configuration` | likewise |
//! | `failure/<id>` | a failure that the store has refused | until it is stored |
//! | `running/<id>`, `waiting/<id>` | its place in [the line](crate::memory::running_limit) | for one turn |

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use hotplate_protocol::Command as _;
use hotplate_protocol::host::{GetStatus, Status};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Entry, grant};

use crate::mail::JOB;

/// A task has at most two, so the last 256 tasks can be continued as they were.
const MOST_RESTING_ENTRIES: usize = 512;
/// A sweep reads every entry, so its cost is spread over this many writes.
const WRITES_PER_SWEEP: usize = 64;

const CONNECTION: &str = "connection/";
const DIRECTORY: &str = "directory/";
const SECRETS: &str = "secrets/";

pub fn connection_key(client: &str) -> String {
    format!("{CONNECTION}{client}")
}

pub fn directory_key(directory: &str) -> String {
    format!("{DIRECTORY}{directory}")
}

pub fn secrets_key(id: &str) -> String {
    format!("{SECRETS}{id}")
}

pub fn failure_key(id: &str) -> String {
    format!("failure/{id}")
}

#[derive(Default)]
pub struct Sweeper {
    writes: AtomicUsize,
    /// Two evictions at once would pick the same entries.
    evicting: tokio::sync::Mutex<()>,
}

/// Writes one value under all of `keys`. If the memory is full, resting tasks make room.
pub async fn put(context: &Context, keys: &[String], value: &(impl Serialize + Sync)) -> Result<()> {
    let sweeper: &Sweeper = context.state()?;
    if sweeper.writes.fetch_add(1, Ordering::Relaxed).is_multiple_of(WRITES_PER_SWEEP)
        && let Err(error) = sweep(context).await
    {
        debug!("the memory was not swept: {error}");
    }
    let write = async |evicted: &[Entry<Value>]| {
        let mut batch = removal_of(evicted);
        keys.iter().try_for_each(|key| batch.put(key, value).map(drop))?;
        context.memory().commit(batch).await
    };
    let is = |outcome: &Result<()>, code| outcome.as_ref().is_err_and(|error| error.code() == code);
    let mut outcome = write(&[]).await;
    // A conflict means that an entry was used just as it was to be evicted.
    while is(&outcome, ErrorCode::TooLarge) || is(&outcome, ErrorCode::Conflict) {
        let _alone = sweeper.evicting.lock().await;
        let Evictable { entries, unwanted } = Evictable::find(context).await?;
        // The eviction is part of the write, so a value that can never fit evicts nothing.
        let mut count = unwanted;
        outcome = write(&entries[..count]).await;
        while is(&outcome, ErrorCode::TooLarge) {
            if count == entries.len() {
                return outcome;
            }
            count = entries.len().min(count + entries.len().div_ceil(4));
            outcome = write(&entries[..count]).await;
        }
    }
    outcome
}

/// Removes what closed connections have left, and what resting tasks hold beyond their share.
async fn sweep(context: &Context) -> Result<()> {
    let _alone = context.state::<Sweeper>()?.evicting.lock().await;
    let Evictable { entries, unwanted } = Evictable::find(context).await?;
    context.memory().commit(removal_of(&entries[..unwanted])).await
}

fn removal_of(entries: &[Entry<Value>]) -> Batch {
    let mut batch = Batch::new();
    for entry in entries {
        batch.expect(&entry.key, Some(entry.revision)).delete(&entry.key);
    }
    batch
}

/// Who still has a use for an entry, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum User {
    Nobody,
    RestingTask,
    /// A resting task that is the current task of an open connection.
    WatchedTask,
}

/// The entries that neither a running task nor an open connection needs.
struct Evictable {
    /// In the order in which to evict them.
    entries: Vec<Entry<Value>>,
    /// How many of them go even if there is room.
    unwanted: usize,
}

impl Evictable {
    async fn find(context: &Context) -> Result<Self> {
        // Entries first: whatever wrote one is then either in the status, or has ended.
        let all = context.memory().all::<Value>("").await?;
        // The caller may have no right to see other clients.
        let admin = context.for_outsider(&[grant::ADMIN.to_owned()]);
        let Status { clients, jobs, .. } = admin.call(GetStatus::NAME, &GetStatus {}).await?;
        let open: HashSet<_> = clients.iter().map(|client| connection_key(&client.client_id)).collect();
        let running: HashSet<_> = jobs.iter().filter(|job| job.kind == JOB).map(|job| &*job.key).collect();
        let watched: HashSet<_> = all
            .iter()
            .filter(|entry| open.contains(&entry.key))
            .filter_map(|entry| entry.value.as_str())
            .collect();
        let user_of = |entry: &Entry<Value>| {
            if entry.key.starts_with(CONNECTION) {
                return (!open.contains(&entry.key)).then_some(User::Nobody);
            }
            let task = if entry.key.starts_with(DIRECTORY) {
                entry.value.as_str()
            } else {
                entry.key.strip_prefix(SECRETS)
            };
            let task = task.filter(|task| !running.contains(task))?;
            Some(if watched.contains(task) { User::WatchedTask } else { User::RestingTask })
        };
        let users: Vec<_> = all.iter().map(user_of).collect();
        let count = |wanted| users.iter().filter(|user| **user == Some(wanted)).count();
        let unwanted = count(User::Nobody) + count(User::RestingTask).saturating_sub(MOST_RESTING_ENTRIES);
        let mut ranked: Vec<_> =
            users.iter().zip(all).filter_map(|(user, entry)| Some(((*user)?, entry))).collect();
        // Revisions rise with each write, so the lowest is the oldest.
        ranked.sort_by_key(|(user, entry)| (*user, entry.revision));
        Ok(Self { entries: ranked.into_iter().map(|(_, entry)| entry).collect(), unwanted })
    }
}
