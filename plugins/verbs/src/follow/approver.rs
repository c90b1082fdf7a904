//! Answering a task's asks: at a terminal, by `--yes`, or with nobody to ask, by rejecting them.

use hotplate_standard::asks::{host_in, is_destructive};
use hotplate_standard::task::{AnswerAsk, CAP_REACHED, Message, MessageKind};
use hotplate_subcommand::output;
use hotplate_subcommand::terminal::{self, Prompter};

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

pub struct Approver {
    manner: Manner,
    shown: Option<Shown>,
    prompter: Prompter,
    /// What would have helped, if something was rejected only because there was nobody to ask.
    pub remedy: Option<&'static str>,
}

impl Approver {
    pub fn new(yes: bool) -> Self {
        let manner = match yes {
            true => Manner::ApproveAll,
            false if terminal::is_present() => Manner::AskAtTerminal,
            false => Manner::RejectAll,
        };
        Self { manner, shown: None, prompter: Prompter::default(), remedy: None }
    }

    /// Returns the answer, unless it has to be typed.
    pub fn consider(&mut self, task: &str, is_subtask: bool, ask: &Message) -> Option<AnswerAsk> {
        let agent = if is_subtask { "The agent of a sub-task" } else { "The agent" };
        let answer =
            |approve| Some(AnswerAsk { task_id: Some(task.to_owned()), ask_ts: ask.ts, approve, text: None });
        let shown = |suggestions| Shown { task: task.to_owned(), ts: ask.ts, suggestions };
        if let Some((question, suggestions)) = question_in(ask) {
            if !terminal::is_present() {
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
            Some(_) if terminal::is_present() => Manner::AskAtTerminal,
            Some(_) => return answer(false),
            None if !is_destructive(ask) => self.manner,
            None if terminal::is_present() => Manner::AskAtTerminal,
            None => Manner::RejectAll,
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
        if manner == Manner::RejectAll {
            self.remedy = Some(match is_destructive(ask) {
                true => "only a person can approve a destructive command, so resume it at a terminal",
                false => "pass --yes to approve its tools, or set plugins.tasks.defaults",
            });
        }
        answer(manner == Manner::ApproveAll)
    }

    fn show(&mut self, text: &str, prompt: &str, shown: Shown) {
        self.prompter.show(text, prompt);
        self.shown = Some(shown);
    }

    /// The task and the `ts` of the ask on the screen.
    pub fn showing(&self) -> Option<(&str, u64)> {
        self.shown.as_ref().map(|shown| (&*shown.task, shown.ts))
    }

    /// The ask on the screen has been settled by someone else. Returns its task and its `ts`.
    pub fn withdraw(&mut self) -> Option<(String, u64)> {
        let Shown { task, ts, .. } = self.shown.take()?;
        self.prompter.withdraw();
        Some((task, ts))
    }

    /// Completes when the ask on the screen has been answered. Cancel safe.
    pub async fn typed_answer(&mut self) -> AnswerAsk {
        let Some(shown) = &self.shown else { return std::future::pending().await };
        let line = self.prompter.line().await;
        let (approve, text) = match &shown.suggestions {
            None => (terminal::is_yes(&line), terminal::reason_in(line)),
            Some(_) if line.trim().is_empty() => (false, None),
            Some(suggestions) => {
                let chosen = line
                    .trim()
                    .parse()
                    .ok()
                    .and_then(|number: usize| suggestions.get(number.checked_sub(1)?));
                (true, Some(chosen.cloned().unwrap_or(line)))
            }
        };
        let answer = AnswerAsk { task_id: Some(shown.task.clone()), ask_ts: shown.ts, approve, text };
        self.shown = None;
        answer
    }
}
