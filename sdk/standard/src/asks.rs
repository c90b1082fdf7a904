//! A task's ask in words.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::task::{CAP_REACHED, Message, MessageKind};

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
        let warning = if is_destructive(ask) { ", which is destructive" } else { "" };
        return Some((
            format!("use {} of {}{warning}", text("toolName"), text("serverName")),
            text("arguments").to_owned(),
        ));
    }
    if ask.kind != MessageKind::ask("tool") {
        return None;
    }
    if let Some(host) = host_in(ask) {
        return Some((format!("connect to {host}"), String::new()));
    }
    let paths = tool["paths"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let paths = Vec::from_iter(BTreeSet::from_iter(paths)).join(", ");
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

/// The text of an `ask:tool` for a connection out of the sandbox. A client that does not know of `host` shows the title.
pub fn for_host(host: &str) -> String {
    let content = format!("The sandbox does not allow this host. --allow-host {host} would.");
    json!({ "tool": "customTool", "title": format!("a connection to {host}"), "host": host, "path": "", "paths": [], "content": content }).to_string()
}

/// The host and port that an ask is about, if it is one of those.
pub fn host_in(ask: &Message) -> Option<String> {
    let body: Value =
        serde_json::from_str(&ask.text).ok().filter(|_| ask.kind == MessageKind::ask("tool"))?;
    body["host"].as_str().map(Into::into)
}

/// Whether an ask is for a command that declares itself destructive. Only a person should approve that.
pub fn is_destructive(ask: &Message) -> bool {
    ask.kind == MessageKind::ask("use_mcp_server")
        && serde_json::from_str(&ask.text).is_ok_and(|body: Value| body["effect"] == "destructive")
}

/// A question, and the answers that it suggests.
pub fn question_in(ask: &Message) -> Option<(String, Vec<String>)> {
    let body: Value =
        serde_json::from_str(&ask.text).ok().filter(|_| ask.kind == MessageKind::ask("followup"))?;
    let suggested = body["suggest"].as_array().into_iter().flatten().filter_map(|one| one["answer"].as_str());
    Some((body["question"].as_str()?.to_owned(), suggested.map(Into::into).collect()))
}
