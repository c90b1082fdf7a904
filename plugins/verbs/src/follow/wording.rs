//! An ask in words.

use hotplate_standard::task::{AskOutcome, CAP_REACHED, Message, MessageKind, PlanStep};
use serde_json::Value;

/// One line that says what an ask is for, and the diff or input that goes with it.
pub fn describe(ask: &Message) -> Option<(String, String)> {
    if ask.kind == MessageKind::ask("command") {
        return Some((format!("run: {}", ask.text), String::new()));
    }
    let tool: Value = serde_json::from_str(&ask.text).ok()?;
    let text = |key: &str| tool[key].as_str().unwrap_or_default();
    if ask.kind == MessageKind::ask(CAP_REACHED) {
        let cap = if text("type") == "cost" {
            format!("${}", text("count"))
        } else {
            format!("{} requests", tool["count"])
        };
        return Some((format!("go on past its cap of {cap}"), String::new()));
    }
    if ask.kind == MessageKind::ask("use_mcp_server") {
        return Some((
            format!("use {} of {}", text("toolName"), text("serverName")),
            text("arguments").to_owned(),
        ));
    }
    if ask.kind != MessageKind::ask("tool") {
        return None;
    }
    let paths = tool["paths"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(", ");
    let (what, details) = match text("tool") {
        "readFile" => (format!("read {paths}"), ""),
        "searchFiles" => (format!("search for {} {paths}", text("title")), ""),
        "newFileCreated" => (format!("create {paths}"), text("content")),
        "editedExistingFile" => (format!("edit {paths}"), text("content")),
        "newTask" => (format!("start a sub-task {}", text("mode")), text("content")),
        _ => (format!("use {} {paths}", text("title")), text("content")),
    };
    let warning = if tool["isOutsideWorkspace"] == true { " (outside the workspace)" } else { "" };
    Some((format!("{}{warning}", what.trim_end()), details.to_owned()))
}

/// How an ask ended, if that is known.
pub fn outcome_of(ask: &Message) -> Option<&'static str> {
    let marks_a_stop = ask.kind == MessageKind::ask("resume_task");
    Some(match ask.outcome? {
        AskOutcome::Cancelled if marks_a_stop => "the turn was cancelled",
        AskOutcome::Interrupted if marks_a_stop => "the turn was interrupted, because its host stopped",
        AskOutcome::Approved if ask.is_answered => "approved by a setting",
        AskOutcome::Rejected if ask.is_answered => "refused by a setting",
        AskOutcome::Approved => "approved",
        AskOutcome::Rejected if ask.kind == MessageKind::ask("followup") => "skipped",
        AskOutcome::Rejected => "rejected",
        AskOutcome::Answered => "answered",
        AskOutcome::Withdrawn => "not answered (the agent withdrew it)",
        AskOutcome::Cancelled => "not answered (the task was cancelled)",
        AskOutcome::Interrupted => "not answered (the task was interrupted)",
        AskOutcome::Failed => "not answered (the turn failed)",
        _ => return None,
    })
}

/// One line that says how an ask ended, if that is known, and what it was for.
pub fn settled(ask: &Message) -> Option<String> {
    let (what, _) = describe(ask).or_else(|| Some((question_in(ask)?.0, String::new())))?;
    Some(outcome_of(ask).map_or_else(|| what.clone(), |outcome| format!("{outcome}: {what}")))
}

/// A question, and the answers that it suggests.
pub fn question_in(ask: &Message) -> Option<(String, Vec<String>)> {
    let body: Value =
        serde_json::from_str(&ask.text).ok().filter(|_| ask.kind == MessageKind::ask("followup"))?;
    let suggested = body["suggest"].as_array().into_iter().flatten().filter_map(|one| one["answer"].as_str());
    Some((body["question"].as_str()?.to_owned(), suggested.map(Into::into).collect()))
}

pub fn plan_in(ask: &Message) -> Option<Vec<PlanStep>> {
    let mut body: Value =
        serde_json::from_str(&ask.text).ok().filter(|body: &Value| body["tool"] == "updateTodoList")?;
    serde_json::from_value(body["todos"].take()).ok()
}

pub fn checklist_line(PlanStep { content, status }: &PlanStep) -> String {
    let mark = match &**status {
        "completed" => 'x',
        "in_progress" => '-',
        _ => ' ',
    };
    format!("[{mark}] {content}")
}
