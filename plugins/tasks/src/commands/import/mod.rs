//! `ImportTasks`: a Roo Code history, brought into the store.

mod roo;

use std::path::PathBuf;

use hotplate_sdk::Batch;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{ImportProgress, ImportTasks, Imported, TaskStatus};
use tokio::task::spawn_blocking;

use crate::store::record::{self, Record};

enum Outcome {
    /// With notes on what the import had to change.
    Imported(Vec<String>),
    AlreadyPresent,
    Unreadable(String),
}

pub async fn import(context: Context, request: ImportTasks) -> Result<Imported> {
    let source = context.enter(&request.path).await.map_err(|error| Error::invalid("path", error))?;
    let directories = spawn_blocking(move || roo::find_tasks(source.caller().directory())).await??;
    let (total, mut counts) = (directories.len(), Imported::default());
    for (done, directory) in (1..).zip(directories) {
        let task_id = directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (count, imported, note) = match import_one(&context, &task_id, directory).await? {
            Outcome::Imported(notes) => {
                (&mut counts.imported, true, (!notes.is_empty()).then(|| notes.join("; ")))
            }
            Outcome::AlreadyPresent => {
                (&mut counts.already_present, false, Some("it is already here".to_owned()))
            }
            Outcome::Unreadable(problem) => (&mut counts.unreadable, false, Some(problem)),
        };
        *count += 1;
        context.progress(&ImportProgress { task_id, done, total, imported, note }).await?;
    }
    Ok(counts)
}

/// Fails only if the store does. It needs no job, because a task that is absent cannot be running.
async fn import_one(context: &Context, id: &str, directory: PathBuf) -> Result<Outcome> {
    if context.store().get::<Value>(&record::task_key(id)).await?.is_some() {
        return Ok(Outcome::AlreadyPresent);
    }
    let mut task = match spawn_blocking(move || roo::read_task(&directory)).await? {
        Ok(task) => task,
        Err(problem) => return Ok(Outcome::Unreadable(problem)),
    };
    let entered = match &task.workspace {
        Some(workspace) => context.enter(workspace).await.map_err(|error| error.to_string()),
        None => Err("it names no workspace".to_owned()),
    };
    let in_workspace = entered.unwrap_or_else(|problem| {
        task.notes.push(format!("{problem}, so its directory is {}", context.caller().directory_str()));
        context.clone()
    });
    let (first, last) = (task.messages[0].ts, task.messages[task.messages.len() - 1].ts);
    let record = Record {
        status: if task.is_finished { TaskStatus::Completed } else { TaskStatus::Interrupted },
        updated_at: last,
        turns: 1
            + task.messages.iter().filter(|message| message.kind.said() == Some("user_feedback")).count()
                as u64,
        token_usage: task.usage,
        configuration: task.mode.map(|mode| ("mode".to_owned(), mode.into())).into_iter().collect(),
        ..Record::new(id, &task.title, in_workspace.caller().clone(), first)
    };
    let mut batch = Batch::new();
    batch.expect(&record::task_key(id), None).put(&record::task_key(id), &record)?;
    record.index(None, &mut batch)?;
    for message in &task.messages {
        if !record::fits_in_a_frame(context, message)? {
            return Ok(Outcome::Unreadable(format!(
                "its message at {} is larger than limits.frame",
                message.ts
            )));
        }
        batch.put(&record::message_key(id, message.ts), message)?;
        record.index_message(message, &mut batch);
    }
    match context.store().commit(batch).await {
        Err(error) if error.code() == ErrorCode::Conflict => Ok(Outcome::AlreadyPresent),
        stored => stored.map(|()| Outcome::Imported(task.notes)),
    }
}
