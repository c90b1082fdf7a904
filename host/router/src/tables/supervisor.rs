//! Choosing which of a plugin's builds should run, and when to try again.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::link::Manifest;
use hotplate_protocol::{Error, ErrorCode};

use crate::base::{GenerationId, OfferId, Time};
use crate::boundary::{Build, Fingerprint, Offer, Place};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// After this many crashes at the start in a row the plugin shows as failed. Restarts go on.
const CRASHES_BEFORE_FAILED: u32 = 5;

/// What to do next for a plugin.
pub enum Step {
    Launch(GenerationId, Build),
    /// The build that is serving is the best one again, and comes from this source.
    Confirm(String),
    /// These offers have been dealt with. With `unload`, that has left the plugin with nothing to run.
    Report {
        offers: Vec<OfferId>,
        is_up_to_date: bool,
        refusal: Option<Error>,
        unload: bool,
    },
}

enum Choice {
    Try(Build),
    /// The build that is serving.
    Keep,
    /// None will run.
    Nothing,
}

/// A build that is not tried again until it changes, is forced, or the conflict that refused it may have passed.
struct RefusedBuild {
    build: Fingerprint,
    /// The error names it, so the same code under another name is tried again.
    source: String,
    error: Error,
    may_have_passed: bool,
    /// What it would be, if only a conflict has refused it.
    manifest: Option<Arc<Manifest>>,
}

/// One pass down the builds, on behalf of these offers.
#[derive(Default)]
struct Round {
    offers: Vec<OfferId>,
    is_forced: bool,
    has_tried_best: bool,
}

/// A generation that is being launched, or whose `on_start` is awaited.
pub struct Attempt {
    pub generation: GenerationId,
    pub build: Build,
    pub is_restart: bool,
    pub began: Time,
    /// Once it has been launched.
    manifest: Option<Arc<Manifest>>,
}

#[derive(Default)]
pub struct Supervisor {
    /// Best first.
    builds: Vec<Build>,
    refusals: Vec<RefusedBuild>,
    /// The build that is serving, and that a crash restarts.
    chosen: Option<Build>,
    /// What `chosen` gives way to if it turns out not to start.
    fallback: Option<Build>,
    /// Offers that came during a round. They are dealt with together, and the latest one's builds count.
    next: Option<(Round, Vec<Build>)>,
    round: Option<Round>,
    attempt: Option<Attempt>,
    restart_at: Option<Time>,
    early_crashes: u32,
}

/// Whether the user still wants code from where `build` came from. Otherwise it must never run again.
fn is_still_offered(build: &Build, offered: &[Build]) -> bool {
    offered.iter().any(|other| other.source == build.source && other.is_on_trial == build.is_on_trial)
}

impl Supervisor {
    pub fn is_empty(&self) -> bool {
        self.builds.is_empty()
            && self.chosen.is_none()
            && self.next.is_none()
            && self.round.is_none()
            && self.attempt.is_none()
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        self.attempt.as_ref()
    }

    pub fn chosen(&self) -> Option<&Build> {
        self.chosen.as_ref()
    }

    pub fn best(&self) -> Option<&Build> {
        self.builds.first()
    }

    pub fn offers_from(&self, place: &Place) -> bool {
        self.builds.iter().any(|build| build.place() == *place)
    }

    pub fn is_attempting(&self, generation: GenerationId) -> bool {
        self.attempt().is_some_and(|attempt| attempt.generation == generation)
    }

    /// Whether someone has asked for this load, and waits to hear how its `on_start` ends.
    pub fn is_forced(&self) -> bool {
        self.round.as_ref().is_some_and(|round| round.is_forced)
    }

    /// Whether it is trying other code than it has, or is about to.
    pub fn is_changing(&self) -> bool {
        self.round.is_some()
            || self.next.is_some()
            || self.refusals.iter().any(|refusal| refusal.may_have_passed)
    }

    /// Whether other code that it is trying may have `command`. A build that lacks it could be waiting for that very call.
    pub fn may_gain(&self, command: &str) -> bool {
        let manifest = self.attempt.as_ref().and_then(|attempt| attempt.manifest.as_deref());
        self.is_changing()
            && manifest.is_none_or(|known| known.commands.iter().any(|own| own.name == command))
    }

    pub fn attempt_launched(&mut self, manifest: Arc<Manifest>) {
        if let Some(attempt) = &mut self.attempt {
            attempt.manifest = Some(manifest);
        }
    }

    /// The build that is starting, or that only a conflict keeps from it, with its manifest.
    pub fn successor(&self) -> Option<(&Build, &Manifest)> {
        if let Some(Attempt { build, manifest: Some(manifest), .. }) = &self.attempt {
            return Some((build, manifest));
        }
        let best = self.best().filter(|best| !self.is_chosen(best))?;
        Some((best, self.refusal_of(best)?.manifest.as_deref()?))
    }

