//! The tasks and terminals that are in a worktree. Their plugins need not be loaded.

use std::path::{Path, PathBuf};

use hotplate_protocol::Command as _;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{ListTasks, Task, TaskPage};

/// Those that are running, by their ids.
pub async fn tasks(context: &Context, path: &Path) -> Result<Vec<Task>> {
    let directory = Some(path.display().to_string());
    let (mut query, mut running) =
        (ListTasks { directory, below: true, limit: Some(500), ..ListTasks::default() }, Vec::new());
    loop {
        let page: TaskPage = match context.call(ListTasks::NAME, &query).await {
            Err(error) if error.code() == ErrorCode::UnknownCommand => return Ok(running),
            page => page?,
        };
        running.extend(page.tasks.into_iter().filter(|task| task.status.is_active()));
        query.cursor = page.next;
        if query.cursor.is_none() {
            running.sort_by(|a, b| a.task_id.cmp(&b.task_id));
            return Ok(running);
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terminal {
    terminal_id: String,
    directory: PathBuf,
    command: Vec<String>,
}

/// Those that were opened there, in words.
pub async fn terminals(context: &Context, path: &Path) -> Result<Vec<String>> {
    let all: Vec<Terminal> = match context.call("ListTerminals", &json!({})).await {
        Err(error) if error.code() == ErrorCode::UnknownCommand => Vec::new(),
        all => all?,
    };
    let inside = all.into_iter().filter(|terminal| terminal.directory.starts_with(path));
    Ok(inside
        .map(|terminal| format!("{:.80} ({})", terminal.command.join(" "), terminal.terminal_id))
        .collect())
}
