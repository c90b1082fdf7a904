//! The commands that a task's agent has as tools, for one turn. Leave is asked here, whatever the agent has asked.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hotplate_protocol::Command as _;
use hotplate_protocol::host::{CommandInfo, Describe, Description};
use hotplate_protocol::json::as_text;
use hotplate_protocol::media;
use hotplate_protocol::tool_link::{CALL_TOOL, DESCRIBE_TOOL, tool_names};
use hotplate_runner::{McpTool, Tool, ToolKind, Update, Verdict, approve};
use hotplate_sdk::Step;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{AnswerAsk, AskQuestion, RunSubtask};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wildmatch::WildMatch;

use crate::mcp_servers::OURS;
use crate::redact::Secrets;
use crate::result_tool;

/// `tasks` refuses these to an agent anyway.
const ANSWERING: [&str; 3] = [AnswerAsk::NAME, "PressPrimaryButton", "PressSecondaryButton"];
const MOST_CALLS: usize = 64;
/// Whoever approves a call must be shown all of it.
const LONGEST_DATA: usize = 1024 * 1024;
const LONGEST_SHOWN_RESULT: usize = 64 * 1024;

/// What the agent is to be told in a further prompt.
pub enum Remark {
    OnApproval(Verdict),
    /// The outcome of a call that it had stopped waiting for.
    Late(String),
}

pub struct Toolbox {
    /// The turn's.
    context: Context,
    for_agent: Context,
    globs: Vec<String>,
    output_schema: Option<Value>,
    secrets: Secrets,
    /// Ends every call.
    pub turn_ended: CancellationToken,
    /// The agent has stopped waiting for the calls of this prompt.
    prompt_ended: Mutex<CancellationToken>,
    calls: TaskTracker,
    last_number: AtomicU64,
    last_used: Mutex<Instant>,
    remarks: Mutex<Vec<Remark>>,
}

/// At most what a transcript should hold of one tool.
pub fn shortened(mut text: String) -> String {
    let kept = text.floor_char_boundary(LONGEST_SHOWN_RESULT);
    if let missing @ 1.. = text.len() - kept {
        text.replace_range(kept.., &format!("\n[{missing} more bytes are not shown]"));
    }
    text
}

