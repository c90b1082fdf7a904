//! A task's life cycle: what each step changes, and which events it gives, in Roo Code's orders.
//! No I/O and no clock.

mod agent;
pub mod allowance;
mod caps;
pub mod output_limit;
mod subtasks;
mod tool_wording;
pub mod transcript;

use hotplate_protocol::restart::is_same_line;
use hotplate_runner::{Update, Usage, Verdict};
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{AskOutcome, Configuration, Message, MessageKind, QueuedMessage, TaskStatus};

use crate::configuration::Given;
use crate::events;
use crate::lifecycle::output_limit::OutputBudget;
use crate::lifecycle::transcript::Transcript;
use crate::store::record::{Parent, Queued, Record};

/// Each change publishes the whole queue as one event, which must fit in a frame.
const MOST_QUEUED: usize = 256;
const MOST_QUEUED_BYTES: usize = 16 * 1024 * 1024;

/// The length of a cause may be why it could not be stored.
const LONGEST_QUOTED_CAUSE: usize = 2000;

pub const CRASHED: &str = "the tasks plugin stopped unexpectedly during this turn";

/// The `say:api_req_started` of this turn, and what has been counted against it.
#[derive(Clone)]
struct Request {
    message: Message,
    used: Usage,
}

#[derive(Clone)]
pub struct Lifecycle {
    pub record: Record,
    pub queue: Vec<Queued>,
    pub transcript: Transcript,
    /// The prompt of a turn that has opened and has not been given to its runner yet.
    pub starting: Option<Queued>,
    /// An answer to an ask that has not been given to the runner yet.
    pub verdict: Option<Verdict>,
    /// The secret keys of its `configuration`, which are never stored.
    pub secrets: Configuration,
    /// Sub-tasks that no turn waits for any more, and that have not been cancelled yet.
    pub orphans: Vec<String>,
    /// The ask that is waiting is whether to go on past a cap.
    pub is_asking_about_cap: bool,
    /// The `ts` of the latest ask about a host.
    ask_about_host: Option<u64>,
    /// That of the open turn.
    pub output: Option<OutputBudget>,
    /// The result of a turn that does not complete, until that is stored.
    pub partial_answer: Option<String>,
    request: Option<Request>,
    turn_came_from_queue: bool,
    /// This host's id.
    host: String,
}

impl Lifecycle {
    pub fn reopen(record: Record, queue: Vec<Queued>, transcript: Transcript, host: &str) -> Self {
        Self {
            record,
            queue,
            transcript,
            starting: None,
            verdict: None,
            secrets: Configuration::new(),
            orphans: Vec::new(),
            is_asking_about_cap: false,
            ask_about_host: None,
            output: None,
            partial_answer: None,
            request: None,
            turn_came_from_queue: false,
            host: host.to_owned(),
        }
    }

    pub fn start(id: &str, prompt: Queued, parent: Option<Parent>, host: &str) -> Self {
        let now = prompt.message.timestamp;
        let record = Record { parent, ..Record::new(id, &prompt.message.text, prompt.sender.clone(), now) };
        let mut lifecycle = Self::reopen(record, Vec::new(), Transcript::default(), host);
        lifecycle.transcript.now = now;
        // A client's own task stays the one in focus.
        lifecycle.signal(if lifecycle.record.parent.is_some() {
            &[events::CREATED]
        } else {
            &[events::CREATED, events::FOCUSED]
        });
        lifecycle.open_turn(prompt);
        lifecycle
    }

