//! Answering a task's asks: at a terminal, by `--yes`, or with nobody to ask, by rejecting them.

use std::io::{IsTerminal, Write};

use hotplate_client::task::{AnswerAsk, Message, MessageKind};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::output;

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    ApproveAll,
    AskAtTerminal,
    RejectAll,
}

pub struct Approver {
    manner: Manner,
    /// The `ts` of the ask that is on the screen.
    shown: Option<u64>,
    typed: Option<mpsc::UnboundedReceiver<String>>,
    /// Something was rejected only because there was nobody to ask.
    pub has_rejected_unasked: bool,
}

/// One line that says what an ask is for, and the diff or input that goes with it.
pub fn describe(ask: &Message) -> Option<(String, String)> {
    if ask.kind == MessageKind::ask("command") {
        return Some((format!("run: {}", ask.text), String::new()));
    }
    let tool: Value =
        serde_json::from_str(&ask.text).ok().filter(|_| ask.kind == MessageKind::ask("tool"))?;
    let text = |key: &str| tool[key].as_str().unwrap_or_default();
    let paths = tool["paths"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(", ");
    let (what, details) = match text("tool") {
        "readFile" => (format!("read {paths}"), ""),
        "searchFiles" => (format!("search for {} {paths}", text("title")), ""),
        "newFileCreated" => (format!("create {paths}"), text("content")),
        "editedExistingFile" => (format!("edit {paths}"), text("content")),
        _ => (format!("use {} {paths}", text("title")), text("content")),
    };
    let warning = if tool["isOutsideWorkspace"] == true { " (outside the workspace)" } else { "" };
    Some((format!("{}{warning}", what.trim_end()), details.to_owned()))
}

/// Shown rather than removed: a person must see all of what they approve, with nothing able to overwrite it.
fn with_controls_visible(text: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if is_hidden(c) { c.escape_default().collect() } else { String::from(c) }).collect()
}

impl Approver {
    pub fn new(yes: bool) -> Self {
        let manner = match yes {
            true => Manner::ApproveAll,
            false if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() => {
                Manner::AskAtTerminal
            }
            false => Manner::RejectAll,
        };
        Self { manner, shown: None, typed: None, has_rejected_unasked: false }
    }

    /// Returns the answer, unless it has to be typed.
    pub fn consider(&mut self, ask: &Message) -> Option<AnswerAsk> {
        let (what, details) = describe(ask).unwrap_or_else(|| (ask.text.clone(), String::new()));
        match self.manner {
            Manner::ApproveAll => output::note(what),
            Manner::RejectAll => {
                output::note(format_args!("rejected, because there is no terminal to ask at: {what}"))
            }
            Manner::AskAtTerminal => {
                self.forget_typed_ahead();
                let question = format!("\nThe agent wants to {what}\n{details}");
                let _ = write!(
                    std::io::stderr(),
                    "{}\nAllow it? [y/N, or type a reason to reject it] ",
                    with_controls_visible(question.trim_end())
                );
                self.shown = Some(ask.ts);
                return None;
            }
        }
        self.has_rejected_unasked |= self.manner == Manner::RejectAll;
        Some(AnswerAsk {
            task_id: None,
            ask_ts: ask.ts,
            approve: self.manner == Manner::ApproveAll,
            text: None,
        })
    }

    pub fn is_showing(&self, ask: &Message) -> bool {
        self.shown == Some(ask.ts)
    }

    /// The ask on the screen has been settled by someone else.
    pub fn withdraw(&mut self) {
        if self.shown.take().is_some() {
            let _ = writeln!(std::io::stderr(), "(no longer waiting)");
        }
    }

    /// A `y` that was typed before this question must not answer it.
    fn forget_typed_ahead(&mut self) {
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        let typed = self.typed.get_or_insert_with(|| {
            let (sender, typed) = mpsc::unbounded_channel();
            std::thread::spawn(move || {
                std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
            });
            typed
        });
        while typed.try_recv().is_ok() {}
    }

    /// Completes when the ask on the screen has been answered. Cancel safe.
    pub async fn typed_answer(&mut self) -> AnswerAsk {
        let (Some(ask_ts), Some(typed)) = (self.shown, &mut self.typed) else {
            return std::future::pending().await;
        };
        // The end of input rejects.
        let line = typed.recv().await.unwrap_or_default();
        self.shown = None;
        let (approve, text) = match &*line.trim().to_lowercase() {
            "y" | "yes" => (true, None),
            "" | "n" | "no" => (false, None),
            _ => (false, Some(line)),
        };
        AnswerAsk { task_id: None, ask_ts, approve, text }
    }
}
