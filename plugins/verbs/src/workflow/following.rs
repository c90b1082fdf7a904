//! Following a run that a plugin's verb has started.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, bail};
use hotplate_client::host::Description;
use hotplate_client::{Client, Error, ErrorCode};
use hotplate_standard::workflow::*;
use hotplate_subcommand::output;
use hotplate_subcommand::terminal::{self, Prompter};
use serde_json::Value;

use super::show::note_on;

/// A step's beginning and end have no event.
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// The run outlasts a restart of its host, and so should whoever follows it.
const RETURN_TIMEOUT: Duration = Duration::from_secs(60);

/// Whether a command of this host starts a run.
pub fn is_workflow(all: &Description, command: &str) -> bool {
    all.commands
        .iter()
        .any(|other| other.info.internal && other.info.name.strip_prefix("workflow.") == Some(command))
}

struct Follower<'a> {
    client: Client,
    run_id: String,
    prompter: &'a mut Prompter,
    /// What was last said of each step.
    said: HashMap<String, String>,
    /// The id of the ask that was last shown.
    shown: Option<String>,
    is_prompting: bool,
}

/// Returns what the workflow has. `started` is its command's result. It fails if the run does.
pub async fn follow_run(
    client: &Client,
    started: Value,
    prompter: &mut Prompter,
    is_private: bool,
) -> Result<Value> {
    let RunRef { run_id } = serde_json::from_value(started)?;
    output::note(format_args!("run {run_id} has started"));
    let mut follower = Follower {
        client: client.clone(),
        run_id,
        prompter,
        said: HashMap::new(),
        shown: None,
        is_prompting: false,
    };
    loop {
        let run = match follower.look().await {
            Err(error) if !is_private && is_restart(&error) => {
                follower.reconnect().await?;
                continue;
            }
            run => run?,
        };
        follower.report(&run);
        let id = &follower.run_id;
        match run.status {
            RunStatus::Completed => return Ok(run.result),
            RunStatus::Failed | RunStatus::Cancelled => {
                let cause = run.error.map(|error| format!(": {}", error.message)).unwrap_or_default();
                bail!("run {id} {}{cause}; `hotplate workflow retry {id}` goes on with it", run.status)
            }
            _ if is_private && follower.shown.is_some() && !terminal::is_present() => {
                bail!("run {id} is waiting for an answer, and then goes on once `hotplate serve` is running")
            }
            _ => {}
        }
    }
}

fn is_restart(error: &Error) -> bool {
    matches!(error, Error::Disconnected) || error.code() == Some(ErrorCode::Unavailable)
}

impl Follower<'_> {
    /// Waits a moment, or until the run has ended or an answer has been typed.
    async fn look(&mut self) -> Result<WorkflowRun, Error> {
        let ending = WaitWorkflowRun { run_id: self.run_id.clone(), or_waiting: false };
        tokio::select! {
            ended = self.client.call(&ending) => return ended,
            line = self.prompter.line(), if self.is_prompting => self.answer(line).await,
            () = tokio::time::sleep(BETWEEN_LOOKS) => {}
        }
        self.client.call(&GetWorkflowRun { run_id: self.run_id.clone() }).await
    }

    async fn reconnect(&mut self) -> Result<()> {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let again = Client::connect_within(self.client.endpoint().clone(), RETURN_TIMEOUT).await;
        let id = &self.run_id;
        self.client =
            anyhow::Context::with_context(again, || format!("run {id} goes on at its host's next start"))?;
        Ok(())
    }

    async fn answer(&mut self, line: String) {
        self.is_prompting = false;
        let (run_id, approve, ask_id) = (self.run_id.clone(), terminal::is_yes(&line), self.shown.clone());
        let answer =
            AnswerWorkflowRun { run_id, approve, text: terminal::reason_in(line), step: None, ask_id };
        if let Err(error) = self.client.call(&answer).await {
            output::note(format_args!("that answer was not taken: {error}"));
        }
    }

    fn report(&mut self, run: &WorkflowRun) {
        let mut asks = run.steps.iter().filter_map(RunStep::open_ask);
        if self.is_prompting && asks.clone().any(|ask| Some(&ask.ask_id) == self.shown.as_ref()) {
            return;
        }
        if std::mem::take(&mut self.is_prompting) {
            self.prompter.withdraw();
        }
        for step in &run.steps {
            let notes = Some(note_on(step)).filter(|notes| notes != "-").map(|notes| format!(" ({notes})"));
            let line = format!("{}: {}{}", step.name, step.status, notes.unwrap_or_default());
            if self.said.insert(step.name.clone(), line.clone()).as_ref() != Some(&line) {
                output::note(line);
            }
        }
        let ask = asks.next();
        let was_shown = std::mem::replace(&mut self.shown, ask.map(|ask| ask.ask_id.clone())) == self.shown;
        let Some(StepAsk { ask_id, question, detail, .. }) = ask.filter(|_| !was_shown) else { return };
        self.is_prompting = terminal::is_present();
        if self.is_prompting {
            self.prompter
                .show(&format!("{question}\n{detail}"), "Approve it? [y/N, or type a reason to reject it]");
        } else {
            let id = &self.run_id;
            output::note(format_args!(
                "{question}\nto answer: hotplate workflow approve {id} --ask {ask_id}, or reject"
            ));
        }
    }
}
