//! What passes between a plugin and a `hotplate mcp` that its child has started: lines of JSON on a private socket.
//! The two may be of different releases, so a line that is not understood is skipped.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;

pub const FORMAT: u32 = 1;
/// The flag of `hotplate mcp` that names the socket. The key is in [`TOKEN_VARIABLE`](crate::access::TOKEN_VARIABLE).
pub const FLAG: &str = "tool-link";
/// The tools that describe and call the others.
pub const DESCRIBE_TOOL: &str = "describe_commands";
pub const CALL_TOOL: &str = "call_command";

/// The first line.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub format: u32,
    pub key: String,
}

/// Each has an id of the asker's choosing.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Its outcome is a list of [`CommandInfo`](crate::host::CommandInfo).
    List(u64),
    Call(u64, String, Value),
    Cancel(u64),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Report {
    Progress(u64, Value),
    Outcome(u64, Result<Value, Error>),
    /// The list may have changed.
    Changed,
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::new();
    crate::json::push_json(&mut line, message);
    line.push(b'\n');
    line
}
