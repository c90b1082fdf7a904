use hotplate_runner::{Outcome, Turn, Update};
use hotplate_sdk::Context;
use hotplate_testing::{Error, ErrorCode, Host, Result, Value, json};

/// Counts in its resume token, and answers with the count. The prompt "choke" fails midway.
async fn counting_runner(context: Context, turn: Turn) -> Result<Outcome> {
    let count = turn.resume.as_ref().and_then(Value::as_u64).unwrap_or(0) + 1;
    context.progress(&Update::Resume(count.into())).await?;
    context.progress(&Update::Text("working".into())).await?;
    if turn.prompt == "choke" {
        return Err(Error::new(ErrorCode::Overloaded, "too much"));
    }
    Ok(Outcome::new(format!("{} {count}", turn.prompt)))
}

fn start(prompt: &str) -> Result<(Host, Value)> {
    let host = Host::configured("plugins.tasks.default_runner = 'count'", [crate::PLUGIN])?;
    host.stand_in("runner.count", counting_runner)?;
    let task = host.call("StartNewTask", json!({ "text": prompt }))?;
    Ok((host, task))
}

fn next_said(host: &Host, kind: &str) -> Value {
    let messages = std::iter::repeat_with(|| host.event("message").payload[0].take());
    let messages =
        messages.filter(|change| change["action"] == "created").map(|mut change| change["message"].take());
    messages.into_iter().find(|message| message["say"] == kind).unwrap()["text"].take()
}

#[test]
fn a_runners_token_reaches_the_next_turn_across_a_reload_and_a_restart() -> Result<()> {
    let (mut host, task) = start("first")?;
    assert_eq!(next_said(&host, "completion_result"), "first 1");
    host.reload("tasks")?;
    host.call("SendMessage", json!({ "taskId": task["taskId"], "text": "second" }))?;
    assert_eq!(next_said(&host, "completion_result"), "second 2");
    host.restart()?;
    host.call("ResumeTask", json!({ "taskId": task["taskId"], "text": "third" }))?;
    assert_eq!(next_said(&host, "completion_result"), "third 3");
    Ok(())
}

#[test]
fn a_turn_that_has_begun_is_spent_whatever_its_error() -> Result<()> {
    let (host, task) = start("choke")?;
    assert_eq!(next_said(&host, "error"), "too much");
    assert_eq!(host.call("GetTask", &task)?["queuedMessages"], json!([]));
    Ok(())
}
