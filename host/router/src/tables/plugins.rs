//! What each plugin keeps from one generation to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hotplate_protocol::host::{PluginInfo, PluginState};
use hotplate_protocol::link::{LostJob, Manifest};
use hotplate_protocol::{Error, ErrorCode};

use super::feed::Feed;
use crate::base::{Budget, CallId, GenerationId};
use crate::boundary::{Build, Filter};

#[derive(Default)]
pub struct Plugin {
    info: PluginInfo,
    /// `None` if it has never loaded, or has been unloaded.
    manifest: Option<Arc<Manifest>>,
    current: Option<GenerationId>,
    /// The generation that takes over if its `on_start` succeeds. Until then new calls, events and jobs wait.
    starting: Option<GenerationId>,
    /// That generation has started, and waits for other plugins' builds.
    is_exchanging: bool,
    /// Calls that wait for a generation or for credit. The first is the oldest.
    queue: BTreeSet<CallId>,
    queued: Budget,
    /// The subscription in its manifest.
    feed: Option<Feed>,
    /// What the next generation must be told: lost jobs, each with the deaths that it may have caused, and a gap.
    losses: Vec<(LostJob, u8)>,
    has_missed_events: bool,
    schemas: Schemas,
}

/// Whether a plugin's manifest has its schemas.
#[derive(Default)]
enum Schemas {
    #[default]
    Present,
    Missing(GenerationId, Box<Build>),
    AskedFor(GenerationId),
}

impl Plugin {
    pub fn info(&self) -> &PluginInfo {
        &self.info
    }

    pub fn manifest(&self) -> Option<&Arc<Manifest>> {
        self.manifest.as_ref()
    }

    pub fn current(&self) -> Option<GenerationId> {
        self.current
    }

    pub fn is_starting(&self) -> bool {
        self.starting.is_some()
    }

    /// The generation that gets new work, or `None` if that must wait. Fails if there is none to wait for.
    pub fn taker(&self) -> Result<Option<GenerationId>, Error> {
        match self.info.state {
            PluginState::Active | PluginState::Restarting => {
                Ok(self.current.filter(|_| self.starting.is_none()))
            }
            _ => Err(not_running(&self.info.name, self.info.error.as_deref())),
        }
    }

    /// As `taker`, except that calls do not wait for other plugins' builds, whose `on_start` may be making them.
    pub fn taker_of_calls(&self) -> Result<Option<GenerationId>, Error> {
        Ok(self.taker()?.or(self.current.filter(|_| self.is_exchanging)))
    }

    pub fn fell_asleep(&mut self) {
        (self.info.pid, self.info.asleep) = (None, true);
    }

    pub fn woke(&mut self, pid: Option<u32>) {
        (self.info.pid, self.info.asleep) = (pid, false);
    }

    pub fn set_starting(&mut self, generation: Option<GenerationId>) {
        (self.starting, self.is_exchanging) = (generation, false);
    }

    /// Returns whether that is news.
    pub fn mark_exchanging(&mut self) -> bool {
        !std::mem::replace(&mut self.is_exchanging, true)
    }

    /// Takes away the current generation. Also returns whether it has events that it may not have handled.
    pub fn take_current(&mut self) -> Option<(GenerationId, bool)> {
        Some((self.current.take()?, self.feed.as_ref().is_some_and(Feed::has_unacknowledged)))
    }

    /// The subscription goes on from where the last generation's was, or else from `first_seq`.
    pub fn install(&mut self, id: GenerationId, info: PluginInfo, manifest: Arc<Manifest>, first_seq: u64) {
        let cursor = self.feed.take().map_or(first_seq, |feed| feed.cursor());
        (self.info, self.current) = (info, Some(id));
        self.redeclare(manifest, cursor);
        self.set_starting(None);
        self.schemas = Schemas::Present;
    }

    /// Changes the current generation's manifest. A subscription that is new begins after `cursor`.
    pub fn redeclare(&mut self, manifest: Arc<Manifest>, cursor: u64) {
        let filter = Filter::new(Some(&manifest.subscriptions), None, None).ok();
        let filter = filter.filter(|_| !manifest.subscriptions.is_empty());
        let earlier = self.feed.take();
        self.feed = filter.map(|filter| match earlier {
            Some(feed) => feed.with_filter(filter),
            None => Feed::new(filter, cursor),
        });
        self.info.version.clone_from(&manifest.version);
        self.manifest = Some(manifest);
    }

    /// Whether its current generation has been sent an event.
    pub fn has_had_events(&self) -> bool {
        self.feed.as_ref().is_some_and(Feed::has_sent)
    }

    /// The manifest that has just been installed has no schemas, which `build` can give.
    pub fn miss_schemas(&mut self, id: GenerationId, build: &Build) {
        self.schemas = Schemas::Missing(id, Box::new(build.clone()));
    }

    pub fn lacks_schemas(&self) -> bool {
        !matches!(self.schemas, Schemas::Present)
    }

    /// Where to get them, unless they are there or have been asked for.
    pub fn ask_for_schemas(&mut self) -> Option<(GenerationId, Box<Build>)> {
        let Schemas::Missing(id, build) = &self.schemas else { return None };
        let source = (*id, build.clone());
        self.schemas = Schemas::AskedFor(source.0);
        Some(source)
    }

    pub fn awaits_schemas_of(&self, generation: GenerationId) -> bool {
        matches!(self.schemas, Schemas::AskedFor(id) if id == generation)
    }

    /// Without a manifest it does without them.
    pub fn receive_schemas(&mut self, manifest: Option<Box<Manifest>>) {
        self.manifest = manifest.map(Arc::from).or(self.manifest.take());
        self.schemas = Schemas::Present;
    }

