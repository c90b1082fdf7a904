//! Zoo Code's clients put a `requestId` in the data of `StartNewTask`, and wait for an event that has it.

use hotplate_sdk::prelude::*;
use hotplate_standard::task::{StartNewTask, TaskRef};

use crate::commands::changing;

pub const EVENT: &str = "taskStartResponse";

pub async fn start(context: Context, mut task: StartNewTask) -> Result<TaskRef> {
    let request_id = task.request_id.take();
    let outcome = changing::start(context.clone(), task).await;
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