    /// When a restart is due, unless something else is being tried.
    pub fn restart_at(&self) -> Option<Time> {
        self.restart_at.filter(|_| self.attempt.is_none())
    }

    /// Why the best build is not the one that is serving.
    pub fn refusal_of_best(&self) -> Option<&Error> {
        Some(&self.refusal_of(self.builds.first()?)?.error)
    }

    fn refusal_of(&self, build: &Build) -> Option<&RefusedBuild> {
        self.refusals.iter().find(|refusal| refusal.build == build.fingerprint)
    }

    fn is_chosen(&self, build: &Build) -> bool {
        self.chosen.as_ref().is_some_and(|chosen| chosen.fingerprint == build.fingerprint)
    }

    pub fn offer(&mut self, offer: Offer) {
        let (round, builds) = self.next.get_or_insert_default();
        round.offers.push(offer.id);
        round.is_forced |= offer.is_forced;
        *builds = offer.builds;
    }

    /// Whether an offer is waiting that wants something other than what is being attempted.
    pub fn is_attempt_outdated(&self) -> bool {
        let best = |builds: &[Build]| builds.first().map(|build| build.fingerprint);
        self.next
            .as_ref()
            .is_some_and(|(round, builds)| round.is_forced || best(builds) != best(&self.builds))
    }

    /// Returns whether any build was refused over a conflict, and so is worth trying again.
    pub fn conflicts_may_have_passed(&mut self) -> bool {
        let conflicts = self.refusals.iter_mut().filter(|refusal| refusal.error.code == ErrorCode::Conflict);
        conflicts.map(|refusal| refusal.may_have_passed = true).count() > 0
    }

    /// Call it until it returns `None`.
    pub fn next_step(&mut self, now: Time, new_id: impl FnOnce() -> GenerationId) -> Option<Step> {
        if self.attempt.is_some() {
            return None;
        }
        if self.round.is_none()
            && let Some(confirmed) = self.begin_round()
        {
            return Some(Step::Confirm(confirmed));
        }
        let is_restart = self.round.is_none();
        let build = if is_restart {
            self.restart_at.take_if(|due| *due <= now)?;
            self.chosen.clone()?
        } else {
            match self.choose() {
                Choice::Try(build) => build,
                Choice::Keep => return Some(self.end_round(false)),
                Choice::Nothing => {
                    let unload = self.chosen.is_some() || self.builds.is_empty();
                    self.forget_chosen();
                    return Some(self.end_round(unload));
                }
            }
        };
        let generation = new_id();
        self.attempt =
            Some(Attempt { generation, build: build.clone(), is_restart, began: now, manifest: None });
        Some(Step::Launch(generation, build))
    }

    /// Begins one if there is a reason to. Returns the best build's source if that is serving already.
    fn begin_round(&mut self) -> Option<String> {
        let Some((round, builds)) = self.next.take() else {
            self.round = self.refusals.iter().any(|refusal| refusal.may_have_passed).then(Round::default);
            return None;
        };
        self.refusals.retain(|refusal| {
            builds.iter().any(|build| build.fingerprint == refusal.build && build.source == refusal.source)
        });
        let confirmed = builds.first().filter(|best| !round.is_forced && self.is_chosen(best));
        let confirmed = confirmed.map(|best| best.source.clone()).inspect(|_| self.refusals.clear());
        self.fallback.take_if(|fallback| !is_still_offered(fallback, &builds));
        (self.builds, self.round) = (builds, Some(round));
        confirmed
    }

    /// Goes down the builds until it comes to one that is worth launching, or to the one that is serving.
    fn choose(&mut self) -> Choice {
        let round = self.round.get_or_insert_default();
        if let Some(best) = self.builds.first()
            && round.is_forced
            && !std::mem::replace(&mut round.has_tried_best, true)
        {
            self.refusals.retain(|refusal| refusal.build != best.fingerprint);
            return Choice::Try(best.clone());
        }
        for build in &self.builds {
            if self.is_chosen(build) {
                self.chosen = Some(build.clone());
                return Choice::Keep;
            }
            if self.refusal_of(build).is_none_or(|refusal| refusal.may_have_passed) {
                return Choice::Try(build.clone());
            }
            // A bad build of the library that is serving, or a bad edit of its table, changes nothing.
            if self.chosen.as_ref().is_some_and(|chosen| chosen.source == build.source || build.is_on_trial) {
                return Choice::Keep;
            }
        }
        Choice::Nothing
    }