impl Toolbox {
    pub fn new(
        context: &Context,
        task: &str,
        globs: Vec<String>,
        output_schema: Option<Value>,
        secrets: Secrets,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            for_agent: context.for_agent_of(task),
            globs,
            output_schema,
            secrets,
            turn_ended: CancellationToken::new(),
            prompt_ended: Mutex::default(),
            calls: TaskTracker::new(),
            last_number: AtomicU64::new(0),
            last_used: Mutex::new(Instant::now()),
            remarks: Mutex::default(),
        })
    }

    /// Never the host's own commands, with which an agent could make itself a token or a plugin.
    pub async fn offered(&self) -> Result<Vec<CommandInfo>> {
        let globs: Vec<_> = self.globs.iter().map(|glob| WildMatch::new(glob)).collect();
        let all: Description = self.for_agent.call(Describe::NAME, &Describe {}).await?;
        let of_plugins =
            all.commands.into_iter().filter(|command| command.plugin.is_some()).map(|command| command.info);
        let allowed = of_plugins
            .filter(|info| !info.internal && !info.not_for_agents && !ANSWERING.contains(&&*info.name));
        let mut offered: Vec<_> =
            allowed.filter(|info| globs.iter().any(|glob| glob.matches(&info.name))).collect();
        if let Some(schema) = &self.output_schema {
            offered.retain(|info| info.name != result_tool::NAME);
            offered.insert(0, result_tool::describe(schema));
        }
        Ok(offered)
    }

    /// Whether an agent would give one of these tools this name. It replaces some characters.
    pub async fn has_tool(&self, name: &str) -> Result<bool> {
        let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let offered = self.offered().await?;
        let names = tool_names(offered.iter().map(|info| &*info.name));
        let mut names = names.iter().map(String::as_str).chain([CALL_TOOL, DESCRIBE_TOOL]);
        Ok(names.any(|own| plain(own) == plain(name)))
    }

    pub async fn note_unmatched(&self) -> Result<()> {
        let names: HashSet<_> =
            self.offered().await?.into_iter().filter(|info| !info.forbidden).map(|info| info.name).collect();
        for glob in
            self.globs.iter().filter(|glob| !names.iter().any(|name| WildMatch::new(glob).matches(name)))
        {
            let notice = format!("No command that this task may use matches `{glob:.200}` in `tools`.");
            self.context.progress(&Update::Notice(notice)).await?;
        }
        Ok(())
    }

    pub fn was_used_within(&self, span: Duration) -> bool {
        !self.calls.is_empty() || self.last_used.lock().elapsed() < span
    }

    /// Is cancelled once the agent no longer waits for a call that it makes now.
    pub fn new_wait(&self) -> CancellationToken {
        self.prompt_ended.lock().child_token()
    }

    /// A question and a sub-task go on when the agent has stopped waiting: its time-out is not the user's.
    pub async fn call(
        &self,
        name: &str,
        data: Value,
        abandoned: &CancellationToken,
        report: impl Fn(Value),
    ) -> Result<Value> {
        if self.calls.len() >= MOST_CALLS {
            return Err(Error::new(
                ErrorCode::Overloaded,
                format_args!("a turn may have {MOST_CALLS} calls in flight"),
            ));
        }
        let (_counted, number) = (self.calls.token(), self.last_number.fetch_add(1, Ordering::Relaxed));
        let calling = self.approve_and_run(name, &data, number, report);
        let outcome = if [AskQuestion::NAME, RunSubtask::NAME].contains(&name) {
            let outcome = calling.await;
            if abandoned.is_cancelled() {
                let words = outcome.as_ref().map_or_else(|error| format!("It failed: {error}"), as_text);
                self.remarks
                    .lock()
                    .push(Remark::Late(format!("Your call of {name} has ended after all. {words}")));
            }
            outcome
        } else if let Some(outcome) = abandoned.run_until_cancelled(calling).await {
            outcome
        } else {
            self.context.progress(&Update::WithdrawOne(number)).await?;
            Err(Error::new(ErrorCode::Cancelled, "the call was cancelled"))
        };
        *self.last_used.lock() = Instant::now();
        outcome
    }

    async fn approve_and_run(
        &self,
        name: &str,
        data: &Value,
        number: u64,
        report: impl Fn(Value),
    ) -> Result<Value> {
        let Some(info) = self.offered().await?.into_iter().find(|info| info.name == name) else {
            return Err(Error::new(
                ErrorCode::UnknownCommand,
                format_args!("this task has no tool `{name:.200}`"),
            ));
        };
        let mut tool = Tool::default();
        (tool.number, tool.content) = (Some(number), self.secrets.mask(&data.to_string()));
        if tool.content.len() > LONGEST_DATA.min(self.context.frame_limit() / 4) {
            return Err(Error::new(ErrorCode::TooLarge, "the data is too long to be shown for approval"));
        }
        let masked = || serde_json::from_str(&tool.content).unwrap_or_default();
        match name {
            // It changes nothing, so it needs no approval.
            result_tool::NAME if self.output_schema.is_some() => {
                result_tool::call(&self.context, masked()).await
            }
            // These two are stored as they come. A question is an ask in itself.
            AskQuestion::NAME => self.run(name, &masked(), report).await,
            RunSubtask::NAME => {
                let data: Value = masked();
                let RunSubtask { text, mode } = hotplate_protocol::decode(data.to_string().as_bytes())?;
                (tool.kind, tool.title, tool.content) = (ToolKind::Subtask, mode.unwrap_or_default(), text);
                self.ask_leave(tool).await?;
                self.run(name, &data, report).await
            }
            _ => {
                (tool.title, tool.mcp) = (name.to_owned(), Some(McpTool::new(OURS, name)));
                tool.effect = info.effect;
                self.ask_leave(tool.clone()).await?;
                // A reload while that was waiting must not turn an approved query into a purge.
                let is_now_destructive = |now: &CommandInfo| now.name == name && now.is_destructive();
                if !info.is_destructive() && self.offered().await?.iter().any(is_now_destructive) {
                    let problem =
                        format!("`{name}` has become destructive since it was approved; call it again");
                    return Err(Error::new(ErrorCode::Conflict, problem));
                }
                self.context.progress(&Update::McpStarted).await?;
                let outcome = self.run(name, data, report).await;
                let words = match outcome.clone() {
                    Ok(mut result) => {
                        media::replace_in(&mut result, &info.output, &mut |media| media.to_string());
                        as_text(&result)
                    }
                    Err(error) => format!("{}: {error}", error.code()),
                };
                let words = shortened(self.secrets.mask(&words));
                self.context.progress(&Update::McpResponse(words.clone())).await?;
                self.context.progress(&Update::ToolEnded(tool, outcome.is_err().then_some(words))).await?;
                outcome
            }
        }
    }

    async fn ask_leave(&self, tool: Tool) -> Result<()> {
        let mut verdict = approve(&self.context, tool).await?;
        let refusal = (!verdict.approved).then(|| match (verdict.automatic, verdict.text.take()) {
            (true, Some(reason)) => format!("this call was refused, because {reason}"),
            (_, Some(reason)) => format!("the user rejected this call, and said: {reason}"),
            (_, None) => "the user rejected this call".to_owned(),
        });
        if verdict.text.is_some() || !verdict.images.is_empty() {
            self.remarks.lock().push(Remark::OnApproval(verdict));
        }
        refusal.map_or(Ok(()), |refusal| Err(Error::new(ErrorCode::Forbidden, refusal)))
    }

    async fn run(&self, name: &str, data: &Value, report: impl Fn(Value)) -> Result<Value> {
        let mut call = self.for_agent.begin(name, data).await?;
        loop {
            match call.next().await? {
                Step::Progress(progress) => report(progress.parse()?),
                Step::Done(result) => return result.parse(),
                _ => {}
            }
        }
    }

    /// Once the agent has answered its prompt: cancels its calls, and waits for those that go on.
    pub async fn settle(&self) -> Vec<Remark> {
        std::mem::take(&mut *self.prompt_ended.lock()).cancel();
        self.calls.close();
        self.calls.wait().await;
        self.calls.reopen();
        std::mem::take(&mut self.remarks.lock())
    }
}
