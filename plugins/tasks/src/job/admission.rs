//! Holding a turn until `max_running` has room for it.

use hotplate_sdk::prelude::*;
use hotplate_standard::task::TaskStatus;

use super::orders::obey;
use super::stored::Stored;
use super::turn;
use crate::mail::Order;
use crate::memory::running_limit;
use crate::settings::Settings;
use crate::store::record::{self, Queued, Record};

/// Fails only if the store does.
pub async fn run_in_turn(task: &mut Stored, mailbox: &mut Mailbox<Order>, prompt: Queued) -> Result<()> {
    // A sub-task runs in the place of its parent, which waits for its first turn.
    let Record { parent, turns, .. } = &task.lifecycle().record;
    let is_awaited = parent.is_some() && *turns == 1;
    if task.context.state::<Settings>()?.max_running.is_none() || is_awaited {
        return turn::run(task, mailbox, prompt).await;
    }
    let outcome = match wait_in_line(task, mailbox, prompt).await {
        Ok(Some(prompt)) => turn::run(task, mailbox, prompt).await,
        Ok(None) => turn::commit_end(task).await,
        Err(error) => Err(error),
    };
    if let Err(error) = running_limit::leave(&task.context, mailbox.key()).await {
        warn!(task = mailbox.key(), "its place in the line was not passed on: {error}");
    }
    outcome
}

/// Returns the prompt, unless the task has been stopped meanwhile.
async fn wait_in_line(
    task: &mut Stored,
    mailbox: &mut Mailbox<Order>,
    prompt: Queued,
) -> Result<Option<Queued>> {
    running_limit::join(&task.context, mailbox.key()).await?;
    while task.lifecycle().record.turn_open {
        if running_limit::may_run(&task.context, mailbox.key()).await? {
            (task.lifecycle().record.held_by, task.lifecycle().record.held_prompt) = (None, None);
            return task.commit().await.map(|()| Some(prompt));
        }
        if task.lifecycle().record.held_by.replace(running_limit::SETTING.to_owned()).is_none() {
            let fits = record::fits_in_a_frame(&task.context.clone(), &(&prompt, &task.lifecycle().record));
            task.lifecycle().record.held_prompt = fits.unwrap_or(false).then(|| prompt.clone());
            task.lifecycle().notice("Waiting for other tasks to finish (plugins.tasks.max_running).");
            task.commit().await?;
        }
        match mailbox.recv().await {
            Some(mail) => obey(task, mail, &mut None).await,
            None => task.lifecycle().stop(TaskStatus::Interrupted),
        }
    }
    Ok(None)
}
