//! Keeping the running plugins in step with the plugin directories and the configuration.

use std::collections::BTreeMap;
use std::sync::Arc;

use hotplate_protocol::{Error, ErrorCode, did_you_mean};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::LoadRequest;
use super::launch::Recipe;
use super::live_settings::LiveSettings;
use super::sources::{Builtin, Candidates, Scanner, Source};
use super::supervisor::{Reload, Report, Supervisor};
use super::watcher::Watcher;
use crate::StartError;
use crate::config::Settings;
use crate::engine::Engine;
use crate::state::Host;

pub struct Loader {
    pub(super) host: Host,
    pub(super) settings: LiveSettings,
    links: TaskTracker,
    pub(super) scanner: Arc<Mutex<Scanner>>,
    watcher: Watcher,
    supervisors: BTreeMap<String, Supervisor>,
    /// Those that have been logged.
    strays: Vec<String>,
    /// Built-ins that run only while the configuration has a table for them.
    pub dormant: &'static [&'static str],
}

pub(super) fn is_enabled(settings: &Settings, plugin: &str) -> bool {
    settings.config.plugins.get(plugin).is_none_or(|table| table.enabled)
}

/// A line for each table and hook that names no plugin. It may be for one that is added later.
pub(super) fn stray_names(settings: &Settings, found: &[Candidates]) -> Vec<String> {
    let names = || found.iter().map(|candidates| &*candidates.plugin);
    let tables = settings.config.plugins.keys().map(|plugin| (format!("plugins.{plugin}"), plugin));
    let hooks = settings
        .config
        .hooks
        .iter()
        .enumerate()
        .map(|(place, hook)| (format!("hooks[{place}].plugin"), &hook.plugin));
    let stray = tables.chain(hooks).filter(|(_, plugin)| !names().any(|name| name == *plugin));
    stray
        .map(|(key, plugin)| {
            format!(
                "{}: {key}: there is no plugin `{plugin}`{}",
                settings.origin(&key),
                did_you_mean(plugin, names())
            )
        })
        .collect()
}

impl Loader {
    pub fn new(engine: &Engine, builtins: &[Builtin]) -> Result<Self, StartError> {
        let Engine { host, links, .. } = engine;
        let settings = LiveSettings::new(host);
        let scanner = Scanner::new(&settings.current, builtins, engine.scratch_dir())?;
        // The default directory is made, so that it can be watched; a named one has just been checked.
        scanner.directories.iter().for_each(|directory| drop(crate::config::create_private_dir(directory)));
        let scanner = Arc::new(Mutex::new(scanner));
        Ok(Self {
            host: host.clone(),
            settings,
            links: links.clone(),
            scanner,
            watcher: Watcher::new(),
            supervisors: BTreeMap::new(),
            strays: Vec::new(),
            dormant: &[],
        })
    }

    /// Loads what is there at the start. A bad library is only reported, but bad settings stop the host.
    pub async fn load_all(&mut self) -> Result<(), StartError> {
        let found = self.scan().await;
        let booting = self.host.lock().plugins.booting.insert(CancellationToken::new()).clone();
        for Candidates { plugin, sources } in found {
            if is_enabled(&self.settings.current, &plugin)
                && let Some(problem) =
                    self.order(&plugin, sources, Reload::IfChanged).await.unwrap_or_default().bad_settings
            {
                return Err(problem.into());
            }
        }
        booting.cancel();
        Ok(())
    }

    pub async fn watch(mut self, mut requests: mpsc::UnboundedReceiver<LoadRequest>) {
        loop {
            let request = tokio::select! {
                () = self.watcher.settled() => LoadRequest::Rescan,
                Some(request) = requests.recv() => request,
            };
            self.obey(request).await;
        }
    }

