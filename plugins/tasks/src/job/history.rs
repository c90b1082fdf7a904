//! A task's earlier turns as text, for an agent that has not seen them.

use futures_util::TryStreamExt;
use hotplate_sdk::Scan;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{AskOutcome, Message, MessageKind, NOTICE};

use crate::store::record;

/// About 25,000 tokens, which leaves room in any model that an agent would use.
const LONGEST_HISTORY: usize = 100_000;
const LONGEST_PROSE: usize = 20_000;
const LONGEST_DETAIL: usize = 2_000;

/// The first prompt, and as many of the latest messages as fit.
pub async fn before_this_turn(context: &Context, id: &str) -> Result<String> {
    let scan = || Scan::prefix(record::messages_prefix(id));
    let Some(first) = context.store().scan::<Message>(scan().limit(1)).await?.entries.pop() else {
        return Ok(String::new());
    };
    let mut lines = Vec::<String>::new();
    let mut length = 0;
    let mut is_earlier_turn = false;
    let mut newest_first = context.store().entries::<Message>(scan().reverse());
    while let Some(entry) = newest_first.try_next().await?.filter(|entry| entry.key != first.key) {
        if length > LONGEST_HISTORY {
            lines.push("[earlier messages are left out]".to_owned());
            break;
        }
        // An answer usually repeats the text before it.
        if let Some(line) =
            line_for(&entry.value).filter(|line| is_earlier_turn && lines.last() != Some(line))
        {
            length += line.len();
            lines.push(line);
        }
        is_earlier_turn |= entry.value.kind.said() == Some("user_feedback");
    }
    lines.extend(is_earlier_turn.then(|| labelled("User", &first.value.text, LONGEST_PROSE)));
    lines.reverse();
    Ok(lines.join("\n\n"))
}

fn line_for(message: &Message) -> Option<String> {
    let (label, longest) = match &message.kind {
        _ if message.text.is_empty() || message.text.starts_with(NOTICE) => return None,
        MessageKind::Say { say } => match &**say {
            "user_feedback" => ("User", LONGEST_PROSE),
            "text" | "completion_result" => ("Assistant", LONGEST_PROSE),
            "command_output" | "mcp_server_response" | "subtask_result" => ("Output", LONGEST_DETAIL),
            "error" => ("Error", LONGEST_DETAIL),
            _ => return None,
        },
        MessageKind::Ask { ask } => match &**ask {
            "command" => ("Command requested", LONGEST_DETAIL),
            "tool" | "use_mcp_server" => ("Tool requested", LONGEST_DETAIL),
            "followup" => ("Assistant", LONGEST_DETAIL),
            _ => return None,
        },
    };
    // Otherwise an agent takes a request for something that was done.
    let label = match message.outcome {
        None | Some(AskOutcome::Answered) => label.to_owned(),
        Some(AskOutcome::Approved) => format!("{label} (approved)"),
        Some(AskOutcome::Rejected) => format!("{label} (rejected)"),
        Some(_) => format!("{label} (never answered)"),
    };
    Some(labelled(&label, &message.text, longest))
}

fn labelled(label: &str, text: &str, longest: usize) -> String {
    let kept = &text[..text.floor_char_boundary(longest)];
    format!("{label}: {}{}", kept.trim_end(), if kept.len() < text.len() { " […]" } else { "" })
}
