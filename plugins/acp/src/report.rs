//! From an agent's `session/update`s to a runner's updates, with its secrets masked.

use std::collections::HashMap;

use hotplate_runner::{ToolKind, Update, Usage};
use hotplate_sdk::prelude::*;

use crate::redact::Secrets;
use crate::tools::{ToolCall, output_in};

/// An answer is repeated in one event, so it must stay well inside a frame.
const LONGEST_ANSWER: usize = 1024 * 1024;
const LONGEST_TOOL_ERROR: usize = 2000;

/// What a later turn needs in order to carry on.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Token {
    pub session: String,
    /// The session's cost so far, which agents report as a running total.
    pub cost: f64,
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
    /// Those that have not ended.
    pub calls: HashMap<String, ToolCall>,
    /// The latest stream, and its end that may be the start of a secret.
    stream: Option<(Stream, String)>,
    /// The latest unbroken run of text.
    pub answer: String,
}

impl Reporter {
    pub fn new(context: &Context, secrets: Secrets, token: Token) -> Self {
        Self {
            context: context.clone(),
            secrets,
            token,
            calls: HashMap::new(),
            stream: None,
            answer: String::new(),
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

    pub async fn take(&mut self, update: &Value) -> Result<()> {
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => self.take_content(Stream::Text, &update["content"]).await,
            "agent_thought_chunk" => self.take_content(Stream::Reasoning, &update["content"]).await,
            "tool_call" | "tool_call_update" => self.take_tool(update).await,
            "usage_update" => self.take_cost(update).await,
            _ => Ok(()),
        }
    }

    async fn take_content(&mut self, stream: Stream, block: &Value) -> Result<()> {
        let field = |key: &str| block[key].as_str().unwrap_or_default();
        match field("type") {
            "text" => self.add_to(stream, field("text")).await,
            "resource_link" => self.add_to(stream, field("uri")).await,
            "resource" => self.add_to(stream, block["resource"]["text"].as_str().unwrap_or_default()).await,
            "image" if field("data").len() > self.context.frame_limit() / 2 => {
                self.send(Update::Notice("A picture was too large to pass on (limits.frame).".to_owned()))
                    .await
            }
            "image" => {
                self.send(Update::Image(format!("data:{};base64,{}", field("mimeType"), field("data")))).await
            }
            _ => Ok(()),
        }
    }

    async fn take_tool(&mut self, update: &Value) -> Result<()> {
        let id = update["toolCallId"].as_str().unwrap_or_default();
        let mut call = self.calls.remove(id).unwrap_or_default();
        call.learn(update);
        let (has_failed, output) = (update["status"] == "failed", output_in(update));
        let has_ended = has_failed || update["status"] == "completed";
        let is_printing = call.kind() == ToolKind::Execute
            && !output.is_empty()
            && !call.was_rejected
            && update["sessionUpdate"] != "tool_call";
        // Agents say "in progress" before they ask, so only output or an end shows that one is not going to.
        if (has_ended || is_printing) && call.shown.is_none() {
            let tool = call.describe(|text| self.secrets.mask(text));
            self.send(Update::ToolUnasked(call.shown.insert(tool).clone())).await?;
        }
        if is_printing {
            self.add_to(Stream::Output, &call.fresh_output(output.clone(), has_ended)).await?;
        }
        for item in update["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|item| has_ended && item["content"]["type"] == "image")
        {
            self.take_content(Stream::Text, &item["content"]).await?;
        }
        if !has_ended {
            self.calls.insert(id.to_owned(), call);
        } else if let Some(tool) = call.shown.filter(|_| !call.was_rejected) {
            let error = has_failed.then(|| format!("{:.LONGEST_TOOL_ERROR$}", self.secrets.mask(&output)));
            self.send(Update::ToolEnded(tool, error)).await?;
        }
        Ok(())
    }

    async fn take_cost(&mut self, update: &Value) -> Result<()> {
        let mut usage = Usage::default();
        usage.context_tokens = update["used"].as_u64().filter(|&used| used > 0);
        if let Some(total) = update["cost"]["amount"].as_f64() {
            // An agent that has been restarted may count from zero again.
            usage.cost = if total >= self.token.cost { total - self.token.cost } else { total };
            self.token.cost = total;
            self.save_token().await?;
        }
        self.context.progress(&Update::Usage(usage)).await
    }

    /// Takes the `usage` of a prompt's result.
    pub async fn take_tokens(&mut self, counts: &Value) -> Result<()> {
        let sum =
            |keys: &[&str]| keys.iter().filter_map(|key| counts[key].as_u64()).fold(0, u64::saturating_add);
        let mut usage = Usage::default();
        (usage.tokens_in, usage.tokens_out) = (
            sum(&["inputTokens", "cachedReadTokens", "cachedWriteTokens"]),
            sum(&["outputTokens", "thoughtTokens"]),
        );
        self.send(Update::Usage(usage)).await
    }
}
