//! Ending the worker of an idle generation, and starting another for its next message.
//!
//! A generation that is asleep is still the current one. Other rules put messages in its outbox as ever, and that wakes it.

use hotplate_protocol::{Error, ErrorCode};

use super::router::Router;
use crate::base::{GenerationId, Time};
use crate::boundary::{Effect, Handshake};
use crate::tables::generations::Generation;
use crate::tables::sleep::Sleep;

impl Router {
    fn sleep_deadline(&self, generation: &Generation) -> Option<Time> {
        Some(generation.sleep()?.last_heard().filter(|_| !self.is_stopping())? + self.limits().plugin_idle)
    }

    /// One for each generation that is yet to fall asleep.
    pub(super) fn sleep_deadlines(&self) -> impl Iterator<Item = Time> {
        self.generations.iter().filter_map(|(_, generation)| self.sleep_deadline(generation))
    }

    pub(super) fn next_sleep_deadline(&self) -> Option<Time> {
        self.sleep_deadlines().min()
    }

    pub(super) fn put_idle_to_sleep(&mut self) {
        let is_due =
            |generation: &Generation| self.sleep_deadline(generation).is_some_and(|due| due <= self.now);
        for id in self.generations.select(is_due) {
            let has_children = self.children.of(id).next().is_some();
            let Some(generation) = self.generations.get_mut(id) else { continue };
            let plugin = self.plugins.get_mut(generation.plugin());
            match plugin.filter(|_| generation.is_at_rest() && !has_children) {
                Some(plugin) => {
                    plugin.fell_asleep();
                    generation.fall_asleep(plugin.feed().is_some_and(|feed| feed.write_off()));
                    self.effects.push(Effect::Sleep(id));
                    self.pump_feeds();
                }
                // It is looked at again after as long.
                None => _ = generation.hear(self.now),
            }
        }
    }

    pub fn is_waking(&self, id: GenerationId) -> bool {
        self.generations.get(id).and_then(Generation::sleep).is_some_and(Sleep::is_waking)
    }

    pub(super) fn woke(&mut self, id: GenerationId, outcome: Result<Box<Handshake>, Error>) {
        let pid = match outcome {
            Ok(handshake) => handshake.pid,
            Err(cause) => {
                let how = format!("could not be woken: {}", cause.message);
                return self.generation_failed(id, ErrorCode::Unavailable, &how);
            }
        };
        let Some(generation) = self.generations.get_mut(id) else { return };
        generation.woke(pid, self.now);
        let plugin = self.plugins.get_mut(generation.plugin());
        plugin.filter(|plugin| plugin.current() == Some(id)).into_iter().for_each(|plugin| plugin.woke(pid));
        self.tell_of_skipped_time(id);
        self.effects.push(Effect::WriteToLink(id));
    }
}