    fn end_round(&mut self, unload: bool) -> Step {
        self.refusals.iter_mut().for_each(|refusal| refusal.may_have_passed = false);
        let refusal = self.refusal_of_best().cloned();
        let is_up_to_date = refusal.is_none() && self.builds.first().is_some_and(|best| self.is_chosen(best));
        Step::Report { offers: self.round.take().unwrap_or_default().offers, is_up_to_date, refusal, unload }
    }

    /// The plugin has been unloaded, so there is nothing to restart.
    pub fn forget_chosen(&mut self) {
        (self.chosen, self.fallback, self.restart_at) = (None, None, None);
    }

    /// Returns whether that is news.
    fn refuse(&mut self, build: Build, manifest: Option<Arc<Manifest>>, error: Error) -> bool {
        let Build { fingerprint: build, source, .. } = build;
        let manifest = manifest.filter(|_| error.code == ErrorCode::Conflict);
        let earlier = self.refusals.extract_if(.., |refusal| refusal.build == build).next();
        let is_news = earlier.is_none_or(|earlier| earlier.error != error);
        self.refusals.push(RefusedBuild { build, source, error, may_have_passed: false, manifest });
        is_news
    }

    /// The attempt is over, and its build does not serve. Returns whether that is news.
    pub fn attempt_failed(&mut self, now: Time, error: Error) -> bool {
        match self.attempt.take() {
            Some(Attempt { is_restart: false, build, manifest, .. }) => self.refuse(build, manifest, error),
            _ => {
                self.schedule_restart(now, false);
                true
            }
        }
    }

    /// The attempt's generation is now the current one, which it can be before it has started.
    pub fn took_over(&mut self, has_started: bool) {
        let Some(Attempt { build, is_restart, .. }) = &self.attempt else { return };
        let earlier = self.chosen.replace(build.clone());
        self.refusals.retain(|refusal| refusal.build != build.fingerprint);
        self.restart_at = None;
        if !is_restart {
            let is_other = |other: &Build| other.fingerprint != build.fingerprint;
            let next_best =
                || self.builds.iter().find(|other| is_other(other) && self.refusal_of(other).is_none());
            let fallback =
                self.fallback.clone().or(earlier).filter(|earlier| is_still_offered(earlier, &self.builds));
            let fallback = fallback.or_else(|| next_best().cloned());
            (self.fallback, self.early_crashes) = (fallback.filter(is_other), 0);
        }
        // Only a forced round waits for the start.
        if has_started || !self.is_forced() {
            self.attempt = None;
        }
        if has_started {
            self.fallback = None;
        }
    }

    /// The current generation has got past its `on_start`.
    pub fn started(&mut self, generation: GenerationId) {
        self.fallback = None;
        self.stop_waiting_for(generation);
        let chosen = self.chosen.as_ref().map(|chosen| chosen.fingerprint);
        self.refusals.retain(|refusal| Some(refusal.build) != chosen);
    }

    /// Lets the round go on without knowing whether the current generation will start.
    pub fn stop_waiting_for(&mut self, generation: GenerationId) {
        self.attempt.take_if(|attempt| attempt.generation == generation);
    }

    /// The current generation has gone before it was known to have started. Its build gives way to the last that did, if
    /// any did. Unless it `has_said_so`, it may just have been killed, and gets a second chance first.
    pub fn never_started(&mut self, now: Time, generation: GenerationId, cause: &Error, has_said_so: bool) {
        self.stop_waiting_for(generation);
        if let Some(chosen) = self.chosen.clone() {
            let error = chosen.refusal(cause);
            self.refuse(chosen, None, error);
        }
        let fallback = self.fallback.take_if(|_| has_said_so || self.early_crashes > 0);
        self.schedule_restart(now, fallback.is_some());
        self.chosen = fallback.or(self.chosen.take());
    }

    /// At once after a healthy generation, and later with each that was not.
    pub fn schedule_restart(&mut self, now: Time, was_healthy: bool) {
        self.early_crashes = if was_healthy { 0 } else { self.early_crashes.saturating_add(1) };
        let delay =
            FIRST_DELAY.saturating_mul(2u32.saturating_pow(self.early_crashes) - 1).min(LONGEST_DELAY);
        self.restart_at = self.chosen.as_ref().map(|_| now + delay);
    }

    /// Whether the restart that is due follows a healthy generation, or falls back on one.
    pub fn restarts_at_once(&self) -> bool {
        self.early_crashes == 0
    }

    pub fn keeps_crashing(&self) -> bool {
        self.early_crashes >= CRASHES_BEFORE_FAILED
    }

