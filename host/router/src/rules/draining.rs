//! A host that takes no new work, and stops once it has none.

use std::collections::BTreeSet;

use hotplate_protocol::restart::{DrainHost, Waiting};
use hotplate_protocol::{Caller, Command, Error, ErrorCode};

use super::router::{Router, host_is_stopping};
use crate::base::{CallId, to_json};
use crate::boundary::Posting;
use crate::boundary::peer::Report;
use crate::tables::calls::{Call, CallState, Wait};

const MOST_NAMED: usize = 20;

pub(super) fn host_is_draining() -> Error {
    Error::new(
        ErrorCode::Unavailable,
        "the host takes no new work, because it is stopping (hotplate stop --drain)",
    )
}

/// Whether a plugin is serving the call, or is about to.
pub(super) fn is_with_a_plugin(call: &Call) -> bool {
    call.server().is_some()
        || call.held().is_some_and(|held| matches!(held.wait, Wait::Plugin(_) | Wait::Hooks))
}

impl Router {
    pub(super) fn begin_drain(&mut self) -> Result<(), Error> {
        if self.is_stopping() {
            return Err(host_is_stopping());
        } else if self.succession.restart.is_some() {
            return Err(Error::new(ErrorCode::Conflict, "the host is restarting"));
        }
        tracing::info!("taking no new work, and stopping once that which is running has ended");
        self.succession.draining_since.get_or_insert(self.now);
        self.succession.told.clear();
        self.wind_down();
        Ok(())
    }

    /// An agent's calls are part of its turn.
    fn is_new_work(&self, call: &Call, caller: &Caller) -> bool {
        self.succession.draining_since.is_some_and(|since| call.opened >= since)
            && (call.origin.is_from_outside() && caller.agent_of().is_none())
    }

    pub(super) fn check_not_draining(&self, id: CallId, caller: &Caller) -> Result<(), Error> {
        let is_refused = |call: &Call| {
            self.is_new_work(call, caller)
                && self.routes.get(&call.command).is_some_and(|route| !route.is_taken_while_draining)
        };
        match self.succession.draining_since.and_then(|_| self.calls.get(id)) {
            Some(call) if is_refused(call) => Err(host_is_draining()),
            _ => Ok(()),
        }
    }

    /// `parent` is the call that the sender is serving.
    pub(super) fn check_start_while_draining(
        &self,
        posting: &Posting,
        parent: Option<CallId>,
    ) -> Result<(), Error> {
        match parent.and_then(|parent| self.calls.get(parent)) {
            Some(call)
                if self.is_new_work(call, &posting.sender.caller)
                    && self.jobs.get(&posting.job).is_none() =>
            {
                Err(host_is_draining())
            }
            _ => Ok(()),
        }
    }

    /// Tells plugins that they are retiring, which ends the jobs that are services. A job that was being kept for the next
    /// host runs after all if somebody now waits for it.
    pub(super) fn wind_down(&mut self) {
        self.generations.iter_mut().for_each(|(_, generation)| generation.ask_to_finish());
        self.plugins.names().iter().for_each(|plugin| self.start_waiting_jobs(plugin));
    }

    /// A call that only reads may be waiting for something that is days away.
    pub(super) fn is_work(&self, call: &Call) -> bool {
        self.routes.get(&call.command).is_some_and(|route| !route.is_reading)
    }

    /// The jobs that are running, and those calls and replaced hosts that count, in words.
    pub(super) fn awaited_work(
        &self,
        call_counts: impl Fn(&Call) -> bool,
        host_counts: impl Fn(&Report) -> bool,
    ) -> Vec<String> {
        let jobs = self
            .jobs
            .iter()
            .filter(|(_, job)| !job.only_carries_on())
            .map(|(name, _)| format!("the job {name}"));
        let calls = self.calls.iter().filter(|(_, call)| is_with_a_plugin(call) && call_counts(call));
        // The others are part of those, or of a job.
        let (outer, inner): (Vec<_>, Vec<_>) =
            calls.map(|(_, call)| call).partition(|call| call.origin.is_from_outside());
        let mut work: Vec<_> = jobs.collect();
        let named = if work.is_empty() && outer.is_empty() { inner } else { outer };
        let commands = BTreeSet::from_iter(named.iter().map(|call| &call.command));
        work.extend(commands.iter().map(|command| format!("a call of `{command}`")));
        let hosts = self.peers.replaced().filter(|(_, report)| host_counts(report));
        work.extend(hosts.map(|(_, report)| format!("the old host (pid {})", report.process.pid)));
        if work.len() > MOST_NAMED {
            let others = work.drain(MOST_NAMED - 1..).count();
            work.push(format!("{others} more"));
        }
        work
    }

    fn waiters(&self, command: &str) -> Vec<CallId> {
        self.calls.select(|call| *call.command == *command && matches!(call.state, CallState::Host))
    }

    pub(super) fn tell_what_is_awaited(&mut self, command: &str, waiting_for: Vec<String>) {
        self.succession.told.clone_from(&waiting_for);
        let progress = to_json(&Waiting { waiting_for });
        self.waiters(command).into_iter().for_each(|call| self.tell_follower(call, &progress, 1));
    }

    pub(super) fn watch_drain(&mut self) {
        if self.succession.draining_since.is_none() || self.is_stopping() {
            return;
        }
        self.wind_down();
        let awaited = self.awaited_work(|call| self.is_work(call), |report| report.is_working);
        if awaited.is_empty() {
            self.begin_stopping();
        } else if awaited != self.succession.told {
            self.tell_what_is_awaited(DrainHost::NAME, awaited);
        }
    }

    pub(super) fn end_drain(&mut self) {
        self.waiters(DrainHost::NAME).into_iter().for_each(|call| self.finish_call(call, Ok(b"null")));
    }
}
