//! The store's file: its format, and its tables.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use hotplate_protocol::link::{JobOwner, Write};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{JobName, KeyRange, Row, Table};
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::value::RawValue;

use crate::files::address_if_alive;

/// "Hotp", in the file's header.
const APPLICATION_ID: i32 = 0x486F_7470;
/// How long opening waits for another host's transaction.
const BUSY_PATIENCE: Duration = Duration::from_secs(10);

/// Entry `n` takes a store from format `n` to `n + 1`; the format is the file's `user_version`.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE entries (
        plugin TEXT NOT NULL, key BLOB NOT NULL, revision INTEGER NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (plugin, key)
    ) STRICT;
    CREATE TABLE job_owners (
        plugin TEXT NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL, host TEXT NOT NULL,
        PRIMARY KEY (plugin, kind, key)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE last_revision (revision INTEGER NOT NULL) STRICT;
    INSERT INTO last_revision VALUES (0);
"];

type OpenError = Box<dyn std::error::Error>;

pub fn open(path: &Path) -> Result<Connection, OpenError> {
    // SQLite does not wait for a host that is switching a new file to WAL, so hosts take turns.
    let turn = File::open(path.parent().unwrap_or(path))?;
    turn.lock()?;
    let opened = open_alone(path);
    turn.unlock()?;
    opened
}

fn open_alone(path: &Path) -> Result<Connection, OpenError> {
    // SQLite would create it readable by all. It copies this mode to its other files.
    if !path.exists() {
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_PATIENCE)?;
    let read = |query| connection.query_row(query, [], |row| row.get::<_, i32>(0));
    let (application, format) = (read("PRAGMA application_id")?, read("PRAGMA user_version")?);
    if application != APPLICATION_ID && read("SELECT count(*) FROM sqlite_schema")? > 0 {
        return Err("it is another program's database".into());
    }
    let Some(pending) = usize::try_from(format).ok().and_then(|format| MIGRATIONS.get(format..)) else {
        let known = MIGRATIONS.len();
        return Err(format!("a newer Hotplate wrote it, in format {format}, and this one reads up to {known}; upgrade Hotplate").into());
    };
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216",
    )?;
    if !pending.is_empty() {
        let transaction = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        transaction.execute_batch(&pending.concat())?;
        transaction.execute_batch(&format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {}",
            MIGRATIONS.len()
        ))?;
        transaction.commit()?;
    }
    Ok(connection)
}

/// An error of the store itself, after which the whole transaction is undone.
pub fn broken(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Unavailable, format_args!("the store failed: {error}"))
}

pub fn is_broken(error: &Error) -> bool {
    error.code == ErrorCode::Unavailable
}

fn execute(connection: &Connection, statement: &str, parameters: impl rusqlite::Params) -> Result<(), Error> {
    connection
        .prepare_cached(statement)
        .and_then(|mut statement| statement.execute(parameters))
        .map(drop)
        .map_err(broken)
}

pub struct Entries<'a> {
    pub connection: &'a Connection,
    pub plugin: &'a str,
}

impl Table for Entries<'_> {
    fn visit(
        &self,
        range: &KeyRange,
        reverse: bool,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Result<(), Error> {
        let query = if reverse {
            "SELECT key, value, revision FROM entries WHERE plugin = ? AND key >= ? AND key < ? ORDER BY key DESC"
        } else {
            "SELECT key, value, revision FROM entries WHERE plugin = ? AND key >= ? AND key < ? ORDER BY key"
        };
        let mut statement = self.connection.prepare_cached(query).map_err(broken)?;
        let mut rows = statement.query(params![self.plugin, range.from, range.before]).map_err(broken)?;
        while let Some(row) = rows.next().map_err(broken)? {
            let (key, value, revision): (Vec<u8>, String, i64) = row.try_into().map_err(broken)?;
            let (key, value) =
                (String::from_utf8(key).map_err(broken)?, RawValue::from_string(value).map_err(broken)?);
            if !visit(Row::new(key, value, revision.cast_unsigned())) {
                break;
            }
        }
        Ok(())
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
    pub fn find(&self, job: &JobName) -> Result<JobOwner, Error> {
        let query = "SELECT host FROM job_owners WHERE plugin = ? AND kind = ? AND key = ?";
        let mut statement = self.connection.prepare_cached(query).map_err(broken)?;
        let host =
            statement.query_row(params![&*job.plugin, job.kind, job.key], |row| row.get::<_, String>(0));
        Ok(match host.optional().map_err(broken)? {
            // This host knows its own jobs without asking, so a row of its own is one it failed to delete.
            Some(host) if host != self.host_id => {
                match address_if_alive(self.data_dir, &host).map_err(broken)? {
                    Some(address) => JobOwner::OtherHost { address },
                    None => JobOwner::Nobody,
                }
            }
            _ => JobOwner::Nobody,
        })
    }

    /// Takes the key unless a live host has it, and returns its owner.
    pub fn claim(&self, job: &JobName) -> Result<JobOwner, Error> {
        let owner = self.find(job)?;
        if owner != JobOwner::Nobody {
            return Ok(owner);
        }
        let claim = "INSERT OR REPLACE INTO job_owners VALUES (?, ?, ?, ?)";
        execute(self.connection, claim, params![&*job.plugin, job.kind, job.key, self.host_id])?;
        Ok(JobOwner::ThisHost)
    }

    pub fn release(&self, job: &JobName) -> Result<(), Error> {
        let release = "DELETE FROM job_owners WHERE plugin = ? AND kind = ? AND key = ? AND host = ?";
        execute(self.connection, release, params![&*job.plugin, job.kind, job.key, self.host_id])
    }
}