    /// Publishes events whose payload is just the task's id.
    pub fn signal(&mut self, names: &[&'static str]) {
        names.iter().for_each(|name| self.transcript.event(name, json!([self.record.id])));
    }

    fn ask(&mut self, name: &str) {
        self.transcript.add(MessageKind::ask(name), "", &[]);
    }

    fn set_status(&mut self, status: TaskStatus) {
        self.record.updated_at = self.transcript.now;
        self.record.host.clone_from(&self.host);
        if std::mem::replace(&mut self.record.status, status) != status {
            self.transcript.event(events::STATUS_CHANGED, json!([self.record.id, status]));
        }
    }

    pub fn is_active(&self) -> bool {
        self.record.status.is_active()
    }

    pub fn is_between_turns(&self) -> bool {
        self.is_active() && !self.record.turn_open
    }

    /// Ends the turn of a task that is stored as running, but that had no job until this one.
    pub fn recover(&mut self) {
        if self.is_active() && !is_same_line(&self.record.host, &self.host) {
            // None of a stop's events: its host's clients have gone, and queries already report it as interrupted.
            self.transcript.mark_stop(AskOutcome::Interrupted, false);
            self.record.status = TaskStatus::Interrupted;
            self.leave_turn();
        } else if self.record.turn_open {
            self.record.crashed = true;
            self.fail(CRASHED);
        }
    }

    fn open_turn(&mut self, prompt: Queued) {
        let is_first = self.record.turns == 0;
        if !is_first {
            self.signal(&[events::ASK_RESPONDED]);
        }
        let QueuedMessage { text, images, .. } = &prompt.message;
        self.transcript.add(MessageKind::say(if is_first { "text" } else { "user_feedback" }), text, images);
        self.signal(&[events::STARTED]);
        (self.record.turns, self.record.turn_open, self.record.error) = (self.record.turns + 1, true, None);
        self.set_status(TaskStatus::Running);
        (self.record.crashed, self.record.cap, self.record.has_output) = (false, None, false);
        self.record.connection = prompt.sender.client().map(Into::into);
        (self.starting, self.turn_came_from_queue) = (Some(prompt), false);
    }

    /// Opens the turn of the oldest queued message.
    pub fn next_turn(&mut self) {
        if self.queue.is_empty() {
            // The message that it was waiting for has just been deleted.
            return self.set_status(self.status_of_last_turn());
        }
        let prompt = self.queue.remove(0);
        self.queue_changed();
        self.open_turn(prompt);
        self.turn_came_from_queue = true;
    }

    /// Whether this turn's message waited in the queue, or others wait behind it.
    pub fn is_working_through_queue(&self) -> bool {
        self.turn_came_from_queue || !self.queue.is_empty()
    }

    /// Opens the turn of the oldest queued message, if the task rests and has one.
    pub fn run_queued(&mut self) {
        if !self.is_active() && !self.queue.is_empty() {
            self.next_turn();
        }
    }

    pub fn send(&mut self, prompt: Queued) -> Result<()> {
        if self.record.pending_ask.is_some() && !self.is_asking_about_cap {
            return self.answer(None, false, Some(prompt.message.text), prompt.message.images);
        }
        self.enqueue(prompt)?;
        // As in Roo Code, a message is no leave to go past a cap.
        if self.is_asking_about_cap { self.answer(None, false, None, Vec::new()) } else { Ok(()) }
    }

    /// Gives `prompt` a turn of its own, now or after those before it. It answers no ask.
    pub fn enqueue(&mut self, prompt: Queued) -> Result<()> {
        if !self.is_active() && self.queue.is_empty() {
            self.open_turn(prompt);
            return Ok(());
        }
        if self.is_retry(&prompt) {
            self.queue.clear();
        }
        // A resting task's oldest message is about to leave the queue.
        let waiting = || self.queue.iter().chain([&prompt]).skip(usize::from(!self.is_active()));
        if waiting().count() > MOST_QUEUED || waiting().map(Queued::size).sum::<usize>() > MOST_QUEUED_BYTES {
            let limit = format!("{MOST_QUEUED} messages or {} MiB", MOST_QUEUED_BYTES >> 20);
            let advice = if self.is_active() {
                "send this once the turn ends"
            } else {
                "delete a queued message first"
            };
            return Err(Error::new(
                ErrorCode::Overloaded,
                format_args!("the task's queue is limited to {limit}; {advice}"),
            ));
        }
        self.queue.push(prompt);
        if self.is_active() {
            self.queue_changed();
        } else {
            self.next_turn();
        }
        Ok(())
    }

    /// Someone whose message could not start is likely to send it again, and does not want it run twice.
    fn is_retry(&self, prompt: &Queued) -> bool {
        let [Queued { message: kept, .. }] = &self.queue[..] else { return false };
        self.record.status == TaskStatus::Failed
            && (&kept.text, &kept.images) == (&prompt.message.text, &prompt.message.images)
    }

    pub fn delete_queued(&mut self, id: &str) -> Result<()> {
        let Some(index) = self.queue.iter().position(|queued| queued.message.id == id) else {
            return Err(Error::new(
                ErrorCode::NotFound,
                format_args!("no message `{id:.128}` is queued; it may have started already"),
            ));
        };
        self.queue.remove(index);
        self.queue_changed();
        Ok(())
    }

    fn queue_changed(&mut self) {
        let messages: Vec<_> = self.queue.iter().map(|queued| &queued.message).collect();
        self.transcript.event(events::QUEUE_UPDATED, json!([self.record.id, messages]));
    }

    pub fn given(&self) -> Given {
        Given { plain: self.record.configuration.clone(), secrets: self.secrets.clone() }
    }

    pub fn configure(&mut self, newer: Given) {
        let mut given = self.given();
        given.update(newer);
        self.record.secret_names.retain(|name| !given.plain.contains_key(name));
        self.record.secret_names.extend(given.secrets.keys().cloned());
        (self.record.configuration, self.secrets) = (given.plain, given.secrets);
    }

    pub fn use_runner(&mut self, runner: String) {
        // A resume token is only valid for the runner that gave it.
        if self.record.runner.replace(runner) != self.record.runner {
            self.record.resume = None;
        }
    }

    pub fn update(&mut self, update: Update) {
        match update {
            Update::Text(text) => self.transcript.stream(&MessageKind::say("text"), &text),
            Update::Reasoning(text) => self.transcript.stream(&MessageKind::say("reasoning"), &text),
            Update::Output(text) => self.add_output(&text),
            Update::EndOfMessage => self.transcript.close(),
            Update::Retrying(why) => {
                drop(self.transcript.add(MessageKind::say("api_req_retry_delayed"), &why, &[]))
            }
            Update::Resume(token) => self.record.resume = Some(token),
            Update::Image(image) => drop(self.transcript.add(MessageKind::say("image"), "", &[image])),
            Update::Notice(text) => self.notice(&text),
            Update::Request => self.open_request(),
            Update::Usage(usage) => self.count_usage(&usage),
            Update::McpStarted => {
                drop(self.transcript.add(MessageKind::say("mcp_server_request_started"), "", &[]))
            }
            Update::McpResponse(text) => {
                drop(self.transcript.add(MessageKind::say("mcp_server_response"), &text, &[]))
            }
            Update::PartialAnswer(text) => self.partial_answer = Some(text),
            Update::Plan(steps) => self.set_plan(steps),
            Update::ToolEnded(tool, Some(error)) => self.fail_tool(&tool, &error),
            _ => {}
        }
    }

    pub fn complete(&mut self, answer: &str) {
        self.partial_answer = None;
        self.finish_output();
        self.transcript.settle(AskOutcome::Withdrawn);
        self.transcript.add_closed(MessageKind::say("completion_result"), answer);
        self.close_request();
        let Record { id, token_usage, tool_usage, parent, .. } = &self.record;
        self.transcript.event(
            events::COMPLETED,
            json!([id, token_usage, tool_usage, events::Completion { is_subtask: parent.is_some() }]),
        );
        self.ask("completion_result");
        self.signal(&[events::IDLE]);
        self.end_turn();
    }

    pub fn fail(&mut self, cause: &str) {
        self.finish_output();
        self.transcript.settle(AskOutcome::Failed);
        self.transcript.add(MessageKind::say("error"), cause, &[]);
        self.transcript.event(events::FAILED, json!([self.record.id, cause]));
        self.close_request();
        self.signal(&[events::ABORTED]);
        self.record.error = Some(cause.to_owned());
        self.end_turn();
    }

    /// Fails the task without going on to what is queued.
    pub fn give_up(&mut self, cause: &str) {
        // Forces a `taskStatusChanged`, since clients may not have heard of the present status.
        self.record.status = TaskStatus::Running;
        self.fail(cause);
        self.set_status(TaskStatus::Failed);
    }

    /// Fails the task because the store refused a change with `error`. `stored_turns` is what the store has.
    pub fn give_up_unsaved(&mut self, error: &Error, stored_turns: u64) {
        let earlier = match (self.record.status, &self.record.error) {
            (TaskStatus::Cancelled, _) => "the task was cancelled, but that".to_owned(),
            (TaskStatus::Interrupted, _) => "the host stopped, and the task".to_owned(),
            (_, Some(cause)) => format!("{cause:.LONGEST_QUOTED_CAUSE$}; then the task"),
            (_, None) => "the task".to_owned(),
        };
        self.output = None;
        // The turn that was just opened never reached its runner.
        if let Some(prompt) = self.starting.take() {
            self.queue.insert(0, prompt);
            self.record.turns = stored_turns;
        }
        // The refused change may have altered the queue, and its event was not sent.
        if !self.queue.is_empty() {
            self.queue_changed();
        }
        self.give_up(&format!("{earlier} could not be saved: {error}"));
    }

    /// Fails a turn that could not start. Its prompt goes back to the front of the queue, which then waits
    /// for the task to be continued: every other message would fail in the same way.
    pub fn postpone(&mut self, prompt: Queued, cause: &str) {
        self.queue.insert(0, prompt);
        self.queue_changed();
        let cause = cause.trim_end_matches('.');
        self.give_up(&format!("{cause}. The message stays queued, and runs when the task is continued"));
    }

    fn status_of_last_turn(&self) -> TaskStatus {
        if self.record.error.is_some() { TaskStatus::Failed } else { TaskStatus::Completed }
    }

    /// With messages queued the task stays running, so that nobody who waits for it stops early.
    fn end_turn(&mut self) {
        self.leave_turn();
        self.set_status(if self.queue.is_empty() { self.status_of_last_turn() } else { TaskStatus::Running });
    }

    /// Stops a running task and invites a resume. Its queue is kept for when it continues.
    pub fn stop(&mut self, status: TaskStatus) {
        if self.is_active() {
            self.finish_output();
            self.close_request();
            self.signal(&[events::ABORTED]);
            let is_cancelled = status == TaskStatus::Cancelled;
            let outcome = if is_cancelled { AskOutcome::Cancelled } else { AskOutcome::Interrupted };
            self.transcript.mark_stop(outcome, true);
            self.signal(&[events::RESUMABLE]);
            self.abandon_turn(status);
        }
    }

    pub fn close(&mut self) {
        if self.is_active() {
            self.finish_output();
            self.close_request();
            self.signal(&[events::UNFOCUSED, events::ABORTED]);
            self.transcript.mark_stop(AskOutcome::Cancelled, false);
            self.abandon_turn(TaskStatus::Cancelled);
        }
        self.signal(&[events::RELEASED]);
    }

    fn leave_turn(&mut self) {
        (self.starting, self.is_asking_about_cap) = (None, false);
        // It never ran, and nobody has taken it back.
        if let Some(prompt) =
            self.record.held_prompt.take().filter(|_| self.record.status != TaskStatus::Cancelled)
        {
            self.queue.insert(0, prompt);
            self.queue_changed();
        }
        self.orphans.extend(self.record.leave_turn());
    }

    fn abandon_turn(&mut self, status: TaskStatus) {
        self.set_status(status);
        self.leave_turn();
    }

    pub fn resume(&mut self) {
        if self.is_active() {
            return self.signal(&[events::FOCUSED]);
        }
        self.signal(&[events::CREATED, events::FOCUSED]);
        let finished = self.record.status == TaskStatus::Completed;
        self.ask(if finished { "resume_completed_task" } else { "resume_task" });
        self.signal(&[if finished { events::IDLE } else { events::RESUMABLE }]);
    }
}

#[cfg(test)]
mod tests {
    use hotplate_sdk::Caller;

