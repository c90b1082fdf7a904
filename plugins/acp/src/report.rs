//! From an agent's `session/update`s to a runner's updates, with its secrets masked.

use std::collections::HashMap;

use hotplate_runner::{PlanStep, ToolKind, Update};
use hotplate_sdk::prelude::*;

use crate::mcp_servers::ToolNames;
use crate::meter::Reading;
use crate::redact::Secrets;
use crate::relay::Used;
use crate::toolbox::shortened;
use crate::tools::{ToolCall, blocks_in, output_in};
use crate::usage::{Requests, Totals, add_to};
use crate::wire::{self, ContentBlock, EmbeddedResourceResource, ToolCallStatus, ToolNews};

/// An answer is repeated in one event, so it must stay well inside a frame.
const LONGEST_ANSWER: usize = 1024 * 1024;
const LONGEST_TOOL_ERROR: usize = 2000;

/// What a later turn needs in order to carry on.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Token {
    pub session: String,
    #[serde(flatten)]
    pub totals: Totals,
    /// The mode that the session began in.
    pub first_mode: Option<String>,
    /// The last prompt came with a role or instructions.
    pub was_instructed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Text,
    Reasoning,
    Output,
}

pub struct Reporter {
    context: Context,
    secrets: Secrets,
    pub token: Token,
    pub tool_names: ToolNames,
    /// Those that have not ended.
    pub calls: HashMap<String, ToolCall>,
    /// The latest stream, and its end that may be the start of a secret.
    stream: Option<(Stream, String)>,
    /// The latest unbroken run of text.
    pub answer: String,
    /// The agent's id of the message that is being streamed.
    message_id: Option<wire::MessageId>,
    pub requests: Requests,
    /// The command lines that `tasks` has been told are running.
    pub running: Vec<String>,
    /// The agent has started a command that may outlast the turn.
    pub has_background_work: bool,
}

impl Reporter {
    pub fn new(context: &Context, secrets: Secrets, token: Token, tool_names: ToolNames) -> Self {
        Self {
            context: context.clone(),
            secrets,
            token,
            tool_names,
            calls: HashMap::new(),
            stream: None,
            answer: String::new(),
            message_id: None,
            requests: Requests::default(),
            running: Vec::new(),
            has_background_work: false,
        }
    }

    /// Sends anything but a piece of a stream.
    pub async fn send(&mut self, update: Update) -> Result<()> {
        self.end_stream().await?;
        self.context.progress(&update).await
    }

    pub async fn save_token(&mut self) -> Result<()> {
        self.context.progress(&Update::Resume(json!(self.token))).await
    }

    pub async fn end_stream(&mut self) -> Result<()> {
        match self.stream.take() {
            Some((stream, held)) => self.send_piece(stream, held).await,
            None => Ok(()),
        }
    }

    async fn add_to(&mut self, stream: Stream, piece: &str) -> Result<()> {
        if piece.is_empty() {
            return Ok(());
        }
        if self.stream.as_ref().is_none_or(|(latest, _)| *latest != stream) {
            self.end_stream().await?;
            if stream == Stream::Text {
                self.answer.clear();
            }
        }
        let (_, held) = self.stream.get_or_insert((stream, String::new()));
        let masked = self.secrets.mask_piece(held, piece);
        self.send_piece(stream, masked).await
    }

    async fn send_piece(&mut self, stream: Stream, piece: String) -> Result<()> {
        if stream == Stream::Text && self.answer.len() < LONGEST_ANSWER {
            self.answer.push_str(&piece);
            if self.answer.len() >= LONGEST_ANSWER {
                self.answer.truncate(self.answer.floor_char_boundary(LONGEST_ANSWER));
                self.answer.push_str("\n[the rest is in the transcript]");
            }
        }
        let update = match stream {
            _ if piece.is_empty() => return Ok(()),
            Stream::Text => Update::Text(piece),
            Stream::Reasoning => Update::Reasoning(piece),
            Stream::Output => Update::Output(piece),
        };
        self.context.progress(&update).await
    }

