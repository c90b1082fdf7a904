//! The part of a task's life that only an agent brings: model requests, tools and approvals.

use hotplate_protocol::task::{MessageKind, NOTICE, TaskStatus};
use hotplate_runner::{Tool, Usage, Verdict};
use hotplate_sdk::prelude::*;

use super::{Life, Request};
use crate::approval::{Target, ask_for, roo_name};
use crate::events;

impl Life {
    pub fn notice(&mut self, text: &str) {
        self.transcript.add(MessageKind::say("text"), &format!("{NOTICE}{text}"), &[]);
    }

    pub fn switch_mode(&mut self, slug: &str) {
        self.record.configuration.insert("mode".to_owned(), slug.into());
        self.transcript.event(events::MODE_SWITCHED, json!([self.record.id, slug]));
    }

    pub(super) fn open_request(&mut self) {
        let message = self.transcript.add(MessageKind::say("api_req_started"), "{}", &[]);
        self.request = Some(Request { message, used: Usage::default() });
    }

    pub(super) fn count_usage(&mut self, usage: &Usage) {
        let total = &mut self.record.token_usage;
        total.total_tokens_in = total.total_tokens_in.saturating_add(usage.tokens_in);
        total.total_tokens_out = total.total_tokens_out.saturating_add(usage.tokens_out);
        // JSON has no infinity, so a record with one could not be read back.
        total.total_cost = (total.total_cost + usage.cost).clamp(0.0, f64::MAX);
        total.context_tokens = usage.context_tokens.unwrap_or(total.context_tokens);
        if let Some(Request { message, used }) = &mut self.request {
            used.tokens_in = used.tokens_in.saturating_add(usage.tokens_in);
            used.tokens_out = used.tokens_out.saturating_add(usage.tokens_out);
            used.cost += usage.cost;
            message.text =
                json!({ "tokensIn": used.tokens_in, "tokensOut": used.tokens_out, "cost": used.cost })
                    .to_string();
            self.transcript.revise(message.clone());
        }
        self.usage_changed();
    }

    fn usage_changed(&mut self) {
        let record = &self.record;
        self.transcript
            .event(events::USAGE_UPDATED, json!([record.id, record.token_usage, record.tool_usage]));
    }

    /// Clients take the last report before a turn's end as final, so an agent's turn always has one.
    pub(super) fn close_request(&mut self) {
        if self.request.take().is_some() {
            self.usage_changed();
        }
    }

    fn count_attempt(&mut self, tool: &Tool) {
        self.record.tool_usage.entry(roo_name(tool).to_owned()).or_default().attempts += 1;
    }

    /// Shows a tool that needs no answer.
    pub fn show_tool(&mut self, tool: &Tool, targets: &[Target]) {
        let (kind, text) = ask_for(tool, targets);
        self.transcript.add_answered(kind, &text);
        self.count_attempt(tool);
        self.usage_changed();
    }

    pub fn refuse_tool(&mut self, tool: &Tool, targets: &[Target], reason: &str) {
        self.show_tool(tool, targets);
        self.notice(&format!("Refused: {reason}."));
        self.fail_tool(tool, reason);
    }

    pub(super) fn fail_tool(&mut self, tool: &Tool, error: &str) {
        self.transcript.close();
        self.record.tool_usage.entry(roo_name(tool).to_owned()).or_default().failures += 1;
        self.transcript.event(events::TOOL_FAILED, json!([self.record.id, roo_name(tool), error]));
        self.usage_changed();
    }

    pub fn ask_leave(&mut self, tool: &Tool, targets: &[Target]) {
        let (kind, text) = ask_for(tool, targets);
        self.record.pending_ask = Some(self.transcript.add(kind, &text, &[]).ts);
        self.count_attempt(tool);
        self.signal(&[events::INTERACTIVE]);
        self.set_status(TaskStatus::Waiting);
    }

    pub fn withdraw_ask(&mut self) {
        if self.record.pending_ask.take().is_some() {
            self.signal(&[events::ACTIVE]);
            self.set_status(TaskStatus::Running);
            self.verdict = Some(Verdict::default());
        }
    }

    /// With no `ts`, it answers whichever ask is waiting.
    pub fn answer(
        &mut self,
        ts: Option<u64>,
        approve: bool,
        text: Option<String>,
        images: Vec<String>,
    ) -> Result<()> {
        let problem = match self.record.pending_ask {
            None => {
                "the task is not waiting for an answer; the ask may have been answered already".to_owned()
            }
            Some(pending) if ts.is_some_and(|ts| ts != pending) => {
                format!("that ask is no longer waiting; the one that is has ts {pending}")
            }
            Some(_) => {
                self.record.pending_ask = None;
                self.signal(&[events::ACTIVE, events::ASK_RESPONDED]);
                let text = text.filter(|text| !text.trim().is_empty());
                if text.is_some() || !images.is_empty() {
                    self.transcript.add(
                        MessageKind::say("user_feedback"),
                        text.as_deref().unwrap_or_default(),
                        &images,
                    );
                }
                self.set_status(TaskStatus::Running);
                let verdict = self.verdict.insert(Verdict::default());
                (verdict.approved, verdict.text, verdict.images) = (approve, text, images);
                return Ok(());
            }
        };
        Err(Error::new(ErrorCode::Conflict, problem))
    }
}
