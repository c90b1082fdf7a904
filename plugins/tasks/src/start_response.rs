//! Zoo Code's clients put a `requestId` in the data of `StartNewTask`, and wait for an event that has it.

use hotplate_protocol::task::{Configuration, TaskRef};
use hotplate_sdk::prelude::*;

use crate::commands;

pub const EVENT: &str = "taskStartResponse";

// The protocol's own type can gain no field, since released programs spell it out.
/// Starts a task, and returns once it is stored.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartNewTask {
    /// The prompt.
    text: String,
    /// Data URIs.
    images: Option<Vec<String>>,
    configuration: Option<Configuration>,
    /// Leaves this connection's running task alone, instead of cancelling it.
    new_tab: Option<bool>,
    #[serde(default)]
    #[schemars(skip)]
    request_id: Value,
}

pub async fn start(context: Context, request: StartNewTask) -> Result<TaskRef> {
    let StartNewTask { text, images, configuration, new_tab, request_id } = request;
    let task = hotplate_protocol::task::StartNewTask { text, images, configuration, new_tab };
    let outcome = commands::start(context.clone(), task).await;
    let Some(id) = request_id.as_str() else { return outcome };
    let response = match &outcome {
        Ok(task) => json!({ "requestId": id, "success": true, "taskId": task.task_id }),
        // Its schema allows no other words.
        Err(_) => {
            json!({ "requestId": id, "success": false, "errorCode": "task_start_failed", "errorMessage": "Task start failed" })
        }
    };
    if let Err(error) = context.emit(Publication::new(EVENT, &[response]).to_caller()).await {
        warn!("a client got no {EVENT}: {error}");
    }
    outcome
}
