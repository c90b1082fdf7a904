//! The commands that wait for a task, or for its user.

use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::ready;
use hotplate_sdk::Scan;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::*;

use crate::commands::bare_strings::OrBare;
use crate::commands::reading;
use crate::lookup::current;
use crate::mail::{JOB, Order};
use crate::store::record;
use crate::store::record::PartialAnswer;

/// A task whose host has died has no event to say so.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const LONGEST_QUESTION: usize = 64 * 1024;

pub async fn wait(
    context: Context,
    OrBare(WaitTask { task_id, or_ask }): OrBare<WaitTask>,
) -> Result<TaskOutcome> {
    let id = current::resolve(&context, task_id).await?;
    let mut changes = context.subscribe_about(&[STATUS_CHANGED], &id).await?;
    loop {
        let task = reading::get(context.clone(), OrBare(GetTask { task_id: Some(id.clone()) })).await?;
        match task.status {
            TaskStatus::Completed => {
                // Otherwise it has been continued between the two reads.
                if let Some(result) = last_result(&context, &task).await? {
                    let output = result
                        .as_deref()
                        .filter(|_| task.has_output)
                        .map(serde_json::from_str)
                        .transpose()?;
                    return Ok(TaskOutcome { task, result, output });
                }
            }
            TaskStatus::Running => {}
            TaskStatus::Waiting if !or_ask => {}
            _ => {
                let answer = context.store().get::<PartialAnswer>(&record::partial_answer_key(&id)).await?;
                let result = answer.filter(|answer| answer.turn == task.turns).map(|answer| answer.text);
                return Ok(TaskOutcome { task, result, output: None });
            }
        }
        let _ = tokio::time::timeout(BETWEEN_LOOKS, changes.next()).await;
    }
}

/// `None` if the task has changed since it was read.
async fn last_result(context: &Context, task: &Task) -> Result<Option<Option<String>>> {
    let newest_first = Scan::prefix(record::messages_prefix(&task.task_id)).reverse().limit(8);
    let messages = context.store().entries::<Message>(newest_first);
    let mut results =
        messages.try_filter(|entry| ready(entry.value.kind.said() == Some("completion_result")));
    let result = results.try_next().await?;
    let is_same = reading::standing(context, &task.task_id).await?.is_none_or(|now| now.turns == task.turns);
    Ok(is_same.then(|| result.map(|entry| entry.value.text)))
}

fn own_task(context: &Context) -> Result<&str> {
    context.caller().agent_of().ok_or_else(|| {
        Error::new(
            ErrorCode::Forbidden,
            "only a task's agent can call this; name it in `configuration.tools`",
        )
    })
}

pub async fn ask_question(context: Context, question: AskQuestion) -> Result<String> {
    if question.question.trim().is_empty() {
        return Err(Error::invalid("question", "it is empty"));
    }
    if json!(question).to_string().len() > LONGEST_QUESTION.min(context.frame_limit() / 4) {
        return Err(Error::new(ErrorCode::TooLarge, "the question and its suggestions are too long"));
    }
    context.job(JOB, own_task(&context)?).request(&Order::Question(question)).await
}

pub async fn run_subtask(context: Context, request: RunSubtask) -> Result<SubtaskResult> {
    if request.text.trim().is_empty() {
        return Err(Error::invalid("text", "the prompt is empty"));
    }
    let parent = context.job(JOB, own_task(&context)?);
    let id: String = parent.request(&Order::Delegate(request)).await?;
    let waited = wait(context.clone(), OrBare(WaitTask { task_id: Some(id.clone()), or_ask: false })).await;
    let outcome = waited.and_then(|TaskOutcome { task, result, .. }| match (task.status, task.error) {
        (TaskStatus::Completed, _) => Ok(result.unwrap_or_default()),
        (_, Some(cause)) => Err(Error::failed(format_args!("the sub-task {id} failed: {cause}"))),
        (status, None) => Err(Error::failed(format_args!("the sub-task {id} was {status}"))),
    });
    let result = outcome.clone().unwrap_or_else(|error| error.to_string());
    parent.request::<()>(&Order::SubtaskEnded { id: id.clone(), result }).await?;
    outcome.map(|result| SubtaskResult { task_id: id, result })
}
