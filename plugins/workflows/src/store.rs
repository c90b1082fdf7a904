//! Where runs are stored.
//!
//! | Key | Value |
//! |---|---|
//! | `run/<id>` | its [`Record`]. Ids rise with time |
//! | `input/<id>` | the data that started it |
//! | `step/<id>/<number>` | one [`Step`] |
//! | `unfinished/<id>` | its id, unless it has completed |
//! | `due/<workflow>/<time>/<id>` | its time and id, if it needs a job then |
//! | `started/<digest>` | its id, if a repeated start must find it |

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Caller};
use hotplate_standard::workflow::{RUN_CHANGED, RunChange, RunStatus};

use crate::record::{FORMAT, Record, Step};

pub const RUNS: &str = "run/";
pub const UNFINISHED: &str = "unfinished/";

pub fn input_key(id: &str) -> String {
    format!("input/{id}")
}

pub fn started_key(digest: &str) -> String {
    format!("started/{digest}")
}

pub fn due_prefix(workflow: &str) -> String {
    format!("due/{workflow}/")
}

fn due_key(record: &Record) -> Option<String> {
    Some(format!("{}{:020}/{}", due_prefix(&record.workflow), record.due_at()?, record.id))
}

pub fn not_found(id: &str) -> Error {
    Error::new(ErrorCode::NotFound, format_args!("there is no run `{id:.128}`"))
}

pub fn read(id: &str, stored: Value) -> Result<Record> {
    if stored["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
        return Err(Error::failed(format_args!("a newer Hotplate stored the run {id}; upgrade to open it")));
    }
    let damaged = |error| {
        Error::failed(format_args!("the record of the run {id} is damaged ({error}); restore a backup"))
    };
    serde_json::from_value(stored).map_err(damaged)
}

/// A run outside the caller's directories is `not_found`, so that the caller cannot learn that it exists.
pub async fn load(context: &Context, caller: &Caller, id: &str) -> Result<Record> {
    let record = read(id, context.store().get(&format!("{RUNS}{id}")).await?.ok_or_else(|| not_found(id))?)?;
    if caller.may_enter(record.starter.directory()) { Ok(record) } else { Err(not_found(id)) }
}

/// All of a run.
pub async fn load_whole(context: &Context, caller: &Caller, id: &str) -> Result<(Record, Value, Vec<Step>)> {
    let (input, steps) = (input_key(id), format!("step/{id}/"));
    // The record is read first, so the steps are at least as new as it.
    let (record, input, steps) = tokio::join!(biased; load(context, caller, id), context.store().get(&input), context.store().all(&steps));
    Ok((record?, input?.unwrap_or_default(), steps?.into_iter().map(|entry| entry.value).collect()))
}

pub fn put_step(batch: &mut Batch, id: &str, number: usize, step: &Step) -> Result<()> {
    batch.put(&format!("step/{id}/{number:06}"), step).map(drop)
}

/// Writes a record, with its listings and its event. `before` is the one that the store has.
pub fn put(batch: &mut Batch, before: Option<&Record>, record: &Record) -> Result<()> {
    let id = &record.id;
    batch.put(&format!("{RUNS}{id}"), record)?;
    let (old_due, due) = (before.and_then(due_key), due_key(record));
    if old_due != due {
        old_due.iter().for_each(|key| _ = batch.delete(key));
        due.iter().try_for_each(|key| batch.put(key, &(record.due_at(), id)).map(drop))?;
    }
    match (before, record.status) {
        (None, _) => _ = batch.put(&format!("{UNFINISHED}{id}"), id)?,
        (_, RunStatus::Completed) => _ = batch.delete(&format!("{UNFINISHED}{id}")),
        _ => {}
    }
    if before
        .is_none_or(|before| (before.status, &before.waiting_for) != (record.status, &record.waiting_for))
    {
        let change = RunChange {
            run_id: id.clone(),
            workflow: record.workflow.clone(),
            status: record.status,
            waiting_for: record.waiting_for.clone(),
        };
        batch.emit(Publication::new(RUN_CHANGED, &change).about(id));
    }
    Ok(())
}

/// For a run that has ended, and so is not due.
pub async fn delete(context: &Context, record: &Record) -> Result<()> {
    let (id, mut batch) = (&record.id, Batch::new());
    batch.delete(&format!("{RUNS}{id}")).delete(&format!("{UNFINISHED}{id}")).delete(&input_key(id));
    batch.delete_prefix(&format!("step/{id}/"));
    record.start_key.iter().for_each(|digest| _ = batch.delete(&started_key(digest)));
    context.store().commit(batch).await
}
