//! How an agent is started for a choice of model. Keys travel only in its environment.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hotplate_protocol::provider::{PROVIDERS, Provider, holds_credentials};
use hotplate_runner::{Brief, ModelChoice};
use hotplate_sdk::Process;
use hotplate_sdk::prelude::*;

use crate::opencode;
use crate::redact::Secrets;
use crate::settings::Profile;

/// Sent to a client's server in place of a key, so that the agent does not reach for a login of its own.
pub const NO_KEY: &str = "none";
/// These often hold a project's name, which must not be masked wherever it appears.
const PUBLIC_HEADERS: [&str; 6] =
    ["accept", "content-type", "http-referer", "referer", "user-agent", "x-title"];
const NETWORK_VARIABLES: [&str; 3] = ["*_PROXY", "*_proxy", "NODE_EXTRA_CA_CERTS"];

#[derive(Clone, PartialEq)]
pub struct Launch {
    command: Vec<String>,
    environment: BTreeMap<String, String>,
    /// The variables whose values the configuration gave as references to secrets.
    referenced: Vec<String>,
    /// The variable that locks the agent's side port, if it opens one.
    password_variable: Option<String>,
    /// What the agent puts before the ids of the chosen provider's models.
    pub model_prefix: String,
}

fn inherited(profile: &Profile) -> BTreeMap<String, String> {
    let own = profile.preset.map_or(&[][..], |preset| preset.variables);
    let process = Process::new("").inherit_basic_envs().inherit_envs(NETWORK_VARIABLES).inherit_envs(own);
    process
        .inherit_envs(&profile.pass_env)
        .envs(profile.env.iter().map(|(name, value)| (name, value.expose())))
        .environment()
        .clone()
}

pub fn is_installed(profile: &Profile) -> bool {
    let is_program = |path: &Path| {
        path.is_absolute()
            && path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let search_path = inherited(profile).remove("PATH").unwrap_or_default();
    // An absolute program replaces the directory that it is joined to.
    std::env::split_paths(&search_path).any(|directory| is_program(&directory.join(profile.program())))
}

fn base_url_variable(provider: &Provider) -> String {
    match provider.name {
        "gemini" => "GOOGLE_GEMINI_BASE_URL".to_owned(),
        _ => provider.key_variable.replace("API_KEY", "BASE_URL"),
    }
}

impl Launch {
    pub fn plan(profile: &Profile, brief: &Brief, directory: &Path) -> Result<Self> {
        let choice = &brief.model;
        if !is_installed(profile) {
            let how = profile
                .preset
                .map(|preset| format!("install it with `npm install -g {}`, or ", preset.package))
                .unwrap_or_default();
            let (program, name) = (profile.program(), &profile.name);
            return Err(Error::new(
                ErrorCode::Unavailable,
                format_args!("the host cannot find `{program}`; {how}set plugins.acp.agents.{name}.command"),
            ));
        }
        let usable = profile.preset.and_then(|preset| preset.providers);
        let can_use = |provider: &&Provider| usable.is_none_or(|usable| usable.contains(&provider.name));
        let provider = choice.provider.as_deref().map(Provider::named).transpose().map_err(Error::failed)?;
        if let Some(provider) = provider.filter(|provider| !can_use(&provider)) {
            return Err(Error::failed(format_args!(
                "{} cannot use the provider `{}`; it has {}",
                profile.name,
                provider.name,
                usable
                    .filter(|usable| !usable.is_empty())
                    .map_or("only its own login".to_owned(), |usable| usable.join(", "))
            )));
        }
        let mut launch = Self {
            command: profile.command.clone(),
            environment: inherited(profile),
            referenced: profile
                .env
                .iter()
                .filter(|(_, value)| value.is_reference())
                .map(|(name, _)| name.clone())
                .collect(),
            password_variable: None,
            model_prefix: String::new(),
        };
        for variable in PROVIDERS.iter().filter(can_use).map(|provider| provider.key_variable) {
            launch
                .environment
                .extend(choice.keys.get_key_value(variable).map(|(name, key)| (name.clone(), key.clone())));
        }
        if let Some((provider, url)) = provider.zip(choice.base_url.as_ref()) {
            // Agents fill in `${…}` and `{file:…}`, which would let a URL carry the host's secrets away.
            if !(url.starts_with("http://") || url.starts_with("https://")) || url.contains('{') {
                return Err(Error::failed(format_args!(
                    "`{}` must be a plain http:// or https:// URL",
                    provider.base_url
                )));
            }
            let key = choice.keys.get(provider.key_variable).map_or(NO_KEY, String::as_str);
            launch.environment.extend([
                (provider.key_variable.to_owned(), key.to_owned()),
                (base_url_variable(&provider), url.clone()),
            ]);
        }
        if let Some(prefix) = profile.preset.and_then(|preset| preset.opencode_prefix) {
            launch.model_prefix = opencode::configure(
                &mut launch.environment,
                prefix,
                profile,
                provider.as_ref(),
                brief,
                directory,
            )?;
            launch.password_variable = Some(format!("{prefix}_SERVER_PASSWORD"));
        }
        Ok(launch)
    }

    /// The agent's process, and what must not be repeated from its output.
    pub fn process(&self, choice: &ModelChoice) -> (Process, Secrets) {
        let mut environment = self.environment.clone();
        environment.extend(
            self.password_variable.clone().map(|name| (name, uuid::Uuid::new_v4().simple().to_string())),
        );
        let sounds_secret = |name: &str| {
            ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.to_uppercase().ends_with(word))
        };
        let variables = environment
            .iter()
            .filter(|(name, _)| sounds_secret(name) || self.referenced.contains(name))
            .map(|(_, value)| value);
        let headers = choice
            .headers
            .iter()
            .filter(|(name, _)| !PUBLIC_HEADERS.contains(&&*name.to_lowercase()))
            .map(|(_, value)| value);
        let secrets = Secrets::new(
            variables.chain(headers).chain(choice.base_url.iter().filter(|url| holds_credentials(url))),
        );
        let mut command = self.command.iter();
        (Process::new(command.next().map_or("", String::as_str)).args(command).envs(environment), secrets)
    }

    /// The same program and environment with other arguments in place of `acp`.
    pub fn with_verb(mut self, verb: &[&str]) -> Self {
        self.command.truncate(
            self.command.iter().rposition(|argument| argument == "acp").unwrap_or(self.command.len()),
        );
        self.command.extend(verb.iter().map(ToString::to_string));
        self
    }
}
