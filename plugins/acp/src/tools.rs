//! What is known of an agent's tool calls. It comes in pieces, and in no fixed order: a permission
//! request may precede the announcement of its call, and may say less than that does.

use std::time::Duration;

use hotplate_runner::{McpTool, Tool, ToolKind};
use hotplate_sdk::prelude::*;

use crate::connection::items;
use crate::mcp_servers::{OURS, ToolNames};

/// Keeps an ask well inside a frame.
const LONGEST_CONTENT: usize = 1024 * 1024;
/// Past this a diff is still right, but may be longer than it need be.
const DIFF_PATIENCE: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct ToolCall {
    /// The latest of each field that said anything.
    fields: serde_json::Map<String, Value>,
    /// As it was asked for, or reported as running unasked.
    pub shown: Option<Tool>,
    pub was_rejected: bool,
    /// Kept from when it was first known, since its title may change.
    mcp: Option<McpTool>,
    /// It is named like one of its task's own tools, and is none.
    pub is_impostor: bool,
    output_shown: String,
    pub was_approved: bool,
}

impl ToolCall {
    pub fn is_pending(&self) -> bool {
        self.fields.get("status").is_some_and(|status| status == "pending")
    }

    pub fn learn(&mut self, news: &Value) {
        let says_nothing = [json!(null), json!(""), json!([]), json!({})];
        for key in ["kind", "name", "title", "locations", "rawInput", "content", "status", "_meta"] {
            match (self.fields.get_mut(key), &news[key]) {
                // A permission request repeats only part of the input.
                (Some(Value::Object(known)), Value::Object(more)) => known.extend(more.clone()),
                (_, value) if says_nothing.contains(value) => {}
                (_, value) => drop(self.fields.insert(key.to_owned(), value.clone())),
            }
        }
    }

    /// Other kinds of tool have titles that the model chooses.
    pub fn recognise(&mut self, names: &ToolNames) {
        if self.is_impostor || self.field("kind").as_str().is_some_and(|kind| kind != "other") {
            self.mcp = None;
        } else if self.mcp.is_none() {
            self.mcp = names.tool_of(|key| self.field(key));
        }
    }

    /// Its name, if it is one of its task's own tools, which is approved and shown when the call itself comes.
    pub fn name_if_ours(&self) -> Option<&str> {
        self.mcp.as_ref().filter(|tool| tool.server == OURS).map(|tool| &*tool.name)
    }

    /// opencode has a tool for its plan, and does not send the protocol's update.
    pub fn plan(&self) -> Option<&Value> {
        Some(&self.field("rawInput")["todos"])
            .filter(|todos| todos.is_array() && self.mcp.is_none() && self.kind() == ToolKind::Other)
    }

    /// What a permission request says of this call. It is the more exact where it says anything.
    pub fn with(&self, request: &Value) -> Self {
        let mut call = Self { fields: self.fields.clone(), is_impostor: self.is_impostor, ..Self::default() };
        call.learn(request);
        call
    }

    fn field(&self, key: &str) -> &Value {
        self.fields.get(key).unwrap_or(&Value::Null)
    }

    pub fn kind(&self) -> ToolKind {
        match self.field("kind").as_str() {
            Some("read") => ToolKind::Read,
            Some("search") => ToolKind::Search,
            Some("edit" | "delete" | "move") => ToolKind::Edit,
            Some("execute") => ToolKind::Execute,
            _ => ToolKind::Other,
        }
    }

    /// Whether enough is known to decide on it.
    pub fn is_clear(&self) -> bool {
        match self.kind() {
            ToolKind::Read | ToolKind::Edit => !self.paths().is_empty(),
            ToolKind::Execute => self.command().is_some(),
            _ if self.mcp.is_some() => self.fields.contains_key("rawInput") || self.is_geminis_mcp_call(),
            _ => self.fields.contains_key("kind"),
        }
    }

    fn diffs(&self) -> impl Iterator<Item = &Value> {
        items(self.field("content")).filter(|item| item["type"] == "diff")
    }

    fn paths(&self) -> Vec<String> {
        if self.kind() == ToolKind::Execute {
            return ["workdir", "cwd"]
                .iter()
                .find_map(|key| self.field("rawInput")[key].as_str())
                .or(self.geminis_directory())
                .map(Into::into)
                .into_iter()
                .collect();
        }
        let mut paths = Vec::<String>::new();
        for path in
            items(self.field("locations")).chain(self.diffs()).filter_map(|item| item["path"].as_str())
        {
            if !paths.iter().any(|known| known == path) {
                paths.push(path.to_owned());
            }
        }
        if paths.is_empty() {
            paths.extend(
                ["filePath", "file_path", "path"]
                    .iter()
                    .find_map(|key| self.field("rawInput")[key].as_str())
                    .map(Into::into),
            );
        }
        paths
    }

