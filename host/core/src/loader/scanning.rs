//! Offering the router what the plugin directories and the configuration hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{join_all, select_all};
use hotplate_protocol::host::{InstalledPlugin, PLUGIN_LOADED};
use hotplate_protocol::link::Manifest;
use hotplate_router::{CallId, Input, Report};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::install::{Change, plugin_dir};
use super::kept::{keep_served, last_served, served_dir};
use super::live_settings::{LiveSettings, is_enabled, stray_names};
use super::queue::Reply;
use super::recipe::Recipe;
use super::sources::{AtOnce, Builtin, Candidates, Scanner, Source};
use super::watcher::Watcher;
use crate::blocking::off_thread;
use crate::config::{Settings, create_private_dir};
use crate::error::StartError;
use crate::journal::audit_plugin;
use crate::lock_file::hex;
use crate::shared_router::SharedRouter;

/// Scripts that are installing their packages, or that hang, must not keep the host from starting.
const WAIT_FOR_A_SCRIPT: Duration = Duration::from_secs(3);

/// Each plugin's sources, best first.
pub(super) type Found = BTreeMap<String, Vec<Source>>;

/// Makes a command's result of the plugins that it has added.
pub(super) type Wording = fn(&[InstalledPlugin]) -> Vec<u8>;

/// How the builds that are being added have fared.
pub(super) struct Tried {
    pub reports: BTreeMap<String, Report>,
    pub change: Change,
    pub reply: Reply,
    pub wording: Wording,
}

async fn wait_for_all(reports: &mut Vec<impl Future<Output = Report>>) {
    for report in reports.drain(..) {
        report.await;
    }
}

/// Ends when a starting host should go on without this script. One that is merely slow gets `extra` time.
async fn outlasts_its_wait(recipes: &[Arc<Recipe>], extra: Duration) {
    tokio::time::sleep(WAIT_FOR_A_SCRIPT).await;
    let installs = select_all(recipes.iter().map(|recipe| recipe.is_preparing.cancelled().boxed()));
    let _ = tokio::time::timeout(extra, installs).await;
}

/// Its methods block, so it runs on a thread of its own.
pub struct Loader {
    pub(super) router: SharedRouter,
    pub(super) settings: LiveSettings,
    pub(super) scanner: Scanner,
    pub(super) watcher: Watcher,
    /// The library of each plugin's `TryPlugin` call.
    pub(super) trials: BTreeMap<String, (CallId, Source)>,
    /// Builds that are put in their directory if they start.
    pub(super) being_added: BTreeMap<String, Source>,
    /// Plugins that are removed if those start, and whose commands they need.
    pub(super) making_way: BTreeSet<String>,
    /// The code of each plugin that was last seen to be served from the user's plugin directory.
    kept: Arc<Mutex<BTreeMap<String, String>>>,
    pub(super) tried: (mpsc::UnboundedSender<Tried>, mpsc::UnboundedReceiver<Tried>),
    /// Plugins that have just taken over from one whose file they overwrote.
    pub(super) displacers: (mpsc::UnboundedSender<String>, mpsc::UnboundedReceiver<String>),
    /// The plugins that were last offered something.
    offered: BTreeSet<String>,
    /// Tables and hooks that name no plugin, and have been logged.
    strays: Vec<String>,
    is_booting: bool,
}

impl Loader {
    pub fn new(
        router: &SharedRouter,
        settings: Settings,
        builtins: &[Builtin],
        scratch_dir: &Path,
    ) -> Result<Self, StartError> {
        let scanner = Scanner::new(&settings, builtins, scratch_dir)?;
        // The default directory is made, so that it can be watched; a named one has just been checked.
        scanner.directories.iter().for_each(|directory| drop(create_private_dir(directory)));
        Ok(Self {
            router: router.clone(),
            watcher: Watcher::new(settings.config.poll_interval).put_off(router.identity().private),
            settings: LiveSettings::new(router, settings),
            scanner,
            trials: BTreeMap::new(),
            being_added: BTreeMap::new(),
            making_way: BTreeSet::new(),
            kept: Arc::default(),
            tried: mpsc::unbounded_channel(),
            displacers: mpsc::unbounded_channel(),
            offered: BTreeSet::new(),
            strays: Vec::new(),
            is_booting: true,
        })
    }

