//! What the running host tells a new one before that has a router. The two may be of different releases.

use std::path::PathBuf;

use hotplate_protocol::host::PluginInfo;
use serde::{Deserialize, Serialize};

use crate::transport::InheritedPort;

pub const FORMAT: u32 = 1;
pub const MUST_MIGRATE: u8 = b'M';
pub const GO_ON: u8 = b'G';

/// One line of JSON. With it come the log's descriptor, the socket's, its lock's if it has one, and each port's.
#[derive(Serialize, Deserialize)]
pub struct Inheritance {
    pub format: u32,
    pub host_id: String,
    pub data_dir: PathBuf,
    /// As the settings give it.
    pub socket: PathBuf,
    pub has_lock: bool,
    pub ports: Vec<InheritedPort>,
    #[serde(default)]
    pub mcp_sessions: Vec<hotplate_mcp::KeptSession>,
    /// The name of the bundle that it is part of.
    pub bundle: Option<String>,
    pub plugins: Vec<PluginInfo>,
}
