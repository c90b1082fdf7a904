//! Replaced generations that go on running: telling their developer, and ending the jobs of code that has been removed.

use std::collections::BTreeSet;
use std::time::Duration;

use hotplate_protocol::host::TrialNews;

use super::router::Router;
use crate::base::GenerationId;
use crate::boundary::Place;
use crate::tables::generations::Generation;

/// Most old work is over by then, and is not worth a word.
const WORTH_TELLING: Duration = Duration::from_secs(1);

impl Router {
    /// Marks the generations of a plugin whose code the user has taken away, as opposed to having replaced it.
    pub(super) fn note_removed_code(&mut self, plugin: &str) {
        let supervisor = self.supervisors.get(plugin).filter(|_| self.is_loaded(plugin));
        // The same code may have come from somewhere else since it was launched.
        if let Some((chosen, current)) =
            supervisor.and_then(|supervisor| supervisor.chosen()).zip(self.current_generation(plugin))
            && let Some(current) = self.generations.get_mut(current)
        {
            current.set_place(chosen.place());
        }
        for id in self.generations.draining(plugin) {
            let Some(old) = self.generations.get_mut(id) else { continue };
            if !supervisor.is_some_and(|supervisor| supervisor.offers_from(old.place())) {
                old.mark_removed(self.now);
            } else if *old.place() != Place::Trial {
                // A deployment script may delete a file and then copy the new one.
                old.unmark_removed();
            }
        }
    }

    pub(super) fn is_past_grace(&self, id: GenerationId) -> bool {
        let removed = self.generations.get(id).and_then(Generation::removed_at);
        removed.is_some_and(|removed| self.now - removed >= self.limits().job_grace)
    }

    /// For a draining generation that has work.
    pub(super) fn watch_old_code(&mut self, id: GenerationId) {
        if self.is_past_grace(id) {
            self.jobs.running_in(id).iter().for_each(|name| self.cancel_job(name));
        }
        if self.generations.get_mut(id).is_some_and(|old| old.take_reminder(self.now, WORTH_TELLING)) {
            let running = self.work_of(id);
            if let Some(info) = self.generations.get(id).map(|old| old.info().clone()) {
                let news =
                    TrialNews::OldCode { plugin: info.name.clone(), generation: info.generation, running };
                self.tell_trial(&info.name, || news);
            }
        }
    }

    /// The jobs and commands that a generation is running, in words.
    pub(super) fn work_of(&self, id: GenerationId) -> Vec<String> {
        const MOST_NAMED: usize = 5;
        let calls = self.calls.select(|call| call.server() == Some(id));
        let commands: BTreeSet<_> =
            calls.iter().filter_map(|&call| Some(&self.calls.get(call)?.command)).collect();
        let jobs = self.jobs.running_in(id).into_iter().map(|name| format!("the job {name}"));
        let mut work: Vec<_> =
            jobs.chain(commands.iter().map(|command| format!("a call of `{command}`"))).collect();
        if work.len() > MOST_NAMED {
            let others = work.drain(MOST_NAMED - 1..).count();
            work.push(format!("{others} more"));
        }
        work
    }

    pub(super) fn old_code_ended(&mut self, old: &Generation) {
        if old.was_told_of() {
            let (plugin, generation) = (old.plugin().to_string(), old.info().generation);
            self.tell_trial(old.plugin(), || TrialNews::OldCode { plugin, generation, running: Vec::new() });
        }
    }
}
