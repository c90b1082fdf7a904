//! Plugins' keys in memory and in the store, and what follows from the store's results.

use std::sync::Arc;

use hotplate_protocol::link::{Manifest, Request, Space};
use hotplate_protocol::{Error, ErrorCode};
use serde_json::value::RawValue;

use super::router::Router;
use crate::base::{CallId, Charge, PluginRequest, StoreId, to_json};
use crate::boundary::{Done, Effect, Operation, StoreWork, Stored, in_first_form, peer};
use crate::tables::calls::{Origin, Sequel};
use crate::tables::memory::Memory;
use crate::tables::store_requests::StorePurpose;

fn operation_of(request: Request, body: &[u8]) -> Result<Operation, Error> {
    match request {
        Request::Get { key, .. } => Ok(Operation::Get(key)),
        Request::Scan { scan, .. } => Ok(Operation::Scan(scan)),
        Request::Commit { .. } => Ok(Operation::Commit(body.to_vec())),
        _ => Err(Error::new(ErrorCode::Unavailable, "that is no request for keys")),
    }
}

impl Router {
    pub(super) fn run_storage(
        &mut self,
        asker: PluginRequest,
        space: Space,
        request: Request,
        body: &[u8],
    ) -> Result<(), Error> {
        let Some(generation) = self.generations.get(asker.generation) else { return Ok(()) };
        let (plugin, manifest) = (generation.plugin().clone(), generation.manifest().clone());
        match space {
            Space::Memory if let Some(head) = self.live_head() => {
                let call = self.open_call(Origin::Host, "memory".into(), None);
                self.forward(
                    call,
                    head,
                    &peer::Request::Memory { plugin, request },
                    body,
                    Sequel::Keys(asker, manifest),
                );
            }
            Space::Memory => {
                let outcome = self.run_in_memory(plugin, request, body);
                self.keys_done(asker, &manifest, outcome);
            }
            Space::Store => {
                let operation = operation_of(request, body)?;
                let charge = self.charge_request(asker, operation.size())?;
                let work = StoreWork::Keys { plugin, operation };
                self.ask_store(work, StorePurpose::Keys { asker, manifest }, Some(charge));
            }
        }
        Ok(())
    }

    fn run_in_memory(&mut self, plugin: Arc<str>, request: Request, body: &[u8]) -> Result<Done, Error> {
        let limit = self.limits().plugin_memory;
        operation_of(request, body)?.run(self.memories.entry(plugin).or_insert_with(|| Memory::new(limit)))
    }

    /// For a plugin of another host of this line, which publishes the batch's events itself.
    pub(super) fn serve_memory(&mut self, call: CallId, plugin: Arc<str>, request: Request, body: &[u8]) {
        let done = self.run_in_memory(plugin, request, body);
        let answer =
            done.map(|Done { reply, events }| [b"[", &*reply, b",", &to_json(&events), b"]"].concat());
        self.finish_call(call, answer.as_deref());
    }

    pub(super) fn memory_served(
        &mut self,
        asker: PluginRequest,
        manifest: &Manifest,
        answer: Result<&[u8], Error>,
    ) {
        let parts = answer.and_then(|answer| {
            serde_json::from_slice::<(&RawValue, _)>(answer)
                .map_err(|error| Error::new(ErrorCode::Failed, error))
        });
        self.keys_done(
            asker,
            manifest,
            parts.map(|(reply, events)| Done { reply: reply.get().into(), events }),
        );
    }

    pub(super) fn ask_store(&mut self, work: StoreWork, purpose: StorePurpose, charge: Option<Charge>) {
        self.effects.push(Effect::Store(self.store_requests.begin(purpose, charge), work));
    }

    pub(super) fn stored(&mut self, id: StoreId, outcome: Result<Stored, Error>) {
        let owner = |stored| if let Stored::Owner(owner) = stored { owner } else { None };
        let done = |stored| if let Stored::Keys(done) = stored { done } else { Done::default() };
        let reply = |stored| done(stored).reply;
        match self.store_requests.end(id) {
            Some(StorePurpose::Keys { asker, manifest }) => {
                self.keys_done(asker, &manifest, outcome.map(done))
            }
            Some(StorePurpose::Turn(name, occasion)) => {
                self.turn_answered(&name, occasion, outcome.map(reply))
            }
            Some(StorePurpose::ListSchedules(call)) => self.last_runs_read(call, outcome.map(reply)),
            Some(StorePurpose::FindOwner(call)) => self.owner_found(call, outcome.map(owner)),
            Some(StorePurpose::Reach(call, name)) => self.pass_to_neighbour(call, &name, outcome.map(owner)),
            Some(StorePurpose::Refuse(call, name)) => self.refuse_mail(call, &name, outcome.map(owner)),
            Some(StorePurpose::Claim(name)) => self.claimed(&name, outcome.map(owner)),
            Some(StorePurpose::Release(name)) if outcome.is_err() => self.release_failed(name),
            Some(StorePurpose::Release(_) | StorePurpose::Nothing) | None => {}
        }
    }

    /// A batch's events are published only now that it is stored, and before its writer hears that it is.
    fn keys_done(&mut self, asker: PluginRequest, manifest: &Manifest, outcome: Result<Done, Error>) {
        let reply = outcome.map(|Done { reply, events }| {
            events
                .into_iter()
                .for_each(|(head, payload)| self.publish_for(manifest, head, payload.get().as_bytes()));
            if manifest.forms { reply } else { in_first_form(reply) }
        });
        self.answer(asker, reply.as_deref());
    }
}
