//! A restart whose new host must migrate the store, and so must be alone with it.
//!
//! The running host goes on taking work, and gives way at the first moment at which it has none.

use std::time::Duration;

use hotplate_protocol::restart::RestartHost;
use hotplate_protocol::{Caller, Command, Error, ErrorCode};

use super::draining::is_with_a_plugin;
use super::host_commands::is_host_command;
use super::router::Router;
use crate::base::CallId;
use crate::boundary::{Effect, RestartStep};
use crate::tables::calls::{Call, Held, Wait};
use crate::tables::succession::Migration;

/// Under a steady load there is always a call. New ones are held back, unless one has been running for this long.
const LONG_CALL: Duration = Duration::from_secs(1);

impl Router {
    fn set_migration(&mut self, migration: Migration) {
        self.succession.restart.iter_mut().for_each(|restart| restart.migration = Some(migration));
    }

    pub(super) fn await_migration(&mut self) {
        tracing::info!("a new host must migrate the store, and waits for this one's work to end");
        self.set_migration(Migration::WaitingForWork);
        self.tell_what_is_awaited(RestartHost::NAME, Vec::new());
        self.watch_migration();
    }

    pub(super) fn watch_migration(&mut self) {
        if self.succession.migration().is_none_or(|migration| migration == Migration::Begun) {
            return;
        }
        self.wind_down();
        let awaited = self.awaited_work(|call| self.now - call.opened >= LONG_CALL, |_| true);
        if !awaited.is_empty() {
            self.set_migration(Migration::WaitingForWork);
            self.release_from_migration();
            self.pump_feeds();
            if awaited != self.succession.told {
                self.tell_what_is_awaited(RestartHost::NAME, awaited);
            }
        } else if self.calls.iter().any(|(_, call)| is_with_a_plugin(call))
            || self.store_requests.len() > 0
            || !self.generations.iter().all(|(_, generation)| generation.is_idle())
        {
            self.set_migration(Migration::WaitingForCalls);
        } else {
            self.set_migration(Migration::Begun);
            self.effects.push(Effect::Restart(RestartStep::Migrate));
        }
    }

    /// Returns whether it has taken the call.
    pub(super) fn hold_for_migration(&mut self, id: CallId, caller: &Caller, data: &[u8]) -> bool {
        let is_new_work = |call: &Call| {
            let has_begun = self.succession.migration() == Some(Migration::Begun);
            (has_begun || call.origin.is_from_outside()) && !is_host_command(&call.command)
        };
        if !self.succession.is_frozen() || !self.calls.get(id).is_some_and(is_new_work) {
            return false;
        }
        match self.succession.held.admit(
            data.len(),
            self.limits().plugin_queue,
            "too many calls are waiting for the new host",
        ) {
            Ok(charge) => self.calls.hold(id, Held::new(Wait::Migration, caller, data, charge)),
            Err(error) => self.finish_call(id, Err(&error)),
        }
        true
    }

    pub(super) fn release_from_migration(&mut self) {
        let is_waiting = |wait: &Wait| matches!(wait, Wait::Migration);
        for id in self.calls.select(|call| call.held().is_some_and(|held| is_waiting(&held.wait))) {
            if let Some(held) = self.calls.release(id, is_waiting) {
                self.start_call(id, &held.caller, &held.data);
            }
        }
    }

    pub(super) fn check_store_is_own(&self) -> Result<(), Error> {
        if self.succession.migration() == Some(Migration::Begun) {
            return Err(Error::new(ErrorCode::Unavailable, "a new host is migrating the store"));
        }
        Ok(())
    }
}
