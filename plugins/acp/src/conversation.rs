//! One prompt to an agent, from sending it to its end, with the permission requests in between.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use hotplate_runner::{Update, Verdict, approve};
use hotplate_sdk::prelude::*;
use tokio::time::{Instant, sleep_until, timeout};

use crate::agent::Agent;
use crate::connection::Incoming;
use crate::pool::Pool;
use crate::report::Reporter;

/// How long a permission request that names no path or command waits for its tool call to be announced.
const DETAILS_PATIENCE: Duration = Duration::from_secs(2);
const BETWEEN_WITHDRAWALS: Duration = Duration::from_millis(100);
/// An agent that has not stopped this long after a cancel is ended.
const CANCEL_PATIENCE: Duration = Duration::from_secs(3);

struct Permission {
    id: Value,
    params: Value,
    decide_by: Instant,
}

impl Permission {
    fn call_id(&self) -> String {
        self.params["toolCall"]["toolCallId"].as_str().unwrap_or_default().to_owned()
    }

    /// Never an "always" option, after which the agent would stop asking.
    fn option(&self, kind: &str) -> Option<&Value> {
        Some(&self.params["options"].as_array()?.iter().find(|option| option["kind"] == kind)?["optionId"])
    }
}

pub struct Conversation<'a> {
    context: &'a Context,
    pub agent: &'a mut Agent,
    pub reporter: Reporter,
    /// The request id of the prompt that the agent is working on.
    prompt: Option<u64>,
    /// Put to `tasks` one at a time.
    permissions: VecDeque<Permission>,
    has_rejected: bool,
    /// Verdicts with something to tell the agent, for which the protocol has no place but a further prompt.
    pub remarks: Vec<Verdict>,
}

impl<'a> Conversation<'a> {
    pub fn new(context: &'a Context, agent: &'a mut Agent, reporter: Reporter) -> Self {
        Self {
            context,
            agent,
            reporter,
            prompt: None,
            permissions: VecDeque::new(),
            has_rejected: false,
            remarks: Vec::new(),
        }
    }

    pub async fn prompt(&mut self, text: &str, images: &[String]) -> Result<()> {
        let blocks = self.blocks(text, images).await?;
        self.reporter.send(Update::Request).await?;
        let sent = self
            .agent
            .connection
            .request("session/prompt", json!({ "sessionId": self.agent.session, "prompt": blocks }));
        self.prompt = Some(sent);
        // Not earlier: a session that never got its first prompt, with the history, is not worth going back to.
        self.reporter.save_token().await?;
        let outcome = self.follow(sent).await;
        self.reporter.end_stream().await?;
        let result = outcome?.map_err(|error| self.agent.explain(&error))?;
        self.reporter.take_tokens(&result["usage"]).await?;
        let why = match result["stopReason"].as_str() {
            Some("max_tokens") => "the model reached its limit of tokens",
            Some("max_turn_requests") => "it reached its limit of requests for one turn",
            Some("refusal") => "the model refused to go on",
            // Some agents report a rejected tool so.
            Some("cancelled") if !self.has_rejected => "it cancelled the turn by itself",
            _ => return Ok(()),
        };
        Err(Error::failed(format_args!("{} stopped early: {why}", self.agent.connection.name)))
    }

    async fn blocks(&mut self, text: &str, images: &[String]) -> Result<Vec<Value>> {
        // An agent takes a prompt that starts with a slash for a command of its own, and may drop it unread.
        let lead = if text.trim_start().starts_with('/') { "The request is: " } else { "" };
        let mut blocks = vec![json!({ "type": "text", "text": format!("{lead}{text}") })];
        if !images.is_empty() && !self.agent.takes_images() {
            self.reporter
                .send(Update::Notice(format!(
                    "{} takes no pictures, so it got only the text.",
                    self.agent.connection.name
                )))
                .await?;
            return Ok(blocks);
        }
        for (number, image) in (1..).zip(images) {
            let parts = image.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
            let (media_type, data) = parts
                .ok_or_else(|| Error::failed(format_args!("image {number} is not a base64 data URI")))?;
            blocks.push(json!({ "type": "image", "mimeType": media_type, "data": data }));
        }
        Ok(blocks)
    }

