//! Acting on the messages that a generation sends.

use hotplate_protocol::link::{CallHead, Credit, Kind, Lane, Message, Request};
use hotplate_protocol::{Error, ErrorCode};

use super::router::{Deferred, Router};
use crate::base::{CallId, GenerationId, PluginRequest, check_payload};
use crate::boundary::ChildAction;
use crate::tables::calls::Origin;
use crate::tables::routes::kept_name;

impl Router {
    /// Exchanges what is waiting for a generation's link for an empty buffer.
    pub fn take_messages(&mut self, id: GenerationId, empty: &mut Vec<u8>) {
        if let Some(generation) = self.generations.get_mut(id) {
            generation.outbox().swap(empty);
        }
    }

    pub(super) fn receive_messages(&mut self, from: GenerationId, mut bytes: &[u8]) {
        if !self.generations.get_mut(from).is_some_and(|generation| generation.hear(self.now)) {
            return;
        }
        let mut receive_all = || {
            while let Some(message) = Message::take(&mut bytes)? {
                self.receive_message(from, &message)?;
            }
            Ok::<(), Error>(())
        };
        // One that has broken the protocol cannot be trusted to answer.
        if let Err(error) = receive_all() {
            self.generation_died(from, &format!("sent a {error}"));
        }
    }

    fn receive_message(&mut self, from: GenerationId, message: &Message<'_>) -> Result<(), Error> {
        let Some(generation) = self.generations.get_mut(from) else { return Ok(()) };
        // By its kind, the id is either the host's or the generation's own.
        let Message { kind, id, body, .. } = *message;
        let request = PluginRequest { generation: from, id: id.into() };
        if matches!(kind, Kind::Call | Kind::Request | Kind::Publish | Kind::Log) {
            generation.consume_send(message.size());
            if kind != Kind::Log {
                generation.note_activity();
            }
        }
        match kind {
            Kind::Reply | Kind::Failure => self.receive_outcome(from, id.into(), message),
            Kind::Progress if self.calls.served(id.into(), from).is_some() => {
                self.forward_progress(id.into(), message)
            }
            Kind::Progress => self.job_progressed(from, id.into(), message),
            Kind::Call => self.receive_call(request, message.parse_head()?, body),
            Kind::Request => {
                // A request that this host cannot read comes from a newer SDK.
                if let Err(error) =
                    self.run_request(request, message.parse_head().unwrap_or(Request::Unknown), body)
                {
                    self.answer(request, Err(&error));
                }
            }
            Kind::Cancel => {
                generation.unsubscribe(request.id);
                match generation.call_made(request.id) {
                    Some(call) => {
                        self.abort_call(call, &Error::new(ErrorCode::Cancelled, "the call was cancelled"))
                    }
                    None => self.end_child(request),
                }
            }
            Kind::Credit => self.receive_credit(request, &message.parse_head()?),
            Kind::Publish => {
                let manifest = generation.manifest().clone();
                self.publish_for(&manifest, message.parse_head()?, body);
            }
            Kind::MailRead => self.mail_read(from, id.into()),
            Kind::JobEnd if message.head.is_empty() => self.job_returned(from, id.into(), Ok(body)),
            Kind::JobEnd => self.job_returned(from, id.into(), Err(message.parse_head()?)),
            Kind::Blocked => self.blocked(from, message.parse_head()?),
            Kind::Crashed => self.generation_died(from, &message.parse_head::<Error>()?.message),
            Kind::JobLost => generation.loss_handled(),
            Kind::Pong => generation.pong(),
            Kind::Retire => {
                generation.echoed(id);
                self.close_if_drained(from);
            }
            Kind::Started if message.head.is_empty() => self.start_succeeded(from),
            Kind::Started => self.start_failed(from, &message.parse_head::<Error>()?.message),
            Kind::Log => {
                let plugin = generation.plugin().clone();
                self.plugin_logged(&plugin, message.parse_head()?);
            }
            _ => {}
        }
        Ok(())
    }

    fn receive_outcome(&mut self, from: GenerationId, id: CallId, message: &Message<'_>) {
        let Some((call, generation)) = self.calls.served(id, from).zip(self.generations.get_mut(from)) else {
            return;
        };
        generation.mark_answered();
        let limit = if call.origin.request_id().is_some() { self.identity.limits.frame } else { usize::MAX };
        let outcome = message.outcome().and_then(|result| check_payload(result, limit).map(|()| result));
        if self.is_replaced() {
            return self.finish_after_events(id, outcome.map(Into::into));
        }
        self.finish_call(id, outcome.as_deref());
    }

    fn receive_call(&mut self, request: PluginRequest, head: CallHead<'_>, data: &[u8]) {
        let parent = head
            .parent
            .map(CallId::from)
            .filter(|&parent| self.calls.served(parent, request.generation).is_some());
        let command = kept_name(self.routes.get(&head.command), &head.command);
        let call = self.open_call(Origin::Plugin { request, is_relayed: head.relayed }, command, parent);
        self.start_plugin_call(call, request, &head.caller, data);
    }

    fn receive_credit(&mut self, from: PluginRequest, &Credit { lane, bytes }: &Credit) {
        let Some(generation) = self.generations.get_mut(from.generation) else { return };
        match lane {
            Lane::Calls => {
                generation.credit_calls(bytes);
                self.deferred.push_back(Deferred::DrainQueue(generation.plugin().clone()));
            }
            Lane::Progress => match generation.call_made(from.id) {
                Some(call) => self.progress_taken(call, bytes),
                None => self.children.credit(from, bytes),
            },
            Lane::Events => self.credit_feed(from.generation, from.id, bytes),
            Lane::Sends | Lane::Unknown => {}
        }
    }

    fn run_request(&mut self, asker: PluginRequest, request: Request, body: &[u8]) -> Result<(), Error> {
        let child_of = |id: u64| PluginRequest { id: id.into(), ..asker };
        match request {
            Request::Get { space, .. } | Request::Scan { space, .. } | Request::Commit { space } => {
                self.run_storage(asker, space, request, body)
            }
            Request::Post(post) => self.post(asker, post, false, body),
            Request::Run(post) => self.post(asker, post, true, body),
            Request::Locate { command, caller } => self.locate(asker, &command, &caller, body),
            Request::FindJob { kind, key } => self.find_job(asker, (kind, key)),
            Request::Spawn(spawn) => self.spawn_child(asker, spawn),
            Request::Input { child } => {
                self.send_to_child(asker, child_of(child), ChildAction::Write(asker.id, body.to_vec()))
            }
            Request::Resize { child, size } => {
                self.send_to_child(asker, child_of(child), ChildAction::Resize(asker.id, size))
            }
            Request::AllowHost { child, host, allowed } => self.send_to_child(
                asker,
                child_of(child),
                ChildAction::AnswerForHost(asker.id, host, allowed),
            ),
            Request::Enter { path, caller } => self.enter_for_plugin(asker, &caller, path),
            Request::Subscribe(subscribe) => self.subscribe_plugin(asker, subscribe),
            Request::Ask { call } => {
                let is_serving = self.calls.served(call.into(), asker.generation).is_some();
                let question = self.open_call(Origin::plugin(asker), "a question".into(), None);
                self.forward_question(question, is_serving.then(|| call.into()), body);
                Ok(())
            }
            Request::Unknown => Err(Error::new(
                ErrorCode::Unavailable,
                "this host is too old for that request; upgrade Hotplate",
            )),
        }
    }
}