    /// Returns whether it was loaded.
    pub fn unload(&mut self) -> bool {
        (self.info.state, self.info.pid, self.info.error, self.feed) =
            (PluginState::Unloaded, None, None, None);
        self.info.asleep = false;
        self.schemas = Schemas::Present;
        self.manifest.take().is_some()
    }

    /// The host has ended its generations.
    pub fn close(&mut self) {
        (self.current, self.starting) = (None, None);
        self.unload();
    }

    pub fn crashed(&mut self) {
        self.has_missed_events |= self.take_current().is_some_and(|(_, holds_events)| holds_events);
        (self.info.state, self.info.pid, self.info.asleep) = (PluginState::Restarting, None, false);
    }

    /// Shows a restarting plugin as failed, so that its calls are refused instead of kept waiting.
    pub fn give_up_waiting(&mut self) {
        if self.info.state == PluginState::Restarting {
            self.info.state = PluginState::Failed;
        }
    }

    /// Whatever is serving goes on. If nothing has been, `attempt` is all that is known of the plugin.
    pub fn record_failure(&mut self, attempt: &PluginInfo, problem: &str) {
        if self.manifest.is_none() {
            self.info = PluginInfo {
                generation: self.info.generation,
                state: PluginState::Failed,
                asleep: false,
                ..attempt.clone()
            };
        }
        self.info.error = Some(problem.to_owned());
    }

    /// The best build, from `source`, does not load. The last failure may have been another's, which has gone since.
    pub fn show_refusal(&mut self, source: &str, problem: &str) {
        if self.manifest.is_none() {
            (self.info.state, self.info.source) = (PluginState::Failed, source.to_owned());
        } else if self.current.is_none() {
            // Why it has crashed matters more.
            return;
        }
        self.info.error = Some(problem.to_owned());
    }

    /// The code that is serving is, again, what `source` holds.
    pub fn confirm_source(&mut self, source: String) {
        if self.current.is_some() {
            (self.info.source, self.info.error) = (source, None);
        }
    }

    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// For the data of its queued calls.
    pub fn budget(&self) -> &Budget {
        &self.queued
    }

    pub fn enqueue(&mut self, call: CallId) {
        self.queue.insert(call);
    }

    pub fn dequeue(&mut self, call: CallId) {
        self.queue.remove(&call);
    }

    pub fn dequeue_oldest(&mut self) -> Option<CallId> {
        self.queue.pop_first()
    }

    pub fn feed(&mut self) -> Option<&mut Feed> {
        self.feed.as_mut()
    }

    /// Its subscription, and the generation that is to be sent more of it now.
    pub fn open_feed(&mut self) -> Option<(&mut Feed, GenerationId)> {
        self.feed.as_mut().zip(self.current.filter(|_| self.starting.is_none()))
    }

    pub fn note_missed_events(&mut self) {
        self.has_missed_events = true;
    }

    pub fn take_missed_events(&mut self) -> bool {
        std::mem::take(&mut self.has_missed_events)
    }

    pub fn add_losses(&mut self, losses: impl IntoIterator<Item = (LostJob, u8)>) {
        self.losses.extend(losses);
    }

    pub fn take_losses(&mut self) -> Vec<(LostJob, u8)> {
        std::mem::take(&mut self.losses)
    }
}

pub fn not_running(plugin: &str, reason: Option<&str>) -> Error {
    let reason = reason.unwrap_or("it has been unloaded");
    Error::new(ErrorCode::Unavailable, format_args!("the plugin `{plugin}` is not running: {reason}"))
}

/// An unloaded plugin stays, so that its generations are counted on if it comes back.
#[derive(Default)]
pub struct Plugins(BTreeMap<Arc<str>, Plugin>);

impl Plugins {
    pub fn get(&self, name: &str) -> Option<&Plugin> {
        self.0.get(name)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Plugin> {
        self.0.get_mut(name)
    }

    /// The plugin that `info` names, which starts out as `info` if it is new.
    pub fn get_or_create(&mut self, info: &PluginInfo) -> &mut Plugin {
        self.0
            .entry(info.name.as_str().into())
            .or_insert_with(|| Plugin { info: info.clone(), ..Default::default() })
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = &Plugin> {
        self.0.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Plugin> {
        self.0.values_mut()
    }

    pub fn names(&self) -> Vec<Arc<str>> {
        self.0.keys().cloned().collect()
    }

    pub fn list(&self) -> Vec<PluginInfo> {
        self.iter()
            .map(|plugin| plugin.info.clone())
            .filter(|info| info.state != PluginState::Unloaded)
            .collect()
    }
}

#[test]
fn new_work_waits_for_a_start_or_a_restart_and_is_refused_once_that_is_given_up() {
    let info =
        r#"{"name":"a","version":"","generation":1,"state":"active","isolation":"worker","source":""}"#;
    let (info, mut plugins) = (serde_json::from_str::<PluginInfo>(info).unwrap(), Plugins::default());
    let plugin = plugins.get_or_create(&info);
    plugin.install(1.into(), info.clone(), Arc::default(), 0);
    plugin.give_up_waiting();
    assert_eq!(plugin.taker(), Ok(Some(1.into())));
    plugin.set_starting(Some(2.into()));
    assert_eq!(plugin.taker(), Ok(None));
    plugin.set_starting(None);
    plugin.crashed();
    plugin.record_failure(&info, "it aborted");
    assert_eq!(plugin.taker(), Ok(None));
    plugin.give_up_waiting();
    assert_eq!(plugin.taker().unwrap_err().message, "the plugin `a` is not running: it aborted");
}
