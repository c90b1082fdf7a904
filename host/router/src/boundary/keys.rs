//! Get, scan and commit, written once over the ordered keys of either disk or memory.

use std::ops::Bound;

use hotplate_protocol::link::{Batch, Entry, FORMS, Forms, Page, PublishHead, Scan, Write};
use hotplate_protocol::{Error, ErrorCode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::base::to_json;

const MOST_ENTRIES: usize = 1000;
/// Only a page of one entry is longer than this.
const PAGE_BYTES: usize = 4 * 1024 * 1024;

pub type Row = Entry<Box<RawValue>>;

/// The keys from `from` up to, and not including, `before`.
pub struct KeyRange {
    pub from: Vec<u8>,
    pub before: Vec<u8>,
}

impl KeyRange {
    pub fn prefix(prefix: &str) -> Self {
        // No UTF-8 text holds this byte, so it sorts after every continuation of the prefix.
        Self { from: prefix.into(), before: [prefix.as_bytes(), &[0xFF]].concat() }
    }

    pub fn exactly(key: &str) -> Self {
        Self { from: key.into(), before: [key.as_bytes(), &[0]].concat() }
    }

    fn of(scan: &Scan) -> Self {
        let Self { from, before } = Self::prefix(&scan.prefix);
        match scan.after.as_deref().map(Self::exactly) {
            Some(after) if scan.reverse => Self { before: after.from.clamp(from.clone(), before), from },
            Some(after) => Self { from: after.before.clamp(from, before.clone()), before },
            None => Self { from, before },
        }
    }

    pub fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (Bound::Included(&self.from), Bound::Excluded(&self.before))
    }
}

/// One plugin's keys.
pub trait Table {
    /// Offers rows to `visit` for as long as it returns true.
    fn visit(&self, range: &KeyRange, reverse: bool, visit: &mut dyn FnMut(Row) -> bool)
    -> Result<(), Error>;
    /// Likewise, those that have the words of `text`.
    fn visit_found(
        &self,
        _text: &str,
        _: &KeyRange,
        _reverse: bool,
        _: &mut dyn FnMut(Row) -> bool,
    ) -> Result<(), Error> {
        Ok(())
    }
    /// Applies all the writes. After an error the caller must discard the table's changes.
    fn apply(&mut self, writes: Vec<Write>) -> Result<(), Error>;

    fn get(&self, key: &str) -> Result<Option<Row>, Error> {
        let mut found = None;
        self.visit(&KeyRange::exactly(key), false, &mut |row| found.replace(row).is_some())?;
        Ok(found)
    }
}

pub enum Operation {
    Get(String),
    Scan(Scan),
    /// The JSON of a [`Batch`].
    Commit(Vec<u8>),
    /// Stores the time `now`, unless a time from `since` on is there. Both are in milliseconds. Answered with a [`Turn`].
    TakeTurn {
        key: String,
        since: u64,
        now: u64,
    },
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Turn {
    /// The key had no time.
    First,
    Taken,
    AlreadyTaken,
}

#[derive(Serialize, Deserialize)]
struct StoredTurn {
    format: u32,
    at: u64,
}

#[derive(Default)]
pub struct Done {
    pub reply: Vec<u8>,
    /// To be published now that the batch is stored.
    pub events: Vec<(PublishHead, Box<RawValue>)>,
}

impl Operation {
    pub fn size(&self) -> usize {
        match self {
            Self::Get(key) | Self::TakeTurn { key, .. } => key.len(),
            Self::Scan(scan) => {
                scan.after.iter().chain(&scan.words).chain([&scan.prefix]).map(String::len).sum()
            }
            Self::Commit(batch) => batch.len(),
        }
    }

    pub fn run(&self, table: &mut dyn Table) -> Result<Done, Error> {
        let reply = match self {
            Self::Get(key) => to_json(&table.get(key)?),
            Self::Scan(scan) => to_json(&page(table, scan)?),
            Self::TakeTurn { key, since, now } => to_json(&take_turn(table, key, *since, *now)?),
            Self::Commit(batch) => return commit(table, hotplate_protocol::decode(batch)?),
        };
        Ok(Done { reply, events: Vec::new() })
    }
}

/// The reply to a get or a scan, for a build that knows only the first form of each value.
pub fn in_first_form(reply: Vec<u8>) -> Vec<u8> {
    if memchr::memmem::find(&reply, FORMS.as_bytes()).is_none() {
        return reply;
    }
    let first = |row: Row| Row::new(row.key, Forms::of(row.value).swap_remove(0), row.revision);
    match serde_json::from_slice::<Page<Box<RawValue>>>(&reply) {
        Ok(mut page) => {
            page.entries = page.entries.into_iter().map(first).collect();
            to_json(&page)
        }
        Err(_) => serde_json::from_slice(&reply).map_or(reply, |row| to_json(&first(row))),
    }
}

fn page(table: &dyn Table, scan: &Scan) -> Result<Page<Box<RawValue>>, Error> {
    let limit = scan.limit.unwrap_or(MOST_ENTRIES).min(MOST_ENTRIES);
    let (mut page, mut bytes) = (Page::default(), 0);
    let mut add = |row: Row| {
        bytes += row.key.len() + row.value.get().len();
        page.more = page.entries.len() >= limit || (bytes > PAGE_BYTES && !page.entries.is_empty());
        if !page.more {
            page.entries.push(row);
        }
        !page.more
    };
    match &scan.words {
        Some(text) => table.visit_found(text, &KeyRange::of(scan), scan.reverse, &mut add)?,
        None => table.visit(&KeyRange::of(scan), scan.reverse, &mut add)?,
    }
    Ok(page)
}

fn take_turn(table: &mut dyn Table, key: &str, since: u64, now: u64) -> Result<Turn, Error> {
    // A time much later than now is from a clock that was wrong, and must not hold up every run until then.
    const LEEWAY_MS: u64 = 60 * 60 * 1000;
    let stored = table.get(key)?.map(|row| hotplate_protocol::decode(row.value.get().as_bytes()));
    let turn = match stored.transpose()? {
        None => Turn::First,
        Some(StoredTurn { at, .. }) if (since..=now + LEEWAY_MS).contains(&at) => {
            return Ok(Turn::AlreadyTaken);
        }
        Some(_) => Turn::Taken,
    };
    let value = hotplate_protocol::json::to_raw(&StoredTurn { format: 1, at: now });
    let value = value.map_err(|error| Error::new(ErrorCode::Failed, error))?;
    table.apply(vec![Write::Put(key.to_owned(), value)]).map(|()| turn)
}

fn commit(table: &mut dyn Table, batch: Batch) -> Result<Done, Error> {
    for (key, revision) in &batch.expect {
        if table.get(key)?.map(|row| row.revision) != *revision {
            return Err(Error::new(
                ErrorCode::Conflict,
                format_args!("the key `{key}` has changed since it was read"),
            ));
        }
    }
    table.apply(batch.writes)?;
    Ok(Done { reply: to_json(&()), events: batch.events })
}
