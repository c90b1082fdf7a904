//! The commands that change a task. Each checks its data and mails an order to the task's job.

use hotplate_sdk::JobOwner;
use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::News;
use hotplate_standard::task::*;

use crate::commands::bare_strings::{Bare, OrBare};
use crate::commands::idempotency::Claim;
use crate::commands::reading;
use crate::configuration::Given;
use crate::events;
use crate::job::worktree;
use crate::lookup::start_order::StartOrder;
use crate::lookup::{access, current};
use crate::mail::{Choices, JOB, Order, Prompt, setting};
use crate::store::record;

async fn order(context: &Context, named: Option<String>, order: Order) -> Result<TaskRef> {
    let task_id = current::resolve(context, named).await?;
    // The job checks this too. But if a host that cannot be reached runs it, the `conflict` would reveal the task and that host.
    if context.caller().directories().is_some() && !matches!(order, Order::Start { .. }) {
        access::load_task(context, &task_id).await?;
    }
    context.job(JOB, &task_id).request::<()>(&order).await?;
    Ok(TaskRef { task_id })
}

fn prompt(text: Option<String>, images: Option<Vec<String>>) -> Result<Prompt> {
    let prompt = Prompt { text: text.unwrap_or_default(), images: images.unwrap_or_default() };
    if prompt.text.trim().is_empty() && prompt.images.is_empty() {
        return Err(Error::invalid("text", "the prompt is empty"));
    }
    Ok(prompt)
}

pub async fn enter_working_directory(context: Context, task: &StartNewTask) -> Result<Context> {
    let Some(directory) = setting(task.configuration.as_ref(), "workingDirectory")? else {
        return Ok(context);
    };
    context.enter(&directory).await.map_err(|error| match error.code() {
        ErrorCode::InvalidData => Error::invalid("configuration.workingDirectory", error),
        _ => error,
    })
}

pub async fn start(context: Context, task: StartNewTask) -> Result<TaskRef> {
    let gate = context.state::<StartOrder>()?.gate(&context).await;
    let prompt = prompt(Some(task.text.clone()), task.images.clone())?;
    let mut choices = Choices::read(&context, task.configuration.as_ref())?;
    access::check_settings(&context, &mut choices.given)?;
    access::check_runner(&context, choices.runner.as_deref()).await?;
    let context = enter_working_directory(context, &task).await?;
    if context.caller().directory_is_accidental() {
        let problem = format!(
            "no directory was given, and the host merely started in {}; send `directory` or `configuration.workingDirectory`, \
             or start the host with --workspace",
            context.caller().directory_str()
        );
        return Err(Error::invalid("directory", problem));
    }
    // The prompt is sent back in an event. Check its size now, before the connection's running task is replaced.
    if !record::fits_in_a_frame(&context, &prompt)? {
        return Err(Error::new(ErrorCode::TooLarge, "the prompt does not fit in an event (limits.frame)"));
    }
    let (claim, id) = (Claim::of(&context, &task, &choices)?, uuid::Uuid::now_v7().to_string());
    // What is left of such a call does not depend on those before it.
    if task.new_tab == Some(true)
        && claim.is_none()
        && worktree::wanted(worktree_wish(&task), &prompt.text)?.is_none()
    {
        return gate.open_during(begin(&context, &task, id, prompt, choices, None)).await;
    }
    gate.wait_for_earlier().await;
    let Some(claim) = claim else { return begin(&context, &task, id, prompt, choices, None).await };
    if let Some(started) = claim.started(&context).await? {
        return Ok(started);
    }
    match begin(&context, &task, claim.task_id.clone(), prompt, choices, Some(claim.digest.clone())).await {
        // Another call with this key may have got there first.
        Err(error) => claim.started(&context).await?.ok_or(error),
        started => started,
    }
}

fn worktree_wish(task: &StartNewTask) -> Option<&Value> {
    task.configuration.as_ref()?.get("worktree")
}

async fn begin(
    context: &Context,
    task: &StartNewTask,
    id: String,
    prompt: Prompt,
    choices: Choices,
    digest: Option<String>,
) -> Result<TaskRef> {
    let wish = worktree_wish(task);
    // With a key, every try must come to the same worktree.
    let same_each_time = (digest.is_some() && wish == Some(&Value::Bool(true)))
        .then(|| worktree::name_after(&prompt.text, &id[id.len() - 12..]).into());
    let context = worktree::enter(context.clone(), same_each_time.as_ref().or(wish), &prompt.text).await?;
    if task.new_tab != Some(true) {
        replace_own_task(&context).await?;
    }
    order(&context, Some(id), Order::Start { prompt, choices, inherited: None, digest }).await
}

