//! The configuration as its files have it now. Only some of it takes effect without a restart.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use hotplate_protocol::did_you_mean;
use hotplate_router::{Concern, Input};

use super::settling::{DELETION_DELAY, Settling};
use crate::config::{Config, ConfigError, Settings};
use crate::shared_router::SharedRouter;

pub struct LiveSettings {
    router: SharedRouter,
    /// What the host was started with.
    initial: Arc<Settings>,
    /// The latest that could be read.
    pub current: Arc<Settings>,
    /// The file that kept a later edit from being read. It may be none of those of `current`.
    faulty_file: Option<PathBuf>,
    /// The loss of a file, or of all that was in it.
    loss: Settling<(), ()>,
}

impl LiveSettings {
    pub fn new(router: &SharedRouter, settings: Settings) -> Self {
        let initial = Arc::new(settings);
        Self {
            router: router.clone(),
            current: initial.clone(),
            initial,
            faulty_file: None,
            loss: Settling::new(),
        }
    }

    pub fn files_to_watch(&self) -> Vec<PathBuf> {
        self.current.files_to_watch().chain(self.faulty_file.clone()).collect()
    }

    /// When `refresh` must look at a file that may only be in the middle of being saved.
    pub fn next_due(&self) -> Option<Instant> {
        self.loss.next_due()
    }

    /// Reads the files again, and tells the router of what cannot be applied.
    pub fn refresh(&mut self) {
        let read = self.current.read_again();
        self.faulty_file = read.as_ref().err().and_then(ConfigError::file);
        let read = read.map_err(|error| error.to_string());
        let may_be_saving = read.as_ref().is_ok_and(|edited| has_lost_a_file(&self.current, edited))
            && !self.loss.has_settled((), (), DELETION_DELAY, Instant::now());
        self.loss.end_look();
        if may_be_saving {
            return;
        }
        let is_loaded = |plugin: &str| self.router.read(|router| router.is_loaded(plugin));
        let read =
            read.and_then(|edited| misspelt_table(&self.current, &edited, is_loaded).map_or(Ok(edited), Err));
        let problem = match read {
            Ok(settings) => {
                let changed = host_keys_that_differ(&self.initial.config, &settings.config);
                self.current = Arc::new(settings);
                (!changed.is_empty())
                    .then(|| format!("{} changed; restart the host to apply that", changed.join(", ")))
            }
            Err(error) => Some(format!("the edit is not applied: {error}")),
        };
        self.router.handle(Input::Problem(Concern::Configuration, problem));
        self.router.handle(Input::Settings(Box::new(self.current.in_use_since(&self.initial))));
    }
}

fn has_lost_a_file(running: &Settings, edited: &Settings) -> bool {
    running
        .files
        .iter()
        .any(|file| running.keys_in(file).next().is_some() && edited.keys_in(file).next().is_none())
}

pub(super) fn is_enabled(settings: &Settings, plugin: &str) -> bool {
    settings.config.plugins.get(plugin).is_none_or(|table| table.enabled)
}

/// A line for each table, hook and built-in that names no plugin. It may be for one that is added later.
pub(super) fn stray_names(settings: &Settings, plugins: &[&str]) -> Vec<String> {
    let names = || plugins.iter().copied();
    let tables = settings.config.plugins.keys().map(|plugin| (format!("plugins.{plugin}"), plugin));
    let hooks = settings
        .config
        .hooks
        .iter()
        .enumerate()
        .map(|(index, hook)| (format!("hooks[{index}].plugin"), &hook.plugin));
    let builtins = settings.config.builtins.named().iter().map(|plugin| ("builtins".to_owned(), plugin));
    let stray =
        tables.chain(hooks).chain(builtins).filter(|(_, plugin)| !names().any(|name| name == *plugin));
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

/// Applying it would take a plugin's settings away, such as a policy's rules.
fn misspelt_table(running: &Settings, edited: &Settings, is_loaded: impl Fn(&str) -> bool) -> Option<String> {
    let (before, after) = (&running.config.plugins, &edited.config.plugins);
    let emptied = || {
        before
            .keys()
            .map(String::as_str)
            .filter(|name| is_loaded(name) && before.get(*name) != after.get(*name))
    };
    after.keys().filter(|name| !before.contains_key(*name) && !is_loaded(name)).find_map(|name| {
        let key = format!("plugins.{name}");
        let meant = hotplate_protocol::nearest(name, emptied())?;
        Some(format!("{}: {key}: there is no plugin `{name}`; did you mean `{meant}`?", edited.origin(&key)))
    })
}

fn host_keys_that_differ(running: &Config, edited: &Config) -> Vec<String> {
    let [running, edited] = [running, edited].map(|config| serde_json::to_value(config).unwrap_or_default());
    let keys = running.as_object().into_iter().flat_map(serde_json::Map::keys);
    keys.filter(|key| {
        !["plugins", "hooks", "audit", "client"].contains(&key.as_str()) && running[key] != edited[key]
    })
    .cloned()
    .collect()
}