    use super::*;
    use crate::lifecycle::transcript::Change;

    fn prompt(text: &str) -> Queued {
        let message =
            QueuedMessage { id: text.to_owned(), timestamp: 1, text: text.to_owned(), images: Vec::new() };
        Queued { message, sender: Caller::new(None, "/".into(), false) }
    }

    fn running() -> Lifecycle {
        let mut lifecycle = Lifecycle::start("id", prompt("first"), None, "host");
        lifecycle.transcript.take_changes();
        lifecycle
    }

    fn changes(lifecycle: &mut Lifecycle) -> Vec<String> {
        let name = |change| match change {
            Change::Message(_, message) => message.kind.to_string(),
            Change::Settled(message) => format!("{} {:?}", message.kind, message.outcome.unwrap()),
            Change::Event(name, _) => name.to_owned(),
        };
        lifecycle.transcript.take_changes().into_iter().map(name).collect()
    }

    fn next_prompt(lifecycle: &mut Lifecycle) -> String {
        lifecycle.starting.take().unwrap().message.text
    }

    #[test]
    fn a_message_that_arrives_between_turns_keeps_its_place() {
        let mut lifecycle = running();
        lifecycle.send(prompt("second")).unwrap();
        lifecycle.complete("");
        assert!(lifecycle.is_between_turns());
        lifecycle.send(prompt("third")).unwrap();
        lifecycle.next_turn();
        assert_eq!(next_prompt(&mut lifecycle), "second");
        lifecycle.fail("no");
        lifecycle.next_turn();
        assert_eq!(next_prompt(&mut lifecycle), "third");
        lifecycle.complete("");
        assert_eq!((lifecycle.record.status, lifecycle.record.turns), (TaskStatus::Completed, 3));
    }