    /// Gemini sends no input. Its title is the exact command line, and a note says where that runs.
    fn geminis_directory(&self) -> Option<&str> {
        let note = self.field("content")[0]["content"]["text"]
            .as_str()
            .filter(|_| self.field("rawInput").is_null())?;
        let rest = note.strip_prefix("[current working directory ").or_else(|| note.strip_prefix("[in "))?;
        rest.split_once("] (").map(|(directory, _)| directory).or_else(|| Some(rest.rsplit_once(']')?.0))
    }

    /// Its arguments are only in its title and its note.
    fn is_geminis_mcp_call(&self) -> bool {
        self.field("_meta")["gemini-cli"]["mcp"].is_object()
    }

    /// Whether the agent is to go on while the command runs.
    pub fn is_in_background(&self) -> bool {
        ["run_in_background", "is_background"].iter().any(|key| self.field("rawInput")[key] == true)
            || (self.field("rawInput").is_null()
                && self.field("content").to_string().contains("[background]"))
    }

    pub fn command(&self) -> Option<String> {
        let command = if self.geminis_directory().is_some() {
            self.field("title")
        } else {
            &self.field("rawInput")["command"]
        };
        let Some(words) = command.as_array() else { return command.as_str().map(Into::into) };
        match words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?[..] {
            ["sh" | "bash" | "zsh" | "/bin/sh" | "/bin/bash" | "/bin/zsh", "-c" | "-lc", script] => {
                Some(script.to_owned())
            }
            ref words => shlex::try_join(words.iter().copied()).ok(),
        }
    }

    fn content(&self) -> String {
        let unified = |diff: &Value| {
            let [path, old, new] =
                ["path", "oldText", "newText"].map(|key| diff[key].as_str().unwrap_or_default());
            similar::TextDiff::configure()
                .timeout(DIFF_PATIENCE)
                .diff_lines(old, new)
                .unified_diff()
                .header(path, path)
                .to_string()
        };
        match (self.diffs().next(), self.field("rawInput")) {
            (Some(_), _) => self.diffs().map(unified).collect(),
            (None, Value::Null) if self.is_geminis_mcp_call() => {
                let note = &self.field("content")[0]["content"]["text"];
                json!({ "summary": self.field("title"), "note": note }).to_string()
            }
            (None, Value::Null) if self.mcp.is_some() => "{}".to_owned(),
            (None, Value::Null) => String::new(),
            (None, input) => input["diff"].as_str().map_or_else(|| input.to_string(), Into::into),
        }
    }

    /// `mask` is applied to every text, before any is shortened.
    pub fn describe(&self, mask: impl Fn(&str) -> String) -> Tool {
        let mut tool = Tool::default();
        (tool.kind, tool.title) = (self.kind(), mask(self.field("title").as_str().unwrap_or_default()));
        (tool.command, tool.paths) =
            (self.command().as_deref().map(&mask), self.paths().iter().map(|path| mask(path)).collect());
        tool.creates = self.diffs().next().is_some()
            && self.diffs().all(|diff| diff["oldText"].as_str().is_none_or(str::is_empty));
        (tool.content, tool.mcp) = (mask(&self.content()), self.mcp.clone());
        if tool.content.len() > LONGEST_CONTENT {
            let kept = tool.content.floor_char_boundary(LONGEST_CONTENT);
            tool.content.replace_range(
                kept..,
                &format!("\n[{} more bytes are not shown]\n", tool.content.len() - kept),
            );
        }
        tool
    }

    /// What `output`, which is cumulative, adds to what has been shown.
    pub fn fresh_output(&mut self, output: String, is_final: bool) -> String {
        let fresh = match output.strip_prefix(&self.output_shown) {
            Some(fresh) => fresh.to_owned(),
            // Of a long output, an agent keeps a window that slides.
            None if is_final && !self.output_shown.starts_with(&output) => {
                format!("\n[the agent kept only this of the rest]\n{output}")
            }
            None => return String::new(),
        };
        self.output_shown = output;
        fresh
    }
}

/// The text among an update's `content`, or else its raw output.
pub fn output_in(update: &Value) -> String {
    let text: String =
        items(&update["content"]).filter_map(|item| item["content"]["text"].as_str()).collect();
    let raw = [&update["rawOutput"], &update["rawOutput"]["output"], &update["rawOutput"]["error"]]
        .into_iter()
        .find_map(Value::as_str);
    // Claude puts a command's output in a Markdown fence.
    match raw {
        Some(raw) if text.is_empty() || text.starts_with("```console\n") => raw.to_owned(),
        _ => text,
    }
}
