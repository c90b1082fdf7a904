//! Keeping the running plugins in step with the plugin directories and the configuration.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use hotplate_protocol::{Error, ErrorCode, did_you_mean};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::launch::Recipe;
use super::live_settings::LiveSettings;
use super::sources::{Builtin, Candidates, Scanner, Source};
use super::supervisor::{Report, Supervisor};
use super::watcher::Watcher;
use crate::StartError;
use crate::config::Settings;
use crate::state::Host;

/// A `ReloadPlugin` call.
pub struct ReloadRequest {
    pub name: String,
    pub call: u64,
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
    pub fn new(
        host: &Host,
        links: &TaskTracker,
        builtins: &[Builtin],
        scratch_dir: &Path,
    ) -> Result<Self, StartError> {
        let settings = LiveSettings::new(host);
        let scanner = Scanner::new(&settings.current, builtins, scratch_dir)?;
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
                    self.order(&plugin, sources, None).await.unwrap_or_default().bad_settings
            {
                return Err(problem.into());
            }
        }
        Ok(())
    }

    pub async fn watch(mut self, mut reloads: mpsc::UnboundedReceiver<ReloadRequest>) {
        loop {
            let reload = tokio::select! {
                () = self.watcher.settled() => None,
                Some(reload) = reloads.recv() => Some(reload),
            };
            self.apply_changes(reload).await;
        }
    }

    async fn scan(&mut self) -> Vec<Candidates> {
        self.watcher.aim(&self.scanner.lock().directories, self.settings.current.files_to_watch());
        self.settings.refresh();
        let scanner = self.scanner.clone();
        let _ = tokio::task::spawn_blocking(move || scanner.lock().scan()).await;
        self.scanner.lock().candidates()
    }

    fn order(
        &mut self,
        plugin: &str,
        sources: Vec<Source>,
        reload_call: Option<u64>,
    ) -> oneshot::Receiver<Report> {
        let settings = &self.settings.current;
        let isolation = settings.config.plugins.get(plugin).map(|table| table.isolation).unwrap_or_default();
        let supervisor = self
            .supervisors
            .entry(plugin.to_owned())
            .or_insert_with(|| Supervisor::start(&self.host, &self.links, plugin, isolation));
        let recipe = |source| Recipe { plugin: plugin.to_owned(), source, settings: settings.clone() };
        supervisor.order(sources.into_iter().map(recipe).collect(), reload_call)
    }

    async fn apply_changes(&mut self, reload: Option<ReloadRequest>) {
        let mut wanted: BTreeMap<_, _> =
            self.scan().await.into_iter().map(|found| (found.plugin, found.sources)).collect();
        let reload = reload.filter(|reload| self.can_reload(reload, &wanted));
        wanted.retain(|plugin, _| is_enabled(&self.settings.current, plugin));
        self.supervisors.keys().for_each(|plugin| _ = wanted.entry(plugin.clone()).or_default());

        // A plugin that has overwritten another's file goes first: the other stays only if it fails.
        let displaces =
            |sources: &[Source]| matches!(sources.first(), Some(Source::Library { displaces: Some(_), .. }));
        let (newcomers, others): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|(_, sources)| displaces(sources));
        for (plugin, sources) in newcomers.into_iter().chain(others) {
            let call = reload.as_ref().filter(|reload| reload.name == plugin).map(|reload| reload.call);
            if displaces(&sources) {
                if self.order(&plugin, sources, call).await.unwrap_or_default().up_to_date {
                    self.scanner.lock().settle(&plugin);
                }
            } else if call.is_some() || !self.scanner.lock().is_overwritten(&plugin) {
                drop(self.order(&plugin, sources, call));
            }
        }
    }

    /// Answers the call if it cannot.
    fn can_reload(&self, reload: &ReloadRequest, found: &BTreeMap<String, Vec<Source>>) -> bool {
        let name = &reload.name;
        let refusal = if !found.contains_key(name) {
            let hint = did_you_mean(name, found.keys().map(String::as_str));
            Error::new(ErrorCode::NotFound, format_args!("there is no plugin `{name:.200}`{hint}"))
        } else if !is_enabled(&self.settings.current, name) {
            Error::new(
                ErrorCode::Unavailable,
                format_args!("the plugin `{name}` is turned off by plugins.{name}.enabled"),
            )
        } else {
            return true;
        };
        self.host.lock().finish_call(reload.call, Err(&refusal));
        false
    }
}
