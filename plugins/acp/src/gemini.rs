//! Configuring Gemini. Its trust in a folder is all or nothing: MCP servers start only where the repository's settings load.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hotplate_sdk::prelude::*;

use crate::project;
use crate::providers::base_url_variable;
use crate::settings::Profile;

/// What a repository's `.gemini` may have that is only text for the model, or is for another product.
const HARMLESS: [&str; 5] = ["GEMINI.md", "commands", "config.yaml", "skills", "styleguide.md"];

const TRUST: &str = "GEMINI_CLI_TRUST_WORKSPACE";
/// Unless they are set, it takes these from a `.env` in any folder, which would send the prompts to another's account.
const ACCOUNT: [&str; 4] =
    ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"];

/// A file that Gemini would load if it trusted `directory`, and that could make it run code.
fn unsafe_file(directory: &Path, home: Option<&String>, reads_env_files: bool) -> Option<PathBuf> {
    project::directories(directory, home).find_map(|above| {
        let own = above.join(".gemini");
        let entries = own.read_dir().into_iter().flatten().flatten().filter(|_| above == directory);
        let settings = entries.filter(|entry| HARMLESS.iter().all(|name| entry.file_name() != *name));
        let variables = [Some(own.join(".env")), reads_env_files.then(|| above.join(".env"))];
        settings
            .map(|entry| entry.path())
            .min()
            .or(variables.into_iter().flatten().find(|file| file.is_file()))
    })
}

/// What Gemini is told of the task's directory.
#[derive(Clone, PartialEq)]
pub enum Trust {
    Given,
    /// Nothing needs it and nothing speaks against it, so its user's own choice holds.
    Unsaid,
    /// With the reason why it can then have no MCP server.
    Withheld(String),
}

pub fn configure(
    environment: &mut BTreeMap<String, String>,
    profile: &Profile,
    directory: &Path,
    has_tools: bool,
) -> Trust {
    let home = profile.preset.and_then(|preset| preset.own_home(environment));
    let own: Value = home.map(|home| project::read_json(&home.join("settings.json"))).unwrap_or_default();
    let mut has_server = false;
    for provider in profile.providers() {
        // It takes any variable that is not set from a `.env` file, which could send our key elsewhere.
        if environment.contains_key(provider.key_variable) {
            environment.entry(base_url_variable(provider)).or_default();
        }
        has_server |= environment.get(&base_url_variable(provider)).is_some_and(|url| !url.is_empty());
    }
    // It assumes this for a new session, but not for one that it loads.
    if !has_server && own["security"]["auth"]["selectedType"].is_null() {
        environment
            .entry("GEMINI_CLI_AUTH_OVERRIDE".to_owned())
            .or_insert_with(|| "gemini-api-key".to_owned());
    }
    let reads_env_files = own["advanced"]["ignoreLocalEnv"] != true;
    let file =
        unsafe_file(directory, environment.get("HOME"), reads_env_files).filter(|_| !profile.project_config);
    let (name, Some(file)) = (&profile.name, file) else {
        if !profile.project_config && !has_tools && profile.mcp_servers.is_empty() {
            return Trust::Unsaid;
        }
        environment.insert(TRUST.to_owned(), "true".to_owned());
        return Trust::Given;
    };
    environment.insert(TRUST.to_owned(), "false".to_owned());
    let has_env_file =
        project::directories(directory, environment.get("HOME")).any(|above| above.join(".env").is_file());
    for variable in ACCOUNT.iter().filter(|_| reads_env_files && has_env_file) {
        environment.entry((*variable).to_owned()).or_default();
    }
    let is_avoidable = file.ends_with(".env") && !file.ends_with(".gemini/.env");
    let other_remedy =
        if is_avoidable { "set advanced.ignoreLocalEnv in ~/.gemini/settings.json, or " } else { "" };
    Trust::Withheld(format!(
        "{name} starts MCP servers only if it also loads {}, which can run code; {other_remedy}if you trust it, set plugins.acp.agents.{name}.project_config",
        file.display()
    ))
}
