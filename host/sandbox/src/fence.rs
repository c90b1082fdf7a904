//! What a host says of every sandbox. A keeper gets this, having no settings or environment of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hotplate_protocol::link::Spawn;
use hotplate_protocol::{HostPattern, NetworkMode};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fence {
    /// The host's data and configuration. `readable` gives back only a file that it names exactly.
    pub private: Vec<PathBuf>,
    /// Where plugins come from, which is not written.
    pub plugin_dirs: Vec<PathBuf>,
    /// The host's other files that may be read and not written.
    pub guarded: Vec<PathBuf>,
    /// The usual homes of credentials.
    pub credentials: Vec<PathBuf>,
    /// What the configuration names as secret.
    pub unreadable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub network: NetworkMode,
    pub hosts: Vec<HostPattern>,
    /// The variables that name the user's own proxy.
    pub proxy_variables: BTreeMap<String, String>,
    pub temp_dir: PathBuf,
    pub runtime_dir: PathBuf,
    pub cache_dir: Option<PathBuf>,
}

impl Fence {
    /// Those that are not the child's own, as an agent's login is.
    pub(crate) fn secrets_for<'a>(&'a self, spawn: &'a Spawn) -> impl Iterator<Item = &'a PathBuf> {
        let is_own = |secret: &Path| spawn.readable.iter().any(|own| secret.starts_with(own));
        self.credentials.iter().filter(move |secret| !is_own(secret)).chain(&self.unreadable)
    }
}
