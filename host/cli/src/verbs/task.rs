//! `task list`, `show`, `cancel`, `delete` and `import`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hotplate_client::task::{
    CancelTask, DeleteTask, GetTask, ImportProgress, ImportTasks, Imported, ListTasks, Message, Task,
};
use hotplate_client::{Client, Command, Step};
use serde_json::json;

use crate::args::{Global, TaskId, TaskVerb};
use crate::follow::{self, Transcript, usage};
use crate::output;
use crate::session::{self, Purpose, Session};

const LONGEST_TITLE: usize = 60;

pub async fn run(global: &Global, verb: TaskVerb) -> Result<()> {
    let session = Session::open(global, Purpose::Manage).await?;
    let outcome = match verb {
        TaskVerb::List { workspace, limit } => list(global, &session.client, workspace, limit).await,
        TaskVerb::Show(TaskId { task }) => show(global, &session.client, &task).await,
        TaskVerb::Cancel(TaskId { task }) => cancel(global, &session, &task).await,
        TaskVerb::Delete(TaskId { task }) => delete(global, &session.client, &task).await,
        TaskVerb::Import { path, workspace } => import(global, &session.client, &path, workspace).await,
    };
    session.close().await;
    outcome
}

async fn list(global: &Global, client: &Client, workspace: Option<PathBuf>, limit: usize) -> Result<()> {
    let directory = workspace.map(|path| session::path_on_host(client, &path)).transpose()?;
    let (mut tasks, mut query) = (Vec::new(), ListTasks { directory, ..ListTasks::default() });
    while tasks.len() < limit {
        query.limit = Some(limit - tasks.len());
        let page = client.call(&query).await?;
        tasks.extend(page.tasks);
        query.cursor = page.next;
        if query.cursor.is_none() {
            break;
        }
    }
    if global.json {
        output::json(&tasks)?;
    } else if tasks.is_empty() {
        output::note("there are no tasks");
    } else {
        let row = |task: Task| {
            let more = if task.title.chars().count() > LONGEST_TITLE { "…" } else { "" };
            [
                task.task_id,
                task.status.to_string(),
                output::time(task.created_at),
                task.directory,
                format!("{:.LONGEST_TITLE$}{more}", task.title),
            ]
        };
        output::headed_table(
            ["TASK", "STATUS", "STARTED", "DIRECTORY", "PROMPT"],
            tasks.into_iter().map(row),
        )?;
    }
    if query.cursor.is_some() {
        output::note("there are older tasks; raise --limit to see them");
    }
    Ok(())
}

async fn show(global: &Global, client: &Client, id: &str) -> Result<()> {
    let task = client.call(&GetTask { task_id: Some(id.to_owned()) }).await?;
    let mut transcript = Transcript::after(client, id, None);
    if global.json {
        let mut messages = Vec::new();
        while let Some(page) = transcript.next_page().await? {
            messages.extend(page);
        }
        let mut whole = json!(task);
        whole["messages"] = json!(messages);
        return output::json(&whole);
    }
    let facts = [
        ("task", Some(task.task_id)),
        ("status", Some(task.status.to_string())),
        ("error", task.error),
        ("directory", Some(task.directory)),
        ("runner", task.runner),
        ("host", task.host),
        (
            "waiting",
            task.pending_ask
                .as_ref()
                .and_then(follow::describe)
                .map(|(what, _)| format!("for leave to {what}")),
        ),
        ("usage", usage(&task.token_usage)),
        ("started", Some(output::time(task.created_at))),
    ];
    let queued = task
        .queued_messages
        .into_iter()
        .flatten()
        .map(|queued| ("queued", Some(format!("{} ({})", queued.text, queued.id))));
    output::table(
        facts.into_iter().chain(queued).filter_map(|(name, value)| Some([name.to_owned(), value?])),
    )?;
    while let Some(page) = transcript.next_page().await? {
        for Message { kind, text, .. } in page.iter().filter(|message| !message.text.is_empty()) {
            output::line(format_args!("\n[{kind}]\n{}", text.strip_suffix('\n').unwrap_or(text)))?;
        }
    }
    Ok(())
}

async fn cancel(global: &Global, session: &Session, id: &str) -> Result<()> {
    let (before, owner) = session.reach_task(id).await?;
    owner.call(&CancelTask { task_id: Some(id.to_owned()) }).await?;
    let task = session.client.call(&GetTask { task_id: Some(id.to_owned()) }).await?;
    if global.json {
        return output::json(&task);
    }
    let state = if before.status.is_active() { "is now" } else { "was not running, and is still" };
    Ok(output::line(format_args!("task {id} {state} {}", task.status))?)
}

async fn delete(global: &Global, client: &Client, id: &str) -> Result<()> {
    let deleted = client.call(&DeleteTask { task_id: id.to_owned() }).await?;
    if global.json { output::json(&deleted) } else { Ok(output::line(format_args!("deleted task {id}"))?) }
}

async fn import(global: &Global, client: &Client, path: &Path, workspace: Option<PathBuf>) -> Result<()> {
    let request = ImportTasks { path: session::path_on_host(client, path)? };
    let mut call = session::working_in(client, workspace.as_deref())?.begin(ImportTasks::NAME, &request)?;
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