    pub async fn take(&mut self, update: &wire::Update) -> Result<()> {
        use wire::Update::{AgentMessageChunk, AgentThoughtChunk, Plan, ToolCall, ToolProgress, Usage};
        if matches!(update, AgentMessageChunk(_) | AgentThoughtChunk(_) | ToolCall(_)) {
            self.note_work_of_model().await?;
        }
        match update {
            AgentMessageChunk(chunk) => self.take_chunk(Stream::Text, chunk).await,
            AgentThoughtChunk(chunk) => self.take_chunk(Stream::Reasoning, chunk).await,
            ToolCall(news) => self.take_tool(news, true).await,
            ToolProgress(news) => self.take_tool(news, false).await,
            Usage { used, cost } => self.take_cost(*used, cost.as_ref()).await,
            Plan { entries } => self.take_plan(entries.clone()).await,
            _ => Ok(()),
        }
    }

    /// Without a meter, this is the agent's only sign of a further request.
    pub async fn note_work_of_model(&mut self) -> Result<()> {
        self.requests.has_answer = true;
        if std::mem::take(&mut self.requests.is_between)
            && !self.requests.is_metered
            && self.requests.add_further()
        {
            self.send(Update::Request).await?;
        }
        Ok(())
    }

    async fn take_chunk(&mut self, stream: Stream, chunk: &wire::ContentChunk) -> Result<()> {
        if let Some(id) = &chunk.message_id
            && self.message_id.replace(id.clone()).as_ref() != Some(id)
            && self.stream.is_some()
        {
            self.send(Update::EndOfMessage).await?;
        }
        self.take_content(stream, &chunk.content).await
    }

    /// An agent may announce a command before it asks for it, so while it is asking only those that were approved count.
    pub async fn note_running(&mut self, is_asking: bool) -> Result<()> {
        let is_running = |call: &&ToolCall| {
            call.kind() == ToolKind::Execute
                && !call.was_rejected
                && (call.was_approved || !(is_asking || call.is_pending()))
        };
        let lines = self.calls.values().filter(is_running).filter_map(ToolCall::command);
        let mut lines: Vec<_> =
            lines.map(|line| format!("{:.LONGEST_TOOL_ERROR$}", self.secrets.mask(&line))).collect();
        lines.sort();
        if lines != self.running {
            self.running.clone_from(&lines);
            self.context.progress(&Update::Running(lines)).await?;
        }
        Ok(())
    }

    async fn take_plan(&mut self, steps: Vec<PlanStep>) -> Result<()> {
        let masked = |step: PlanStep| PlanStep {
            content: self.secrets.mask(&step.content),
            status: self.secrets.mask(&step.status),
        };
        self.send(Update::Plan(steps.into_iter().map(masked).collect())).await
    }

    async fn take_content(&mut self, stream: Stream, block: &ContentBlock) -> Result<()> {
        match block {
            ContentBlock::Text(block) => self.add_to(stream, &block.text).await,
            ContentBlock::ResourceLink(link) => self.add_to(stream, &link.uri).await,
            ContentBlock::Resource(block)
                if let EmbeddedResourceResource::TextResourceContents(resource) = &block.resource =>
            {
                self.add_to(stream, &resource.text).await
            }
            ContentBlock::Image(image) if image.data.len() > self.context.frame_limit() / 2 => {
                self.send(Update::Notice("A picture was too large to pass on (limits.frame).".to_owned()))
                    .await
            }
            ContentBlock::Image(image) => {
                self.send(Update::Image(format!("data:{};base64,{}", image.mime_type, image.data))).await
            }
            _ => Ok(()),
        }
    }

