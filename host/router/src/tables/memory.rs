//! A plugin's keys in the host's RAM.

use std::collections::BTreeMap;

use hotplate_protocol::link::Write;
use hotplate_protocol::{Error, ErrorCode};

use crate::boundary::{KeyRange, Row, Table};

pub struct Memory {
    rows: BTreeMap<Vec<u8>, Row>,
    revision: u64,
    bytes: usize,
    limit: usize,
}

fn cost(row: &Row) -> usize {
    const BOOKKEEPING: usize = 128;
    2 * row.key.len() + row.value.get().len() + BOOKKEEPING
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        Self { rows: BTreeMap::new(), revision: 0, bytes: 0, limit }
    }

    /// With another host's rows, even if they are more than this host's limit.
    pub fn restored(limit: usize, revision: u64, rows: Vec<Row>) -> Self {
        let mut memory = Self { revision, ..Self::new(limit) };
        rows.into_iter().for_each(|row| _ = memory.replace(row.key.clone().into(), Some(row)));
        memory
    }

    pub fn contents(&self) -> (u64, Vec<&Row>) {
        (self.revision, self.rows.values().collect())
    }

    /// Sets or removes a key, and returns what it held.
    fn replace(&mut self, key: Vec<u8>, row: Option<Row>) -> (Vec<u8>, Option<Row>) {
        self.bytes += row.as_ref().map_or(0, cost);
        let previous = match row {
            Some(row) => self.rows.insert(key.clone(), row),
            None => self.rows.remove(&key),
        };
        self.bytes -= previous.as_ref().map_or(0, cost);
        (key, previous)
    }
}

impl Table for Memory {
    fn visit(
        &self,
        range: &KeyRange,
        reverse: bool,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Result<(), Error> {
        let mut rows = self.rows.range::<[u8], _>(range.bounds()).map(|(_, row)| row.clone());
        _ = if reverse { rows.rev().all(visit) } else { rows.all(visit) };
        Ok(())
    }

    fn apply(&mut self, writes: Vec<Write>) -> Result<(), Error> {
        self.revision += 1;
        let mut undo = Vec::new();
        for write in writes {
            match write {
                Write::Put(key, value) => {
                    undo.push(self.replace(key.clone().into(), Some(Row::new(key, value, self.revision))))
                }
                Write::Delete(key) => undo.push(self.replace(key.into(), None)),
                Write::AddWords(..) => {}
                Write::DeletePrefix(prefix) => {
                    let keys: Vec<_> = self
                        .rows
                        .range::<[u8], _>(KeyRange::prefix(&prefix).bounds())
                        .map(|(key, _)| key.clone())
                        .collect();
                    undo.extend(keys.into_iter().map(|key| self.replace(key, None)));
                }
            }
        }
        if self.bytes <= self.limit {
            return Ok(());
        }
        undo.into_iter().rev().for_each(|(key, row)| _ = self.replace(key, row));
        Err(Error::new(
            ErrorCode::TooLarge,
            format_args!("the plugin's memory would pass {} bytes (limits.plugin_memory)", self.limit),
        ))
    }
}

#[test]
fn a_batch_that_would_pass_the_limit_changes_nothing() {
    let put = |key: &str| Write::Put(key.into(), serde_json::value::RawValue::NULL.to_owned());
    let mut memory = Memory::new(300);
    memory.apply(vec![put("a")]).unwrap();
    let refusal = memory.apply(vec![Write::Delete("a".into()), put("b"), put("c"), put("d")]).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::TooLarge);
    assert_eq!(["a", "b"].map(|key| memory.get(key).unwrap().is_some()), [true, false]);
    memory.apply(vec![put("b")]).unwrap();
}