    async fn scan(&mut self) -> Vec<Candidates> {
        self.watcher.aim(&self.scanner.lock().directories, self.settings.current.files_to_watch());
        self.settings.refresh();
        let scanner = self.scanner.clone();
        let _ = tokio::task::spawn_blocking(move || scanner.lock().scan()).await;
        let mut found = self.scanner.lock().candidates();
        let strays = stray_names(&self.settings.current, &found);
        strays.iter().filter(|line| !self.strays.contains(line)).for_each(|line| tracing::warn!("{line}"));
        self.strays = strays;
        found.retain_mut(|Candidates { plugin, sources }| {
            let is_asleep = self.dormant.contains(&&**plugin)
                && !self.settings.current.config.plugins.contains_key(plugin);
            sources.retain(|source| !(is_asleep && matches!(source, Source::Builtin(_))));
            !(is_asleep && sources.is_empty())
        });
        found
    }

    fn order(&mut self, plugin: &str, sources: Vec<Source>, reload: Reload) -> oneshot::Receiver<Report> {
        let settings = &self.settings.current;
        let isolation = settings.config.plugins.get(plugin).map(|table| table.isolation).unwrap_or_default();
        let supervisor = self
            .supervisors
            .entry(plugin.to_owned())
            .or_insert_with(|| Supervisor::start(&self.host, &self.links, plugin, isolation));
        let recipe = |source| Recipe { plugin: plugin.to_owned(), source, settings: settings.clone() };
        supervisor.order(sources.into_iter().map(recipe).collect(), reload)
    }

    /// With `reload`, that plugin starts a new generation even if nothing has changed.
    pub(super) async fn apply_changes(
        &mut self,
        reload: Option<(String, Reload)>,
    ) -> Option<oneshot::Receiver<Report>> {
        let mut wanted: BTreeMap<_, _> =
            self.scan().await.into_iter().map(|found| (found.plugin, found.sources)).collect();
        for (plugin, trial) in &self.host.lock().plugins.trials {
            wanted.entry(plugin.to_string()).or_default().insert(0, trial.source.clone());
        }
        let reload = reload.filter(|(name, reload)| self.can_reload(name, *reload, &wanted));
        wanted.retain(|plugin, _| is_enabled(&self.settings.current, plugin));
        self.supervisors.keys().for_each(|plugin| _ = wanted.entry(plugin.clone()).or_default());

        // A plugin that has overwritten another's file goes first: the other stays only if it fails.
        let displaces =
            |sources: &[Source]| matches!(sources.first(), Some(Source::Library { displaces: Some(_), .. }));
        let (newcomers, others): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|(_, sources)| displaces(sources));
        let mut report = None;
        for (plugin, sources) in newcomers.into_iter().chain(others) {
            let reload = reload
                .as_ref()
                .filter(|(name, _)| *name == plugin)
                .map_or(Reload::IfChanged, |(_, reload)| *reload);
            if displaces(&sources) {
                if self.order(&plugin, sources, reload).await.unwrap_or_default().up_to_date {
                    self.scanner.lock().settle(&plugin);
                }
            } else if reload != Reload::IfChanged || !self.scanner.lock().is_overwritten(&plugin) {
                let ordered = self.order(&plugin, sources, reload);
                report = report.or((reload != Reload::IfChanged).then_some(ordered));
            }
        }
        report
    }

    /// Completes once what has been ordered for `plugin` is done.
    pub(super) async fn settled(&self, plugin: &str) {
        if let Some(supervisor) = self.supervisors.get(plugin) {
            supervisor.settled().await;
        }
    }

    /// Answers the call if it cannot.
    fn can_reload(&self, name: &str, reload: Reload, found: &BTreeMap<String, Vec<Source>>) -> bool {
        let verdict = if found.contains_key(name) {
            self.check_enabled(name)
        } else {
            let hint = did_you_mean(name, found.keys().map(String::as_str));
            Err(Error::new(ErrorCode::NotFound, format_args!("there is no plugin `{name:.200}`{hint}")))
        };
        if let (Err(refusal), Reload::Answering(call)) = (&verdict, reload) {
            self.host.lock().finish_call(call, Err(refusal));
        }
        verdict.is_ok()
    }

    pub(super) fn check_enabled(&self, name: &str) -> Result<(), Error> {
        if is_enabled(&self.settings.current, name) {
            return Ok(());
        }
        let problem = format!("the plugin `{name}` is turned off by plugins.{name}.enabled");
        Err(Error::new(ErrorCode::Unavailable, problem))
    }
}
