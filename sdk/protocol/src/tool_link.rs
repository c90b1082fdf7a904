//! What passes between a plugin and a `hotplate mcp` that its child has started: lines of JSON on a private socket.
//! The two may be of different releases, so a line that is not understood is skipped.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;

pub const FORMAT: u32 = 1;
/// The flag of `hotplate mcp` that names the socket. The key is in [`TOKEN_VARIABLE`](crate::access::TOKEN_VARIABLE).
pub const FLAG: &str = "tool-link";
/// The tools that describe and call the others.
pub const DESCRIBE_TOOL: &str = "describe_commands";
pub const CALL_TOOL: &str = "call_command";

/// Models' APIs take 64 characters, and clients put as much as `mcp__hotplate__` in front.
const LONGEST_TOOL_NAME: usize = 48;

/// The name of each of these commands as a tool. One that had to be shortened, or would be another's, ends in a hash.
pub fn tool_names<'a>(commands: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let mut uses = HashMap::<String, usize>::new();
    commands.clone().for_each(|command| *uses.entry(plain(command)).or_default() += 1);
    let named = |command: &str| {
        let name = plain(command);
        let is_own = (name == command || uses[&name] == 1) && ![DESCRIBE_TOOL, CALL_TOOL].contains(&&*name);
        if is_own && name.len() <= LONGEST_TOOL_NAME {
            return name;
        }
        // Not the standard library's hash, which may change: users' rules name these tools.
        let hash = command.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        format!("{name:.kept$}_{hash:08x}", kept = LONGEST_TOOL_NAME - 9)
    };
    commands.map(named).collect()
}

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

#[test]
fn every_command_gets_a_name_of_its_own_that_any_client_takes() {
    let long = "A".repeat(127);
    let commands = ["ops.purge", "a.b", "a_b", "Größe", CALL_TOOL, &format!("{long}1"), &format!("{long}2")];
    let names = tool_names(commands.into_iter());
    assert_eq!([&names[0], &names[2], &names[3]], ["ops_purge", "a_b", "Gr__e"]);
    assert!(names.iter().all(|name| name.len() <= LONGEST_TOOL_NAME && name != CALL_TOOL));
    assert_eq!(std::collections::HashSet::<_>::from_iter(&names).len(), commands.len());
}
