//! Telling hooks in which directory a command would act.

use std::path::PathBuf;

use hotplate_sdk::prelude::*;
use hotplate_standard::task::*;
use serde::de::DeserializeOwned;

use crate::commands::bare_strings::OrBare;
use crate::commands::changing::{Press, enter_working_directory};
use crate::lookup::{access, current};

/// Each reads its data as the command does, so that no way of writing it gets past a hook.
pub fn declare(plugin: Plugin) -> Plugin {
    let plugin = plugin.locate("StartNewTask", new_task);
    let plugin = by_task(plugin, "ResumeTask", |OrBare::<ResumeTask>(data)| data.task_id);
    let plugin = by_task(plugin, "SendMessage", |data: SendMessage| data.task_id);
    let plugin = by_task(plugin, "CancelTask", |OrBare::<CancelTask>(data)| data.task_id);
    let plugin = by_task(plugin, "CloseTask", |OrBare::<CloseTask>(data)| data.task_id);
    let plugin = by_task(plugin, "DeleteQueuedMessage", |OrBare::<DeleteQueuedMessage>(data)| data.task_id);
    let plugin = by_task(plugin, "DeleteTask", |OrBare::<DeleteTask>(data)| Some(data.task_id));
    let plugin = by_task(plugin, "AnswerAsk", |data: AnswerAsk| data.task_id);
    let plugin = by_task(plugin, "PressPrimaryButton", |OrBare::<Press>(data)| data.task_id);
    let plugin = by_task(plugin, "PressSecondaryButton", |OrBare::<Press>(data)| data.task_id);
    let plugin = by_task(plugin, "GetTask", |OrBare::<GetTask>(data)| data.task_id);
    let plugin = by_task(plugin, "WaitTask", |OrBare::<WaitTask>(data)| data.task_id);
    by_task(plugin, "GetMessages", |data: GetMessages| data.task_id)
}

/// A worktree for it would lie within the same repository.
async fn new_task(context: Context, task: StartNewTask) -> Result<PathBuf> {
    Ok(enter_working_directory(context, &task).await?.caller().directory().into())
}

fn by_task<Data: DeserializeOwned + 'static>(
    plugin: Plugin,
    command: &str,
    id_in: fn(Data) -> Option<String>,
) -> Plugin {
    plugin.locate(command, move |context, data| directory_of(context, id_in(data)))
}

/// With no such task the command fails, or starts one where it was called.
async fn directory_of(context: Context, named: Option<String>) -> Result<PathBuf> {
    match async { access::load_task(&context, &current::resolve(&context, named).await?).await }.await {
        Ok(record) => Ok(record.creator.directory().into()),
        Err(error) if error.code() == ErrorCode::NotFound => Ok(context.caller().directory().into()),
        Err(error) => Err(error),
    }
}
