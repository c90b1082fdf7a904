use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far processes are confined. A later one is stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SandboxMode {
    /// They have the rights of the host's user.
    #[default]
    Off,
    /// They write only in their directory, and cannot reach the host.
    WorkspaceWrite,
    /// They do not write in their directory either.
    ReadOnly,
}

impl SandboxMode {
    pub fn is_off(&self) -> bool {
        *self == Self::Off
    }
}

impl std::fmt::Display for SandboxMode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
