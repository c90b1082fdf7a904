//! A plugin's ordered keys, on disk or in the host's memory.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use hotplate_protocol::ErrorCode;
use hotplate_protocol::link::{self, Entry, Page, Request, Space, Write};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::events::Publication;
use crate::exchange::request;
use crate::host_link::encode;

const PERMITS_FOR_A_SCAN: u32 = 8;

/// Text keys in byte order, with JSON values. From [`Context::store`] or [`Context::memory`].
#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub(crate) context: &'a Context,
    pub(crate) space: Space,
}

impl Context {
    /// This plugin's keys on disk.
    pub fn store(&self) -> Store<'_> {
        Store { context: self, space: Space::Store }
    }

    /// This plugin's keys in the host's memory: they survive a reload, but not a restart.
    pub fn memory(&self) -> Store<'_> {
        Store { context: self, space: Space::Memory }
    }
}

impl<'a> Store<'a> {
    /// The value at `key`.
    pub async fn get<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>> {
        Ok(self.entry(key).await?.map(|entry| entry.value))
    }

    /// The value at `key` with its revision, for [`Batch::expect`].
    pub async fn entry<T: DeserializeOwned>(self, key: &str) -> Result<Option<Entry<T>>> {
        let _turn = self.context.host.reads.acquire().await?;
        let get = Request::Get { space: self.space, key: key.to_owned() };
        request::<Option<_>>(&self.context.host, get, b"").await?.map(|entry| self.read(entry)).transpose()
    }

    /// One page of a range of keys.
    pub async fn scan<T: DeserializeOwned>(self, scan: Scan) -> Result<Page<T>> {
        if scan.0.words.is_some() && self.space != Space::Store {
            return Err(Error::failed("keys are found by words only in the store"));
        }
        let _turn = self.context.host.reads.acquire_many(PERMITS_FOR_A_SCAN).await?;
        let scan = Request::Scan { space: self.space, scan: scan.0 };
        let (stored, mut page) = (request::<Page<_>>(&self.context.host, scan, b"").await?, Page::default());
        page.entries = stored.entries.into_iter().map(|entry| self.read(entry)).collect::<Result<_>>()?;
        page.more = stored.more;
        Ok(page)
    }

    /// Every entry of a range, read a page at a time as it is needed. The scan's limit is the size of a page.
    pub fn entries<T: DeserializeOwned + Send + 'a>(self, scan: Scan) -> BoxStream<'a, Result<Entry<T>>> {
        let pages = stream::try_unfold(Some(scan), move |scan| async move {
            let Some(scan) = scan else { return Ok::<_, Error>(None) };
            let page = self.scan(scan.clone()).await?;
            let rest = scan.past(&page);
            Ok(Some((stream::iter(page.entries).map(Result::Ok), rest)))
        });
        pages.try_flatten().boxed()
    }

    /// Every entry whose key starts with `prefix`, in key order. For more than fit in memory, use [`Store::entries`].
    pub async fn all<T: DeserializeOwned>(self, prefix: &str) -> Result<Vec<Entry<T>>> {
        let mut entries = Vec::new();
        let mut rest = Some(Scan::prefix(prefix));
        while let Some(scan) = rest {
            let page = self.scan(scan.clone()).await?;
            rest = scan.past(&page);
            entries.extend(page.entries);
        }
        Ok(entries)
    }

    fn read<T: DeserializeOwned>(self, stored: Entry<Box<RawValue>>) -> Result<Entry<T>> {
        let value = self.context.host.declared().changes.read(&stored.key, stored.value)?;
        Ok(Entry::new(stored.key, value, stored.revision))
    }

    /// Replaces the value at `key` with what `change` makes of it, and returns that. If something else writes the key
    /// meanwhile, `change` runs again on what that wrote.
    pub async fn update<T: Serialize + DeserializeOwned>(
        self,
        key: &str,
        mut change: impl FnMut(Option<T>) -> T,
    ) -> Result<T> {
        loop {
            let (before, revision) =
                self.entry(key).await?.map(|entry| (entry.value, entry.revision)).unzip();
            let (after, mut batch) = (change(before), Batch::new());
            batch.expect(key, revision).put(key, &after)?;
            match self.commit(batch).await {
                Err(error) if error.code() == ErrorCode::Conflict => {}
                outcome => return outcome.map(|()| after),
            }
        }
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
        let Batch { expect, mut writes, events } = batch;
        writes.retain(|write| !matches!(write, Write::AddWords(..)) || self.space == Space::Store);
        let changes = &self.context.host.declared().changes;
        let in_every_form = |write| match write {
            Write::Put(key, value) => changes.write(&key, value).map(|forms| Write::Put(key, forms)),
            other => Ok(other),
        };
        let writes = writes.into_iter().map(in_every_form).collect::<Result<_>>()?;
        let events = events.into_iter().map(|event| event.address(self.context)).collect::<Result<_>>()?;
        let body = encode(&link::Batch { expect, writes, events })?;
        request(&self.context.host, Request::Commit { space: self.space }, &body).await
    }
}

/// A range of keys.
#[derive(Clone, Debug)]
pub struct Scan(link::Scan);

impl Scan {
    /// What is left of it after `page`.
    fn past<T>(self, page: &Page<T>) -> Option<Self> {
        page.entries.last().filter(|_| page.more).map(|last| self.after(Some(last.key.clone())))
    }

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

    /// Only the keys that [have](Batch::add_words) every word of `text`, in any letter case. From three letters on, the start
    /// of a word will do. `text` may have 32 words.
    #[must_use]
    pub fn with_words(self, text: impl Into<String>) -> Self {
        Self(link::Scan { words: Some(text.into()), ..self.0 })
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
        self.writes.push(Write::Put(key.to_owned(), hotplate_protocol::json::to_raw(value)?));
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

    /// Lets a key of the store be [found](Scan::with_words) by the words of `text` too, until it is deleted.
    pub fn add_words(&mut self, key: &str, text: &str) -> &mut Self {
        self.writes.push(Write::AddWords(key.to_owned(), text.to_owned()));
        self
    }

    /// Publishes an event on commit.
    pub fn emit(&mut self, publication: Publication) -> &mut Self {
        self.events.push(publication);
        self
    }
}
