//! Following a task until it rests, with its output whole even if events are missed.

mod approver;
mod printer;
mod transcript;
mod wording;

use std::collections::HashSet;

use anyhow::{Context, Result};
use approver::Approver;
use hotplate_client::host::{Status, Subscribe};
use hotplate_client::{Client, Error, ErrorCode, Event, Received};
use hotplate_standard::task::{
    ASK_SETTLED, AnswerAsk, AskOutcome, GetMessages, GetTask, STATUS_CHANGED, Task, TaskStatus, TokenUsage,
    WaitTask,
};
use hotplate_subcommand::{Global, Purpose, Session, output};
use printer::Printer;
pub use transcript::Transcript;
pub use wording::{checklist_line, describe, outcome_of, plan_in, question_in};

use crate::args::OutputFormat;

/// Longer than a host with the default limits takes to stop.
const STOP_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);
const RESULT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

const BETWEEN_LOOKS: std::time::Duration = std::time::Duration::from_secs(1);
/// A sub-task's events have another subject.
const BETWEEN_LOOKS_AT_SUBTASKS: std::time::Duration = std::time::Duration::from_millis(250);

pub struct Follower {
    pub client: Client,
    pub id: String,
    /// The host as it was before the turn was asked for.
    host: Status,
    printer: Printer,
    approver: Approver,
    /// The asks whose outcome the user knows, by task and `ts`.
    told: HashSet<(String, u64)>,
}

/// The status that an event announces.
fn status_in(event: &Event) -> Option<TaskStatus> {
    Some(event)
        .filter(|event| event.name == STATUS_CHANGED)?
        .parse::<(String, TaskStatus)>()
        .ok()
        .map(|(_, status)| status)
}

/// A line about tokens and cost, if there were any.
pub fn usage(used: &TokenUsage) -> Option<String> {
    let dollars = (used.total_cost > 0.0).then(|| format!(", ${:.4}", used.total_cost));
    let others = used.other_costs.iter().map(|(currency, cost)| format!(", {cost:.4} {currency}"));
    let cost: String = dollars.into_iter().chain(others).collect();
    let caveat = if used.partial { "; partial, since the agent did not report all" } else { "" };
    (*used != TokenUsage::default())
        .then(|| format!("{} tokens in, {} out{cost}{caveat}", used.total_tokens_in, used.total_tokens_out))
}

impl Follower {
    /// Messages up to `last_ts` are old, and are not printed.
    pub fn new(
        client: Client,
        id: String,
        host: Status,
        last_ts: Option<u64>,
        format: OutputFormat,
        yes: bool,
    ) -> Self {
        let (printer, approver) = (Printer::new(format, &id, last_ts), Approver::new(yes));
        Self { printer, approver, told: HashSet::new(), client, id, host }
    }

    /// `must_look`: no turn was opened, so no event may come to say that the task rests or waits.
    pub async fn until_rest<S: Session>(&mut self, global: &Global, must_look: bool) -> Result<Task> {
        let task = match self.follow_events(must_look).await {
            Err(error) if global.connect.is_none() && self.host_has_gone(&error).await => {
                self.finish_from_store::<S>(global).await?
            }
            task => task?,
        };
        self.printer.outcome(&task, self.partial_answer(&task).await).await?;
        Ok(task)
    }

    /// The result of a turn that did not complete, which is in no message.
    async fn partial_answer(&self, task: &Task) -> Option<String> {
        if task.status == TaskStatus::Completed {
            return None;
        }
        let query = WaitTask { task_id: Some(self.id.clone()), or_ask: true };
        // It waits only if someone has just continued the task.
        let outcome = tokio::time::timeout(RESULT_TIMEOUT, self.client.call(&query)).await.ok()?.ok()?;
        outcome.result.filter(|_| outcome.task.turns == task.turns)
    }

    async fn host_has_gone(&self, error: &anyhow::Error) -> bool {
        let Some(error) = error.downcast_ref::<Error>() else { return false };
        // A host that is stopping refuses calls for a while before it closes.
        error.code().is_none_or(|code| code == ErrorCode::Unavailable)
            && tokio::time::timeout(STOP_TIMEOUT, self.client.closed()).await.is_ok()
    }

    /// The task may have ended, with output still to print, before its host went.
    async fn finish_from_store<S: Session>(&mut self, global: &Global) -> Result<Task> {
        let session = S::open(
            &Global { data_dir: Some(self.host.data_dir.clone().into()), ..global.clone() },
            Purpose::Manage,
        )
        .await
        .with_context(|| {
            format!("the host has stopped, so task {} was interrupted unless it had just ended", self.id)
        })?;
        self.client = session.client().clone();
        let task = self.catch_up().await;
        session.close().await;
        Some(task?)
            .filter(|task| !task.status.is_active())
            .context("the host has stopped, and another has taken the task over")
    }

