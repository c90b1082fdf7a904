//! A task's messages and events, gathered in order until they are committed. No I/O and no clock.

use hotplate_sdk::prelude::*;
use hotplate_standard::task::{AskOutcome, Message, MessageAction, MessageKind, NOTICE};

/// Every update repeats a message's whole text, so a long stream is cut into messages of this size.
const LONGEST_STREAMED_TEXT: usize = 64 * 1024;

#[derive(Clone)]
pub enum Change {
    Message(MessageAction, Message),
    /// An ask with its outcome. It is no `message` event, since a client that answers each ask it hears of would answer again.
    Settled(Message),
    Event(&'static str, Value),
}

impl Change {
    /// What is to be stored.
    pub fn message(&self) -> Option<&Message> {
        match self {
            Self::Message(_, message) | Self::Settled(message) => Some(message),
            Self::Event(..) => None,
        }
    }
}

/// The message that is being streamed.
#[derive(Clone)]
struct Open {
    message: Message,
    /// How much of its text clients have seen; `None` if they have not been told of it.
    shown: Option<usize>,
}

#[derive(Clone, Default)]
pub struct Transcript {
    /// Milliseconds since 1970, set by whoever drives this.
    pub now: u64,
    last_ts: u64,
    open: Option<Open>,
    /// The ask that waits for a client.
    waiting: Option<Message>,
    changes: Vec<Change>,
}

impl Transcript {
    /// Carries on after the `last` stored message.
    pub fn after(last: Option<Message>, waiting: Option<Message>) -> Self {
        let last_ts = last.as_ref().map_or(0, |message| message.ts);
        let open = last
            .filter(|message| message.partial == Some(true))
            .map(|message| Open { shown: Some(message.text.len()), message });
        Self { last_ts, open, waiting, ..Self::default() }
    }

    fn new_message(&mut self, kind: MessageKind, partial: Option<bool>) -> Message {
        self.last_ts = self.now.max(self.last_ts + 1);
        Message {
            ts: self.last_ts,
            kind,
            text: String::new(),
            images: Vec::new(),
            partial,
            is_answered: false,
            outcome: None,
            subtask_id: None,
        }
    }

    pub fn event(&mut self, name: &'static str, payload: Value) {
        self.changes.push(Change::Event(name, payload));
    }

    /// Adds a message that is created whole.
    pub fn add(&mut self, kind: MessageKind, text: &str, images: &[String]) -> Message {
        let message = Message { images: images.to_vec(), ..self.new_whole(kind, text) };
        self.changes.push(Change::Message(MessageAction::Created, message.clone()));
        message
    }

    pub fn add_subtask(&mut self, id: &str) {
        let notice = self.new_whole(MessageKind::say("text"), &format!("{NOTICE}Started the sub-task {id}."));
        self.changes.push(Change::Message(
            MessageAction::Created,
            Message { subtask_id: Some(id.to_owned()), ..notice },
        ));
    }

    fn new_whole(&mut self, kind: MessageKind, text: &str) -> Message {
        self.close();
        Message { text: text.to_owned(), ..self.new_message(kind, None) }
    }

    /// Adds an ask that needs no answer. It has an outcome if a setting decided it.
    pub fn add_answered(&mut self, kind: MessageKind, text: &str, outcome: Option<AskOutcome>) {
        let message = Message { is_answered: true, outcome, ..self.new_whole(kind, text) };
        self.changes.push(Change::Message(MessageAction::Created, message));
    }

    /// Adds an ask that waits for a client, and returns its `ts`.
    pub fn add_waiting(&mut self, kind: MessageKind, text: &str) -> u64 {
        let ask = self.add(kind, text, &[]);
        self.waiting.insert(ask).ts
    }

    pub fn waits_for_words(&self) -> bool {
        self.waiting.as_ref().is_some_and(|ask| ask.kind == MessageKind::ask("followup"))
    }

