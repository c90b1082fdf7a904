//! What is known of an agent's tool calls. It comes in pieces, and in no fixed order: a permission
//! request may precede the announcement of its call, and may say less than that does.

use std::time::Duration;

use hotplate_runner::{McpTool, PlanStep, Tool, ToolKind};
use hotplate_sdk::prelude::*;

use crate::mcp_servers::{OURS, ToolNames};
use crate::wire::{
    self, ContentBlock, Diff, ToolCallContent, ToolCallStatus, ToolCallUpdateFields, ToolNews,
};

/// Keeps an ask well inside a frame.
const LONGEST_CONTENT: usize = 1024 * 1024;
/// Past this a diff is still right, but may be longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(300);

/// The latest of each field that said anything.
#[derive(Clone, Default)]
struct Known {
    kind: Option<wire::ToolKind>,
    status: Option<ToolCallStatus>,
    name: Option<String>,
    title: Option<String>,
    /// Every one that has been named.
    paths: Vec<String>,
    content: Vec<ToolCallContent>,
    /// The first text from before it ended, which its output replaces.
    note: Option<String>,
    /// These two are each agent's own.
    input: Value,
    meta: Value,
}

/// A permission request repeats only part of an object.
fn add_to(known: &mut Value, news: Value) {
    match (known, news) {
        (Value::Object(known), Value::Object(more)) => known.extend(more),
        (_, news) if [json!(null), json!(""), json!([]), json!({})].contains(&news) => {}
        (known, news) => *known = news,
    }
}