    async fn follow_events(&mut self, mut must_look: bool) -> Result<Task> {
        let filter = Subscribe {
            events: Some(vec!["*".to_owned()]),
            subject: Some(self.id.clone()),
            since: Some(self.host.seq),
            host_id: Some(self.host.host_id.clone()),
            directory: None,
        };
        let mut events = self.client.events(filter).await?;
        let mut has_subtasks = false;
        loop {
            // An event may be out of date by the time it is read, so the host has the last word.
            if must_look {
                let task = self.catch_up().await?;
                if !task.status.is_active() {
                    return Ok(task);
                }
                has_subtasks = !task.running_subtasks.is_empty();
                self.attend_to_asks(task).await?;
            }
            must_look = tokio::select! {
                biased;
                received = events.next() => match received? {
                    Received::Event(event) => self.take(&event).await?,
                    _ => true,
                },
                answer = self.approver.typed_answer() => self.answer(answer).await.map(|()| has_subtasks)?,
                // A token may not be allowed to see the event that says so.
                () = tokio::time::sleep(BETWEEN_LOOKS), if self.client.endpoint().socket().is_none() => true,
                () = tokio::time::sleep(BETWEEN_LOOKS_AT_SUBTASKS), if has_subtasks => true,
                () = self.client.closed() => return Err(Error::Disconnected.into()),
            };
        }
    }

    /// Those of `task`, and of the sub-tasks below it.
    async fn attend_to_asks(&mut self, task: Task) -> Result<()> {
        let (mut asks, mut ahead) = (Vec::new(), vec![task]);
        while let Some(task) = ahead.pop() {
            for id in task.running_subtasks {
                ahead.extend(self.client.call(&GetTask { task_id: Some(id) }).await.ok());
            }
            asks.extend(task.pending_ask.map(|ask| (task.task_id, ask)));
        }
        if asks.iter().any(|(id, ask)| self.approver.showing() == Some((id, ask.ts))) {
            return Ok(());
        }
        self.withdraw().await?;
        for (id, ask) in asks {
            self.printer.end_line().await?;
            let Some(answer) = self.approver.consider(&id, id != self.id, &ask) else { break };
            self.answer(answer).await?;
        }
        Ok(())
    }

    /// Returns whether the task may now be resting or waiting.
    async fn take(&mut self, event: &Event) -> Result<bool> {
        self.printer.event(event).await?;
        if event.name == ASK_SETTLED {
            let (task, ts, _) = event.parse::<(String, u64, AskOutcome)>()?;
            if self.approver.showing() == Some((&task, ts)) {
                self.approver.withdraw();
            }
            self.tell_outcome(task, ts).await?;
        }
        let Some(status) = status_in(event) else { return Ok(event.name == "taskSpawned") };
        Ok(status != TaskStatus::Running)
    }

    async fn answer(&mut self, answer: AnswerAsk) -> Result<()> {
        let answered = self.client.call(&answer).await;
        let (task, ts) = (answer.task_id.unwrap_or_default(), answer.ask_ts);
        match answered {
            Err(error) if error.code() == Some(ErrorCode::Conflict) => {
                output::note("that answer came too late, and had no effect");
                self.tell_outcome(task, ts).await
            }
            answered => {
                self.told.insert((task, ts));
                Ok(answered.map(drop)?)
            }
        }
    }

    async fn withdraw(&mut self) -> Result<()> {
        let Some((task, ts)) = self.approver.withdraw() else { return Ok(()) };
        self.tell_outcome(task, ts).await
    }

    /// Says once how an ask ended that was not answered here.
    async fn tell_outcome(&mut self, task: String, ts: u64) -> Result<()> {
        let key = (task.clone(), ts);
        if self.told.contains(&key) {
            return Ok(());
        }
        let query =
            GetMessages { task_id: Some(task), cursor: ts.checked_sub(1), limit: Some(1), reverse: false };
        // A sub-task may have been deleted since, or the host be stopping.
        let ask = self.client.call(&query).await.ok().and_then(|mut page| page.messages.pop());
        let Some(ask) = ask.filter(|ask| ask.outcome.is_some()) else { return Ok(()) };
        self.told.insert(key);
        self.printer.aside(wording::settled(&ask).as_deref()).await
    }

    /// What would have helped, if something was rejected only because there was nobody to ask.
    pub fn remedy(&self) -> Option<&'static str> {
        self.approver.remedy
    }

    /// Prints what the store has and the events have not brought.
    async fn catch_up(&mut self) -> Result<Task> {
        let task = self.client.call(&GetTask { task_id: Some(self.id.clone()) }).await?;
        let mut transcript = Transcript::after(&self.client, &self.id, self.printer.finished_up_to());
        while let Some(page) = transcript.next_page().await? {
            for message in page {
                self.printer.stored_message(message).await?;
            }
        }
        if !task.status.is_active() {
            self.withdraw().await?;
        }
        Ok(task)
    }
}
