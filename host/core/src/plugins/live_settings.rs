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
        let read = self.current.read_again();
        let mut state = self.host.lock();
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

fn host_keys_that_differ(running: &Settings, edited: &Settings) -> Vec<String> {
    let [running, edited] =
        [running, edited].map(|settings| serde_json::to_value(&settings.config).unwrap_or_default());
    let keys = running.as_object().into_iter().flat_map(serde_json::Map::keys);
    keys.filter(|key| *key != "plugins" && running[key] != edited[key]).cloned().collect()
}