    /// The outer error is the agent's death or silence, and the inner one its answer.
    async fn follow(&mut self, sent: u64) -> Result<Result<Value, Value>> {
        let silence = self.context.state::<Pool>()?.limits.silence;
        let mut asking: Option<BoxFuture<'a, Result<Verdict>>> = None;
        loop {
            if asking.is_none() {
                asking = self.ask_next().await?;
            }
            let details_due =
                self.permissions.front().filter(|_| asking.is_none()).map(|permission| permission.decide_by);
            // A person or a long command may take any time.
            let is_thinking =
                self.permissions.is_empty() && !self.reporter.calls.values().any(|call| call.shown.is_some());
            tokio::select! {
                Some(verdict) = OptionFuture::from(asking.as_mut()) => {
                    asking = None;
                    self.pass_on(verdict?);
                }
                Some(()) = OptionFuture::from(details_due.map(sleep_until)) => {}
                () = tokio::time::sleep(silence), if is_thinking => {
                    return Err(self.agent.connection.failure(format_args!("said nothing for {silence:?} (plugins.acp.silence_timeout)")));
                }
                incoming = self.agent.connection.next() => match incoming? {
                    Incoming::Response { id, outcome } if id == sent => {
                        self.end_prompt();
                        if let Some(asking) = asking {
                            self.withdraw(asking).await?;
                        }
                        return Ok(outcome);
                    }
                    incoming => self.take(incoming).await?,
                },
            }
        }
    }

    async fn take(&mut self, incoming: Incoming) -> Result<()> {
        match incoming {
            Incoming::Request { id, method, params } if method == "session/request_permission" => {
                self.permissions.push_back(Permission {
                    id,
                    params,
                    decide_by: Instant::now() + DETAILS_PATIENCE,
                });
            }
            incoming => {
                if let Incoming::Notification { method, params } = &incoming
                    && method == "session/update"
                {
                    self.reporter.take(&params["update"]).await?;
                }
                self.agent.pass_over(incoming);
            }
        }
        Ok(())
    }

    async fn ask_next(&mut self) -> Result<Option<BoxFuture<'a, Result<Verdict>>>> {
        let Some(permission) = self.permissions.front() else { return Ok(None) };
        let call = self.reporter.calls.entry(permission.call_id()).or_default();
        let requested = call.with(&permission.params["toolCall"]);
        if !requested.is_clear() && Instant::now() < permission.decide_by {
            return Ok(None);
        }
        let tool = requested.describe(|text| self.agent.connection.secrets.mask(text));
        call.shown = Some(tool.clone());
        self.reporter.end_stream().await?;
        Ok(Some(Box::pin(approve(self.context, tool))))
    }

    fn pass_on(&mut self, verdict: Verdict) {
        let Some(permission) = self.permissions.pop_front() else { return };
        let option = permission.option(if verdict.approved { "allow_once" } else { "reject_once" });
        self.agent.connection.choose(&permission.id, option);
        if !verdict.approved || option.is_none() {
            self.has_rejected = true;
            self.reporter.calls.entry(permission.call_id()).or_default().was_rejected = true;
        }
        self.keep_remark(verdict);
    }

    fn keep_remark(&mut self, verdict: Verdict) {
        if verdict.text.is_some() || !verdict.images.is_empty() {
            self.remarks.push(verdict);
        }
    }

    /// An agent that has one tool rejected drops the rest. The verdict is still awaited, since a client
    /// may just have sent a message with it.
    async fn withdraw(&mut self, mut asking: BoxFuture<'a, Result<Verdict>>) -> Result<()> {
        // More than once only if the question itself had not been sent yet.
        loop {
            self.reporter.send(Update::Withdraw).await?;
            if let Ok(verdict) = timeout(BETWEEN_WITHDRAWALS, &mut asking).await {
                self.keep_remark(verdict?);
                return Ok(());
            }
        }
    }

    fn end_prompt(&mut self) {
        self.prompt = None;
        self.reporter.calls.clear();
        self.permissions.drain(..).for_each(|permission| self.agent.connection.choose(&permission.id, None));
    }

    /// Stops what the agent is doing, and says whether it is fit for another turn.
    pub async fn wind_down(mut self) -> bool {
        let Some(sent) = self.prompt else { return true };
        self.agent.connection.notify("session/cancel", json!({ "sessionId": self.agent.session }));
        self.end_prompt();
        let stops = async {
            while let Ok(incoming) = self.agent.connection.next().await {
                match incoming {
                    Incoming::Response { id, .. } if id == sent => return true,
                    incoming => self.agent.pass_over(incoming),
                }
            }
            false
        };
        timeout(CANCEL_PATIENCE, stops).await.unwrap_or(false)
    }
}
