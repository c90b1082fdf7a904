//! The agents that need no configuration.

pub struct Preset {
    pub name: &'static str,
    pub command: &'static [&'static str],
    /// On npm.
    pub package: &'static str,
    /// The agent's modes for Roo Code's, in the order of `BUILT_IN_MODES`. Each one asks before it acts.
    pub modes: [&'static str; 5],
    /// Roo Code's providers whose settings it takes; `None` for all of them.
    pub providers: Option<&'static [&'static str]>,
    /// Globs of its own environment variables.
    pub variables: &'static [&'static str],
    /// For opencode and its forks, what their variables start with.
    pub opencode_prefix: Option<&'static str>,
}

/// In the order in which they are looked for.
pub const PRESETS: [Preset; 5] = [
    Preset {
        name: "opencode",
        command: &["opencode", "acp"],
        package: "opencode-ai",
        modes: ["plan", "build", "plan", "build", "build"],
        providers: None,
        variables: &["OPENCODE_*"],
        opencode_prefix: Some("OPENCODE"),
    },
    Preset {
        name: "kilo",
        command: &["kilo", "acp"],
        package: "@kilocode/cli",
        // Its own orchestrator can only delegate, which is turned off.
        modes: ["plan", "code", "ask", "debug", "code"],
        providers: None,
        variables: &["KILO_*"],
        opencode_prefix: Some("KILO"),
    },
    Preset {
        name: "gemini",
        command: &["gemini", "--acp"],
        package: "@google/gemini-cli",
        modes: ["plan", "default", "plan", "default", "default"],
        providers: Some(&["gemini"]),
        variables: &["GOOGLE_CLOUD_*"],
        opencode_prefix: None,
    },
    Preset {
        name: "claude",
        command: &["claude-agent-acp"],
        package: "@agentclientprotocol/claude-agent-acp",
        modes: ["plan", "default", "plan", "default", "default"],
        providers: Some(&["anthropic"]),
        variables: &["CLAUDE_CONFIG_DIR"],
        opencode_prefix: None,
    },
    Preset {
        name: "codex",
        command: &["codex-acp"],
        package: "@agentclientprotocol/codex-acp",
        modes: ["read-only"; 5],
        // It would write a key to disk, and might send its own login to a base URL.
        providers: Some(&[]),
        variables: &["CODEX_HOME"],
        opencode_prefix: None,
    },
];
