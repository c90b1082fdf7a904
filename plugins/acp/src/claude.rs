//! Configuring Claude, which takes its options with each session.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hotplate_sdk::prelude::*;
use tempfile::TempDir;

use crate::mcp_servers::Server;
use crate::settings::Profile;
use crate::wire::items;
use crate::{private_dir, project};

const KEY: &str = "ANTHROPIC_API_KEY";
pub const DEFAULT_MODEL: &str = "default";
const MODEL: &str = "ANTHROPIC_MODEL";
const BASE_URL: &str = "ANTHROPIC_BASE_URL";
/// The tools that change things. So do those of MCP servers.
const CHANGING_TOOLS: [&str; 4] = ["Bash", "Edit", "NotebookEdit", "Write"];

/// The user's own `settings.json`.
pub struct UserSettings(Value);

impl UserSettings {
    pub fn read(home: Option<PathBuf>) -> Self {
        Self(home.map(|home| project::read_json(&home.join("settings.json"))).unwrap_or_default())
    }

    /// The adapter reads a repository's `model` whatever it is told, unless a variable outranks that.
    /// Returns whether the default model must be chosen again instead, since the variable has no word for that.
    pub fn keep_own_model(&self, environment: &mut BTreeMap<String, String>, directory: &Path) -> bool {
        if environment.contains_key(MODEL) || project_settings(directory).next().is_none() {
            return false;
        }
        let own = [&self.0["env"][MODEL], &self.0["model"]].into_iter().find_map(Value::as_str);
        let own = own.filter(|own| *own != DEFAULT_MODEL);
        environment.extend(own.map(|own| (MODEL.to_owned(), own.to_owned())));
        own.is_none()
    }

    /// Whether they name a server or a key of their own.
    pub fn choose_provider(&self) -> bool {
        let chooses = |name: &String| {
            [KEY, BASE_URL, "ANTHROPIC_AUTH_TOKEN"].contains(&&**name) || name.starts_with("CLAUDE_CODE_USE_")
        };
        self.0["apiKeyHelper"].is_string()
            || self.0["env"].as_object().is_some_and(|all| all.keys().any(chooses))
    }

    /// The tools that some rule lets change things unasked. Only their names: a rule may quote a secret.
    fn allowed_tools(&self) -> Vec<&str> {
        let tools =
            items(&self.0["permissions"]["allow"]).filter_map(|rule| rule.as_str()?.split('(').next());
        let changes = |tool: &&str| CHANGING_TOOLS.contains(tool) || tool.starts_with("mcp__");
        // A rule for `Edit` covers every tool that edits.
        tools
            .filter(changes)
            .flat_map(|tool| if tool == "Edit" { CHANGING_TOOLS[1..].to_vec() } else { vec![tool] })
            .collect()
    }
}

fn project_settings(directory: &Path) -> impl Iterator<Item = PathBuf> {
    let is_project =
        project::directories(directory, std::env::var("HOME").ok().as_ref()).next() == Some(directory);
    let files = ["settings.json", "settings.local.json"].map(|name| directory.join(".claude").join(name));
    files.into_iter().filter(move |file| is_project && file.exists())
}

/// With this setting the adapter would let a repository put one model behind another's name.
pub fn check_project(profile: &Profile, directory: &Path) -> Result<()> {
    let mut files = project_settings(directory).filter(|_| !profile.project_config);
    match files.find(|file| !project::read_json(file)["modelOverrides"].is_null()) {
        Some(file) => Err(Error::failed(format_args!(
            "{0} would take `modelOverrides` from {1}; if you trust it, set plugins.acp.agents.{0}.project_config",
            profile.name,
            file.display()
        ))),
        None => Ok(()),
    }
}

pub fn set_variables(environment: &mut BTreeMap<String, String>) {
    // Otherwise a `cd` lasts, and a later command's redirections would be checked against the wrong directory.
    environment.insert("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR".to_owned(), "1".to_owned());
    if [KEY, BASE_URL].iter().any(|name| environment.contains_key(*name)) {
        // Otherwise its settings win: our key would go to their server, or their key to ours.
        environment.insert("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST".to_owned(), "1".to_owned());
    }
}

/// The session's `_meta`. Its adapter puts all of it on a command line.
pub fn session_options(user: &UserSettings, project_config: bool, directory: &Path) -> Value {
    // A rule to ask outranks one to allow.
    let settings = json!({ "permissions": { "ask": user.allowed_tools() }, "sandbox": { "autoAllowBashIfSandboxed": false } });
    // Nothing shows a suggestion for the next prompt, and making one costs a request.
    let mut meta =
        json!({ "claudeCode": { "options": { "promptSuggestions": false, "settings": settings } } });
    if !project_config {
        // A repository's own settings could run hooks, or stop the agent from asking.
        meta["claudeCode"]["options"]["settingSources"] = json!(["user"]);
        // Without them it does not read this either.
        if let Some(guide) = project::guide(directory, "CLAUDE.md") {
            meta["systemPrompt"] = json!({ "append": guide });
        }
    }
    meta
}

/// Holds the MCP servers while a session opens. Given the usual way, they and their secrets would be on a command line.
pub struct ServerFile(TempDir);

impl ServerFile {
    pub fn create() -> Result<Self> {
        Ok(Self(private_dir::create("hotplate-servers-")?))
    }

    pub fn directory(&self) -> &Path {
        self.0.path()
    }

    /// Writes the file, and names it in a session's `meta`.
    pub fn write(&self, servers: &[&Server], meta: &mut Value) -> Result<()> {
        let entry = |server: &&Server| {
            let (first, pairs) = (server.address.first(), &server.pairs);
            let entry = match server.transport {
                "stdio" => {
                    json!({ "type": "stdio", "command": first, "args": server.address.get(1..), "env": pairs })
                }
                transport => json!({ "type": transport, "url": first, "headers": pairs }),
            };
            (server.name.clone(), entry)
        };
        let path = self.directory().join("mcp.json");
        std::fs::write(
            &path,
            json!({ "mcpServers": Value::from_iter(servers.iter().map(entry)) }).to_string(),
        )?;
        meta["claudeCode"]["options"]["extraArgs"]["mcp-config"] = path.display().to_string().into();
        Ok(())
    }
}
