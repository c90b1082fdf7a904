//! Keeping the running plugins in step with the plugin directories and the configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use hotplate_protocol::{Error, ErrorCode, did_you_mean};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::launch::Recipe;
use super::live_settings::LiveSettings;
use super::sources::{Builtin, Candidates, Scanner, Source};
use super::supervisor::{Reload, Report, Supervisor};
use super::watcher::Watcher;
use crate::StartError;
use crate::config::Settings;
use crate::engine::Engine;
use crate::state::Host;

pub enum LoadRequest {
    /// A `ReloadPlugin` call.
    Reload {
        name: String,
        call: u64,
    },
    /// A `TryPlugin` call.
    Try {
        path: PathBuf,
        call: u64,
    },
    Rescan,
}

pub struct Loader {
    host: Host,
    settings: LiveSettings,
    links: TaskTracker,
    scanner: Arc<Mutex<Scanner>>,
    watcher: Watcher,
    supervisors: BTreeMap<String, Supervisor>,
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
        })
    }

    /// Loads what is there at the start. A bad library is only reported, but bad settings stop the host.
    pub async fn load_all(&mut self) -> Result<(), StartError> {
        let found = self.scan().await;
        stray_names(&self.settings.current, &found).iter().for_each(|line| tracing::warn!("{line}"));
        for Candidates { plugin, sources } in found {
            if is_enabled(&self.settings.current, &plugin)
                && let Some(problem) =
                    self.order(&plugin, sources, Reload::IfChanged).await.unwrap_or_default().bad_settings
            {
                return Err(problem.into());
            }
        }
        Ok(())
    }

    pub async fn watch(mut self, mut requests: mpsc::UnboundedReceiver<LoadRequest>) {
        loop {
            let request = tokio::select! {
                () = self.watcher.settled() => LoadRequest::Rescan,
                Some(request) = requests.recv() => request,
            };
            let reload = match request {
                LoadRequest::Reload { name, call } => Some((name, Reload::Answering(call))),
                LoadRequest::Try { path, call } => match self.begin_trial(path, call).await {
                    Ok(plugin) => Some((plugin, Reload::Forced)),
                    Err(error) => {
                        self.host.lock().finish_call(call, Err(&error));
                        continue;
                    }
                },
                LoadRequest::Rescan => None,
            };
            self.apply_changes(reload).await;
        }
    }

    /// Returns the plugin that the library at `path` holds.
    async fn begin_trial(&mut self, path: PathBuf, call: u64) -> Result<String, Error> {
        let (scanner, original) = (self.scanner.clone(), path.clone());
        let staged = tokio::task::spawn_blocking(move || scanner.lock().admit(&original)).await;
        let library = staged.map_err(|error| error.to_string()).flatten().map_err(|problem| {
            Error::new(ErrorCode::Failed, format_args!("cannot load {}: {problem}", path.display()))
        })?;
        let plugin = library.plugin.clone();
        self.check_enabled(&plugin)?;
        let mut state = self.host.lock();
        if !state.calls.is_trial(call) {
            return Err(Error::new(ErrorCode::Cancelled, "the call has ended"));
        }
        let source = Source::Library { path, library: Arc::new(library), displaces: None, on_trial: true };
        state.begin_trial(call, &plugin, source);
        Ok(plugin)
    }

    async fn scan(&mut self) -> Vec<Candidates> {
        self.watcher.aim(&self.scanner.lock().directories, self.settings.current.files_to_watch());
        self.settings.refresh();
        let scanner = self.scanner.clone();
        let _ = tokio::task::spawn_blocking(move || scanner.lock().scan()).await;
        self.scanner.lock().candidates()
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

    async fn apply_changes(&mut self, reload: Option<(String, Reload)>) {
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
                drop(self.order(&plugin, sources, reload));
            }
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

    fn check_enabled(&self, name: &str) -> Result<(), Error> {
        if is_enabled(&self.settings.current, name) {
            return Ok(());
        }
        let problem = format!("the plugin `{name}` is turned off by plugins.{name}.enabled");
        Err(Error::new(ErrorCode::Unavailable, problem))
    }
}
