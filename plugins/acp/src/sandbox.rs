//! What an agent needs in a sandbox: its conversations and its login, and none of its settings or cached code.

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use hotplate_sdk::{HostPattern, Process};
use reqwest::Url;

use crate::own_settings;
use crate::presets::{Preset, locate};

const DATA: (&str, &str) = ("XDG_DATA_HOME", ".local/share");
const STATE: (&str, &str) = ("XDG_STATE_HOME", ".local/state");
const CACHE: (&str, &str) = ("XDG_CACHE_HOME", ".cache");
const CONFIG: (&str, &str) = ("XDG_CONFIG_HOME", ".config");

/// The names in one of an agent's directories, each list with spaces between.
struct Use {
    written: &'static str,
    /// Directories that it needs, and may not write.
    needed: &'static str,
    /// Directories of code that it makes for one session, and that another would run.
    scratch: &'static str,
}

const fn written(written: &'static str) -> Use {
    Use { written, needed: "", scratch: "" }
}

fn use_of_home(preset: &str) -> Use {
    match preset {
        "claude" => Use {
            written: "projects todos tasks plans sessions file-history debug statsig telemetry backups history.jsonl .credentials.json* \
                .oauth_refresh.lock",
            needed: "",
            scratch: "shell-snapshots session-env",
        },
        "codex" => Use {
            written: "sessions archived_sessions log *.sqlite* *.jsonl auth.json .credentials.json installation_id models_cache.json \
                version.json thread-writer-locks",
            needed: "",
            scratch: "shell_snapshots tmp/arg0 tmp/arg0-linux",
        },
        _ => written(
            "tmp history projects.json* installation_id oauth_creds.json google_accounts.json gemini-credentials.json",
        ),
    }
}

fn uses_of_opencode() -> [((&'static str, &'static str), Use); 4] {
    [
        (
            DATA,
            Use {
                needed: "repos",
                ..written("*.db* storage log tool-output plans shell auth.json* mcp-auth.json telemetry-id")
            },
        ),
        (STATE, written("locks .kilo-write-*")),
        (CACHE, Use { needed: "bin", ..written("") }),
        (CONFIG, written("")),
    ]
}

/// Where its own login takes it.
fn makers_hosts(preset: &str) -> &'static str {
    match preset {
        "claude" => "api.anthropic.com platform.claude.com",
        "codex" => "chatgpt.com api.openai.com auth.openai.com",
        "gemini" => "cloudcode-pa.googleapis.com oauth2.googleapis.com generativelanguage.googleapis.com",
        "kilo" => "api.kilo.ai",
        _ => "opencode.ai",
    }
}

fn create(directory: impl AsRef<Path>) -> std::io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

pub fn host_of(url: &str) -> Option<HostPattern> {
    let url = Url::parse(url).ok()?;
    format!("{}:{}", url.host_str()?, url.port_or_known_default()?).parse().ok()
}

#[derive(Clone, Default, PartialEq)]
pub struct Allowances {
    writable: Vec<PathBuf>,
    scratch: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    pub hosts: Vec<HostPattern>,
}

impl Allowances {
    /// Creates the directories that the agent cannot start without.
    pub fn of(preset: &Preset, environment: &BTreeMap<String, String>) -> std::io::Result<Self> {
        let of_opencode = uses_of_opencode().into_iter().filter(|_| preset.opencode_prefix.is_some());
        let of_opencode = of_opencode
            .filter_map(|(place, used)| Some((locate(environment, place)?.join(preset.name), used)));
        let mut own = Self::default();
        for (directory, used) in
            of_opencode.chain(preset.own_home(environment).map(|home| (home, use_of_home(preset.name))))
        {
            let below = |names: &'static str| names.split_whitespace().map(|name| directory.join(name));
            below(used.needed).chain(below(used.scratch)).chain([directory.clone()]).try_for_each(create)?;
            own.writable.extend(below(used.written));
            own.scratch.extend(below(used.scratch));
            own.readable.push(directory);
        }
        match preset.name {
            "claude" => own.readable.extend(locate(environment, ("", ".claude.json"))),
            "kilo" => {
                let policy = locate(environment, STATE).map(|state| state.join("kilo-sandbox-policy"));
                policy.iter().try_for_each(create)?;
                own.scratch.extend(policy);
            }
            _ => {}
        }
        Ok(own)
    }

    /// For an agent whose model Hotplate does not supply.
    pub fn add_own_servers(&mut self, preset: &Preset, environment: &BTreeMap<String, String>) {
        self.hosts.extend(makers_hosts(preset.name).split(' ').filter_map(|host| host.parse().ok()));
        self.hosts.extend(own_settings::base_urls(preset, environment).iter().filter_map(|url| host_of(url)));
    }

    pub fn grant_to(&self, process: Process) -> Process {
        let texts =
            |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|path| path.to_string_lossy().into_owned()));
        process
            .writable(texts(&self.writable))
            .scratch(texts(&self.scratch))
            .readable(texts(&self.readable))
            .reachable(self.hosts.clone())
    }
}
