//! The verbs of `task`.

mod answering;
mod changes;
mod export;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hotplate_client::{Client, Command, Step};
use hotplate_standard::checkpoint::{DiffTask, ListTurns, RedoTask, UndoTask};
use hotplate_standard::task::{
    CancelTask, DeleteTask, GetTask, ImportProgress, ImportTasks, Imported, ListTasks, Message, PruneTasks,
    Task,
};
use hotplate_subcommand::{Global, Purpose, Session, output, paths};
use serde_json::json;

use crate::args::{TaskFilter, TaskId, TaskVerb};
use crate::follow::{self, Transcript, usage};

const LONGEST_TITLE: usize = 60;

pub async fn run<S: Session>(global: &Global, verb: TaskVerb) -> Result<()> {
    let session = S::open(global, Purpose::Manage).await?;
    let client = session.client();
    let outcome = match verb {
        TaskVerb::List(filter) => list(global, client, filter).await,
        TaskVerb::Show(TaskId { task }) => show(global, client, &task, false).await,
        TaskVerb::Export(TaskId { task }) => show(global, client, &task, true).await,
        TaskVerb::Diff { id, turn } => {
            changes::diff(global, client, DiffTask { task_id: id.task, turn }).await
        }
        TaskVerb::Undo { id, turn, force } => {
            changes::change(global, client, UndoTask { task_id: id.task, turn, force }).await
        }
        TaskVerb::Redo { id, turn } => {
            changes::change(global, client, RedoTask { task_id: id.task, turn }).await
        }
        TaskVerb::Turns(TaskId { task }) => changes::turns(global, client, ListTurns { task_id: task }).await,
        TaskVerb::Prune { older_than, dry_run } => {
            prune(global, client, PruneTasks { older_than, dry_run }).await
        }
        TaskVerb::Approve(given) => answering::answer(global, &session, given, true).await,
        TaskVerb::Reject(given) => answering::answer(global, &session, given, false).await,
        TaskVerb::Cancel(TaskId { task }) => cancel(global, &session, &task).await,
        TaskVerb::Delete(TaskId { task }) => delete(global, client, &task).await,
        TaskVerb::Import { path, workspace } => import(global, client, &path, workspace).await,
    };
    session.close().await;
    outcome
}

async fn list(
    global: &Global,
    client: &Client,
    TaskFilter { workspace, status, query, limit }: TaskFilter,
) -> Result<()> {
    let directory = workspace.map(|path| paths::path_on_host(client, &path)).transpose()?;
    let status =
        serde_json::from_value(json!(Vec::from_iter(status.iter().map(|status| status.to_lowercase()))))?;
    let (mut tasks, mut query) =
        (Vec::new(), ListTasks { directory, below: true, status, query, ..ListTasks::default() });
    while tasks.len() < limit {
        query.limit = Some(limit - tasks.len());
        let page = client.call(&query).await?;
        page.damaged.iter().for_each(|damaged| output::note(format_args!("warning: {}", damaged.problem)));
        tasks.extend(page.tasks);
        query.cursor = page.next;
        if query.cursor.is_none() {
            break;
        }
    }
    let is_filtered = query.query.is_some() || !query.status.is_empty();
    print_tasks(global, tasks, if is_filtered { "no task matches" } else { "there are no tasks" })?;
    if query.cursor.is_some() {
        output::note("there are older tasks; raise --limit to see them");
    }
    Ok(())
}

fn print_tasks(global: &Global, tasks: Vec<Task>, if_none: &str) -> Result<()> {
    if global.json {
        return output::json(&tasks);
    }
    if tasks.is_empty() {
        output::note(if_none);
        return Ok(());
    }
    let row = |task: Task| {
        let more = if task.title.chars().count() > LONGEST_TITLE { "…" } else { "" };
        [
            task.task_id,
            task.held_by.map_or_else(|| task.status.to_string(), |_| "queued".to_owned()),
            output::time(task.created_at),
            task.directory,
            format!("{:.LONGEST_TITLE$}{more}", task.title),
        ]
    };
    Ok(output::headed_table(
        ["TASK", "STATUS", "STARTED", "DIRECTORY", "PROMPT"],
        tasks.into_iter().map(row),
    )?)
}

async fn prune(global: &Global, client: &Client, request: PruneTasks) -> Result<()> {
    let (mut call, mut tasks) = (client.begin(PruneTasks::NAME, &request)?, Vec::new());
    while let Step::Progress(task) = call.next().await? {
        tasks.push(serde_json::from_value(task)?);
    }
    let count = tasks.len();
    print_tasks(global, tasks, "no task is that old")?;
    if count > 0 {
        output::note(format_args!(
            "{} these tasks ({count})",
            if request.dry_run { "it would delete" } else { "deleted" }
        ));
    }
    Ok(())
}

fn waiting_for(ask: &Message) -> Option<String> {
    let answer = follow::question_in(ask).map(|(question, _)| format!("for an answer to: {question}"));
    answer.or_else(|| follow::describe(ask).map(|(what, _)| format!("for leave to {what}")))
}

