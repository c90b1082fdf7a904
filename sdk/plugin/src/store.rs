//! A plugin's ordered keys, on disk or in the host's memory.

use hotplate_protocol::link::{self, Entry, Page, Request, Space, Write};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::exchange::request;
use crate::host_link::encode;
use crate::{Context, Publication, Result};

/// 32 gets, or 4 scans, at a time.
pub(crate) const READ_PERMITS: usize = 32;
const PERMITS_FOR_A_SCAN: u32 = 8;

/// Text keys in byte order, with JSON values. From [`Context::store`] or [`Context::memory`].
#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub(crate) context: &'a Context,
    pub(crate) space: Space,
}

impl Store<'_> {
    /// The value at `key`.
    pub async fn get<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>> {
        Ok(self.entry(key).await?.map(|entry| entry.value))
    }

    /// The value at `key` with its revision, for [`Batch::expect`].
    pub async fn entry<T: DeserializeOwned>(self, key: &str) -> Result<Option<Entry<T>>> {
        let _turn = self.context.host.reads.acquire().await?;
        request(&self.context.host, Request::Get { space: self.space, key: key.to_owned() }, b"").await
    }

    /// One page of a range of keys.
    pub async fn scan<T: DeserializeOwned>(self, scan: Scan) -> Result<Page<T>> {
        let _turn = self.context.host.reads.acquire_many(PERMITS_FOR_A_SCAN).await?;
        request(&self.context.host, Request::Scan { space: self.space, scan: scan.0 }, b"").await
    }

    /// Writes one value.
    pub async fn put(self, key: &str, value: &(impl Serialize + Sync)) -> Result<()> {
        let mut batch = Batch::new();
        batch.put(key, value)?;
        self.commit(batch).await
    }

    /// Removes one key, if it is there.
    pub async fn delete(self, key: &str) -> Result<()> {
        let mut batch = Batch::new();
        batch.delete(key);
        self.commit(batch).await
    }

    /// Applies all of `batch` or none of it, and then publishes its events. Fails with `conflict` if an
    /// expectation does not hold.
    pub async fn commit(self, batch: Batch) -> Result<()> {
        let Batch { expect, writes, events } = batch;
        let events = events.into_iter().map(|event| event.address(self.context)).collect::<Result<_>>()?;
        let body = encode(&link::Batch { expect, writes, events })?;
        request(&self.context.host, Request::Commit { space: self.space }, &body).await
    }
}

/// A range of keys.
#[derive(Clone, Debug)]
pub struct Scan(link::Scan);

impl Scan {
    /// The keys that start with `prefix`, in rising order.
    pub fn prefix(prefix: impl Into<String>) -> Self {
        Self(link::Scan { prefix: prefix.into(), ..link::Scan::default() })
    }

    /// Starts past `key`, such as the last one of the previous page.
    #[must_use]
    pub fn after(self, key: Option<String>) -> Self {
        Self(link::Scan { after: key, ..self.0 })
    }

    /// Goes in falling order.
    #[must_use]
    pub fn reverse(self) -> Self {
        Self(link::Scan { reverse: true, ..self.0 })
    }

    /// At most this many entries. A page also ends at 1,000 entries or before 4 MiB.
    #[must_use]
    pub fn limit(self, entries: usize) -> Self {
        Self(link::Scan { limit: Some(entries), ..self.0 })
    }
}

/// Changes that are stored together, and events that are published only once they are.
#[derive(Default)]
pub struct Batch {
    expect: Vec<(String, Option<u64>)>,
    writes: Vec<Write>,
    events: Vec<Publication>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires `key` to be at `revision`, or with `None` to be absent.
    pub fn expect(&mut self, key: &str, revision: Option<u64>) -> &mut Self {
        self.expect.push((key.to_owned(), revision));
        self
    }

    /// Writes a value.
    pub fn put(&mut self, key: &str, value: &impl Serialize) -> Result<&mut Self> {
        self.writes.push(Write::Put(key.to_owned(), serde_json::value::to_raw_value(value)?));
        Ok(self)
    }

    /// Removes a key.
    pub fn delete(&mut self, key: &str) -> &mut Self {
        self.writes.push(Write::Delete(key.to_owned()));
        self
    }

    /// Removes every key that starts with `prefix`.
    pub fn delete_prefix(&mut self, prefix: &str) -> &mut Self {
        self.writes.push(Write::DeletePrefix(prefix.to_owned()));
        self
    }

    /// Publishes an event on commit.
    pub fn emit(&mut self, publication: Publication) -> &mut Self {
        self.events.push(publication);
        self
    }
}
