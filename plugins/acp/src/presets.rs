//! The agents that need no configuration.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Preset {
    pub name: &'static str,
    pub command: &'static [&'static str],
    /// On npm.
    pub package: &'static str,
    /// The versions that the tests run.
    pub tested: &'static [&'static str],
    /// How a user logs in.
    pub login: &'static str,
    /// The agent's modes for Roo Code's, in the order of `BUILT_IN_MODES`. Each one asks before it acts.
    pub modes: [&'static str; 5],
    /// Roo Code's providers whose settings it takes; `None` for all of them.
    pub providers: Option<&'static [&'static str]>,
    /// Globs of its own environment variables.
    pub variables: &'static [&'static str],
    /// The variable that says where it keeps its own files, and where they are below the home directory otherwise.
    pub home: Option<(&'static str, &'static str)>,
    /// For opencode and its forks, what their variables start with.
    pub opencode_prefix: Option<&'static str>,
}

/// The directory that a variable names, or else its place below the home directory.
pub fn locate(
    environment: &BTreeMap<String, String>,
    (variable, below_home): (&str, &str),
) -> Option<PathBuf> {
    let named = |variable: &str| environment.get(variable).map(Path::new).filter(|path| path.is_absolute());
    named(variable).map(Path::to_owned).or_else(|| Some(named("HOME")?.join(below_home)))
}

impl Preset {
    pub fn own_home(&self, environment: &BTreeMap<String, String>) -> Option<PathBuf> {
        locate(environment, self.home?)
    }
}

/// In the order in which they are looked for.
pub const PRESETS: [Preset; 5] = [
    Preset {
        name: "opencode",
        command: &["opencode", "acp"],
        package: "@opencode/cli",
        tested: &["2.2.5", "1.19.5"],
        login: "run `opencode auth login`",
        modes: ["plan", "build", "plan", "build", "build"],
        providers: None,
        variables: &["OPENCODE_*"],
        home: None,
        opencode_prefix: Some("OPENCODE"),
    },
    Preset {
        name: "kilo",
        command: &["kilo", "acp"],
        package: "@kilocode/cli",
        tested: &["7.7.7"],
        login: "run `kilo auth login`",
        // Its own orchestrator can only delegate, which is turned off. Its `plan` writes plans unasked, or not at all.
        modes: ["code", "code", "ask", "debug", "code"],
        providers: None,
        variables: &["KILO_*"],
        home: None,
        opencode_prefix: Some("KILO"),
    },
    Preset {
        name: "gemini",
        command: &["gemini", "--acp"],
        package: "@google/gemini-cli",
        tested: &["0.72.0"],
        login: "run `gemini` and sign in",
        modes: ["plan", "default", "plan", "default", "default"],
        providers: Some(&["gemini"]),
        variables: &["GOOGLE_CLOUD_*"],
        home: Some(("", ".gemini")),
        opencode_prefix: None,
    },
    Preset {
        name: "claude",
        command: &["claude-agent-acp"],
        package: "@agentclientprotocol/claude-agent-acp",
        tested: &["0.101.0"],
        login: "run `claude-agent-acp --cli auth login`",
        modes: ["plan", "default", "plan", "default", "default"],
        providers: Some(&["anthropic"]),
        variables: &["CLAUDE_CONFIG_DIR"],
        home: Some(("CLAUDE_CONFIG_DIR", ".claude")),
        opencode_prefix: None,
    },
    Preset {
        name: "codex",
        command: &["codex-acp"],
        package: "@agentclientprotocol/codex-acp",
        tested: &["2.13.0"],
        login: "run `codex login`",
        modes: ["read-only"; 5],
        // It would write a key to disk, and might send its own login to a base URL.
        providers: Some(&[]),
        variables: &["CODEX_HOME"],
        home: Some(("CODEX_HOME", ".codex")),
        opencode_prefix: None,
    },
];