#[derive(Default)]
pub struct ToolCall {
    known: Known,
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
        self.known.status == Some(ToolCallStatus::Pending)
    }

    pub fn learn(&mut self, news: &ToolNews) {
        let known = &mut self.known;
        let ToolCallUpdateFields { kind, status, title, content, raw_input, .. } = news.call.fields.clone();
        known.kind = kind.or(known.kind);
        known.status = status.or(known.status);
        known.name = news.name.clone().filter(|name| !name.is_empty()).or(known.name.take());
        known.title = title.filter(|title| !title.is_empty()).or(known.title.take());
        content.filter(|all| !all.is_empty()).into_iter().for_each(|all| known.content = all);
        if known.note.is_none()
            && !matches!(known.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed))
        {
            known.note = texts_in(&known.content).next().map(Into::into);
        }
        add_to(&mut known.input, raw_input.unwrap_or_default());
        add_to(&mut known.meta, news.call.meta.clone().into());
        for path in &news.paths {
            if !known.paths.contains(path) {
                known.paths.push(path.clone());
            }
        }
    }

    /// Other kinds of tool have titles that the model chooses.
    pub fn recognise(&mut self, names: &ToolNames) {
        if self.is_impostor || self.kind_as_told() != wire::ToolKind::Other {
            self.mcp = None;
        } else if self.is_codexs_mcp_call() {
            let names = self.known.input["server"].as_str().zip(self.known.input["tool"].as_str());
            self.mcp = names.map(|(server, name)| McpTool::new(server, name));
        } else if self.mcp.is_none() {
            let Known { name, title, meta, .. } = &self.known;
            self.mcp = names.tool_of(name.as_deref(), title.as_deref(), meta);
        }
    }

    /// Its name, if it is one of its task's own tools, which is approved and shown when the call itself comes.
    pub fn name_if_ours(&self) -> Option<&str> {
        self.mcp.as_ref().filter(|tool| tool.server == OURS).map(|tool| &*tool.name)
    }

    /// opencode has a tool for its plan, and does not send the protocol's update.
    pub fn plan(&self) -> Option<Vec<PlanStep>> {
        let todos =
            self.known.input.get("todos").filter(|_| self.mcp.is_none() && self.kind() == ToolKind::Other);
        wire::read(todos?)
    }

    /// What a permission request says of this call. It is the more exact where it says anything.
    pub fn with(&self, request: &ToolNews) -> Self {
        let mut call = Self { known: self.known.clone(), is_impostor: self.is_impostor, ..Self::default() };
        call.learn(request);
        call
    }

    /// Codex gives it a shell command's kind, and puts its arguments inside the input.
    fn is_codexs_mcp_call(&self) -> bool {
        self.known.meta["is_mcp_tool_call"] == true
    }

    fn kind_as_told(&self) -> wire::ToolKind {
        self.known.kind.filter(|_| !self.is_codexs_mcp_call()).unwrap_or_default()
    }

    pub fn kind(&self) -> ToolKind {
        match self.kind_as_told() {
            wire::ToolKind::Read => ToolKind::Read,
            wire::ToolKind::Search => ToolKind::Search,
            wire::ToolKind::Edit | wire::ToolKind::Delete | wire::ToolKind::Move => ToolKind::Edit,
            wire::ToolKind::Execute => ToolKind::Execute,
            _ => ToolKind::Other,
        }
    }

    /// Whether enough is known to decide on it.
    pub fn is_clear(&self) -> bool {
        match self.kind() {
            ToolKind::Read | ToolKind::Edit => !self.paths().is_empty(),
            ToolKind::Execute => self.command().is_some(),
            _ if self.mcp.is_some() => !self.known.input.is_null() || self.is_geminis_mcp_call(),
            _ => self.known.kind.is_some(),
        }
    }

    fn diffs(&self) -> impl Iterator<Item = &Diff> {
        self.known
            .content
            .iter()
            .filter_map(|item| if let ToolCallContent::Diff(diff) = item { Some(diff) } else { None })
    }

    /// What Gemini says of a call, in place of its input.
    fn note(&self) -> Option<&str> {
        self.known.note.as_deref().filter(|_| self.known.input.is_null())
    }

    fn paths(&self) -> Vec<String> {
        if self.kind() == ToolKind::Execute {
            return ["workdir", "cwd"]
                .iter()
                .find_map(|key| self.known.input[key].as_str())
                .or(self.geminis_directory())
                .map(Into::into)
                .into_iter()
                .collect();
        }
        let mut paths = self.known.paths.clone();
        if paths.is_empty() {
            paths.extend(
                ["filePath", "file_path", "path"]
                    .iter()
                    .find_map(|key| self.known.input[key].as_str())
                    .map(Into::into),
            );
        }
        paths
    }

    /// Gemini sends no input. Its title is the exact command line, and a note says where that runs.
    fn geminis_directory(&self) -> Option<&str> {
        let note = self.note()?;
        let rest = note.strip_prefix("[current working directory ").or_else(|| note.strip_prefix("[in "))?;
        rest.split_once("] (").map(|(directory, _)| directory).or_else(|| Some(rest.rsplit_once(']')?.0))
    }

    /// Its arguments are only in its title and its note.
    fn is_geminis_mcp_call(&self) -> bool {
        self.known.meta["gemini-cli"]["mcp"].is_object()
    }

    /// Whether the agent is to go on while the command runs.
    pub fn is_in_background(&self) -> bool {
        ["run_in_background", "is_background"].iter().any(|key| self.known.input[key] == true)
            || self.note().is_some_and(|note| note.contains("[background]"))
    }

    pub fn command(&self) -> Option<String> {
        if self.geminis_directory().is_some() {
            return self.known.title.clone();
        }
        let command = &self.known.input["command"];
        let Some(words) = command.as_array() else { return command.as_str().map(Into::into) };
        match words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?[..] {
            ["sh" | "bash" | "zsh" | "/bin/sh" | "/bin/bash" | "/bin/zsh", "-c" | "-lc", script] => {
                Some(script.to_owned())
            }
            ref words => shlex::try_join(words.iter().copied()).ok(),
        }
    }

    fn content(&self) -> String {
        let unified = |diff: &Diff| {
            let path = diff.path.to_string_lossy();
            similar::TextDiff::configure()
                .timeout(DIFF_TIMEOUT)
                .diff_lines(diff.old_text.as_deref().unwrap_or_default(), &diff.new_text)
                .unified_diff()
                .header(&path, &path)
                .to_string()
        };
        match (self.diffs().next(), &self.known.input) {
            (Some(_), _) => self.diffs().map(unified).collect(),
            (None, input) if self.is_codexs_mcp_call() => match &input["arguments"] {
                Value::Null => "{}".to_owned(),
                arguments => arguments.to_string(),
            },
            (None, Value::Null) if self.is_geminis_mcp_call() => {
                json!({ "summary": self.known.title, "note": self.note() }).to_string()
            }
            (None, Value::Null) if self.mcp.is_some() => "{}".to_owned(),
            (None, Value::Null) => String::new(),
            (None, input) => input["diff"].as_str().map_or_else(|| input.to_string(), Into::into),
        }
    }

    /// `mask` is applied to every text, before any is shortened.
    pub fn describe(&self, mask: impl Fn(&str) -> String) -> Tool {
        let mut tool = Tool::default();
        (tool.kind, tool.title) = (self.kind(), mask(self.known.title.as_deref().unwrap_or_default()));
        (tool.command, tool.paths) =
            (self.command().as_deref().map(&mask), self.paths().iter().map(|path| mask(path)).collect());
        tool.creates = self.diffs().next().is_some()
            && self.diffs().all(|diff| diff.old_text.as_deref().is_none_or(str::is_empty));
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

pub fn blocks_in(content: &[ToolCallContent]) -> impl Iterator<Item = &ContentBlock> {
    content
        .iter()
        .filter_map(|item| if let ToolCallContent::Content(item) = item { Some(&item.content) } else { None })
}

fn texts_in(content: &[ToolCallContent]) -> impl Iterator<Item = &str> {
    blocks_in(content)
        .filter_map(|block| if let ContentBlock::Text(block) = block { Some(&*block.text) } else { None })
}

/// The text among an update's `content`, or else its raw output.
pub fn output_in(update: &ToolCallUpdateFields) -> String {
    let text: String = texts_in(update.content.as_deref().unwrap_or_default()).collect();
    let mut places = update
        .raw_output
        .iter()
        .flat_map(|raw| [raw, &raw["output"], &raw["error"], &raw["error"]["message"]]);
    let raw = places.find_map(Value::as_str);
    // Codex passes on an MCP tool's result as it is.
    let of_server = update.raw_output.iter().flat_map(|raw| wire::items(&raw["result"]["content"]));
    // Claude puts a command's output in a Markdown fence.
    match raw {
        Some(raw) if text.is_empty() || text.starts_with("```console\n") => raw.to_owned(),
        None if text.is_empty() => of_server.filter_map(|block| block["text"].as_str()).collect(),
        _ => text,
    }
}
