//! Starting a task's sub-tasks and cancelling them. Its own job does both, so that none can slip between the two.

use hotplate_runner::{BRIEF, Brief, BriefRequest, DEFAULT_MODE, Mode};
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{OUTPUT_SCHEMA, RunSubtask, TaskStatus};

use super::stored::Stored;
use crate::mail::{Choices, Inherited, JOB, Order, Prompt};
use crate::settings::Settings;
use crate::store::record::{self, Parent};

/// `context` is as the turn's sender, and `earlier` is how many the turn has started. Returns the sub-task's id.
pub async fn start(
    task: &mut Stored,
    context: &Context,
    earlier: usize,
    request: RunSubtask,
) -> Result<String> {
    let &Settings { max_subtasks, max_subtask_depth, .. } = context.state()?;
    let (max_subtasks, max_subtask_depth) = (max_subtasks.unwrap_or(16), max_subtask_depth.unwrap_or(2));
    let depth = task.lifecycle().record.depth() + 1;
    let past_limit =
        |limit: String| Err(Error::new(ErrorCode::Forbidden, format_args!("{limit}; do this yourself")));
    if depth > max_subtask_depth {
        return past_limit(format!(
            "sub-tasks may be {max_subtask_depth} deep (plugins.tasks.max_subtask_depth)"
        ));
    }
    if earlier >= max_subtasks {
        return past_limit(format!("a turn may start {max_subtasks} sub-tasks (plugins.tasks.max_subtasks)"));
    }
    let prompt = Prompt { text: request.text, images: Vec::new() };
    if !record::fits_in_a_frame(context, &prompt)? {
        return Err(Error::new(ErrorCode::TooLarge, "the prompt does not fit in an event (limits.frame)"));
    }
    let mode = mode_for(task, context, request.mode).await?;
    let lifecycle = task.lifecycle();
    let mut choices =
        Choices { runner: lifecycle.record.runner.clone(), given: lifecycle.given(), notices: Vec::new() };
    choices.given.plain.extend(mode.map(|mode| ("mode".to_owned(), mode.into())));
    // The schema is for the whole task's result, even where it is the host's default.
    choices.given.plain.insert(OUTPUT_SCHEMA.to_owned(), false.into());
    let inherited = Inherited {
        parent: Parent { id: lifecycle.record.id.clone(), depth },
        must_ask: lifecycle.record.must_ask,
    };
    let id = uuid::Uuid::now_v7().to_string();
    context
        .job(JOB, &id)
        .request::<()>(&Order::Start { prompt, choices, inherited: Some(inherited), digest: None })
        .await?;
    task.lifecycle().delegate(&id);
    Ok(id)
}

/// `None` leaves it the parent's.
async fn mode_for(task: &mut Stored, context: &Context, wanted: Option<String>) -> Result<Option<String>> {
    let (own, custom_modes) =
        task.with_settings(|settings| (settings.parsed::<String>("mode"), settings.parsed("customModes")))?;
    let Some(slug) = wanted.filter(|slug| !slug.is_empty()) else {
        return Ok((own.as_deref() == Some("orchestrator")).then(|| DEFAULT_MODE.to_owned()));
    };
    let mut request = BriefRequest::default();
    (request.mode, request.custom_modes) = (Some(slug.clone()), custom_modes.unwrap_or_default());
    let is_custom = async || {
        Ok::<_, Error>(context.call::<Brief>(BRIEF, &request).await?.mode.is_some_and(|mode| mode.custom))
    };
    // Some of an agent's own modes stop it from asking, so it may not choose one.
    if Mode::is_built_in(&slug) || is_custom().await? {
        return Ok(Some(slug));
    }
    Err(Error::invalid(
        "mode",
        format_args!("there is no mode `{slug:.64}`; leave it out, or use one such as `code`"),
    ))
}

pub async fn cancel_orphans(task: &mut Stored) {
    let orphans = std::mem::take(&mut task.lifecycle().orphans);
    // They are stopping with the same host, or have.
    if task.lifecycle().record.status == TaskStatus::Interrupted {
        return;
    }
    for id in orphans {
        if let Err(error) = task.context.job(JOB, &id).send(&Order::Cancel).await {
            warn!(task = id, "the sub-task was not cancelled with its parent: {error}");
        }
    }
}

/// Cancels them, and returns whether they have all stopped changing files.
pub async fn await_orphans(task: &mut Stored) -> bool {
    if task.lifecycle().record.status == TaskStatus::Interrupted {
        return task.lifecycle().orphans.is_empty();
    }
    let mut running = Vec::new();
    for id in std::mem::take(&mut task.lifecycle().orphans) {
        let cancelled = task.context.job(JOB, &id).request::<()>(&Order::Cancel).await;
        running.extend(cancelled.is_err().then_some(id));
    }
    task.lifecycle().orphans = running;
    task.lifecycle().orphans.is_empty()
}
