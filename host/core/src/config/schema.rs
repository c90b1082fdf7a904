//! The configuration's keys and their defaults.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hotplate_protocol::host::{Isolation, Level};
use hotplate_router::{AuditSettings, HookSettings, Limits};
use serde::{Deserialize, Serialize};

use super::listeners::Listener;
use super::paths::{self, runtime_dir};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub socket: PathBuf,
    pub data_dir: PathBuf,
    pub workspace: Option<PathBuf>,
    pub plugin_dirs: Vec<PathBuf>,
    #[serde(default, with = "humantime_serde")]
    pub poll_interval: Option<std::time::Duration>,
    pub builtins: Builtins,
    pub lock_file: Option<PathBuf>,
    pub listeners: BTreeMap<String, Listener>,
    pub client: ClientTls,
    pub log: Log,
    pub limits: Limits,
    pub sandbox: Sandbox,
    pub audit: AuditSettings,
    pub hooks: Vec<HookSettings>,
    pub plugins: BTreeMap<String, PluginTable>,
}

impl Default for Config {
    fn default() -> Self {
        let data_dir = paths::data_dir();
        Self {
            socket: runtime_dir().join("hotplate.sock"),
            plugin_dirs: data_dir.iter().map(|directory| directory.join("plugins")).collect(),
            data_dir: data_dir.unwrap_or_default(),
            workspace: None,
            poll_interval: None,
            builtins: Builtins::All(true),
            lock_file: None,
            listeners: BTreeMap::new(),
            client: ClientTls::default(),
            log: Log::default(),
            limits: Limits::default(),
            sandbox: Sandbox::default(),
            audit: AuditSettings::default(),
            hooks: Vec::new(),
            plugins: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a list of plugins")]
pub enum Builtins {
    All(bool),
    Named(Vec<String>),
}

impl Builtins {
    pub fn named(&self) -> &[String] {
        if let Self::Named(names) = self { names } else { &[] }
    }

    pub fn includes(&self, plugin: &str) -> bool {
        *self == Self::All(true) || self.named().iter().any(|name| name == plugin)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sandbox {
    pub writable: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub network: hotplate_protocol::NetworkMode,
    pub hosts: Vec<hotplate_protocol::HostPattern>,
}

/// For the command line's `--connect`. The host does not use it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientTls {
    pub tls_ca: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Log {
    pub level: Option<Level>,
    pub ipc: Option<Level>,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PluginTable {
    pub enabled: bool,
    pub isolation: Isolation,
    /// What the plugin itself reads.
    #[serde(flatten)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

impl Default for PluginTable {
    fn default() -> Self {
        Self { enabled: true, isolation: Isolation::Worker, rest: serde_json::Map::new() }
    }
}