async fn show(global: &Global, client: &Client, id: &str, as_markdown: bool) -> Result<()> {
    let task = client.call(&GetTask { task_id: Some(id.to_owned()) }).await?;
    let mut transcript = Transcript::after(client, &task.task_id, None);
    if global.json {
        let mut messages = Vec::new();
        while let Some(page) = transcript.next_page().await? {
            messages.extend(page);
        }
        let mut whole = json!(task);
        whole["messages"] = json!(messages);
        return output::json(&whole);
    }
    let whole = task.clone();
    let facts = [
        ("task", Some(task.task_id)),
        ("status", Some(task.status.to_string())),
        ("error", task.error),
        ("directory", Some(task.directory)),
        ("runner", task.runner),
        ("sandbox", (!task.sandbox.is_off()).then(|| task.sandbox.to_string())),
        ("host", task.host),
        ("waiting", task.held_by.map(|setting| format!("for its turn under {setting}"))),
        ("parent", task.parent_task_id),
        ("waiting", task.pending_ask.as_ref().and_then(waiting_for)),
        (
            "waiting",
            task.running_subtasks
                .first()
                .map(|_| format!("for sub-task {}", task.running_subtasks.join(", "))),
        ),
        ("usage", usage(&task.token_usage)),
        ("started", Some(output::time(task.created_at))),
    ];
    let queued = task
        .queued_messages
        .into_iter()
        .flatten()
        .map(|queued| ("queued", Some(format!("{} ({})", queued.text, queued.id))));
    let plan = task.plan.iter().map(|step| ("plan", Some(follow::checklist_line(step))));
    let facts = facts
        .into_iter()
        .chain(plan)
        .chain(queued)
        .filter_map(|(name, value)| Some([name.to_owned(), value?]));
    if as_markdown {
        return export::write(&whole, facts, transcript).await;
    }
    output::table(facts)?;
    transcript.for_each_joined(print_message).await?;
    if let Some(Message { ts, .. }) = whole.pending_ask {
        output::note(format_args!(
            "to answer: hotplate task approve {} --ask {ts}, or reject",
            whole.task_id
        ));
    }
    Ok(())
}

fn print_message(message: Message) -> Result<()> {
    let (Message { kind, text, .. }, outcome) = (&message, follow::outcome_of(&message));
    if !text.is_empty() || outcome.is_some() {
        let outcome = outcome.map(|outcome| format!(" {outcome}")).unwrap_or_default();
        output::line(format_args!("\n[{kind}]{outcome}"))?;
    }
    if !text.is_empty() {
        output::line(text.strip_suffix('\n').unwrap_or(text))?;
    }
    Ok(())
}

async fn cancel(global: &Global, session: &impl Session, id: &str) -> Result<()> {
    let before = session.client().call(&GetTask { task_id: Some(id.to_owned()) }).await?;
    let id = &before.task_id;
    session.client().call(&CancelTask { task_id: Some(id.to_owned()) }).await?;
    let task = session.client().call(&GetTask { task_id: Some(id.to_owned()) }).await?;
    if global.json {
        return output::json(&task);
    }
    let state = if before.status.is_active() { "is now" } else { "was not running, and is still" };
    Ok(output::line(format_args!("task {id} {state} {}", task.status))?)
}

async fn delete(global: &Global, client: &Client, id: &str) -> Result<()> {
    let deleted = client.call(&DeleteTask { task_id: id.to_owned() }).await?;
    if global.json {
        output::json(&deleted)
    } else {
        Ok(output::line(format_args!("deleted task {}", deleted.task_id))?)
    }
}

async fn import(global: &Global, client: &Client, path: &Path, workspace: Option<PathBuf>) -> Result<()> {
    let request = ImportTasks { path: paths::path_on_host(client, path)? };
    let mut call = paths::working_in(client, workspace.as_deref())?.begin(ImportTasks::NAME, &request)?;
    let mut terminal = Some(std::io::stderr()).filter(IsTerminal::is_terminal);
    let counts: Imported = loop {
        let step = call.next().await;
        terminal.iter_mut().try_for_each(|terminal| write!(terminal, "\r\x1b[K"))?;
        let ImportProgress { task_id, done, total, imported, note } = match step? {
            Step::Done(counts) => break serde_json::from_value(counts)?,
            Step::Progress(progress) => serde_json::from_value(progress)?,
            _ => continue,
        };
        let verb = if imported { "imported" } else { "skipped" };
        match (note, &mut terminal) {
            (Some(note), _) => output::note(format_args!("[{done}/{total}] {verb} {task_id}: {note}")),
            (None, Some(terminal)) => write!(terminal, "[{done}/{total}]")?,
            (None, None) => output::note(format_args!("[{done}/{total}] {verb} {task_id}")),
        }
    };
    let Imported { imported, already_present, unreadable } = counts;
    if global.json {
        output::json(&counts)?;
    } else {
        output::line(format_args!(
            "{imported} imported, {already_present} already here, {unreadable} unreadable"
        ))?;
    }
    ensure!(unreadable == 0, "not every task could be read; those that were skipped are named above");
    Ok(())
}