    /// Gives the ask that waits, if one does, its outcome.
    pub fn settle(&mut self, outcome: AskOutcome) {
        let settled = self.waiting.take().map(|ask| Message { outcome: Some(outcome), ..ask });
        self.changes.extend(settled.map(Change::Settled));
    }

    /// Marks where a turn was stopped. Roo Code's clients hear of the mark only if it `invites` them to resume.
    pub fn mark_stop(&mut self, outcome: AskOutcome, invites: bool) {
        self.settle(outcome);
        let mark = Message { outcome: Some(outcome), ..self.new_whole(MessageKind::ask("resume_task"), "") };
        self.changes.push(if invites {
            Change::Message(MessageAction::Created, mark)
        } else {
            Change::Settled(mark)
        });
    }

    /// Replaces an earlier message.
    pub fn revise(&mut self, message: Message) {
        self.changes.push(Change::Message(MessageAction::Updated, message));
    }

    /// Adds a message that is created partial and closed at once, which is how clients expect an answer.
    pub fn add_closed(&mut self, kind: MessageKind, text: &str) {
        self.close();
        let message = Message { text: text.to_owned(), ..self.new_message(kind, Some(true)) };
        self.open = Some(Open { message, shown: None });
        self.show();
        self.close();
    }

    /// Adds to the open message of this kind, or opens one.
    pub fn stream(&mut self, kind: &MessageKind, mut text: &str) {
        while !text.is_empty() {
            let has_room = |open: &Open| {
                text.floor_char_boundary(LONGEST_STREAMED_TEXT.saturating_sub(open.message.text.len())) > 0
            };
            if !self.open.as_ref().is_some_and(|open| open.message.kind == *kind && has_room(open)) {
                self.close();
                self.open = Some(Open { message: self.new_message(kind.clone(), Some(true)), shown: None });
            }
            let Some(Open { message, .. }) = &mut self.open else { return };
            let (fits, rest) =
                text.split_at(text.floor_char_boundary(LONGEST_STREAMED_TEXT - message.text.len()));
            message.text.push_str(fits);
            text = rest;
        }
    }

    /// Shows clients what the open message has gained.
    pub fn show(&mut self) {
        if let Some(open) = self.open.as_mut().filter(|open| open.shown != Some(open.message.text.len())) {
            let action = if open.shown.is_some() { MessageAction::Updated } else { MessageAction::Created };
            open.shown = Some(open.message.text.len());
            self.changes.push(Change::Message(action, open.message.clone()));
        }
    }

    pub fn close(&mut self) {
        let Some(Open { mut message, shown }) = self.open.take() else { return };
        // Some clients keep only closing updates, so even a message that nobody saw open gets one.
        if shown.is_none() {
            let text = std::mem::take(&mut message.text);
            self.changes.push(Change::Message(MessageAction::Created, message.clone()));
            message.text = text;
        }
        self.changes
            .push(Change::Message(MessageAction::Updated, Message { partial: Some(false), ..message }));
    }

    pub fn uncommitted(&self) -> usize {
        self.changes.len()
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stream_becomes_bounded_messages_with_rising_times() {
        let mut transcript = Transcript { now: 5, ..Transcript::default() };
        let piece = "a€😀".repeat(3000);
        for _ in 0..10 {
            transcript.stream(&MessageKind::say("text"), &piece);
            transcript.show();
            transcript.now = 1;
        }
        transcript.close();
        let closed = transcript.take_changes().into_iter().filter_map(|change| match change {
            Change::Message(_, message) if message.partial == Some(false) => Some(message),
            _ => None,
        });
        let closed: Vec<_> = closed.collect();
        assert_eq!(closed.iter().map(|message| message.ts).collect::<Vec<_>>(), [5, 6, 7, 8]);
        assert!(closed.iter().all(|message| message.text.len() <= LONGEST_STREAMED_TEXT));
        assert_eq!(closed.iter().map(|message| &*message.text).collect::<String>(), piece.repeat(10));
    }
}
