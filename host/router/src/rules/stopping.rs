//! The router's part in the host's stop.

use hotplate_protocol::link::Kind;
use hotplate_protocol::{Error, ErrorCode};

use super::router::{Deferred, HostPhase, Router};
use crate::boundary::Effect;
use crate::boundary::peer::Request;

impl Router {
    pub(super) fn begin_stopping(&mut self) {
        if self.is_stopping() {
            return;
        }
        self.phase = HostPhase::Stopping;
        self.effects.push(Effect::Stop);
        self.tell_replaced_hosts(&Request::Stop, b"");
        self.end_drain();
        self.generations.iter_mut().for_each(|(_, generation)| generation.wind_down(Kind::Stop));
        self.plugins.names().iter().for_each(|plugin| self.give_up_waiting(plugin));
        self.deferred.extend(self.supervisors.keys().cloned().map(Deferred::Supervise));
    }

    /// Whether a private host has only now had to start a plugin, whose work waits for that.
    pub fn has_late_start(&self) -> bool {
        self.generations.iter().any(|(_, generation)| generation.is_starting_late())
    }

    /// Whether every job has ended, every replaced host has gone, and every generation has finished its calls and heard of the stop.
    pub fn has_finished_work(&self) -> bool {
        (self.jobs.is_empty() && self.peers.replaced().next().is_none())
            && self.generations.iter().all(|(_, generation)| generation.is_idle())
    }

    pub(super) fn close_plugins(&mut self) {
        self.begin_stopping();
        self.phase = HostPhase::Closed;
        let stopped = Error::new(ErrorCode::Unavailable, "the host stopped before this call finished");
        self.complete_trials();
        self.calls.select(|_| true).into_iter().for_each(|call| self.finish_call(call, Err(&stopped)));
        let supervised: Vec<_> = self.supervisors.keys().cloned().collect();
        supervised.iter().for_each(|plugin| self.abandon_supervisor(plugin));
        for (name, plugin) in self.plugins.names().iter().zip(self.plugins.iter_mut()) {
            plugin.close();
            self.routes.remove(name);
        }
        self.generations.select(|_| true).into_iter().for_each(|id| self.remove_generation(id, &stopped));
        for plugin in self.plugins.names() {
            // Only now, since the runs that were just ended have been noted in it.
            self.timetable.replace(&plugin, &[], self.now);
            self.start_waiting_jobs(&plugin);
        }
        self.jobs.take_unreleased();
    }
}
