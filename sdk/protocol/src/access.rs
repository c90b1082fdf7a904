//! Tokens, and what their holders may do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

crate::command::commands! {
    CreateToken -> NewToken,
    ListTokens -> Vec<TokenInfo>,
    RevokeToken -> (),
    DropGrants -> (),
}

/// The grants that the host and the standard plugins ask for. A plugin may name others.
pub mod grant {
    /// The host's administrative commands. It includes every other grant.
    pub const ADMIN: &str = "admin";
    /// Turns whose tools are approved by settings, and not by a client.
    pub const AUTO_APPROVE: &str = "auto-approve";
    /// The `shell` runner.
    pub const SHELL: &str = "shell";
    /// Terminals.
    pub const TERMINAL: &str = "terminal";
    /// Letting a sandboxed task reach more than the host allows.
    pub const NETWORK: &str = "network";
    /// All of the above.
    pub const STANDARD: &[&str] = &[ADMIN, AUTO_APPROVE, NETWORK, SHELL, TERMINAL];
}

/// The variable in which a client finds its token, and in which a host is given one that is not stored.
pub const TOKEN_VARIABLE: &str = "HOTPLATE_TOKEN";

/// What a token allows. An absent list sets no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scope {
    /// Such as `shell`, `terminal`, `auto-approve` or `admin`.
    pub grants: Vec<String>,
    /// Globs of the commands that it may call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commands: Option<Vec<String>>,
    /// Globs of the events that it may see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<String>>,
    /// The directories in and below which it may work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directories: Option<Vec<String>>,
}

/// Makes a token for the network listeners. Only its hash is kept.
#[derive(Serialize, Deserialize, JsonSchema)]
// A misspelt limit must not make a token that has none.
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    pub name: String,
    #[serde(flatten)]
    pub scope: Scope,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    pub token: String,
}

/// Lists the stored tokens, without their secrets.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListTokens {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenInfo {
    pub name: String,
    /// Milliseconds since 1970.
    pub created_at: u64,
    #[serde(flatten)]
    pub scope: Scope,
}

/// Deletes a token, and closes its connections.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RevokeToken {
    pub name: String,
}

/// Gives up this connection's grants for good, before it serves someone who is trusted less.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DropGrants {
    /// Those to keep, which it must have.
    #[serde(default)]
    pub except: Vec<String>,
}