    /// The offers that have had no report.
    pub fn into_offers(self) -> Vec<OfferId> {
        let Self { round, next, .. } = self;
        round.into_iter().chain(next.map(|(round, _)| round)).flat_map(|round| round.offers).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each build is named by its source and a version, as in "lib1".
    fn offer(supervisor: &mut Supervisor, names: &[&str], is_forced: bool) {
        let build = |name: &&str| Build {
            fingerprint: crate::boundary::hash_token(name),
            source: name.trim_end_matches(char::is_numeric).to_owned(),
            refusal_prefix: name.to_string(),
            is_on_trial: false,
            displaces: None,
            settings: Arc::default(),
            recipe: Arc::new(()),
        };
        let builds = names.iter().map(build).collect();
        supervisor.offer(Offer { id: 0.into(), plugin: String::new(), builds, is_forced });
    }

    fn step(supervisor: &mut Supervisor) -> String {
        match supervisor.next_step(Time(LONGEST_DELAY), || 1.into()) {
            Some(Step::Launch(_, build)) => format!("launch {}", build.refusal_prefix),
            Some(Step::Confirm(_)) => "confirm".into(),
            Some(Step::Report { unload: true, .. }) => "unload".into(),
            Some(Step::Report { refusal: Some(_), .. }) => "refused".into(),
            Some(Step::Report { .. }) => "done".into(),
            None => "rest".into(),
        }
    }

    fn serving(names: &[&str]) -> Supervisor {
        let mut supervisor = Supervisor::default();
        offer(&mut supervisor, names, false);
        step(&mut supervisor);
        supervisor.took_over(true);
        assert_eq!([step(&mut supervisor), step(&mut supervisor)], ["done", "rest"]);
        supervisor
    }

    #[test]
    fn a_bad_build_changes_nothing_and_is_tried_again_only_if_forced() {
        let mut supervisor = serving(&["lib1", "builtin"]);
        for is_forced in [false, true] {
            offer(&mut supervisor, &["lib2", "builtin"], is_forced);
            assert_eq!(step(&mut supervisor), "launch lib2");
            assert!(supervisor.attempt_failed(Time::default(), Error::new(ErrorCode::Failed, "no")));
            assert_eq!(step(&mut supervisor), "refused");
            offer(&mut supervisor, &["lib2", "builtin"], false);
            assert_eq!(step(&mut supervisor), "refused");
        }
        offer(&mut supervisor, &[], false);
        assert_eq!(step(&mut supervisor), "unload");
        assert!(supervisor.is_empty());
    }

    #[test]
    fn a_build_that_took_over_and_never_started_gives_way_to_the_last_that_did() {
        let mut supervisor = serving(&["lib1"]);
        for name in ["lib2", "lib3"] {
            offer(&mut supervisor, &[name], false);
            step(&mut supervisor);
            supervisor.took_over(false);
            assert_eq!(step(&mut supervisor), "done");
        }
        assert_eq!([crash(&mut supervisor), crash(&mut supervisor)], ["launch lib3", "launch lib1"]);
        assert!(supervisor.refusal_of_best().is_some());
    }

    #[test]
    fn code_that_is_no_longer_offered_is_never_fallen_back_on() {
        let mut supervisor = serving(&["override1", "lib1"]);
        offer(&mut supervisor, &["lib1"], false);
        step(&mut supervisor);
        supervisor.took_over(false);
        step(&mut supervisor);
        assert_eq!([crash(&mut supervisor), crash(&mut supervisor)], ["launch lib1"; 2]);
    }

    #[test]
    fn of_the_builds_offered_during_a_load_only_the_latest_is_held() {
        let mut supervisor = serving(&["lib1"]);
        offer(&mut supervisor, &["lib2"], false);
        assert_eq!(step(&mut supervisor), "launch lib2");
        let libraries = ["lib3", "lib4", "lib5"].map(|name| {
            offer(&mut supervisor, &[name], false);
            Arc::downgrade(&supervisor.next.as_ref().unwrap().1.last().unwrap().recipe)
        });
        assert_eq!(libraries.map(|library| library.strong_count()), [0, 0, 1]);
    }

    /// Kills a generation that has not started, and lets the next take over.
    fn crash(supervisor: &mut Supervisor) -> String {
        supervisor.never_started(Time::default(), 1.into(), &Error::new(ErrorCode::Failed, "no"), false);
        let next = step(supervisor);
        supervisor.took_over(false);
        next
    }

    #[test]
    fn a_conflict_that_has_not_passed_is_no_news() {
        let (mut supervisor, conflict) = (Supervisor::default(), Error::new(ErrorCode::Conflict, "taken"));
        offer(&mut supervisor, &["lib1"], false);
        for is_news in [true, false] {
            assert_eq!(step(&mut supervisor), "launch lib1");
            assert_eq!(supervisor.attempt_failed(Time::default(), conflict.clone()), is_news);
            assert_eq!([step(&mut supervisor), step(&mut supervisor)], ["refused", "rest"]);
            assert!(supervisor.conflicts_may_have_passed());
        }
    }
}
