//! Plugins' ordered keys, on disk and in memory, and the owners of shared jobs.

mod disk;
mod memory;
mod presence;
mod sqlite;
mod table;

use std::path::Path;
use std::sync::Arc;

pub use disk::Disk;
use hotplate_protocol::Error;
use hotplate_protocol::link::{JobOwner, Space};
pub use presence::{Presence, live_hosts};
use rustc_hash::FxHashMap;
pub use table::Operation;

use crate::StartError;
use crate::jobs::JobName;
use crate::state::State;

pub struct Storage {
    errands: disk::Errands,
    memories: FxHashMap<Arc<str>, memory::Memory>,
}

impl Storage {
    pub fn open(data_dir: &Path, host_id: &str) -> Result<(Self, Disk), StartError> {
        let (errands, disk) = Disk::open(data_dir, host_id)?;
        Ok((Self { errands, memories: FxHashMap::default() }, disk))
    }

    pub fn find_owner(
        &self,
        job: JobName,
        then: impl FnOnce(&mut State, Result<JobOwner, Error>) + Send + 'static,
    ) {
        self.errands.submit(false, move |database| database.owners().find(&job), then);
    }

    pub fn claim(
        &self,
        job: JobName,
        then: impl FnOnce(&mut State, Result<JobOwner, Error>) + Send + 'static,
    ) {
        self.errands.submit(true, move |database| database.owners().claim(&job), then);
    }

    pub fn release(&self, job: JobName) {
        self.errands.submit(true, move |database| database.owners().release(&job), |_, _| {});
    }
}

impl State {
    /// Runs a generation's request `id`, publishes the events it carried, and then answers it.
    pub fn run_storage(
        &mut self,
        generation: u64,
        id: u64,
        space: Space,
        operation: Operation,
    ) -> Result<(), Error> {
        let limits = self.identity.limits();
        let Some(asker) = self.plugins.generations.get(&generation) else { return Ok(()) };
        let (plugin, manifest) = (asker.plugin.clone(), asker.manifest.clone());
        let charge = asker.charge_request(operation.size(), limits.plugin_queue)?;
        // A batch that was stored has its events published even if its generation has died since.
        let then = move |state: &mut State, outcome: Result<table::Done, Error>| {
            drop(charge);
            let reply = outcome.map(|done| {
                done.events
                    .into_iter()
                    .for_each(|(head, payload)| state.publish_for(&manifest, head, payload.get().as_bytes()));
                done.reply
            });
            state.answer(generation, id, reply.as_deref());
        };
        match space {
            Space::Memory => {
                let memory = self
                    .storage
                    .memories
                    .entry(plugin)
                    .or_insert_with(|| memory::Memory::new(limits.plugin_memory));
                let outcome = operation.run(memory);
                then(self, outcome);
            }
            Space::Store => {
                let writes = matches!(operation, Operation::Commit(_));
                let work = move |database: &disk::Database| {
                    operation.run(&mut sqlite::Entries { connection: &database.connection, plugin: &plugin })
                };
                self.storage.errands.submit(writes, work, then);
            }
        }
        Ok(())
    }
}
