//! Opening the store's file: creating it, checking it, and bringing its format up to date.

use std::cmp::Ordering;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::words;

pub const FILE: &str = "store.sqlite";
pub const HOW_TO_RESTORE: &str = "stop its hosts, and put a copy from `hotplate backup` in place of the data directory; \
    or move store.sqlite, store.sqlite-wal and store.sqlite-shm away, to start with an empty store";
/// SQLite's smallest page. It takes a file that is shorter for a new one, and deletes that one's log.
const SHORTEST_FILE: u64 = 512;
/// "Hotp", in the file's header.
const APPLICATION_ID: i32 = 0x486F_7470;
/// How long opening waits for another host's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// Entry `n` takes a store from format `n` to `n + 1`; the format is the file's `user_version`.
const MIGRATIONS: [&str; 2] = [TABLES, words::TABLES];
const TABLES: &str = "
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
";

pub type OpenError = Box<dyn std::error::Error>;

pub fn open(path: &Path) -> Result<Connection, OpenError> {
    // SQLite does not wait for a host that is switching a new file to WAL, so hosts take turns.
    let turn = File::open(path.parent().unwrap_or(path))?;
    turn.lock()?;
    let opened = create_or_open(path).map_err(|error| match error.downcast_ref() {
        Some(error) if is_damage(error) => format!("{error}; {HOW_TO_RESTORE}").into(),
        _ => error,
    });
    turn.unlock()?;
    opened
}

/// How the format of the store in `data_dir` compares with this release's. `None` if there is none that can be read.
pub fn compare_format(data_dir: &Path) -> Option<Ordering> {
    let connection =
        Connection::open_with_flags(data_dir.join(FILE), OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
    let format: u32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0)).ok()?;
    Some((format as usize).cmp(&MIGRATIONS.len()))
}

pub fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(rusqlite::ErrorCode::NotADatabase | rusqlite::ErrorCode::DatabaseCorrupt)
    )
}

pub fn check_length(path: &Path) -> Result<(), OpenError> {
    match path.metadata()?.len() {
        SHORTEST_FILE.. => Ok(()),
        length => Err(format!("it has been cut to {length} bytes; {HOW_TO_RESTORE}").into()),
    }
}

fn create_or_open(path: &Path) -> Result<Connection, OpenError> {
    if path.symlink_metadata().is_err() {
        // Made beside its place, so that an empty file there can only be damage. It is for this user alone, and SQLite
        // copies that mode to its other files.
        let new = tempfile::Builder::new().prefix(".store-").tempfile_in(path.parent().unwrap_or(path))?;
        let connection = Connection::open(new.path())?;
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL",
        )?;
        drop(bring_up_to_date(connection)?);
        new.as_file().sync_all()?;
        new.persist(path)?;
    }
    check_length(path)?;
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let connection = bring_up_to_date(connection)?;
    // The read opens the log, whose file is watched from then on.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216; PRAGMA user_version",
    )?;
    Ok(connection)
}

fn bring_up_to_date(mut connection: Connection) -> Result<Connection, OpenError> {
    let read = |query| connection.query_row(query, [], |row| row.get::<_, i32>(0));
    let (application, format) = (read("PRAGMA application_id")?, read("PRAGMA user_version")?);
    if application != APPLICATION_ID && read("SELECT count(*) FROM sqlite_schema")? > 0 {
        return Err("it is another program's database".into());
    }
    let Some(pending) = usize::try_from(format).ok().and_then(|format| MIGRATIONS.get(format..)) else {
        let known = MIGRATIONS.len();
        return Err(format!("a newer Hotplate wrote it, in format {format}, and this one reads up to {known}; upgrade Hotplate").into());
    };
    if !pending.is_empty() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(&pending.concat())?;
        transaction.execute_batch(&format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {}",
            MIGRATIONS.len()
        ))?;
        transaction.commit()?;
    }
    Ok(connection)
}