    async fn take_tool(&mut self, news: &ToolNews, is_announcement: bool) -> Result<()> {
        let (id, update) = (&*news.call.tool_call_id.0, &news.call.fields);
        let mut call = self.calls.remove(id).unwrap_or_default();
        call.learn(news);
        call.recognise(&self.tool_names);
        // Codex sends a command's output in pieces, and in no standard field.
        let piece =
            news.call.meta.as_ref().and_then(|meta| meta.get("terminal_output_delta")?["data"].as_str());
        let output = piece.map_or_else(|| output_in(update), Into::into);
        let has_failed = update.status == Some(ToolCallStatus::Failed);
        let has_completed = update.status == Some(ToolCallStatus::Completed);
        let has_ended = has_failed || has_completed;
        self.requests.is_between = has_ended && self.calls.is_empty();
        self.has_background_work |= has_completed && call.is_in_background();
        if call.name_if_ours().is_some() {
            self.calls.extend((!has_ended).then(|| (id.to_owned(), call)));
            return self.end_stream().await;
        }
        if let Some(plan) = call.plan().filter(|_| has_completed) {
            return self.take_plan(plan).await;
        }
        let is_printing =
            call.kind() == ToolKind::Execute && !output.is_empty() && !call.was_rejected && !is_announcement;
        // Agents say "in progress" before they ask, so only output or an end shows that one is not going to.
        if (has_ended || is_printing) && call.shown.is_none() {
            let tool = call.describe(|text| self.secrets.mask(text));
            self.send(Update::ToolUnasked(call.shown.insert(tool).clone())).await?;
        }
        if is_printing {
            let fresh =
                if piece.is_some() { output.clone() } else { call.fresh_output(output.clone(), has_ended) };
            self.add_to(Stream::Output, &fresh).await?;
        }
        let blocks = blocks_in(update.content.as_deref().unwrap_or_default());
        for image in blocks.filter(|block| has_ended && matches!(block, ContentBlock::Image(_))) {
            self.take_content(Stream::Text, image).await?;
        }
        if !has_ended {
            self.calls.insert(id.to_owned(), call);
        } else if let Some(tool) = call.shown.filter(|_| !call.was_rejected) {
            if tool.mcp.is_some() {
                self.send(Update::McpResponse(shortened(self.secrets.mask(&output)))).await?;
            }
            let error = has_failed.then(|| format!("{:.LONGEST_TOOL_ERROR$}", self.secrets.mask(&output)));
            self.send(Update::ToolEnded(tool, error)).await?;
        }
        Ok(())
    }

    async fn take_cost(&mut self, used: Option<u64>, cost: Option<&wire::Cost>) -> Result<()> {
        let usage = self.token.totals.take_update(used, cost);
        self.requests.has_cost |= cost.is_some();
        self.save_token().await?;
        self.context.progress(&Update::Usage(usage)).await
    }

    pub async fn note_retry(&mut self, failure: &str) -> Result<()> {
        self.send(Update::Retrying(format!("{:.LONGEST_TOOL_ERROR$}", self.secrets.mask(failure)))).await
    }

    pub async fn take_relayed(&mut self, used: Used, sees_all: bool) -> Result<()> {
        let usage = self.token.totals.take_relayed(used, sees_all);
        add_to(&mut self.requests.relayed_tokens, &usage);
        self.requests.relayed_with_usage += 1;
        self.requests.has_cost |= used.cost.is_some();
        self.requests.is_owed_reading &= used.cost.is_none();
        self.save_token().await?;
        self.context.progress(&Update::Usage(usage)).await
    }

    pub async fn take_reading(&mut self, reading: &Reading) -> Result<()> {
        if let Some(failure) = &reading.failure {
            self.requests.is_retrying = true;
            self.note_retry(failure).await?;
        }
        if self.requests.are_all_counted_by_relay() {
            self.requests.is_owed_reading &= !self.token.totals.is_level_with(reading);
        }
        if let Some(usage) = self.token.totals.take_reading(reading) {
            self.requests.is_owed_reading = false;
            self.save_token().await?;
            self.context.progress(&Update::Usage(usage)).await?;
        }
        Ok(())
    }

    /// Takes the `usage` of a prompt's result, which from some agents `is_of_last_request` only.
    pub async fn take_tokens(
        &mut self,
        counts: Option<&wire::Usage>,
        is_of_last_request: bool,
    ) -> Result<()> {
        let requests = &self.requests;
        let mut usage = self.token.totals.take_result(counts, requests.relayed_tokens);
        let lacks_tokens = usage.tokens_in == 0 || (is_of_last_request && requests.are_several());
        usage.partial = !requests.has_cost || (lacks_tokens && !requests.are_all_counted_by_relay());
        self.save_token().await?;
        self.send(Update::Usage(usage)).await
    }
}