    #[test]
    fn deleting_the_last_message_between_turns_lets_the_task_rest() {
        let mut lifecycle = running();
        lifecycle.send(prompt("second")).unwrap();
        lifecycle.fail("no");
        lifecycle.delete_queued("second").unwrap();
        lifecycle.next_turn();
        assert_eq!((lifecycle.record.status, lifecycle.starting.is_some()), (TaskStatus::Failed, false));
    }

    #[test]
    fn a_cancelled_task_keeps_its_queue_for_when_it_continues() {
        let mut lifecycle = running();
        lifecycle.send(prompt("second")).unwrap();
        lifecycle.stop(TaskStatus::Cancelled);
        assert!(!lifecycle.is_active());
        lifecycle.send(prompt("third")).unwrap();
        assert_eq!((next_prompt(&mut lifecycle), lifecycle.queue.len()), ("second".to_owned(), 1));
    }

    #[test]
    fn cancelling_or_closing_a_finished_task_only_frees_its_agent() {
        let mut lifecycle = running();
        lifecycle.complete("");
        changes(&mut lifecycle);
        lifecycle.stop(TaskStatus::Cancelled);
        lifecycle.close();
        assert_eq!(
            (lifecycle.record.status, changes(&mut lifecycle)),
            (TaskStatus::Completed, vec!["taskReleased".to_owned()])
        );
    }

