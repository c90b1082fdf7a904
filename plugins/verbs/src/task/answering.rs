//! `task approve` and `reject`.

use anyhow::{Result, bail};
use hotplate_standard::task::{AnswerAsk, GetTask};
use hotplate_subcommand::{Global, Session, output};

use crate::args::TaskAnswer;
use crate::follow;

pub async fn answer(global: &Global, session: &impl Session, given: TaskAnswer, approve: bool) -> Result<()> {
    let client = session.client();
    let task = client.call(&GetTask { task_id: Some(given.id.task) }).await?;
    let Some(ask) = task.pending_ask else {
        match task.running_subtasks.first() {
            Some(_) => bail!(
                "task {} is waiting for its sub-task {}",
                task.task_id,
                task.running_subtasks.join(", ")
            ),
            None => bail!("task {} is {}, and is waiting for no answer", task.task_id, task.status),
        }
    };
    let ask_ts = given.ask.unwrap_or(ask.ts);
    let answered =
        client.call(&AnswerAsk { task_id: Some(task.task_id), ask_ts, approve, text: given.text }).await?;
    let (what, _) = follow::describe(&ask)
        .or_else(|| Some((follow::question_in(&ask)?.0, String::new())))
        .unwrap_or_default();
    output::note(format_args!(
        "task {}: {}: {what}",
        answered.task_id,
        if approve { "approved" } else { "rejected" }
    ));
    if global.json { output::json(&answered) } else { Ok(()) }
}
