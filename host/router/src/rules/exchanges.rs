//! Builds that want each other's commands, as after a checkout that moves some both ways.
//!
//! Alone, each would be refused for ever. So they start one after the other, and take over in one step. If one of them
//! fails, none does.

use std::collections::BTreeSet;
use std::sync::Arc;

use hotplate_protocol::link::Manifest;
use hotplate_protocol::{Error, ErrorCode};

use super::router::{Deferred, Router};
use crate::base::GenerationId;
use crate::boundary::Build;
use crate::tables::generations::{Generation, Stage};
use crate::tables::supervisor::Attempt;

impl Router {
    /// The other plugins that must take over together with this build. Fails if it cannot take over at all.
    pub(super) fn partners_of(&self, build: &Build, manifest: &Manifest) -> Result<Vec<Arc<str>>, Error> {
        let partners = match self.routes.conflicts(manifest, self.displaced_by(build)).first() {
            None => Vec::new(),
            Some(route) => self.plan_exchange(build, manifest).ok_or_else(|| {
                let problem =
                    format!("the command `{}` belongs to the plugin `{}`", route.command, route.plugin);
                Error::new(ErrorCode::Conflict, problem)
            })?,
        };
        self.check_room_to_drain(&manifest.name).map(|()| partners)
    }

    /// The owners of what the build wants, and of what their next builds want in turn, if that leaves each command
    /// with one owner.
    fn plan_exchange(&self, build: &Build, manifest: &Manifest) -> Option<Vec<Arc<str>>> {
        let mut partners: Vec<Arc<str>> = Vec::new();
        let mut claimed = BTreeSet::new();
        let mut unchecked = vec![(build, manifest)];
        while let Some((claimant, wanted)) = unchecked.pop() {
            if !wanted.commands.iter().all(|command| claimed.insert(&command.name)) {
                return None;
            }
            for route in self.routes.conflicts(wanted, self.displaced_by(claimant)) {
                if *route.plugin != manifest.name && !partners.contains(&route.plugin) {
                    self.check_room_to_drain(&route.plugin).ok()?;
                    unchecked.push(self.supervisors.get(&route.plugin)?.successor()?);
                    partners.push(route.plugin.clone());
                }
            }
        }
        Some(partners)
    }

    /// As `partners_of`, for a build that is yet to start. It waits its turn, or two `on_start`s could wait for each
    /// other's commands: it is refused for now, and tried again when the other has ended.
    pub(super) fn partners_at_launch(
        &self,
        build: &Build,
        manifest: &Manifest,
    ) -> Result<Vec<Arc<str>>, Error> {
        let partners = self.partners_of(build, manifest)?;
        let is_in_on_start = |plugin: &&Arc<str>| {
            let generation =
                self.attempt_at(plugin).and_then(|attempt| self.generations.get(attempt.generation));
            generation.is_some_and(|it| it.stage() == Stage::Starting && !it.is_ready_to_take_over())
        };
        match partners.iter().find(is_in_on_start) {
            Some(other) => Err(Error::new(
                ErrorCode::Conflict,
                format_args!("it needs a command of the plugin `{other}`, whose new build is still starting"),
            )),
            None => Ok(partners),
        }
    }

    fn attempt_at(&self, plugin: &str) -> Option<&Attempt> {
        self.supervisors.get(plugin)?.attempt()
    }

    /// The generation of `plugin` that waits only for others.
    fn ready_successor(&self, plugin: &str) -> Option<(GenerationId, Build)> {
        let attempt = self.attempt_at(plugin)?;
        let is_ready = self.generations.get(attempt.generation)?.is_ready_to_take_over();
        is_ready.then(|| (attempt.generation, attempt.build.clone()))
    }

    /// Called whenever a plugin's next build may have changed.
    pub(super) fn advance_exchanges(&mut self) {
        for id in self.generations.select(Generation::is_ready_to_take_over) {
            self.take_over_with_partners(id);
        }
    }

    /// Lets a generation that is ready take over, refuses it, or starts the next build that it must wait for.
    pub(super) fn take_over_with_partners(&mut self, id: GenerationId) {
        let generation = self.generations.get(id).filter(|generation| generation.is_ready_to_take_over());
        let Some((generation, (plugin, build))) = generation.zip(self.attempt_of(id)) else { return };
        // Another plugin may have taken one of its commands since its launch, or a partner may have failed.
        let partners = match self.partners_of(&build, generation.manifest()) {
            Ok(partners) => partners,
            Err(conflict) => return self.refuse_starting(id, &conflict, false),
        };
        let unready: Vec<_> = partners.iter().filter(|other| self.ready_successor(other).is_none()).collect();
        let Some(&next) = unready.first() else {
            let ready: Vec<_> = partners.iter().filter_map(|other| self.ready_successor(other)).collect();
            self.take_over(id, &build);
            return ready.iter().for_each(|(id, build)| self.take_over(*id, build));
        };
        if self.plugins.get_mut(&plugin).is_some_and(|plugin| plugin.mark_exchanging()) {
            self.defer(Deferred::DrainQueue(plugin));
        }
        if unready.iter().all(|other| self.attempt_at(other).is_none())
            && self.supervisors.get_mut(next).is_some_and(|supervisor| supervisor.conflicts_may_have_passed())
        {
            self.defer(Deferred::Supervise(next.clone()));
        }
    }
}