    #[test]
    fn an_orphan_failed_if_this_host_ran_it_and_was_interrupted_otherwise() {
        let mut crashed = running();
        let mut interrupted =
            Lifecycle::reopen(crashed.record.clone(), Vec::new(), Transcript::default(), "later host");
        crashed.recover();
        interrupted.recover();
        assert_eq!(changes(&mut crashed), ["say:error", "taskFailed", "taskAborted", "taskStatusChanged"]);
        assert_eq!(interrupted.record.status, TaskStatus::Interrupted);
        assert_eq!(changes(&mut interrupted), ["ask:resume_task Interrupted"]);
    }

    #[test]
    fn turns_that_cannot_start_do_not_let_the_queue_grow_without_bound() {
        let mut lifecycle = running();
        let refusal = (0..=MOST_QUEUED + 1).find_map(|number| {
            let unstarted = lifecycle.starting.take().unwrap();
            lifecycle.postpone(unstarted, "no");
            lifecycle.send(prompt(&number.to_string())).err()
        });
        assert_eq!(refusal.unwrap().code(), ErrorCode::Overloaded);
        lifecycle.delete_queued("0").unwrap();
        lifecycle.send(prompt("last")).unwrap();
        assert_eq!(next_prompt(&mut lifecycle), "first");
    }

    #[test]
    fn a_queued_message_whose_turn_could_not_be_stored_is_kept() {
        let mut lifecycle = running();
        lifecycle.send(prompt("second")).unwrap();
        lifecycle.complete("");
        lifecycle.next_turn();
        lifecycle.give_up_unsaved(&Error::failed("full"), 1);
        assert_eq!((lifecycle.record.status, lifecycle.record.turns), (TaskStatus::Failed, 1));
        lifecycle.send(prompt("third")).unwrap();
        assert_eq!(next_prompt(&mut lifecycle), "second");
    }

    #[test]
    fn a_full_queue_refuses_more() {
        let mut lifecycle = running();
        (0..MOST_QUEUED).for_each(|_| lifecycle.send(prompt("more")).unwrap());
        assert_eq!(lifecycle.send(prompt("too many")).unwrap_err().code(), ErrorCode::Overloaded);
    }
}
