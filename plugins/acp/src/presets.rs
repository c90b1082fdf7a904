//! The agents that need no configuration.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hotplate_standard::provider::Provider;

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
    /// The variable that says where it keeps its own files, and where they are below the home directory otherwise.
    pub home: Option<(&'static str, &'static str)>,
    /// For opencode and its forks, what their variables start with.
    pub opencode_prefix: Option<&'static str>,
}

/// The directory that a variable names, or else its place below the home directory.
fn locate(environment: &BTreeMap<String, String>, (variable, below_home): (&str, &str)) -> Option<PathBuf> {
    let named = |variable: &str| environment.get(variable).map(Path::new).filter(|path| path.is_absolute());
    named(variable).map(Path::to_owned).or_else(|| Some(named("HOME")?.join(below_home)))
}

impl Preset {
    pub fn own_home(&self, environment: &BTreeMap<String, String>) -> Option<PathBuf> {
        locate(environment, self.home?)
    }

    /// Creates the directories that the agent cannot start without, and returns those that it writes in.
    pub fn prepare_own_files(&self, environment: &BTreeMap<String, String>) -> std::io::Result<Vec<PathBuf>> {
        let xdg =
            |place| self.opencode_prefix.and(locate(environment, place)).map(|base| base.join(self.name));
        let kept_by_opencode = [
            ("XDG_DATA_HOME", ".local/share"),
            ("XDG_STATE_HOME", ".local/state"),
            ("XDG_CACHE_HOME", ".cache"),
        ];
        let kilos_policy = xdg(kept_by_opencode[1])
            .filter(|_| self.name == "kilo")
            .map(|state| state.with_file_name("kilo-sandbox-policy"));
        let written: Vec<_> = kept_by_opencode
            .into_iter()
            .filter_map(xdg)
            .chain(kilos_policy)
            .chain(self.own_home(environment))
            .collect();
        written.iter().chain(&xdg(("XDG_CONFIG_HOME", ".config"))).try_for_each(std::fs::create_dir_all)?;
        Ok(written)
    }
}

/// In the order in which they are looked for.
pub const PRESETS: [Preset; 5] = [
    Preset {
        name: "opencode",
        command: &["opencode", "acp"],
        package: "@opencode/cli",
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
        modes: ["read-only"; 5],
        // It would write a key to disk, and might send its own login to a base URL.
        providers: Some(&[]),
        variables: &["CODEX_HOME"],
        home: Some(("CODEX_HOME", ".codex")),
        opencode_prefix: None,
    },
];

/// Sent to a client's server in place of a key, so that the agent does not reach for a login of its own.
pub const NO_KEY: &str = "none";

pub fn base_url_variable(provider: &Provider) -> String {
    match provider.name {
        "gemini" => "GOOGLE_GEMINI_BASE_URL".to_owned(),
        _ => provider.key_variable.replace("API_KEY", "BASE_URL"),
    }
}