    /// Loads what is there at the start. A bad library is only reported, but bad settings stop the host.
    pub(super) async fn load_all(&mut self) -> Result<(), StartError> {
        if let Ok(directory) = plugin_dir(&self.settings.current) {
            *self.kept.lock() = last_served(&self.settings.current, directory);
        }
        let (mut loading, mut follows_remembered) = (Vec::new(), false);
        // All scripts share it.
        let mut extra = self.router.identity().limits.plugin_start;
        for Candidates { plugin, sources } in self.scan(AtOnce::All) {
            if is_enabled(&self.settings.current, &plugin) {
                let is_plain = matches!(sources[..], [Source::Builtin(_)])
                    && !self.settings.current.config.plugins.contains_key(&plugin);
                let recipes = self.recipes(&plugin, sources);
                // Built-ins without settings cannot want the same command, so their order does not matter.
                if is_plain {
                    loading.push(self.offer(&plugin, &recipes, false));
                    continue;
                }
                // These are launched in the order in which they are offered, since none has anything to wait for.
                let is_remembered = self.recall_manifest(&recipes);
                if !(is_remembered && std::mem::replace(&mut follows_remembered, true)) {
                    wait_for_all(&mut loading).await;
                }
                if is_remembered {
                    loading.push(self.offer(&plugin, &recipes, false));
                    continue;
                }
                follows_remembered = false;
                // The one command that a private host is for may be this plugin's.
                let may_be_late = !self.router.identity().private
                    && recipes.iter().any(|recipe| recipe.source.script().is_some());
                let began = Instant::now();
                tokio::select! {
                    _ = self.offer(&plugin, &recipes, false) => {}
                    () = outlasts_its_wait(&recipes, extra), if may_be_late => {}
                }
                extra = extra.saturating_sub(began.elapsed().saturating_sub(WAIT_FOR_A_SCRIPT));
                if let Some(problem) = recipes.iter().find_map(|recipe| recipe.rejected_settings.get()) {
                    return Err(problem.clone().into());
                }
            }
        }
        wait_for_all(&mut loading).await;
        self.is_booting = false;
        self.router.handle(Input::Booted);
        Ok(())
    }

    /// Lets a script that needs no worker yet do without one. One that overrides another build is started, so that it can
    /// give way if it fails. Returns whether this one can wait.
    fn recall_manifest(&self, recipes: &[Arc<Recipe>]) -> bool {
        let [only] = recipes else { return false };
        // A private host runs no `on_start` until the plugin is needed.
        let can_wait = |manifest: &Manifest| manifest.passive || self.router.identity().private;
        let mut remembered = only.remembered.lock();
        *remembered = only.memo().and_then(|memo| memo.recall()).filter(can_wait);
        remembered.is_some()
    }

    fn scan(&mut self, at_once: AtOnce<'_>) -> Vec<Candidates> {
        // A file that has just been included is read again once it is watched, or an edit in between would be missed.
        let mut watched = None;
        while let files = self.settings.files_to_watch()
            && watched.as_ref() != Some(&files)
        {
            self.watcher.aim(&self.scanner.directories, files.iter().cloned());
            self.settings.refresh();
            watched = Some(files);
        }
        self.scanner.scan(at_once, Instant::now());
        let found = self.scanner.candidates();
        let others = self.trials.keys().chain(self.being_added.keys());
        let names: Vec<_> =
            found.iter().map(|found| &found.plugin).chain(others).map(String::as_str).collect();
        let strays = stray_names(&self.settings.current, &names);
        strays.iter().filter(|line| !self.strays.contains(line)).for_each(|line| tracing::warn!("{line}"));
        self.strays = strays;
        found
    }

    /// All that there is now, with trials and builds that are being added ahead of the rest. It must then be given to `offer_all`.
    /// Whoever waits for the `awaited` plugins has finished with their files.
    pub(super) fn find(&mut self, awaited: &[String]) -> Found {
        let candidates = self.scan(AtOnce::Plugins(awaited));
        let mut found: Found = candidates.into_iter().map(|found| (found.plugin, found.sources)).collect();
        found.retain(|plugin, _| !self.making_way.contains(plugin));
        self.trials
            .retain(|plugin, (call, _)| self.router.read(|router| router.trial_of(plugin)) == Some(*call));
        let trials = self.trials.iter().map(|(plugin, (_, source))| (plugin, source));
        for (plugin, source) in trials.chain(&self.being_added) {
            found.entry(plugin.clone()).or_default().insert(0, source.clone());
        }
        found
    }

