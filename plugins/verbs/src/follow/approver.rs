//! Answering a task's asks: at a terminal, by `--yes`, or with nobody to ask, by rejecting them.

use std::io::{IsTerminal, Write};

use hotplate_standard::asks::host_in;
use hotplate_standard::task::{AnswerAsk, CAP_REACHED, Message, MessageKind};
use hotplate_subcommand::output;
use tokio::sync::mpsc;

use super::wording::{describe, question_in};

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    ApproveAll,
    AskAtTerminal,
    RejectAll,
}

/// The ask that is on the screen.
struct Shown {
    task: String,
    ts: u64,
    /// If it is a question.
    suggestions: Option<Vec<String>>,
}

fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

pub struct Approver {
    manner: Manner,
    shown: Option<Shown>,
    typed: Option<mpsc::UnboundedReceiver<String>>,
    /// Something was rejected only because there was nobody to ask.
    pub has_rejected_unasked: bool,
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
            false if has_terminal() => Manner::AskAtTerminal,
            false => Manner::RejectAll,
        };
        Self { manner, shown: None, typed: None, has_rejected_unasked: false }
    }

    /// Returns the answer, unless it has to be typed.
    pub fn consider(&mut self, task: &str, is_subtask: bool, ask: &Message) -> Option<AnswerAsk> {
        let agent = if is_subtask { "The agent of a sub-task" } else { "The agent" };
        let answer =
            |approve| Some(AnswerAsk { task_id: Some(task.to_owned()), ask_ts: ask.ts, approve, text: None });
        let shown = |suggestions| Shown { task: task.to_owned(), ts: ask.ts, suggestions };
        if let Some((question, suggestions)) = question_in(ask) {
            if !has_terminal() {
                output::note(format_args!(
                    "not answered, because there is no terminal to ask at: {question}"
                ));
                return answer(false);
            }
            let choices: String =
                (1..).zip(&suggestions).map(|(number, one)| format!("\n  {number}. {one}")).collect();
            self.show(
                &format!("{agent} asks: {question}{choices}"),
                "Your answer, or its number:",
                shown(Some(suggestions)),
            );
            return None;
        }
        let (what, details) = describe(ask).unwrap_or_else(|| (ask.text.clone(), String::new()));
        // `--yes` is for tools. A cap is there for when nobody is watching.
        if ask.kind == MessageKind::ask(CAP_REACHED) && self.manner != Manner::AskAtTerminal {
            return answer(false);
        }
        // Nor is it for hosts. The transcript says how to allow one that is refused.
        let manner = match host_in(ask) {
            Some(_) if has_terminal() => Manner::AskAtTerminal,
            Some(_) => return answer(false),
            None => self.manner,
        };
        match manner {
            Manner::ApproveAll => output::note(format_args!("approved by --yes: {what}")),
            Manner::RejectAll => {
                output::note(format_args!("rejected, because there is no terminal to ask at: {what}"))
            }
            Manner::AskAtTerminal => {
                let prompt = "Allow it? [y/N, or type a reason to reject it]";
                self.show(&format!("{agent} wants to {what}\n{details}"), prompt, shown(None));
                return None;
            }
        }
        self.has_rejected_unasked |= self.manner == Manner::RejectAll;
        answer(self.manner == Manner::ApproveAll)
    }

    fn show(&mut self, text: &str, prompt: &str, shown: Shown) {
        self.forget_typed_ahead();
        let _ = write!(std::io::stderr(), "\n{}\n{prompt} ", with_controls_visible(text.trim_end()));
        self.shown = Some(shown);
    }

    /// The task and the `ts` of the ask on the screen.
    pub fn showing(&self) -> Option<(&str, u64)> {
        self.shown.as_ref().map(|shown| (&*shown.task, shown.ts))
    }

    /// The ask on the screen has been settled by someone else. Returns its task and its `ts`.
    pub fn withdraw(&mut self) -> Option<(String, u64)> {
        let Shown { task, ts, .. } = self.shown.take()?;
        let _ = writeln!(std::io::stderr(), "(no longer waiting)");
        Some((task, ts))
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
        let (Some(shown), Some(typed)) = (&self.shown, &mut self.typed) else {
            return std::future::pending().await;
        };
        // The end of input rejects.
        let line = typed.recv().await.unwrap_or_default();
        let (approve, text) = match (&*line.trim().to_lowercase(), &shown.suggestions) {
            ("", _) | ("n" | "no", None) => (false, None),
            ("y" | "yes", None) => (true, None),
            (typed, Some(suggestions)) => {
                let chosen =
                    typed.parse().ok().and_then(|number: usize| suggestions.get(number.checked_sub(1)?));
                (true, Some(chosen.cloned().unwrap_or(line)))
            }
            (_, None) => (false, Some(line)),
        };
        let answer = AnswerAsk { task_id: Some(shown.task.clone()), ask_ts: shown.ts, approve, text };
        self.shown = None;
        answer
    }
}
