//! The commands and events of the host itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::link::Level;
pub use crate::manifest::{Audit, CommandInfo, EventInfo, output_schema};
use crate::request::RequestId;
use crate::restart::{HostProcess, WindingDown};
pub use crate::server::Subscribe;

crate::command::commands! {
    Authenticate -> (),
    Subscribe -> Subscribed,
    CancelRequest -> (),
    Describe -> Description,
    GetStatus -> Status,
    CompareSettings -> SettingsComparison,
    ListPlugins -> Vec<PluginInfo>,
    ReloadPlugin -> PluginInfo,
    TryPlugin -> (),
    AddPlugin -> InstalledPlugin,
    AddStagedPlugin -> Vec<InstalledPlugin>,
    RollBackPlugin -> InstalledPlugin,
    ListPluginRollbacks -> Vec<String>,
    RemovePlugin -> (),
    Shutdown -> (),
}

/// Presents a token, which a TCP client must do first. A connection that needs none accepts any.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Authenticate {
    pub token: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subscribed {
    /// False if events after `since` can no longer be replayed.
    pub complete: bool,
    pub host_id: String,
    /// Every matching event with a higher `seq` follows this reply.
    pub seq: u64,
}

/// Cancels a call that this connection made.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CancelRequest {
    pub request_id: RequestId,
}

/// Lists every command and event, with JSON Schemas.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Describe {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Description {
    pub commands: Vec<Owned<CommandInfo>>,
    pub events: Vec<Owned<EventInfo>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Owned<T> {
    /// Absent for the host's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    #[serde(flatten)]
    pub info: T,
}

/// Reports the host's listeners, clients, plugins and jobs. Clients, jobs and paths need the grant `admin`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetStatus {}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub host_id: String,
    pub version: String,
    pub pid: u32,
    pub uptime_ms: u64,
    /// Started by one command line for its own use, and stopped when that ends.
    pub private: bool,
    pub workspace: String,
    pub data_dir: String,
    /// An edit to the configuration that is wrong, or that needs a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_problem: Option<String>,
    /// What else is wrong around the host, such as a store that has been deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    /// Lines that the log lost because nothing was reading it.
    pub log_lines_dropped: u64,
    pub listeners: Vec<String>,
    pub clients: Vec<ClientInfo>,
    pub plugins: Vec<PluginInfo>,
    /// Replaced generations that are finishing their calls and jobs.
    pub draining: Vec<PluginInfo>,
    pub jobs: Vec<JobInfo>,
    pub calls_in_flight: usize,
    pub children: usize,
    /// The `seq` of the latest event.
    pub seq: u64,
    /// How many connections have ended, by reason.
    pub disconnects: std::collections::BTreeMap<String, u64>,
    /// Those that restarts have replaced. Their clients and jobs are among the above.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub old_hosts: Vec<OldHost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub winding_down: Option<WindingDown>,
}

/// A host that has been replaced, and what it is still finishing.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OldHost {
    #[serde(flatten)]
    pub process: HostProcess,
    pub jobs: Vec<JobInfo>,
    pub calls_in_flight: usize,
    pub connections: usize,
}

/// By each setting's dotted key, the SHA-256 of that key and the value.
pub type SettingDigests = std::collections::BTreeMap<String, String>;

/// Says which of these settings the host does not work with. Without the grant `admin` it only confirms a whole file.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CompareSettings {
    pub digests: SettingDigests,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SettingsComparison {
    /// Their keys.
    pub differing: Vec<String>,
    /// The configuration files that the host reads.
    pub files: Vec<String>,
}

/// A connection. Also the payload of `clientConnected` and `clientDisconnected`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientInfo {
    pub client_id: String,
    /// `unix`, `tcp`, `tls`, `ws`, `wss` or `sse`.
    #[serde(default)]
    pub transport: String,
    /// The peer's address and port, for a network client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The name of its token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// The peer's process id, where the transport knows it.
    pub pid: Option<u32>,
    /// Why the connection ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobInfo {
    pub plugin: String,
    pub kind: String,
    pub key: String,
    /// Absent while the job is waiting to start.
    pub generation: Option<u64>,
}

/// Lists the plugins that are loaded, or that failed to load.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListPlugins {}

/// A plugin. Also the payload of `pluginLoaded`, `pluginUnloaded` and `pluginFailed`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PluginInfo {
    pub name: String,
    /// Empty if it never loaded.
    pub version: String,
    /// Counts this plugin's loads; 0 if it never loaded.
    pub generation: u64,
    pub state: PluginState,
    /// It is `active` and has no worker, until something needs it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub asleep: bool,
    pub isolation: Isolation,
    pub pid: Option<u32>,
    /// The library's path, or `built-in`.
    pub source: String,
    /// The latest failure, until a load succeeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PluginState {
    Active,
    Restarting,
    Draining,
    Unloaded,
    /// An `on_start` is taking its time, and calls are waiting for it.
    Starting,
    #[default]
    #[serde(other)]
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    #[default]
    Worker,
    InProcess,
}

/// Starts a new generation of a plugin from its current library, and retires the old one.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReloadPlugin {
    pub name: String,
}

/// Serves a plugin from this library, ahead of any other, for as long as the call lasts. A later call for the
/// same plugin takes over, and completes this one.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TryPlugin {
    pub path: String,
    /// The file itself, in base64, for a host that cannot read it. `path` then only names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
}

/// Loads a library and, once it has started, puts it in the host's plugin directory. If it fails, nothing changes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddPlugin {
    /// A library, or a tar archive of one script or folder, in base64.
    pub library: String,
    /// Only checks it, which runs its setup.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct InstalledPlugin {
    pub path: String,
    pub manifest: crate::manifest::Manifest,
}

/// `AddPlugin`, for the copies that `hotplate plugin` has left in the host's plugin directory. All are added, or none.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AddStagedPlugin {
    pub paths: Vec<String>,
    /// The plugins that are removed with that.
    #[serde(default)]
    pub remove: Vec<String>,
}

/// Adds again the build of a plugin that the last save, add or rollback replaced.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RollBackPlugin {
    pub name: String,
    /// Only says which build that is.
    #[serde(default)]
    pub dry_run: bool,
}

/// Names the plugins that have an earlier build to go back to.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListPluginRollbacks {}

/// Takes a plugin's library out of the host's plugin directory.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RemovePlugin {
    pub name: String,
}

/// The progress of [`TryPlugin`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum TrialNews {
    Loaded(PluginInfo),
    /// It did not load, or it crashed. Its `state` says whether earlier code is still serving.
    Failed(PluginInfo),
    Log {
        plugin: String,
        level: Level,
        message: String,
    },
    /// Follows `Loaded`, if the build has other commands than the one before.
    Commands {
        plugin: String,
        added: Vec<String>,
        removed: Vec<String>,
    },
    /// What a replaced generation is still running, such as "the job build 7". Nothing, once it has ended.
    OldCode {
        plugin: String,
        generation: u64,
        running: Vec<String>,
    },
}

/// Stops the host in order, as SIGTERM does.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Shutdown {}

pub const CLIENT_CONNECTED: &str = "clientConnected";
pub const CLIENT_DISCONNECTED: &str = "clientDisconnected";
pub const PLUGIN_LOADED: &str = "pluginLoaded";
pub const PLUGIN_UNLOADED: &str = "pluginUnloaded";
pub const PLUGIN_FAILED: &str = "pluginFailed";
