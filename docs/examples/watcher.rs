//! Handling another plugin's events, and publishing one's own.

use hotplate_sdk::prelude::*;

/// A task has ended well.
#[derive(Serialize, JsonSchema)]
struct Done {
    task: String,
}

async fn on_completed(context: Context, event: Event) -> Result<()> {
    let task = event.subject.unwrap_or_default();
    context.emit(Publication::new("done", &Done { task: task.clone() }).about(&task)).await
}

hotplate_sdk::export!(|plugin| plugin.on("taskCompleted", on_completed).event::<Done>("done"));

#[test]
fn a_completed_task_is_done() -> Result<()> {
    let host = hotplate_testing::Host::start([PLUGIN])?;
    host.publish("taskCompleted", Some("task-1"), ())?;
    assert_eq!(host.event("done").payload, json!({ "task": "task-1" }));
    Ok(())
}