pub async fn check(context: Context, task: StartNewTask) -> Result<StartNewTask> {
    let Prompt { text, images } = prompt(Some(task.text), task.images)?;
    let all = task.configuration.unwrap_or_default();
    let Choices { given: Given { mut plain, secrets }, notices, .. } = Choices::read(&context, Some(&all))?;
    // Those keys are not passed on, so the task's transcript will not say it.
    notices.iter().for_each(|notice| warn!("{notice}"));
    if let Some(key) = secrets.keys().next() {
        let problem = "it is a secret, which must not be passed on; set it on the hosts, in plugins.tasks.defaults or their environment";
        return Err(Error::invalid(format!("configuration.{key}"), problem));
    }
    setting(Some(&all), "workingDirectory")?;
    worktree::wanted(all.get("worktree"), &text)?;
    plain.extend(
        all.into_iter().filter(|(key, _)| ["runner", "workingDirectory", "worktree"].contains(&key.as_str())),
    );
    let images = Some(images).filter(|images| !images.is_empty());
    Ok(StartNewTask {
        text,
        images,
        configuration: Some(plain),
        new_tab: task.new_tab,
        ..StartNewTask::default()
    })
}

async fn replace_own_task(context: &Context) -> Result<()> {
    let Some(id) = current::of_connection(context).await? else { return Ok(()) };
    let job = context.job(JOB, &id);
    if job.owner().await? == JobOwner::ThisHost
        && let Err(error) = job.request::<()>(&Order::Replace).await
    {
        // It may just have ended, and been continued on another host. The new task starts anyway.
        warn!(task = id, "the task was not replaced: {error}");
    }
    Ok(())
}

pub async fn resume(context: Context, OrBare(task): OrBare<ResumeTask>) -> Result<TaskRef> {
    let mut choices = Choices::read(&context, task.configuration.as_ref())?;
    access::check_settings(&context, &mut choices.given)?;
    let (prompt, run_queued) = (prompt(task.text, None).ok(), task.run_queued);
    order(&context, task.task_id, Order::Resume { prompt, choices, run_queued }).await
}

pub async fn send(context: Context, message: SendMessage) -> Result<TaskRef> {
    let prompt = prompt(message.text, message.images)?;
    let named = message.task_id.filter(|id| !id.is_empty());
    let (task, how) = match message.queue {
        true => (named.clone(), Order::Queue(prompt.clone())),
        false => (current::or_waiting_subtask(&context, named.clone()).await?, Order::Send(prompt.clone())),
    };
    match order(&context, task, how).await {
        Err(error) if error.code() == ErrorCode::NotFound && named.is_none() => {
            start(
                context,
                StartNewTask { text: prompt.text, images: Some(prompt.images), ..StartNewTask::default() },
            )
            .await
        }
        outcome => outcome,
    }
}

/// Even reaching a resting task's job takes a write. If that fails, the task is stopped all the same.
async fn stop(context: &Context, named: Option<String>, how: Order) -> Result<TaskRef> {
    let (task_id, closes) = (current::resolve(context, named).await?, matches!(how, Order::Close));
    match order(context, Some(task_id.clone()), how).await {
        Err(error) if error.code() == ErrorCode::Unavailable => {
            if reading::standing(context, &task_id).await?.is_none_or(|task| task.status.is_active()) {
                return Err(error);
            }
            let record = access::load_task(context, &task_id).await?;
            if closes {
                events::close(&context.as_caller(record.creator), &task_id).await?;
            }
            Ok(TaskRef { task_id })
        }
        outcome => outcome,
    }
}

pub async fn cancel(context: Context, OrBare(task): OrBare<CancelTask>) -> Result<TaskRef> {
    stop(&context, task.task_id, Order::Cancel).await
}

pub async fn close(context: Context, OrBare(task): OrBare<CloseTask>) -> Result<TaskRef> {
    stop(&context, task.task_id, Order::Close).await
}

pub async fn delete_queued(
    context: Context,
    OrBare(message): OrBare<DeleteQueuedMessage>,
) -> Result<TaskRef> {
    order(&context, message.task_id, Order::DeleteQueued(message.message_id)).await
}

pub async fn delete(context: Context, OrBare(task): OrBare<DeleteTask>) -> Result<TaskRef> {
    if task.task_id.is_empty() {
        return Err(Error::invalid("taskId", "the id is empty"));
    }
    order(&context, Some(task.task_id), Order::Delete).await
}

pub async fn release(context: Context, TaskRef { task_id }: TaskRef) -> Result<()> {
    let record = access::load_task(&context, &task_id).await?;
    if record.status.is_active() {
        Ok(())
    } else {
        events::release(&context.as_caller(record.creator), &task_id).await
    }
}

pub async fn tell(context: Context, News { task_id, text }: News) -> Result<()> {
    order(&context, Some(task_id), Order::Tell(text)).await.map(drop)
}

pub async fn answer(context: Context, answer: AnswerAsk) -> Result<TaskRef> {
    let AnswerAsk { task_id, ask_ts, approve, text } = answer;
    let task_id = current::or_waiting_subtask(&context, task_id).await?;
    order(&context, task_id, Order::Answer { ts: Some(ask_ts), approve, text }).await
}

/// What the buttons of a patched Roo Code client send. With no `askTs` it answers whichever ask is waiting.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Press {
    pub task_id: Option<String>,
    ask_ts: Option<u64>,
    text: Option<String>,
}

impl Bare for Press {}

pub async fn press(context: Context, OrBare(press): OrBare<Press>, approve: bool) -> Result<TaskRef> {
    let task_id = current::or_waiting_subtask(&context, press.task_id).await?;
    order(&context, task_id, Order::Answer { ts: press.ask_ts, approve, text: press.text }).await
}
