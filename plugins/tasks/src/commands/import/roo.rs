//! Reading the files in which Roo Code keeps a task.

use std::path::{Path, PathBuf};

use hotplate_protocol::frame;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{Message, MessageKind, TokenUsage};

const MESSAGES: &str = "ui_messages.json";
const SUMMARY: &str = "history_item.json";
/// A task is stored as one batch, so that an import that is cut short leaves no half of one.
const LARGEST_FILE: u64 = 100 * 1024 * 1024;

pub struct RooTask {
    /// Never empty.
    pub messages: Vec<Message>,
    pub title: String,
    pub workspace: Option<String>,
    pub mode: Option<String>,
    pub usage: TokenUsage,
    pub is_finished: bool,
    /// What could not be brought over.
    pub notes: Vec<String>,
}

/// The directory of each task under `path`, in order of name.
pub fn find_tasks(path: &Path) -> Result<Vec<PathBuf>> {
    if path.join(MESSAGES).exists() {
        return Ok(vec![path.to_owned()]);
    }
    let tasks = Some(path.join("tasks")).filter(|tasks| tasks.is_dir()).unwrap_or_else(|| path.to_owned());
    let entries = tasks
        .read_dir()
        .map_err(|error| Error::invalid("path", format_args!("cannot read {}: {error}", tasks.display())))?;
    let mut found: Vec<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(|task| task.is_dir()).collect();
    if !found.iter().any(|task| task.join(MESSAGES).exists()) {
        return Err(Error::invalid(
            "path",
            format_args!("{} holds no Roo Code history: there is no tasks/<id>/{MESSAGES}", path.display()),
        ));
    }
    found.sort();
    Ok(found)
}

fn read_json(directory: &Path, name: &str) -> Result<Value, String> {
    let path = directory.join(name);
    let read = |file: std::fs::Metadata| match file.len() {
        _ if !file.is_file() => Err(std::io::Error::other("it is not a file")),
        ..=LARGEST_FILE => std::fs::read(&path),
        _ => Err(std::io::Error::other(format!("it is larger than {} MiB", LARGEST_FILE >> 20))),
    };
    let bytes = path.metadata().and_then(read).map_err(|error| format!("cannot read {name}: {error}"))?;
    serde_json::from_str(&frame::repair(frame::trim(&bytes)))
        .map_err(|error| format!("{name} is not valid JSON: {error}"))
}

fn message_from(entry: &Value) -> Option<Message> {
    let kind = match entry["type"].as_str()? {
        "say" => MessageKind::say(entry["say"].as_str()?),
        "ask" => MessageKind::ask(entry["ask"].as_str()?),
        _ => return None,
    };
    let text = entry["text"].as_str().or(entry["reasoning"].as_str()).unwrap_or_default().to_owned();
    let images = entry["images"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|image| Some(image.as_str()?.to_owned()))
        .collect();
    // Nothing will ever close a message that Roo Code left open.
    let partial = entry["partial"].as_bool().map(|_| false);
    let ts = entry["ts"].as_f64().filter(|ts| (0.0..1e15).contains(ts))? as u64;
    Some(Message {
        ts,
        kind,
        text,
        images,
        partial,
        is_answered: entry["isAnswered"] == true,
        outcome: None,
        subtask_id: None,
    })
}

/// The summary's totals, or else the sums of the requests.
fn usage_from(summary: &Value, messages: &[Message]) -> TokenUsage {
    let requests = messages.iter().filter(|message| message.kind.said() == Some("api_req_started"));
    let requests: Vec<Value> =
        requests.filter_map(|message| serde_json::from_str(&message.text).ok()).collect();
    let total = |in_summary: &str, in_request: &str| {
        let sum = || {
            requests
                .iter()
                .filter_map(|request| request[in_request].as_f64())
                .fold(0.0, |sum, part| sum + part)
        };
        summary[in_summary].as_f64().unwrap_or_else(sum).clamp(0.0, f64::MAX)
    };
    let (total_tokens_in, total_tokens_out) =
        (total("tokensIn", "tokensIn") as u64, total("tokensOut", "tokensOut") as u64);
    TokenUsage {
        total_tokens_in,
        total_tokens_out,
        total_cost: total("totalCost", "cost"),
        context_tokens: 0,
        ..TokenUsage::default()
    }
}

/// The error says why the task cannot be imported.
pub fn read_task(directory: &Path) -> Result<RooTask, String> {
    let Value::Array(entries) = read_json(directory, MESSAGES)? else {
        return Err(format!("{MESSAGES} is not a list"));
    };
    let mut messages: Vec<Message> = entries.iter().filter_map(message_from).collect();
    // Roo Code can give two messages the same time, and here that is a message's identity.
    for index in 1..messages.len() {
        messages[index].ts = messages[index].ts.max(messages[index - 1].ts + 1);
    }
    let first = messages.first().ok_or(format!("{MESSAGES} holds no message"))?;
    let mut notes = Vec::new();
    if messages.len() < entries.len() {
        notes.push(format!(
            "{} of its entries are not messages, and were left out",
            entries.len() - messages.len()
        ));
    }
    let summary =
        if directory.join(SUMMARY).exists() { read_json(directory, SUMMARY) } else { Ok(Value::Null) };
    let summary = summary.map_err(|problem| notes.push(problem)).unwrap_or_default();
    let text = |key: &str| summary[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let invitations = [MessageKind::ask("resume_task"), MessageKind::ask("resume_completed_task")];
    let last = messages.iter().rfind(|message| !invitations.contains(&message.kind));
    Ok(RooTask {
        title: text("task").unwrap_or_else(|| first.text.clone()),
        workspace: text("workspace"),
        mode: text("mode"),
        usage: usage_from(&summary, &messages),
        is_finished: last.is_some_and(|last| last.kind == MessageKind::ask("completion_result")),
        messages,
        notes,
    })
}
