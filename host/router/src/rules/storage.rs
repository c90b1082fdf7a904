//! Plugins' keys in memory and in the store, and what follows from the store's results.

use hotplate_protocol::Error;
use hotplate_protocol::link::{JobOwner, Manifest, Space};

use super::router::Router;
use crate::base::{Charge, PluginRequest, StoreId, to_json};
use crate::boundary::{Done, Effect, Operation, StoreWork, Stored, in_first_form};
use crate::tables::memory::Memory;
use crate::tables::store_requests::StorePurpose;

impl Router {
    pub(super) fn run_storage(
        &mut self,
        asker: PluginRequest,
        space: Space,
        operation: Operation,
    ) -> Result<(), Error> {
        let Some(generation) = self.generations.get(asker.generation) else { return Ok(()) };
        let (plugin, manifest) = (generation.plugin().clone(), generation.manifest().clone());
        match space {
            Space::Memory => {
                let limit = self.limits().plugin_memory;
                let outcome =
                    operation.run(self.memories.entry(plugin).or_insert_with(|| Memory::new(limit)));
                self.keys_done(asker, &manifest, outcome);
            }
            Space::Store => {
                let charge = self.charge_request(asker, operation.size())?;
                let work = StoreWork::Keys { plugin, operation };
                self.ask_store(work, StorePurpose::Keys { asker, manifest }, Some(charge));
            }
        }
        Ok(())
    }

    pub(super) fn ask_store(&mut self, work: StoreWork, purpose: StorePurpose, charge: Option<Charge>) {
        self.effects.push(Effect::Store(self.store_requests.begin(purpose, charge), work));
    }

    pub(super) fn stored(&mut self, id: StoreId, outcome: Result<Stored, Error>) {
        let owner = |stored| if let Stored::Owner(owner) = stored { owner } else { JobOwner::Nobody };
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
            Some(StorePurpose::FindOwner(asker)) => {
                self.answer(asker, outcome.map(|stored| to_json(&owner(stored))).as_deref());
            }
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
