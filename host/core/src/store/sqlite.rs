//! Reading and writing the store's tables.

use std::path::Path;

use hotplate_protocol::link::Write;
use hotplate_protocol::restart::is_same_line;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{JobName, KeyRange, Neighbour, Row, Table};
use rusqlite::{Connection, OptionalExtension, ToSql, params};
use serde_json::value::RawValue;

use super::{format, words};
use crate::files::address_if_alive;

/// An error of the store itself, after which the whole transaction is undone.
pub fn broken(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Unavailable, format_args!("the store failed: {error}"))
}

pub fn refused(error: rusqlite::Error) -> Error {
    match format::is_damage(&error) {
        true => broken(format_args!("{error}; {}", format::HOW_TO_RESTORE)),
        false => broken(error),
    }
}

pub fn is_broken(error: &Error) -> bool {
    error.code == ErrorCode::Unavailable
}

fn execute(connection: &Connection, statement: &str, parameters: impl rusqlite::Params) -> Result<(), Error> {
    connection
        .prepare_cached(statement)
        .and_then(|mut statement| statement.execute(parameters))
        .map(drop)
        .map_err(refused)
}

pub struct Entries<'a> {
    pub connection: &'a Connection,
    pub plugin: &'a str,
}

impl Entries<'_> {
    /// `query` takes the plugin, the range, and then `more`.
    fn offer(
        &self,
        query: &str,
        range: &KeyRange,
        more: &[String],
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Result<(), Error> {
        let mut statement = self.connection.prepare_cached(query).map_err(refused)?;
        let first: [&dyn ToSql; 3] = [&self.plugin, &range.from, &range.before];
        let parameters = first.into_iter().chain(more.iter().map(|text| text as &dyn ToSql));
        let mut rows = statement.query(rusqlite::params_from_iter(parameters)).map_err(refused)?;
        while let Some(row) = rows.next().map_err(refused)? {
            let (key, value, revision): (Vec<u8>, Vec<u8>, i64) = row.try_into().map_err(refused)?;
            let key = String::from_utf8(key).map_err(broken)?;
            // Not the store's failure, which would undo the work of every other plugin in this transaction.
            let value = String::from_utf8(value).ok().and_then(|value| RawValue::from_string(value).ok());
            let value = value.ok_or_else(|| {
                Error::new(ErrorCode::Failed, format_args!("the stored value at `{key}` is damaged"))
            })?;
            if !visit(Row::new(key, value, revision.cast_unsigned())) {
                break;
            }
        }
        Ok(())
    }

    fn add_words(&self, key: &str, text: &str) -> Result<(), Error> {
        let count = "INSERT INTO worded_1 (plugin, key, texts) SELECT plugin, key, 0 FROM entries WHERE plugin = ? AND key = ?
                     ON CONFLICT DO UPDATE SET texts = texts + 1 WHERE texts + 1 < ? RETURNING (id << 20) + texts";
        let mut statement = self.connection.prepare_cached(count).map_err(refused)?;
        let row = statement
            .query_row(params![self.plugin, key.as_bytes(), words::MOST_TEXTS], |row| row.get::<_, i64>(0));
        let Some(row) = row.optional().map_err(refused)? else { return Ok(()) };
        execute(
            self.connection,
            "INSERT INTO words_1 (rowid, text) VALUES (?, ?)",
            params![row, words::to_index(text)],
        )
    }
}

impl Table for Entries<'_> {
    fn visit(
        &self,
        range: &KeyRange,
        reverse: bool,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Result<(), Error> {
        let query = if reverse {
            "SELECT key, CAST(value AS BLOB), revision FROM entries WHERE plugin = ? AND key >= ? AND key < ? ORDER BY key DESC"
        } else {
            "SELECT key, CAST(value AS BLOB), revision FROM entries WHERE plugin = ? AND key >= ? AND key < ? ORDER BY key"
        };
        self.offer(query, range, &[], visit)
    }

    fn visit_found(
        &self,
        text: &str,
        range: &KeyRange,
        reverse: bool,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Result<(), Error> {
        let sought = words::to_seek(text)?;
        // The `+` and the `CROSS` make it go by the keys' order, so that it can stop after one page.
        let query = format!(
            "SELECT key, CAST(value AS BLOB), revision FROM worded_1 CROSS JOIN entries USING (plugin, key)
             WHERE worded_1.plugin = ? AND worded_1.key >= ? AND worded_1.key < ? {} ORDER BY worded_1.key {}",
            " AND +id IN (SELECT rowid >> 20 FROM words_1 (?))".repeat(sought.len()),
            if reverse { "DESC" } else { "ASC" }
        );
        self.offer(&query, range, &sought, visit)
    }

    fn apply(&mut self, writes: Vec<Write>) -> Result<(), Error> {
        execute(self.connection, "UPDATE last_revision SET revision = revision + 1", [])?;
        for write in writes {
            let range = match write {
                Write::Put(key, value) => {
                    let put = "INSERT INTO entries VALUES (?, ?, (SELECT revision FROM last_revision), ?)
                               ON CONFLICT DO UPDATE SET revision = excluded.revision, value = excluded.value";
                    execute(self.connection, put, params![self.plugin, key.as_bytes(), value.get()])?;
                    continue;
                }
                Write::AddWords(key, text) => {
                    self.add_words(&key, &text)?;
                    continue;
                }
                Write::Delete(key) => KeyRange::exactly(&key),
                Write::DeletePrefix(prefix) => KeyRange::prefix(&prefix),
            };
            let delete = "DELETE FROM entries WHERE plugin = ? AND key >= ? AND key < ?";
            execute(self.connection, delete, params![self.plugin, range.from, range.before])?;
        }
        Ok(())
    }
}

/// Which host runs each shared job.
pub struct Owners<'a> {
    pub connection: &'a Connection,
    pub data_dir: &'a Path,
    pub host_id: &'a str,
}

impl Owners<'_> {
    pub fn find(&self, job: &JobName) -> Result<Option<Neighbour>, Error> {
        let query = "SELECT host FROM job_owners WHERE plugin = ? AND kind = ? AND key = ?";
        let mut statement = self.connection.prepare_cached(query).map_err(broken)?;
        let host =
            statement.query_row(params![&*job.plugin, job.kind, job.key], |row| row.get::<_, String>(0));
        // A line's head knows all its jobs without asking, so a row of its own is one that is yet to be deleted.
        let host = host.optional().map_err(broken)?.filter(|host| !is_same_line(host, self.host_id));
        let Some(host_id) = host else { return Ok(None) };
        let address = address_if_alive(self.data_dir, &host_id).map_err(broken)?;
        Ok(address.map(|address| Neighbour { host_id, address }))
    }

    /// Takes the key, or else returns the live host that has it.
    pub fn claim(&self, job: &JobName) -> Result<Option<Neighbour>, Error> {
        if let Some(owner) = self.find(job)? {
            return Ok(Some(owner));
        }
        let claim = "INSERT OR REPLACE INTO job_owners VALUES (?, ?, ?, ?)";
        execute(self.connection, claim, params![&*job.plugin, job.kind, job.key, self.host_id])?;
        Ok(None)
    }

    pub fn release(&self, job: &JobName) -> Result<(), Error> {
        let release = "DELETE FROM job_owners WHERE plugin = ? AND kind = ? AND key = ? AND host = ?";
        execute(self.connection, release, params![&*job.plugin, job.kind, job.key, self.host_id])
    }
}
