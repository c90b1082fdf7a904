//! What passes between a runner and its agent's stand-in for a shell: a line of JSON each way, on a private socket.

use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

/// The name of the socket that lies beside an agent's stand-in for a shell.
pub const GATE_SOCKET: &str = "gate";

/// What the stand-in, which is a symlink to `hotplate`, asks before it runs a command line.
#[derive(Serialize, Deserialize)]
pub struct ShellRequest {
    pub format: u32,
    pub line: String,
    pub directory: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ShellVerdict {
    /// With the real shell, whose path this is.
    Run(String),
    Refuse,
}
