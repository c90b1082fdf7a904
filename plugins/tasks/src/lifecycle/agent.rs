//! The part of a task's life that only an agent brings: model requests, tools and approvals.

use hotplate_approval::Target;
use hotplate_runner::{Tool, Usage, Verdict};
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{AskOutcome, AskQuestion, MessageKind, NOTICE, PlanStep, TaskStatus};

use super::{Lifecycle, Request};
use crate::events;
use crate::lifecycle::tool_wording::{ask_for, roo_name};

/// The plan is part of the record, which is written often.
const MOST_STEPS: usize = 100;
const LONGEST_STEP: usize = 500;
const MOST_NEWS: usize = 8;
const LONGEST_NEWS: usize = 4000;

impl Lifecycle {
    pub fn notice(&mut self, text: &str) {
        self.transcript.add(MessageKind::say("text"), &format!("{NOTICE}{text}"), &[]);
    }

    /// A notice that its agent gets too, at its next turn.
    pub fn tell(&mut self, text: &str) {
        let text = format!("{text:.LONGEST_NEWS$}");
        self.notice(&text);
        self.record.news.drain(..self.record.news.len().saturating_sub(MOST_NEWS - 1));
        self.record.news.push(text);
    }

    pub fn switch_mode(&mut self, slug: &str) {
        self.record.configuration.insert("mode".to_owned(), slug.into());
        self.transcript.event(events::MODE_SWITCHED, json!([self.record.id, slug]));
    }

    pub(super) fn open_request(&mut self) {
        let message = self.transcript.add(MessageKind::say("api_req_started"), "{}", &[]);
        self.request = Some(Request { message, used: Usage::default() });
        self.record.token_usage.requests += 1;
        self.record.is_owed_usage = true;
    }

    pub(super) fn count_usage(&mut self, usage: &Usage) {
        let total = &mut self.record.token_usage;
        total.total_tokens_in = total.total_tokens_in.saturating_add(usage.tokens_in);
        total.total_tokens_out = total.total_tokens_out.saturating_add(usage.tokens_out);
        let dollars = if usage.currency.is_none() { usage.cost } else { 0.0 };
        let cost = match &usage.currency {
            Some(code) => total.other_costs.entry(format!("{code:.3}")).or_default(),
            None => &mut total.total_cost,
        };
        // JSON has no infinity, so a record with one could not be read back.
        *cost = (*cost + usage.cost).clamp(0.0, f64::MAX);
        total.partial |= usage.partial;
        self.record.is_owed_usage &= usage.tokens_in == 0 && usage.tokens_out == 0 && usage.cost <= 0.0;
        total.context_tokens = usage.context_tokens.unwrap_or(total.context_tokens);
        if let Some(Request { message, used }) = &mut self.request {
            used.tokens_in = used.tokens_in.saturating_add(usage.tokens_in);
            used.tokens_out = used.tokens_out.saturating_add(usage.tokens_out);
            used.cost += dollars;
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
            self.record.give_up_on_usage();
            self.usage_changed();
        }
    }

    fn count_attempt(&mut self, tool: &str) {
        self.record.tool_usage.entry(tool.to_owned()).or_default().attempts += 1;
    }

    /// Shows a tool that needs no answer. It has no outcome if the agent did not ask.
    pub fn show_tool(&mut self, tool: &Tool, targets: &[Target], outcome: Option<AskOutcome>) {
        let (kind, text) = ask_for(tool, targets);
        self.transcript.add_answered(kind, &text, outcome);
        self.count_attempt(roo_name(tool));
        self.usage_changed();
    }

    pub fn refuse_tool(&mut self, tool: &Tool, targets: &[Target], reason: &str) {
        self.show_tool(tool, targets, Some(AskOutcome::Rejected));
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
        self.count_attempt(roo_name(tool));
        self.wait_for_client(kind, &text);
    }

    pub fn ask_question(&mut self, AskQuestion { question, suggestions }: &AskQuestion) {
        let suggest: Vec<_> = suggestions.iter().map(|answer| json!({ "answer": answer })).collect();
        let text = json!({ "question": question, "suggest": suggest }).to_string();
        self.count_attempt("ask_followup_question");
        self.wait_for_client(MessageKind::ask("followup"), &text);
    }

    pub fn ask_about_host(&mut self, host: &str) {
        self.wait_for_client(MessageKind::ask("tool"), &hotplate_standard::asks::for_host(host));
        self.ask_about_host = self.record.pending_ask;
    }

    pub fn is_asking_about_host(&self) -> bool {
        self.ask_about_host.is_some() && self.ask_about_host == self.record.pending_ask
    }

    pub(super) fn set_plan(&mut self, mut steps: Vec<PlanStep>) {
        steps.truncate(MOST_STEPS);
        for PlanStep { content, status } in &mut steps {
            content.truncate(content.floor_char_boundary(LONGEST_STEP));
            if !["in_progress", "completed"].contains(&&**status) {
                "pending".clone_into(status);
            }
        }
        if steps != self.record.plan {
            let todo = |(id, step): (u32, &PlanStep)| json!({ "id": id.to_string(), "content": step.content, "status": step.status });
            let text =
                json!({ "tool": "updateTodoList", "todos": Vec::from_iter((1..).zip(&steps).map(todo)) });
            self.transcript.add_answered(MessageKind::ask("tool"), &text.to_string(), None);
            self.record.plan = steps;
        }
    }

    pub(super) fn wait_for_client(&mut self, kind: MessageKind, text: &str) {
        self.record.pending_ask = Some(self.transcript.add_waiting(kind, text));
        self.signal(&[events::INTERACTIVE]);
        self.set_status(TaskStatus::Waiting);
    }

    pub fn withdraw_ask(&mut self) {
        if self.record.pending_ask.take().is_some() {
            self.is_asking_about_cap = false;
            self.transcript.settle(AskOutcome::Withdrawn);
            self.signal(&[events::ACTIVE]);
            self.set_status(TaskStatus::Running);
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
                (self.record.pending_ask, self.is_asking_about_cap) = (None, false);
                let text = text.filter(|text| !text.trim().is_empty());
                self.transcript.settle(match approve {
                    _ if self.transcript.waits_for_words() && (approve || text.is_some()) => {
                        AskOutcome::Answered
                    }
                    true => AskOutcome::Approved,
                    false => AskOutcome::Rejected,
                });
                self.signal(&[events::ACTIVE, events::ASK_RESPONDED]);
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
