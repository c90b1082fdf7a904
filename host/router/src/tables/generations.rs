//! Each load of a plugin: what it owes, whether it is alive, and when it may go.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::host::{PluginInfo, PluginState};
use hotplate_protocol::link::{self, Blocked, CallHead, Consumed, Kind, Lane, LostJob, Manifest, WINDOW};
use hotplate_protocol::{Caller, Error};
use rustc_hash::FxHashMap;

use super::feed::Feed;
use super::link_outbox::LinkOutbox;
use super::sleep::Sleep;
use crate::base::{Budget, CallId, Charge, ExchangeId, GenerationId, TICK, Time, to_json};
use crate::boundary::{Build, Handshake, MaySleep, Place};

const BETWEEN_PINGS: Duration = Duration::from_millis(500);
/// Past this, handling that lost job is taken to be what crashes the plugin, and it is not offered again.
const MOST_DEATHS_OVER_A_LOSS: u8 = 5;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stage {
    /// Running its `on_start`, before it takes over. It gets no calls, events or jobs.
    #[default]
    Starting,
    Current,
    /// Replaced, and finishing its work.
    Draining,
}

/// A lost job, and how many generations have died while it was the one that they had to handle next.
pub type Loss = (LostJob, u8);

#[derive(Default)]
pub struct Generation {
    plugin: Arc<str>,
    info: PluginInfo,
    manifest: Arc<Manifest>,
    stage: Stage,
    launched: Time,
    /// The latest event when it was launched, which is where a plugin's first subscription begins.
    first_seq: u64,
    keeps_to_sandbox: bool,
    has_started: bool,
    /// Its `Activate` is held back until there is work to send with it.
    is_start_deferred: bool,
    /// This stays set once it has been needed.
    was_start_deferred: bool,
    has_answered: bool,
    place: Place,
    /// When the user took away the place that its code came from.
    removed_at: Option<Time>,
    /// When it was last overtaken by a newer generation, until its developer has been told that it runs on.
    overtaken_at: Option<Time>,
    was_told_of: bool,
    /// `None` if it keeps its worker for as long as it lasts.
    sleep: Option<Sleep>,
    may_sleep: MaySleep,
    /// It has been given a call or a job.
    was_used: bool,
    is_remembered: bool,
    lacks_schemas: bool,

    outbox: LinkOutbox,
    /// The latest call's head, and its JSON. Calls mostly come in runs that share it.
    last_head: Option<(Arc<str>, Caller, bool, Vec<u8>)>,
    /// Bytes of calls that it has not said that it has received.
    calls_unacknowledged: usize,
    calls_serving: usize,
    bytes_serving: usize,
    jobs_running: usize,
    calls_made: FxHashMap<ExchangeId, CallId>,
    feeds: BTreeMap<ExchangeId, Feed>,
    requests: Budget,
    sends_consumed: Consumed,
    /// Lost jobs that it has been told of and has not handled yet, oldest first.
    losses: VecDeque<Loss>,
    /// The id of the latest `Retire` or `Stop`, until the generation echoes it.
    awaited_echo: Option<u64>,
    /// Its present worker has been told to finish its work, though nothing has replaced it.
    is_finishing: bool,
    /// It was retired with events that it may not have handled, and has not echoed that yet.
    holds_events: bool,

    is_pinged: bool,
    /// The answer to the ping that is out may be from before a cancel.
    must_ping_again: bool,
    /// The handler that it has said is keeping its thread, until it answers a ping.
    blocker: Option<Blocked>,
    /// These are counted in ticks, so that a host that was itself suspended blames no plugin.
    since_pong: Duration,
    /// How long the handler that the host is waiting for has taken, and how long since that last used the host.
    awaited_for: Duration,
    inactive_for: Duration,
}

