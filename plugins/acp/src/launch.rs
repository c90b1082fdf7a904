//! How an agent is started for a choice of model. Keys travel only in its environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hotplate_runner::{Brief, Mode, ModelChoice};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Caller, Process, SandboxMode};
use hotplate_standard::provider::{Provider, holds_credentials};

use crate::mcp_servers::{self, Server};
use crate::presets::{NO_KEY, base_url_variable};
use crate::redact::Secrets;
use crate::settings::Profile;
use crate::{claude, codex, opencode};

/// These often hold a project's name, which must not be masked wherever it appears.
const PUBLIC_HEADERS: [&str; 6] =
    ["accept", "content-type", "http-referer", "referer", "user-agent", "x-title"];
const NETWORK_VARIABLES: [&str; 3] = ["*_PROXY", "*_proxy", "NODE_EXTRA_CA_CERTS"];

#[derive(Clone, PartialEq)]
pub struct Launch {
    command: Vec<String>,
    environment: BTreeMap<String, String>,
    /// For its variables that are not UTF-8.
    inherited: Process,
    /// The variables whose values the configuration gave as references to secrets.
    referenced: Vec<String>,
    /// For opencode and its forks, what their variables start with.
    pub opencode_prefix: Option<&'static str>,
    /// For opencode and its forks, the shell that runs their commands once they are approved.
    pub shell: Option<PathBuf>,
    /// The name of its preset.
    pub preset: Option<&'static str>,
    /// An agent that is running stays in the one that it started in.
    sandbox: SandboxMode,
    /// Where it keeps its own files, if it is in a sandbox.
    writable: Vec<PathBuf>,
    /// What goes with each session that it opens.
    pub session_meta: Option<Value>,
    /// What the agent puts before the ids of the chosen provider's models.
    pub model_prefix: String,
    /// The user's. An agent is told of its servers only as its session opens.
    pub servers: Vec<Server>,
    /// Globs of its task's own tools.
    pub tools: Vec<String>,
    /// Few agents notice that a tool has changed.
    pub output_schema: Option<Value>,
}

fn inherited(profile: &Profile) -> Process {
    let own = profile.preset.map_or(&[][..], |preset| preset.variables);
    let process = Process::new("").inherit_basic_envs().inherit_envs(NETWORK_VARIABLES).inherit_envs(own);
    process
        .inherit_envs(&profile.pass_env)
        .envs(profile.env.iter().map(|(name, value)| (name, value.expose())))
}

/// opencode calls a port of its own, with its password. Programs differ in which of the two lists they read.
fn keep_loopback_from_proxies(environment: &mut BTreeMap<String, String>) {
    const LISTS: [&str; 2] = ["no_proxy", "NO_PROXY"];
    if !environment.keys().any(|name| name.to_lowercase().ends_with("_proxy") && !LISTS.contains(&&**name)) {
        return;
    }
    let own = LISTS.iter().filter_map(|name| environment.get(*name)).flat_map(|list| list.split([',', ' ']));
    let hosts: BTreeSet<_> =
        own.filter(|host| !host.is_empty()).chain(["localhost", "127.0.0.1", "::1", "[::1]"]).collect();
    // It counts only if it stands alone.
    let list = if hosts.contains("*") { "*".to_owned() } else { Vec::from_iter(hosts).join(",") };
    environment.extend(LISTS.map(|name| (name.to_owned(), list.clone())));
}

pub fn is_installed(profile: &Profile) -> bool {
    find_program(profile, Path::new(profile.program())).is_some()
}

fn find_program(profile: &Profile, program: &Path) -> Option<PathBuf> {
    let search_path = inherited(profile)
        .environment()
        .get("PATH")
        .cloned()
        .or_else(|| Some(std::env::var_os("PATH")?.to_string_lossy().into_owned()))
        .unwrap_or_default();
    // A relative entry would find a program in the repository.
    let directories = std::env::split_paths(&search_path).filter(|directory| directory.is_absolute());
    which::which_in(program, std::env::join_paths(directories).ok(), "/").ok()
}

/// The user's, if the approval rules read its syntax.
fn find_shell(profile: &Profile, environment: &BTreeMap<String, String>) -> PathBuf {
    let own =
        environment.get("SHELL").map(Path::new).filter(|own| own.ends_with("bash") || own.ends_with("zsh"));
    let found = own.into_iter().chain([Path::new("bash")]).find_map(|shell| find_program(profile, shell));
    found.unwrap_or_else(|| "/bin/sh".into())
}

