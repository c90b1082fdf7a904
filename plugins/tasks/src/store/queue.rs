//! How a task's queued messages are stored. A change to a queue writes only the messages that it adds.

use hotplate_sdk::Batch;
use hotplate_sdk::prelude::*;

use crate::store::record::Queued;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Listing {
    /// The messages themselves. It is only read.
    Whole(Vec<Queued>),
    /// Each message has a key of its own.
    Apart { format: u32, ids: Vec<String> },
}

fn listing_key(task: &str) -> String {
    format!("queue/{task}")
}

fn messages_prefix(task: &str) -> String {
    format!("queued/{task}/")
}

pub fn delete(task: &str, batch: &mut Batch) {
    batch.delete(&listing_key(task)).delete_prefix(&messages_prefix(task));
}

/// What the store holds.
#[derive(Default)]
pub struct SavedQueue {
    pub messages: Vec<Queued>,
    is_apart: bool,
}

impl SavedQueue {
    pub async fn load(context: &Context, task: &str) -> Result<Self> {
        let (store, prefix, mut earlier_ids) = (context.store(), messages_prefix(task), None);
        loop {
            let ids = match store.get(&listing_key(task)).await? {
                None => return Ok(Self::default()),
                Some(Listing::Whole(messages)) => return Ok(Self { messages, is_apart: false }),
                Some(Listing::Apart { format: ..=FORMAT, ids }) => ids,
                Some(Listing::Apart { .. }) => {
                    let problem =
                        format!("a newer Hotplate stored the queue of the task {task}; upgrade to open it");
                    return Err(Error::new(ErrorCode::Unavailable, problem));
                }
            };
            let mut found: Vec<_> =
                store.all::<Queued>(&prefix).await?.into_iter().map(|entry| entry.value).collect();
            let take = |id: &String| {
                Some(found.swap_remove(found.iter().position(|queued| queued.message.id == *id)?))
            };
            let messages: Vec<_> = ids.iter().filter_map(take).collect();
            // Whoever is not the task's writer may have read between two changes.
            if messages.len() < ids.len() && earlier_ids.as_ref() != Some(&ids) {
                earlier_ids = Some(ids);
                continue;
            }
            if messages.len() < ids.len() {
                error!(
                    task,
                    "{} of its queued messages are missing from the store",
                    ids.len() - messages.len()
                );
            }
            return Ok(Self { messages, is_apart: true });
        }
    }

    /// Adds the writes that turn it into `messages`, and returns what the store holds after them.
    pub fn change_to(&self, task: &str, messages: &[Queued], batch: &mut Batch) -> Result<Self> {
        let before = if self.is_apart { &self.messages[..] } else { &[] };
        let key = |queued: &Queued| messages_prefix(task) + &queued.message.id;
        let is_in = |others: &[Queued], queued: &Queued| {
            others.iter().any(|other| other.message.id == queued.message.id)
        };
        for gone in before.iter().filter(|queued| !is_in(messages, queued)) {
            batch.delete(&key(gone));
        }
        for new in messages.iter().filter(|queued| !is_in(before, queued)) {
            batch.put(&key(new), new)?;
        }
        let ids = messages.iter().map(|queued| queued.message.id.clone()).collect();
        match messages {
            [] => batch.delete(&listing_key(task)),
            _ => batch.put(&listing_key(task), &Listing::Apart { format: FORMAT, ids })?,
        };
        Ok(Self { messages: messages.to_vec(), is_apart: true })
    }
}
