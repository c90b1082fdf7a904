//! Getting the schemas of plugins that started out asleep, once somebody asks for them.
//!
//! Making them would be half of a host's start, and many hosts are never asked.

use hotplate_protocol::link::Manifest;
use hotplate_protocol::{Caller, Error};

use super::router::Router;
use crate::base::{CallId, GenerationId};
use crate::boundary::Effect;
use crate::tables::calls::{Held, Wait};

impl Router {
    /// Returns whether any plugin still lacks its schemas.
    pub(super) fn ask_for_schemas(&mut self) -> bool {
        let unasked = self.plugins.iter_mut().filter_map(|plugin| plugin.ask_for_schemas());
        self.effects.extend(unasked.map(|(generation, build)| Effect::Describe { generation, build }));
        self.plugins.iter().any(|plugin| plugin.lacks_schemas())
    }

    pub(super) fn wait_for_schemas(&mut self, id: CallId, caller: &Caller) -> Result<(), Error> {
        let charge =
            self.loads.admit(0, self.limits().plugin_queue, "too many calls are waiting for plugins")?;
        self.calls.hold(id, Held::new(Wait::Schemas, caller, b"{}", charge));
        Ok(())
    }

    pub(super) fn described(&mut self, generation: GenerationId, manifest: Option<Box<Manifest>>) {
        if let Some(plugin) = self.plugins.iter_mut().find(|plugin| plugin.awaits_schemas_of(generation)) {
            plugin.receive_schemas(manifest);
        }
        let is_waiting = |wait: &Wait| matches!(wait, Wait::Schemas);
        for id in self.calls.select(|call| call.held().is_some_and(|held| is_waiting(&held.wait))) {
            if let Some(held) = self.calls.release(id, is_waiting) {
                self.resume_call(id, &held);
            }
        }
    }
}
