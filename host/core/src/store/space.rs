//! Giving the space of what has been deleted back to the disk.

use std::path::Path;

use rusqlite::Connection;

/// In pages of 4 KiB. Less than this is soon used again.
const WORTH_RETURNING: i64 = 256;
/// A step takes a few milliseconds, and is all that a request may have to wait for.
const STEP: &str = "PRAGMA incremental_vacuum(512)";
/// A larger store could keep a command line from starting its private host in time.
const LARGEST_FOR_A_PRIVATE_HOST: u64 = 512 << 20;

fn read(connection: &Connection, pragma: &str) -> rusqlite::Result<i64> {
    connection.prepare_cached(pragma)?.query_row([], |row| row.get(0))
}

fn empty_log(connection: &Connection) -> rusqlite::Result<()> {
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
}

/// A store that was made without `auto_vacuum` cannot shrink until it has been rewritten, which no other host could write through. Returns
/// whether this one can now.
pub fn make_shrinkable(connection: &Connection, path: &Path, is_alone: bool, is_private: bool) -> bool {
    if read(connection, "PRAGMA auto_vacuum").is_ok_and(|mode| mode != 0) {
        return true;
    }
    let bytes = path.metadata().map_or(0, |file| file.len());
    if !is_alone || (is_private && bytes > LARGEST_FOR_A_PRIVATE_HOST) {
        return false;
    }
    tracing::info!(bytes, "rewriting the store once, so that it can shrink");
    let rewritten = connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    let _ = empty_log(connection);
    rewritten
        .inspect_err(|error| {
            tracing::warn!("the store cannot shrink until a later start has rewritten it: {error}")
        })
        .is_ok()
}

/// Takes steps for as long as `may_go_on`. Whatever is left, or fails, is done after a later write.
pub fn give_back(connection: &Connection, mut may_go_on: impl FnMut() -> bool) -> rusqlite::Result<()> {
    if read(connection, "PRAGMA freelist_count")? < WORTH_RETURNING {
        return Ok(());
    }
    while may_go_on() && read(connection, "PRAGMA freelist_count")? > 0 {
        // Each row is a page.
        connection.prepare_cached(STEP)?.query_map([], |_| Ok(()))?.try_for_each(|page| page)?;
    }
    // The file is cut short only as the log is emptied.
    if read(connection, "PRAGMA freelist_count")? < WORTH_RETURNING { empty_log(connection) } else { Ok(()) }
}