impl Launch {
    pub fn plan(profile: &Profile, brief: &Brief, caller: &Caller) -> Result<Self> {
        let (choice, directory) = (&brief.model, caller.directory());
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
        let provider = choice.provider.as_deref().map(Provider::named).transpose().map_err(Error::failed)?;
        if let Some(provider) = provider.filter(|chosen| profile.providers().all(|usable| usable != chosen)) {
            let usable = Vec::from_iter(profile.providers().map(|usable| usable.name)).join(", ");
            return Err(Error::failed(format_args!(
                "{} cannot use the provider `{}`; it has {}",
                profile.name,
                provider.name,
                if usable.is_empty() { "only its own login" } else { &usable }
            )));
        }
        if profile.is("codex") {
            codex::check_project(profile, directory)?;
        }
        let inherited = inherited(profile);
        let mut launch = Self {
            command: profile.command.clone(),
            environment: inherited.environment().clone(),
            inherited,
            referenced: profile
                .env
                .iter()
                .filter(|(_, value)| value.is_reference())
                .map(|(name, _)| name.clone())
                .collect(),
            opencode_prefix: profile.preset.and_then(|preset| preset.opencode_prefix),
            shell: None,
            preset: profile.preset.map(|preset| preset.name),
            sandbox: caller.sandbox(),
            writable: Vec::new(),
            session_meta: None,
            model_prefix: String::new(),
            servers: Vec::new(),
            tools: brief.tools.clone(),
            output_schema: brief.output_schema.clone(),
        };
        let claude_settings = profile
            .preset
            .filter(|_| profile.is("claude"))
            .map(|preset| claude::UserSettings::read(preset.own_home(&launch.environment)));
        // With no provider chosen, the agent's own choice holds, and our key is not meant for that server.
        let keeps_own =
            provider.is_none() && claude_settings.as_ref().is_some_and(claude::UserSettings::choose_provider);
        for variable in profile.providers().filter(|_| !keeps_own).map(|provider| provider.key_variable) {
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
        if let Some(settings) = claude_settings {
            claude::set_variables(&mut launch.environment);
            launch.session_meta = Some(claude::session_options(&settings, profile.project_config, directory));
        }
        for provider in profile.providers().filter(|_| profile.is("gemini")) {
            // It takes any variable that is not set from a `.env` file, which could send our key elsewhere.
            if launch.environment.contains_key(provider.key_variable) {
                launch.environment.entry(base_url_variable(provider)).or_default();
            }
        }
        if let Some(preset) = profile.preset.filter(|_| !launch.sandbox.is_off()) {
            launch.writable = preset.prepare_own_files(&launch.environment).map_err(|error| {
                Error::failed(format_args!("cannot make the directories of {}: {error}", preset.name))
            })?;
        }
        if let Some(prefix) = launch.opencode_prefix {
            launch.shell = Some(find_shell(profile, &launch.environment));
            launch.model_prefix = opencode::configure(
                &mut launch.environment,
                prefix,
                profile,
                provider.as_ref(),
                brief,
                directory,
            )?;
        } else if brief.max_cost.is_some() && profile.preset.is_some() {
            return Err(Error::failed(format_args!(
                "allowedMaxCost cannot be kept, because {} reports no cost as it works; use allowedMaxRequests or turnTimeout",
                profile.name
            )));
        }
        Ok(launch)
    }

    /// Adds the user's MCP servers that `mode` allows. Returns a notice for each that cannot be had.
    pub fn add_servers(
        &mut self,
        profile: &Profile,
        mode: Option<&Mode>,
        directory: &Path,
    ) -> Result<Vec<String>> {
        let mut servers = profile.mcp_servers.clone();
        if profile.project_config {
            let of_project = mcp_servers::of_project(directory, inherited(profile).environment())?;
            servers.retain(|server| of_project.iter().all(|other| other.name != server.name));
            servers.extend(of_project);
        }
        let mut notices = Vec::new();
        for mut server in
            servers.into_iter().filter(|server| mode.is_none_or(|mode| server.is_allowed_in(mode)))
        {
            // The protocol wants a program's absolute path.
            if let Some(program) = server.address.first_mut().filter(|_| server.transport == "stdio") {
                let wanted =
                    if program.contains('/') { directory.join(&*program) } else { PathBuf::from(&*program) };
                let Some(found) = find_program(profile, &wanted) else {
                    notices.push(format!(
                        "The MCP server `{}` is left out: the host cannot find `{program}`.",
                        server.name
                    ));
                    continue;
                };
                *program = found.display().to_string();
            }
            self.servers.push(server);
        }
        Ok(notices)
    }

    /// The agent's process, and what must not be repeated from its output, which includes `more_secrets`.
    pub fn process(
        &self,
        choice: &ModelChoice,
        more_secrets: &[String],
        additions: Option<opencode::Additions<'_>>,
    ) -> (Process, Secrets) {
        let mut environment = self.environment.clone();
        keep_loopback_from_proxies(&mut environment);
        if let Some(prefix) = self.opencode_prefix {
            // It locks the side port that the agent opens.
            environment
                .insert(format!("{prefix}_SERVER_PASSWORD"), uuid::Uuid::new_v4().simple().to_string());
            additions.into_iter().for_each(|additions| additions.apply(&mut environment, prefix));
        }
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
            variables
                .chain(headers)
                .chain(choice.base_url.iter().filter(|url| holds_credentials(url)))
                .chain(self.servers.iter().flat_map(|server| &server.secrets))
                .chain(more_secrets),
        );
        let mut command = self.command.iter();
        let process = Process::new(command.next().map_or("", String::as_str))
            .args(command)
            .raw_envs_of(&self.inherited)
            .envs(environment);
        (process.writable(self.writable.iter().map(|path| path.to_string_lossy())), secrets)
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
