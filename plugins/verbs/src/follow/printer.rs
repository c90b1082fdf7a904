//! Writing a task's progress to standard output, each part once however often it is offered.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use hotplate_client::Event;
use hotplate_standard::task::{MESSAGE, Message, MessageAction, MessageEvent, MessageKind, NOTICE, Task};
use hotplate_subcommand::output;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, Stdout};

use super::wording::{checklist_line, plan_in, settled};
use crate::args::OutputFormat;

/// The newest message that has been seen.
struct Seen {
    ts: u64,
    length: usize,
    is_closed: bool,
}

pub struct Printer {
    format: OutputFormat,
    task_id: String,
    /// Asynchronous, so that Ctrl-C is still handled while a full pipe blocks the output.
    stdout: Stdout,
    seen: Option<Seen>,
    /// The kind of message that this turn last printed.
    printed: Option<MessageKind>,
    mid_line: bool,
    /// Output that has gone to standard error instead has not ended its line.
    has_open_aside: bool,
    answer: Option<String>,
}

impl Printer {
    pub fn new(format: OutputFormat, task_id: &str, last_ts: Option<u64>) -> Self {
        let seen = last_ts.map(|ts| Seen { ts, length: 0, is_closed: true });
        Self {
            format,
            task_id: task_id.to_owned(),
            stdout: tokio::io::stdout(),
            seen,
            printed: None,
            mid_line: false,
            has_open_aside: false,
            answer: None,
        }
    }

    /// The `ts` up to which messages have been printed in full.
    pub fn finished_up_to(&self) -> Option<u64> {
        self.seen.as_ref().map(|seen| seen.ts.saturating_sub((!seen.is_closed).into()))
    }

    pub async fn event(&mut self, event: &Event) -> Result<()> {
        let is_news = event.name != MESSAGE || {
            let (MessageEvent { action, message, .. },) = event.parse()?;
            // A message that was created whole is only updated to revise it, as with a request's cost.
            self.message(&message).await? || (action == MessageAction::Updated && message.partial.is_none())
        };
        if is_news { self.stream_line("event", json!(event)).await } else { Ok(()) }
    }

    pub async fn stored_message(&mut self, message: Message) -> Result<()> {
        let is_known = self.seen.as_ref().is_some_and(|seen| seen.ts == message.ts);
        if !self.message(&message).await? {
            return Ok(());
        }
        let action = if is_known { MessageAction::Updated } else { MessageAction::Created };
        let payload = [MessageEvent { task_id: self.task_id.clone(), action, message }];
        self.stream_line(
            "event",
            json!({ "eventName": MESSAGE, "subject": self.task_id, "payload": payload }),
        )
        .await
    }

    /// Returns whether any of the message was new.
    async fn message(&mut self, message: &Message) -> Result<bool> {
        let is_closed = message.partial != Some(true);
        let known = match &self.seen {
            Some(seen) if seen.ts > message.ts => return Ok(false),
            Some(seen) if seen.ts < message.ts => 0,
            Some(seen) if seen.is_closed || (!is_closed && seen.length >= message.text.len()) => {
                return Ok(false);
            }
            seen => seen.as_ref().map_or(0, |seen| seen.length),
        };
        self.seen = Some(Seen { ts: message.ts, length: message.text.len(), is_closed });
        let fresh = message.text.get(known..).unwrap_or_default();
        match message.kind.said() {
            Some("user_feedback") => (self.printed, self.answer) = (None, None),
            // The prompt is the one `text` that is created whole.
            Some("text" | "command_output") if message.partial.is_some() => {
                self.print(&message.kind, fresh).await?
            }
            Some("completion_result") if is_closed => {
                // The answer repeats the end of what was streamed, if anything was.
                if self.printed.is_none() {
                    self.print(&message.kind, &message.text).await?;
                }
                self.answer = Some(message.text.clone());
            }
            Some("text") => self.aside(message.text.strip_prefix(NOTICE)).await?,
            Some("api_req_retry_delayed") => {
                self.aside(Some(&format!("the model's request failed, and is tried again: {}", message.text)))
                    .await?
            }
            None if let Some(plan) = plan_in(message) => {
                let lines: String = plan.iter().map(|step| format!("\n  {}", checklist_line(step))).collect();
                self.aside(Some(&format!("plan:{lines}"))).await?
            }
            None if message.is_answered => self.aside(settled(message).as_deref()).await?,
            _ => {}
        }
        Ok(true)
    }

    /// Tells the user of something that is not the task's output.
    pub async fn aside(&mut self, text: Option<&str>) -> Result<()> {
        if let Some(text) = text.filter(|_| self.format != OutputFormat::StreamJson) {
            self.end_line().await?;
            output::note(text);
        }
        Ok(())
    }

    pub async fn end_line(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_open_aside) {
            let _ = writeln!(std::io::stderr());
        }
        if self.mid_line { self.write("\n").await } else { Ok(()) }
    }

    async fn print(&mut self, kind: &MessageKind, text: &str) -> Result<()> {
        if self.format == OutputFormat::Result && kind.said() != Some("completion_result") {
            self.has_open_aside = !text.ends_with('\n') && (self.has_open_aside || !text.is_empty());
            let _ = write!(std::io::stderr(), "{}", output::plain(text));
        }
        if self.format != OutputFormat::Text || text.is_empty() {
            return Ok(());
        }
        if self.printed.replace(kind.clone()).as_ref() != Some(kind) && self.mid_line {
            self.write("\n").await?;
        }
        self.write(text).await
    }

    pub async fn outcome(&mut self, task: &Task, partial_answer: Option<String>) -> Result<()> {
        let mut outcome = json!(task);
        outcome["result"] = json!(self.answer.clone().or(partial_answer));
        let typed = self.answer.clone().filter(|_| task.has_output);
        if let Some(typed) = &typed {
            outcome["output"] = serde_json::from_str(typed)?;
        }
        match self.format {
            OutputFormat::Result => {
                self.end_line().await?;
                self.write(&typed.map(|typed| typed + "\n").unwrap_or_default()).await
            }
            OutputFormat::Json => self.write(&format!("{outcome}\n")).await,
            OutputFormat::StreamJson => self.stream_line("result", outcome).await,
            // A command's output is left exactly as it was, for a pipe.
            OutputFormat::Text
                if std::io::stdout().is_terminal() || self.printed == Some(MessageKind::say("text")) =>
            {
                self.end_line().await
            }
            OutputFormat::Text => Ok(()),
        }
    }

    async fn stream_line(&mut self, kind: &str, mut object: Value) -> Result<()> {
        if self.format != OutputFormat::StreamJson {
            return Ok(());
        }
        object["type"] = kind.into();
        self.write(&format!("{object}\n")).await
    }

    async fn write(&mut self, text: &str) -> Result<()> {
        self.mid_line = !text.ends_with('\n');
        self.stdout.write_all(output::for_stdout(text).as_bytes()).await?;
        Ok(self.stdout.flush().await?)
    }
}
