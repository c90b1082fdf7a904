//! Plugins: finding their libraries, starting generations, and the table that calls are routed by.

mod check;
mod embedded;
mod generation;
mod inbound;
mod install;
mod launch;
mod library;
mod link;
mod live_settings;
mod loader;
mod log;
mod open;
mod outflow;
mod requests;
mod sink;
mod sources;
mod supervisor;
mod swap;
mod trials;
mod trust;
mod watcher;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use check::{Inspection, check_plugins, inspect_plugin, libraries_of};
pub use embedded::Embedded;
pub use generation::{Generation, LinkOutbox};
use hotplate_protocol::host::{PluginInfo, PluginState};
use hotplate_protocol::link::{Manifest, WINDOW};
use hotplate_protocol::{Error, ErrorCode};
pub use inbound::check_payload;
pub use install::{add_plugin, conflict_with, remove_plugin};
pub use loader::Loader;
pub use requests::LoadRequest;
use rustc_hash::FxHashMap;
pub use sources::{Builtin, Opener};
pub use worker::run_worker;

use crate::budget::Budget;
use crate::bus::Feed;

/// Where a command leads.
pub struct Route {
    pub command: Arc<str>,
    pub plugin: Arc<str>,
    pub timeout: Option<Duration>,
    pub grant: Option<String>,
    pub internal: bool,
    pub ordered: bool,
}

/// What a plugin keeps from one generation to the next.
pub struct Slot {
    info: PluginInfo,
    /// `None` if it has never loaded, or has been unloaded.
    manifest: Option<Arc<Manifest>>,
    current: Option<u64>,
    /// Calls that wait for a generation or for credit. Ids rise, so the first is the oldest.
    pub queue: BTreeSet<u64>,
    pub queued: Budget,
    /// The subscription in its manifest.
    feed: Option<Feed>,
    /// What the next generation must be told.
    losses: Vec<generation::Loss>,
    missed_events: bool,
    /// Its latest generation has answered a call, and so got past its start.
    has_answered: bool,
}

#[derive(Default)]
pub struct Plugins {
    pub slots: BTreeMap<Arc<str>, Slot>,
    /// Current and draining, by an id that is unique in the host.
    pub generations: FxHashMap<u64, Generation>,
    routes: FxHashMap<Arc<str>, Arc<Route>>,
    trials: FxHashMap<Arc<str>, trials::Trial>,
    /// Cancelled once the plugins that were there at the start have all loaded. None is told anything before that, so
    /// that its `on_start` can call any other.
    booting: Option<tokio_util::sync::CancellationToken>,
    /// Sent to whenever a command or a draining generation may have been freed.
    changed: tokio::sync::watch::Sender<()>,
}

impl Plugins {
    pub fn route(&self, command: &str) -> Option<&Arc<Route>> {
        self.routes.get(command)
    }

    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.routes.values()
    }

    /// A plugin that can take work, and its current generation unless it is restarting.
    pub fn reach(&mut self, plugin: &str) -> Result<(&mut Slot, Option<&mut Generation>), Error> {
        match self.slots.get_mut(plugin) {
            Some(slot) if matches!(slot.info.state, PluginState::Active | PluginState::Restarting) => {
                let current = slot.current.and_then(|id| self.generations.get_mut(&id));
                Ok((slot, current))
            }
            slot => {
                let reason =
                    slot.and_then(|slot| slot.info.error.as_deref()).unwrap_or("it has been unloaded");
                Err(Error::new(
                    ErrorCode::Unavailable,
                    format_args!("the plugin `{plugin}` is not running: {reason}"),
                ))
            }
        }
    }

    /// Where a job of `plugin` starts, unless that is restarting. A plugin that has been removed still
    /// finishes its mail, in the last generation that it had.
    pub fn home_for_jobs(&mut self, plugin: &str) -> Result<Option<&mut Generation>, Error> {
        let is_removed = self.slots.get(plugin).is_some_and(|slot| slot.manifest.is_none());
        let generations =
            self.generations.values().filter(|generation| is_removed && *generation.plugin == *plugin);
        match generations.map(|generation| generation.id).max() {
            Some(last) => Ok(self.generations.get_mut(&last)),
            None => self.reach(plugin).map(|(_, current)| current),
        }
    }

    /// Whether a call to `plugin` would be queued, rather than sent or refused.
    pub fn must_wait(&mut self, plugin: &str) -> bool {
        self.reach(plugin)
            .is_ok_and(|(_, current)| current.is_none_or(|current| current.calls_unacknowledged >= WINDOW))
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.slots.values().filter_map(|slot| slot.manifest.as_deref())
    }

    /// Plugins whose commands are unknown because they failed to load, and why.
    pub fn never_loaded(&self) -> impl Iterator<Item = (&str, &str)> {
        self.slots
            .values()
            .filter(|slot| slot.manifest.is_none())
            .filter_map(|slot| Some((&*slot.info.name, slot.info.error.as_deref()?)))
    }

    /// Why there is no route to `plugin`'s hook.
    pub fn why_no_hook(&self, plugin: &str) -> String {
        match self.slots.get(plugin).map(|slot| (&slot.manifest, &slot.info.error)) {
            Some((Some(_), _)) => format!("the plugin `{plugin}` has no hook"),
            Some((None, Some(error))) => error.clone(),
            _ => format!("there is no plugin `{plugin}`, or it is turned off"),
        }
    }

    pub fn list(&self) -> Vec<PluginInfo> {
        self.slots
            .values()
            .map(|slot| slot.info.clone())
            .filter(|info| info.state != PluginState::Unloaded)
            .collect()
    }

    pub fn draining(&self) -> Vec<PluginInfo> {
        let infos = self.generations.values().map(|generation| &generation.info);
        let mut draining: Vec<_> =
            infos.filter(|info| info.state == PluginState::Draining).cloned().collect();
        draining.sort_by(|a, b| (&a.name, a.generation).cmp(&(&b.name, b.generation)));
        draining
    }
}