impl Generation {
    /// It is told to run its `on_start`, which one that is asleep does when it wakes.
    pub fn new(info: PluginInfo, handshake: Handshake, build: &Build, now: Time, first_seq: u64) -> Self {
        let mut outbox = LinkOutbox::default();
        outbox.signal(Kind::Activate, 0u64);
        let mut sleep = (handshake.may_sleep != MaySleep::Never).then(|| Sleep::awake(build.clone(), now));
        if let Some(sleep) = sleep.as_mut().filter(|_| handshake.is_asleep) {
            sleep.fall_asleep(false);
            // A built-in with a schedule works unasked, and may have something to do at the start too.
            if handshake.is_remembered || !handshake.manifest.schedules.iter().any(link::Schedule::is_timed) {
                outbox.park();
            }
        }
        Self {
            plugin: info.name.as_str().into(),
            info,
            manifest: Arc::new(handshake.manifest),
            launched: now,
            first_seq,
            keeps_to_sandbox: handshake.keeps_to_sandbox,
            has_started: handshake.is_asleep,
            place: build.place(),
            sleep,
            may_sleep: handshake.may_sleep,
            is_remembered: handshake.is_remembered,
            lacks_schemas: handshake.lacks_schemas,
            outbox,
            ..Default::default()
        }
    }

    pub fn plugin(&self) -> &Arc<str> {
        &self.plugin
    }

    pub fn info(&self) -> &PluginInfo {
        &self.info
    }

    pub fn manifest(&self) -> &Arc<Manifest> {
        &self.manifest
    }

    pub fn lacks_schemas(&self) -> bool {
        self.lacks_schemas
    }