    pub(super) fn rescan(
        &mut self,
        awaited: &[String],
        is_forced: bool,
    ) -> impl Future<Output = BTreeMap<String, Report>> + use<> {
        let found = self.find(awaited);
        self.offer_all(found, awaited, is_forced)
    }

    fn recipes(&self, plugin: &str, sources: Vec<Source>) -> Vec<Arc<Recipe>> {
        let recipe = |source| Recipe::new(plugin, source, self.settings.current.clone());
        sources.into_iter().map(recipe).map(Arc::new).collect()
    }

    fn offer(
        &mut self,
        plugin: &str,
        recipes: &[Arc<Recipe>],
        is_forced: bool,
    ) -> impl Future<Output = Report> + use<> {
        if recipes.is_empty() {
            self.offered.remove(plugin)
        } else {
            self.offered.insert(plugin.to_owned())
        };
        let report = self.router.offer(plugin, recipes.iter().map(Recipe::build).collect(), is_forced);
        let Some(keep) = recipes.first().and_then(|best| self.keeping(best)) else {
            return report.left_future();
        };
        let keeping = tokio::spawn(async move {
            let report = report.await;
            if report.is_up_to_date {
                let report = report.clone();
                let _ = off_thread(|| keep(report)).await;
            }
            report
        });
        keeping.map(Result::unwrap_or_default).right_future()
    }

    /// What keeps a copy of this build for a rollback, if it is in the user's plugin directory and there is none yet.
    fn keeping(
        &self,
        Recipe { plugin, source, settings, .. }: &Recipe,
    ) -> Option<impl FnOnce(Report) + use<>> {
        let Source::Library { path, library, on_trial: false, .. } = source.clone() else { return None };
        let directory = plugin_dir(settings).ok().filter(|directory| path.parent() == Some(directory))?;
        if self.being_added.contains_key(plugin) || self.kept.lock().get(plugin) == Some(&hex(&library.hash))
        {
            return None;
        }
        let (directory, kept) = (served_dir(settings, directory, plugin), self.kept.clone());
        let (settings, is_booting) = (settings.clone(), self.is_booting);
        Some(move |report: Report| {
            match keep_served(&directory, &library, &path) {
                // It has changed while no host was running.
                Ok(true) if is_booting => {
                    let version = report.info.map(|info| info.version);
                    audit_plugin(
                        &settings.config,
                        "host",
                        PLUGIN_LOADED,
                        &library.plugin,
                        version.as_deref(),
                    );
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::debug!(plugin = library.plugin, "this build is not kept for a rollback: {error}")
                }
            }
            kept.lock().insert(library.plugin.clone(), hex(&library.hash));
        })
    }

    /// Returns the reports on the plugins that are `awaited`. With `is_forced` those start a new generation even if nothing
    /// has changed.
    pub(super) fn offer_all(
        &mut self,
        mut found: Found,
        awaited: &[String],
        is_forced: bool,
    ) -> impl Future<Output = BTreeMap<String, Report>> + use<> {
        found.retain(|plugin, _| is_enabled(&self.settings.current, plugin));
        self.offered.iter().for_each(|plugin| _ = found.entry(plugin.clone()).or_default());
        let mut outcomes = Vec::new();
        // Removals go last, so that the router knows by then of any plugin that may take their commands.
        let (present, removed): (Found, Found) =
            found.into_iter().partition(|(_, sources)| !sources.is_empty());
        for (plugin, sources) in present.into_iter().chain(removed) {
            let is_awaited = awaited.contains(&plugin);
            let (displaces, is_forced) =
                (sources.first().and_then(Source::displaces).is_some(), is_forced && is_awaited);
            // A plugin whose file another has overwritten stays as it is, unless and until that one takes over.
            if !displaces
                && !is_forced
                && self.scanner.is_overwritten(&plugin)
                && self.router.read(|router| router.is_loaded(&plugin))
            {
                continue;
            }
            let report = self.offer(&plugin, &self.recipes(&plugin, sources), is_forced);
            if displaces || is_awaited {
                let displacers = self.displacers.0.clone();
                let reported = tokio::spawn(async move {
                    let report = report.await;
                    if displaces && report.is_up_to_date {
                        let _ = displacers.send(plugin.clone());
                    }
                    (plugin, report)
                });
                outcomes.extend(is_awaited.then_some(reported));
            }
        }
        join_all(outcomes).map(|reports| reports.into_iter().flatten().collect())
    }
}
