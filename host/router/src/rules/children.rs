//! The processes that plugins spawn, and their bytes.

use hotplate_protocol::link::{self, Exit, Kind, Spawn};
use hotplate_protocol::{Error, ErrorCode};

use super::router::Router;
use crate::base::{PluginRequest, to_json};
use crate::boundary::{ChildAction, ChildNews};

fn input_closed() -> Error {
    Error::new(ErrorCode::Failed, "the child's standard input is closed")
}

impl Router {
    /// Whether the plugin has taken enough of a child's output to be sent more. If not, wait for `ChildAction::ResumeOutput`.
    pub fn wants_output_of(&self, child: PluginRequest) -> bool {
        self.children.wants_output_of(child)
    }

    pub(super) fn spawn_child(&mut self, child: PluginRequest, spawn: Spawn) -> Result<(), Error> {
        if self.children.contains(child) {
            return Err(Error::new(ErrorCode::Conflict, "a child with that id is running"));
        }
        let words = spawn.args.iter().chain(spawn.env.iter().flat_map(|(name, value)| [name, value]));
        let charge = self.charge_request(child, words.map(String::len).sum())?;
        if let Some(owner) = self.generations.get_mut(child.generation)
            && self.children.add(child, owner.plugin(), spawn, charge)
        {
            owner.outbox().signal(Kind::ChildWaiting, child.id);
        }
        Ok(())
    }

    pub(super) fn send_to_child(
        &mut self,
        asker: PluginRequest,
        child: PluginRequest,
        action: ChildAction,
    ) -> Result<(), Error> {
        let size = if let ChildAction::Write(_, bytes) = &action { bytes.len() } else { 0 };
        let charge = self.charge_request(asker, size)?;
        self.children.add_input(child, asker.id, action, charge).then_some(()).ok_or_else(input_closed)
    }

    pub(super) fn end_child(&mut self, child: PluginRequest) {
        if self.children.end(child) {
            self.child_ended(child, Err(Error::new(ErrorCode::Failed, "the child was cancelled")));
        }
    }

    pub(super) fn child_reported(&mut self, child: PluginRequest, news: ChildNews<'_>) {
        match news {
            ChildNews::Started => _ = self.tell_owner(child, Kind::ChildStarted, b""),
            ChildNews::Stdout(bytes) => self.relay_output(child, Kind::Progress, bytes),
            ChildNews::Stderr(bytes) => self.relay_output(child, Kind::ErrorOutput, bytes),
            ChildNews::Sandbox(news) => self.relay_output(child, Kind::ChildSandbox, &to_json(news)),
            ChildNews::InputDone(id, worked) if self.children.finish_input(child, id) => {
                let outcome = if worked { Ok(to_json(&())) } else { Err(input_closed()) };
                self.answer(PluginRequest { id, ..child }, outcome.as_deref());
            }
            ChildNews::InputDone(..) => {}
            ChildNews::Ended(outcome) => self.child_ended(child, outcome),
        }
    }

    fn relay_output(&mut self, child: PluginRequest, kind: Kind, bytes: &[u8]) {
        let size = self.tell_owner(child, kind, bytes);
        self.children.count_output(child, size);
    }

    /// Returns the message's size.
    fn tell_owner(&mut self, child: PluginRequest, kind: Kind, body: &[u8]) -> usize {
        let owner = self.generations.get_mut(child.generation);
        owner.map_or(0, |owner| owner.outbox().push(|out| link::write_bare(out, kind, child.id.into(), body)))
    }

    fn child_ended(&mut self, child: PluginRequest, outcome: Result<Exit, Error>) {
        let Some(departure) = self.children.remove(child) else { return };
        for id in departure.unanswered {
            self.answer(PluginRequest { id, ..child }, Err(&input_closed()));
        }
        self.answer(child, outcome.map(|exit| to_json(&exit)).as_deref());
        if let Some(next) = departure.admitted {
            self.tell_owner(next, Kind::ChildAdmitted, b"");
        }
    }
}