    pub fn set_manifest(&mut self, manifest: Arc<Manifest>) {
        self.manifest = manifest;
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// Since it was told to start.
    pub fn age(&self, now: Time) -> Duration {
        if self.is_start_deferred { Duration::ZERO } else { now - self.launched }
    }

    pub fn first_seq(&self) -> u64 {
        self.first_seq
    }

    pub fn outbox(&mut self) -> &mut LinkOutbox {
        &mut self.outbox
    }

    // Its life.

    pub fn keeps_to_sandbox(&self) -> bool {
        self.keeps_to_sandbox
    }

    /// Whether its `on_start` is known to have succeeded.
    pub fn has_started(&self) -> bool {
        self.has_started
    }

    pub fn mark_started(&mut self) {
        self.has_started = true;
        self.restart_wait();
    }

    /// It runs its `on_start` only once it is given work.
    pub fn defer_start(&mut self) {
        self.is_start_deferred = true;
        self.was_start_deferred = true;
        self.has_started &= !self.is_remembered;
        self.outbox.park();
    }

    /// Whether its start has been deferred, and nothing has needed it yet.
    pub fn is_dormant(&self) -> bool {
        self.is_start_deferred && !self.outbox.has_news()
    }

    /// Whether its start was deferred, and is now under way.
    pub fn is_starting_late(&self) -> bool {
        self.was_start_deferred && !self.has_started && !self.is_dormant()
    }

    /// Whether it has not taken over, and has no `on_start` that the host could still wait for.
    pub fn is_ready_to_take_over(&self) -> bool {
        self.stage == Stage::Starting && (self.has_started || self.is_start_deferred)
    }

    /// Sends what is no reason to start a dormant one.
    fn send_quietly(&mut self, write: impl FnOnce(&mut Vec<u8>) -> usize) {
        let is_dormant = self.is_dormant();
        self.outbox.push(write);
        if is_dormant {
            self.outbox.park();
        }
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    pub fn mark_answered(&mut self) {
        self.has_answered = true;
    }

    /// `number` counts its plugin's loads.
    pub fn take_over(&mut self, number: u64) {
        (self.stage, self.info.generation, self.info.state) = (Stage::Current, number, PluginState::Active);
    }

    pub fn retire(&mut self, holds_events: bool) {
        (self.stage, self.info.state, self.holds_events) =
            (Stage::Draining, PluginState::Draining, holds_events);
        self.wind_down(Kind::Retire);
    }

    /// Sends `Retire` or `Stop`, which the generation echoes once it has handled all that came before. One that is asleep
    /// or dormant is not started for that.
    pub fn wind_down(&mut self, kind: Kind) {
        let is_asleep = self.sleep.as_ref().is_some_and(Sleep::is_asleep);
        if (is_asleep || self.is_start_deferred) && !self.outbox.has_news() {
            self.outbox.signal(kind, kind as u64);
            return self.outbox.park();
        }
        self.awaited_echo = Some(kind as u64);
        self.restart_wait();
        self.outbox.signal(kind, kind as u64);
    }

    /// Tells a current one, once, that it is retiring.
    pub fn ask_to_finish(&mut self) {
        let is_awake = self.sleep.as_ref().is_none_or(|sleep| sleep.last_heard().is_some());
        if self.stage == Stage::Current && is_awake && !std::mem::replace(&mut self.is_finishing, true) {
            self.wind_down(Kind::Retire);
        }
    }

    pub fn echoed(&mut self, id: u64) {
        self.holds_events &= self.awaited_echo.take_if(|awaited| *awaited == id).is_none();
    }

    pub fn holds_events(&self) -> bool {
        self.holds_events || self.sleep.as_ref().is_some_and(Sleep::owes_gap)
    }

    pub fn has_work(&self) -> bool {
        self.calls_serving > 0 || self.jobs_running > 0
    }

    pub fn is_idle(&self) -> bool {
        !self.has_work() && self.awaited_echo.is_none()
    }

    pub fn has_drained(&self) -> bool {
        self.stage == Stage::Draining && self.is_idle()
    }

    // Its sleep.

    pub fn sleep(&self) -> Option<&Sleep> {
        self.sleep.as_ref()
    }

    /// Whether its `on_start` may run after it has counted as started.
    pub fn starts_on_waking(&self) -> bool {
        self.may_sleep != MaySleep::Never
    }

    pub fn was_used(&self) -> bool {
        self.was_used
    }

    /// If it could sleep only until it was used, it now keeps its worker. Returns whether it does.
    pub fn keep_worker_once_used(&mut self) -> bool {
        self.was_used = true;
        self.sleep.take_if(|_| self.may_sleep == MaySleep::UntilUsed).is_some()
    }

    /// Notes that its worker has said something. False if it has none, and so that was an earlier one's.
    pub fn hear(&mut self, now: Time) -> bool {
        self.sleep.as_mut().is_none_or(|sleep| sleep.last_heard().map(|_| sleep.hear(now)).is_some())
    }

    /// Whether its worker owes nothing and waits for nothing, as far as this table knows.
    pub fn is_at_rest(&self) -> bool {
        (self.stage == Stage::Current && !self.needs_watching() && !self.outbox.has_news())
            && (self.calls_made.is_empty() && self.feeds.is_empty())
            && (self.losses.is_empty() && self.requests.used() == 0)
    }

    /// Its next worker starts afresh. With `owes_gap` that is told that events may have been missed.
    pub fn fall_asleep(&mut self, owes_gap: bool) {
        let Some(sleep) = &mut self.sleep else { return };
        sleep.fall_asleep(owes_gap);
        self.is_finishing = false;
        (self.info.pid, self.last_head, self.outbox) = (None, None, LinkOutbox::default());
        (self.calls_unacknowledged, self.sends_consumed) = (0, Consumed::default());
        self.outbox.signal(Kind::Activate, 0u64);
        if owes_gap {
            self.outbox.signal(Kind::Gap, 0u64);
        }
        self.outbox.park();
    }

    pub fn woke(&mut self, pid: Option<u32>, now: Time) {
        self.sleep.iter_mut().for_each(|sleep| sleep.hear(now));
        self.info.pid = pid;
        self.restart_wait();
    }

    // Whether its code is still wanted.

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn set_place(&mut self, place: Place) {
        self.place = place;
    }

    pub fn removed_at(&self) -> Option<Time> {
        self.removed_at
    }

    pub fn mark_removed(&mut self, now: Time) {
        self.removed_at.get_or_insert(now);
    }

    pub fn unmark_removed(&mut self) {
        self.removed_at = None;
    }

    pub fn mark_overtaken(&mut self, now: Time) {
        self.overtaken_at = Some(now);
    }

    /// True once for each time that it was overtaken, `delay` later.
    pub fn take_reminder(&mut self, now: Time, delay: Duration) -> bool {
        let is_due = self.overtaken_at.take_if(|overtaken| now - *overtaken >= delay).is_some();
        self.was_told_of |= is_due;
        is_due
    }

    pub fn was_told_of(&self) -> bool {
        self.was_told_of
    }

    // What it serves.

    /// Whether it has received enough of the calls that it was sent to be sent another.
    pub fn has_credit_for_calls(&self) -> bool {
        self.calls_unacknowledged < WINDOW
    }

    pub fn credit_calls(&mut self, bytes: usize) {
        self.calls_unacknowledged = self.calls_unacknowledged.saturating_sub(bytes);
    }

    /// Credit returns when a call is received, so this is what bounds those that have not finished. One always fits.
    pub fn has_room_for(&self, bytes: usize, limit: usize) -> bool {
        self.bytes_serving == 0 || self.bytes_serving + bytes <= limit
    }

    pub fn send_call(
        &mut self,
        id: CallId,
        command: &Arc<str>,
        caller: &Caller,
        overlaps: bool,
        data: &[u8],
    ) {
        self.last_head.take_if(|last| (&last.0, &last.1, last.2) != (command, caller, overlaps));
        let (.., head) = self.last_head.get_or_insert_with(|| {
            let head = CallHead {
                command: (**command).into(),
                caller: Cow::Borrowed(caller),
                parent: None,
                relayed: false,
                overlaps,
            };
            (command.clone(), caller.clone(), overlaps, to_json(&head))
        });
        self.calls_unacknowledged +=
            self.outbox.push(|out| link::write_raw(out, Kind::Call, id.into(), head, data));
    }

    pub fn begin_serving(&mut self, bytes: usize) {
        self.was_used = true;
        self.calls_serving += 1;
        self.bytes_serving += bytes;
    }

    pub fn end_serving(&mut self, bytes: usize) {
        self.calls_serving -= 1;
        self.bytes_serving -= bytes;
    }

    pub fn begin_job(&mut self) {
        self.was_used = true;
        self.jobs_running += 1;
    }

    pub fn end_job(&mut self) {
        self.jobs_running -= 1;
    }

    pub fn tell_of_loss(&mut self, loss: Loss) {
        self.outbox.push(|out| link::write(out, Kind::JobLost, 0, &loss.0, b""));
        self.was_used = true;
        self.losses.push_back(loss);
    }

    pub fn loss_handled(&mut self) {
        self.losses.pop_front();
    }

    /// The losses that a successor must be told of, now that this has gone.
    pub fn take_losses(&mut self) -> impl Iterator<Item = Loss> {
        if let Some((_, deaths)) = self.losses.front_mut() {
            *deaths += 1;
        }
        self.losses.drain(..).filter(|(_, deaths)| *deaths < MOST_DEATHS_OVER_A_LOSS)
    }

    // What it has asked for.

    /// Counts a message that needed credit, and returns the credit once there is enough for a batch.
    pub fn consume_send(&mut self, size: usize) {
        if let Some(credit) = self.sends_consumed.add(Lane::Sends, size) {
            self.send_quietly(|out| link::write(out, Kind::Credit, 0, &credit, b""));
        }
    }

    /// Counts a request that the host will hold for a while, or refuses it.
    pub fn charge_request(&self, bytes: usize, limit: usize) -> Result<Charge, Error> {
        self.requests.admit(
            bytes,
            limit,
            format_args!("the plugin `{}` has too many unfinished requests", self.plugin),
        )
    }

    pub fn request_bytes(&self) -> usize {
        self.requests.used()
    }

    pub fn made_call(&mut self, id: ExchangeId, call: CallId) {
        self.calls_made.insert(id, call);
    }

    pub fn call_made(&self, id: ExchangeId) -> Option<CallId> {
        self.calls_made.get(&id).copied()
    }

    pub fn calls_made(&self) -> impl Iterator<Item = CallId> {
        self.calls_made.values().copied()
    }

    /// Answers a call or a request of its own.
    pub fn answer(&mut self, id: ExchangeId, outcome: Result<&[u8], &Error>) {
        self.calls_made.remove(&id);
        self.outbox.push(|out| link::write_outcome(out, id.into(), outcome));
    }

    pub fn subscribe(&mut self, id: ExchangeId, feed: Feed) {
        self.feeds.insert(id, feed);
    }

    pub fn unsubscribe(&mut self, id: ExchangeId) {
        self.feeds.remove(&id);
    }

    pub fn feed(&mut self, id: ExchangeId) -> Option<&mut Feed> {
        self.feeds.get_mut(&id)
    }

    pub fn for_each_feed(&mut self, mut visit: impl FnMut(&mut Feed, ExchangeId, &mut LinkOutbox)) {
        self.feeds.iter_mut().for_each(|(&id, feed)| visit(feed, id, &mut self.outbox));
    }

    // Whether it is alive.

    pub fn needs_watching(&self) -> bool {
        !self.is_dormant() && (self.is_pinged || !self.has_started || !self.is_idle())
    }

    pub fn ping(&mut self) {
        if !std::mem::replace(&mut self.is_pinged, true) {
            self.since_pong = Duration::ZERO;
            self.send_quietly(|out| link::write_bare(out, Kind::Ping, 0, b""));
        }
    }

    pub fn is_pinged(&self) -> bool {
        self.is_pinged
    }

    pub fn pong(&mut self) {
        (self.is_pinged, self.since_pong, self.blocker) = (false, Duration::ZERO, None);
        if std::mem::take(&mut self.must_ping_again) {
            self.ping();
        }
    }

    /// A handler that spins cannot be cancelled, and would otherwise go unwatched from here on.
    pub fn cancel_call(&mut self, call: CallId) {
        self.outbox().signal(Kind::Cancel, call);
        self.must_ping_again = self.is_pinged;
        self.ping();
    }

    pub fn blocker(&self) -> Option<&Blocked> {
        self.blocker.as_ref()
    }

    /// It is pinged, so that this is forgotten when it is free again, and it is ended if it never is.
    pub fn blocked_by(&mut self, handler: Blocked) {
        self.ping();
        self.blocker = Some(handler);
    }

    /// Counts a tick, pings if that is due and anything waits for it, and returns for how long a ping has gone unanswered.
    pub fn tick(&mut self, has_queued_calls: bool) -> Duration {
        self.since_pong += TICK;
        self.awaited_for += TICK;
        self.inactive_for += TICK;
        if self.since_pong >= BETWEEN_PINGS && (has_queued_calls || !self.is_idle()) {
            self.ping();
        }
        if self.is_pinged { self.since_pong } else { Duration::ZERO }
    }

    /// Whether its `on_start`, or a handler of its last events, has not used the host for this long.
    pub fn is_inactive_for(&self, limit: Duration) -> bool {
        self.inactive_for > limit
    }

    /// Whether that handler has taken this long, however busy it has been.
    pub fn is_awaited_for(&self, limit: Duration) -> bool {
        self.awaited_for > limit
    }

    pub fn note_activity(&mut self) {
        self.inactive_for = Duration::ZERO;
    }

    /// The host is waiting for another handler now, or for none.
    pub fn restart_wait(&mut self) {
        (self.awaited_for, self.inactive_for) = (Duration::ZERO, Duration::ZERO);
    }
}

/// Which generations may have been given messages. Most inputs concern one at most, and the rest are then not looked at.
#[derive(Clone, Copy, Default, PartialEq)]
enum Touched {
    #[default]
    None,
    One(GenerationId),
    Any,
}

/// Starting, current and draining.
#[derive(Default)]
pub struct Generations {
    by_id: FxHashMap<GenerationId, Generation>,
    touched: Touched,
}

impl Generations {
    pub fn insert(&mut self, id: GenerationId, generation: Generation) {
        self.touched = Touched::Any;
        self.by_id.insert(id, generation);
    }

    pub fn remove(&mut self, id: GenerationId) -> Option<Generation> {
        self.by_id.remove(&id)
    }

    pub fn get(&self, id: GenerationId) -> Option<&Generation> {
        self.by_id.get(&id)
    }

    pub fn get_mut(&mut self, id: GenerationId) -> Option<&mut Generation> {
        let is_only = self.touched == Touched::None || self.touched == Touched::One(id);
        self.touched = if is_only { Touched::One(id) } else { Touched::Any };
        self.by_id.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (GenerationId, &Generation)> {
        self.by_id.iter().map(|(&id, generation)| (id, generation))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (GenerationId, &mut Generation)> {
        self.touched = Touched::Any;
        self.by_id.iter_mut().map(|(&id, generation)| (id, generation))
    }

    /// Names each generation whose outbox has got news, with the build to launch if that wakes it.
    pub fn announce_messages(&mut self, now: Time, mut announce: impl FnMut(GenerationId, Option<Build>)) {
        let mut look = |id, generation: &mut Generation| {
            if generation.outbox().needs_announcing() {
                if std::mem::take(&mut generation.is_start_deferred) {
                    generation.launched = now;
                }
                announce(id, generation.sleep.as_mut().and_then(Sleep::rouse));
            }
        };
        match std::mem::take(&mut self.touched) {
            Touched::None => {}
            Touched::One(id) => self.by_id.get_mut(&id).map_or((), |generation| look(id, generation)),
            Touched::Any => self.by_id.iter_mut().for_each(|(&id, generation)| look(id, generation)),
        }
    }

    /// Oldest first.
    pub fn select(&self, is_wanted: impl Fn(&Generation) -> bool) -> Vec<GenerationId> {
        let mut ids: Vec<_> =
            self.iter().filter(|(_, generation)| is_wanted(generation)).map(|(id, _)| id).collect();
        ids.sort_unstable();
        ids
    }

    /// Oldest first.
    pub fn draining(&self, plugin: &str) -> Vec<GenerationId> {
        self.select(|generation| generation.stage == Stage::Draining && *generation.plugin == *plugin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generation() -> Generation {
        let info =
            r#"{"name":"a","version":"","generation":0,"state":"active","isolation":"worker","source":""}"#;
        let handshake = Handshake { pid: Some(1), ..Handshake::default() };
        let build = Build {
            fingerprint: [0; 32],
            source: String::new(),
            refusal_prefix: String::new(),
            is_on_trial: true,
            displaces: None,
            settings: Arc::default(),
            recipe: Arc::new(()),
        };
        Generation::new(serde_json::from_str(info).unwrap(), handshake, &build, Time::default(), 0)
    }

    #[test]
    fn only_the_latest_echo_shows_that_its_events_were_handled() {
        let mut generation = generation();
        generation.retire(true);
        generation.wind_down(Kind::Stop);
        generation.echoed(Kind::Retire as u64);
        assert!(generation.holds_events() && !generation.is_idle());
        generation.echoed(Kind::Stop as u64);
        assert!(!generation.holds_events() && generation.is_idle());
    }

    #[test]
    fn a_loss_that_keeps_killing_its_handler_is_given_up_and_those_behind_it_are_not() {
        let loss = |key: &str| (LostJob::new(String::new(), key.into(), String::new(), 0), 0);
        let mut losses = vec![loss("fatal"), loss("harmless")];
        for _ in 0..MOST_DEATHS_OVER_A_LOSS {
            assert_eq!(losses.len(), 2);
            let mut generation = generation();
            losses.into_iter().for_each(|loss| generation.tell_of_loss(loss));
            losses = generation.take_losses().collect();
        }
        assert_eq!(
            losses.iter().map(|(job, deaths)| (&*job.key, *deaths)).collect::<Vec<_>>(),
            [("harmless", 0)]
        );
    }
}
