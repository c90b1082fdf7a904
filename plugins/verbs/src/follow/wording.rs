//! An ask in words.

pub use hotplate_standard::asks::{describe, question_in};
use hotplate_standard::task::{AskOutcome, Message, MessageKind, PlanStep};
use serde_json::Value;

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
