//! A plugin's code, and the configuration to start it with.

use std::sync::{Arc, OnceLock};

use hotplate_protocol::link::Manifest;
use hotplate_router::{Build, to_json};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::remembered::Memo;
use super::sources::Source;
use crate::config::{ConfigError, Settings};

pub struct Recipe {
    pub plugin: String,
    pub source: Source,
    pub settings: Arc<Settings>,
    /// Set if the plugin has rejected its table of the configuration.
    pub rejected_settings: OnceLock<ConfigError>,
    /// Cancelled once it has said that it needs longer to start.
    pub is_preparing: CancellationToken,
    /// If it has one, its first launch starts no worker.
    pub remembered: Mutex<Option<Manifest>>,
}

impl Recipe {
    pub fn new(plugin: &str, source: Source, settings: Arc<Settings>) -> Self {
        Self {
            plugin: plugin.to_owned(),
            source,
            settings,
            rejected_settings: OnceLock::new(),
            is_preparing: CancellationToken::new(),
            remembered: Mutex::default(),
        }
    }

    pub fn table(&self) -> serde_json::Map<String, serde_json::Value> {
        self.settings.config.plugins.get(&self.plugin).map(|table| table.rest.clone()).unwrap_or_default()
    }

    /// Whether starting it may ask a file or a program for a secret, which the user expects to happen once.
    fn may_fetch_secrets(&self) -> bool {
        self.settings
            .config
            .references(|name| name == self.plugin)
            .any(|reference| reference.get("env").is_none())
    }

    /// Whether a worker that is started later is sure to be the same as one that is started now. Outside Linux it could be
    /// another release's, since an upgrade replaces the executable.
    pub fn can_be_woken(&self) -> bool {
        cfg!(target_os = "linux") && !self.may_fetch_secrets()
    }

    /// `None` unless it is an installed script that could start later.
    pub fn memo(&self) -> Option<Memo> {
        (self.source.script().is_some() && !self.source.is_on_trial() && self.can_be_woken())
            .then(|| Memo::of(&self.plugin, self.fingerprint(), &self.settings))
    }

    fn fingerprint(&self) -> [u8; 32] {
        // A variable that has become another plugin's secret must leave this one's worker.
        let secrets = self.settings.config.secret_variables(|_| true);
        Sha256::digest(to_json(&(self.source.code_mark(), self.table(), secrets))).into()
    }

    /// This recipe, as the router sees it.
    pub fn build(self: &Arc<Self>) -> Build {
        let (refusal_prefix, displaces) = match &self.source {
            Source::Builtin(builtin) => (format!("cannot load the built-in `{}`: ", builtin.name), None),
            Source::Embedded(_) => (String::new(), None),
            source => (format!("cannot load {}: ", source.label()), source.displaces().map(Into::into)),
        };
        Build {
            fingerprint: self.fingerprint(),
            source: self.source.label(),
            refusal_prefix,
            is_on_trial: self.source.is_on_trial(),
            displaces,
            settings: Arc::new(self.settings.config.digests_of_plugin(&self.plugin)),
            recipe: self.clone(),
        }
    }
}
