//! The configuration as its files have it now. Only plugins' tables take effect without a restart.

use std::sync::Arc;

use crate::config::Settings;
use crate::state::Host;

pub struct LiveSettings {
    host: Host,
    /// The latest that could be read.
    pub current: Arc<Settings>,
}

impl LiveSettings {
    pub fn new(host: &Host) -> Self {
        Self { host: host.clone(), current: Arc::new(host.lock().identity.settings.clone()) }
    }

    /// Reads the files again. What cannot be applied is logged once, and shown by `GetStatus` while it lasts.
    pub fn refresh(&mut self) {
        let read = self.current.read_again().map_err(|error| error.to_string());
        let mut state = self.host.lock();
        let is_loaded = |plugin: &str| state.plugins.manifests().any(|manifest| manifest.name == plugin);
        let read =
            read.and_then(|edited| misspelt_table(&self.current, &edited, is_loaded).map_or(Ok(edited), Err));
        let problem = match read {
            Ok(settings) => {
                let changed = host_keys_that_differ(&state.identity.settings, &settings);
                self.current = Arc::new(settings);
                (!changed.is_empty())
                    .then(|| format!("{} changed; restart the host to apply that", changed.join(", ")))
            }
            Err(error) => Some(format!("the edit is not applied: {error}")),
        };
        if let Some(problem) = problem.as_ref().filter(|_| problem != state.config_problem) {
            tracing::warn!("configuration: {}", problem.split_whitespace().collect::<Vec<_>>().join(" "));
        }
        state.config_problem = problem;
    }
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

fn host_keys_that_differ(running: &Settings, edited: &Settings) -> Vec<String> {
    let [running, edited] =
        [running, edited].map(|settings| serde_json::to_value(&settings.config).unwrap_or_default());
    let keys = running.as_object().into_iter().flat_map(serde_json::Map::keys);
    keys.filter(|key| !["plugins", "client"].contains(&key.as_str()) && running[key] != edited[key])
        .cloned()
        .collect()
}
