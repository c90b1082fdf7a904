//! Commands that a plugin has just dropped. One may be moving to another plugin, whose build loads a moment later, so
//! its calls wait for that before they are told that there is no such command.

use std::time::Duration;

use super::router::Router;
use crate::tables::calls::{Call, Wait};
use crate::tables::routes::{Route, Vacancy};

/// How long after one plugin's reload another's file may be written, and count as part of the same change.
pub(super) const RELATED_EDIT_DELAY: Duration = Duration::from_secs(1);

impl Router {
    /// It lasts for `least`, and then while a plugin that may take it is loading, for as long as a load may take.
    pub(super) fn vacancy(&self, least: Duration) -> Vacancy {
        let earliest_end = self.now + least;
        Vacancy { earliest_end, latest_end: earliest_end + self.limits().plugin_start }
    }

    /// Forgets the commands that nobody is going to take, and routes again the calls that need wait no longer.
    pub(super) fn end_vacancies(&mut self) {
        let (now, is_stopping) = (self.now, self.is_stopping());
        self.routes.end_vacancies(|command, vacancy| {
            let may_be_taken = self.supervisors.values().any(|supervisor| supervisor.may_gain(command));
            is_stopping || now >= if may_be_taken { vacancy.latest_end } else { vacancy.earliest_end }
        });
        let is_waiting = |wait: &Wait| matches!(wait, Wait::NewOwner);
        let may_go_on = |call: &Call| {
            call.held().is_some_and(|held| is_waiting(&held.wait))
                && !self.routes.get(&call.command).is_some_and(Route::is_vacant)
        };
        for id in self.calls.select(may_go_on) {
            if let Some(held) = self.calls.release(id, is_waiting) {
                self.resume_call(id, &held);
            }
        }
    }
}
