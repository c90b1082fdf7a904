//! How an agent is started for a choice of model. It gets stand-ins for keys, and only in its environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hotplate_runner::{Brief, Mode, ModelChoice};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Caller, Network, Process, SandboxMode};
use hotplate_standard::provider::{Provider, holds_credentials};

use crate::mcp_servers::{self, Server};
use crate::providers::{self, base_url_variable};
use crate::redact::Secrets;
use crate::relay::{Relay, Route};
use crate::sandbox::{Allowances, host_of};
use crate::settings::Profile;
use crate::{claude, codex, gemini, opencode};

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
    sandbox: (SandboxMode, Network),
    /// What it needs there.
    allowances: Allowances,
    /// Of its relay.
    routes: Vec<Route>,
    /// It may reach a model by itself, and not through its relay.
    pub may_use_own_login: bool,
    /// What goes with each session that it opens.
    pub session_meta: Option<Value>,
    /// Claude's session may open with a model that the repository has chosen.
    pub resets_model: bool,
    /// What the agent puts before the ids of the chosen provider's models.
    pub model_prefix: String,
    /// The user's. An agent is told of its servers only as its session opens.
    pub servers: Vec<Server>,
    /// For Gemini.
    pub trust: Option<gemini::Trust>,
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

pub fn installed_at(profile: &Profile) -> Option<PathBuf> {
    find_program(profile, Path::new(profile.program()))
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
        if installed_at(profile).is_none() {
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
        } else if profile.is("claude") {
            claude::check_project(profile, directory)?;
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
            sandbox: (caller.sandbox(), caller.network()),
            allowances: Allowances::default(),
            routes: Vec::new(),
            may_use_own_login: true,
            session_meta: None,
            model_prefix: String::new(),
            servers: Vec::new(),
            trust: None,
            resets_model: false,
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
        if !keeps_own {
            launch.routes = providers::route(&mut launch.environment, profile, provider.as_ref(), choice)?;
        }
        let is_relayed = !launch.routes.is_empty();
        launch.may_use_own_login = !is_relayed
            || profile.preset.is_none()
            || (provider.is_none() && profile.providers().count() > 1);
        if let Some(settings) = claude_settings {
            claude::set_variables(&mut launch.environment);
            launch.resets_model =
                !profile.project_config && settings.keep_own_model(&mut launch.environment, directory);
            launch.session_meta = Some(claude::session_options(&settings, profile.project_config, directory));
        }
        if profile.is("gemini") {
            let has_tools = launch.has_own_tools();
            launch.trust = Some(gemini::configure(&mut launch.environment, profile, directory, has_tools));
        }
        if let Some(reason) = launch.distrust().filter(|_| launch.has_own_tools()) {
            return Err(Error::failed(format_args!(
                "the task's tools and typed result need an MCP server, but {reason}"
            )));
        }
        if !caller.sandbox().is_off() {
            launch.allow_own_things(profile, provider.as_ref(), choice)?;
        }
        if let Some(prefix) = launch.opencode_prefix {
            launch.shell = Some(find_shell(profile, &launch.environment));
            launch.model_prefix = opencode::configure(
                &mut launch.environment,
                prefix,
                profile,
                provider.as_ref(),
                &launch.routes,
                brief,
                caller,
            )?;
        } else if brief.max_cost.is_some()
            && profile.preset.is_some()
            && (!is_relayed || choice.prices.is_none())
        {
            let remedy = if is_relayed { "give the model's prices in modelPrices, or " } else { "" };
            return Err(Error::failed(format_args!(
                "allowedMaxCost cannot be kept, because {} reports no cost as it works; {remedy}use allowedMaxRequests or turnTimeout",
                profile.name
            )));
        }
        Ok(launch)
    }

    /// Why it can have no MCP server, if that is so.
    pub fn distrust(&self) -> Option<&str> {
        if let Some(gemini::Trust::Withheld(reason)) = &self.trust { Some(reason) } else { None }
    }

    pub fn has_own_tools(&self) -> bool {
        !self.tools.is_empty() || self.output_schema.is_some()
    }

    /// The variables of the keys that Hotplate supplies.
    pub fn supplied_keys(&self) -> impl Iterator<Item = &'static str> {
        self.routes.iter().map(|route| route.provider.key_variable)
    }

    fn allow_own_things(
        &mut self,
        profile: &Profile,
        chosen: Option<&Provider>,
        choice: &ModelChoice,
    ) -> Result<()> {
        if let Some(preset) = profile.preset {
            self.allowances = Allowances::of(preset, &self.environment).map_err(|error| {
                Error::failed(format_args!("cannot make the directories of {}: {error}", preset.name))
            })?;
        }
        if !self.may_use_own_login {
            return Ok(());
        }
        if let Some(preset) = profile.preset {
            self.allowances.add_own_servers(preset, &self.environment);
        }
        let maker = choice.model.as_deref().and_then(|model| model.split_once('/')).map(|(maker, _)| maker);
        for provider in profile
            .providers()
            .filter(|it| self.routes.iter().all(|route| route.provider.key_variable != it.key_variable))
        {
            let is_named = chosen.map_or(
                maker == Some(provider.name) || self.environment.contains_key(provider.key_variable),
                |chosen| chosen == provider,
            );
            let own = self
                .environment
                .get(&base_url_variable(provider))
                .filter(|url| !url.is_empty())
                .map(String::as_str);
            let url = own.or(is_named.then(|| providers::usual_url(provider, true)));
            self.allowances.hosts.extend(url.and_then(host_of));
        }
        Ok(())
    }

    /// If Hotplate supplies a key or a server.
    pub async fn open_relay(&self) -> Result<Option<Relay>> {
        if self.routes.is_empty() {
            return Ok(None);
        }
        let mut environment = self.environment.clone();
        keep_loopback_from_proxies(&mut environment);
        Relay::open(self.routes.clone(), &environment).await.map(Some)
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
            if let Some(reason) = self.distrust() {
                notices.push(format!("The MCP server `{}` is left out: {reason}.", server.name));
                continue;
            }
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
            // A repository's own servers need leave like any other host.
            let is_users = profile.mcp_servers.iter().any(|own| own.address == server.address);
            self.allowances
                .hosts
                .extend(server.address.first().filter(|_| is_users).and_then(|url| host_of(url)));
            self.servers.push(server);
        }
        Ok(notices)
    }

    /// It locks the side port that opencode opens.
    pub fn password_variable(&self) -> Option<String> {
        self.opencode_prefix.map(|prefix| format!("{prefix}_SERVER_PASSWORD"))
    }

    /// The agent's process, and what must not be repeated from its output, which includes `more_secrets`.
    pub fn process(
        &self,
        choice: &ModelChoice,
        relay: Option<&Relay>,
        more_secrets: &[String],
        additions: Option<opencode::Additions<'_>>,
    ) -> (Process, Secrets) {
        let mut environment = self.environment.clone();
        keep_loopback_from_proxies(&mut environment);
        relay.iter().for_each(|relay| relay.fill_in(&mut environment));
        environment
            .extend(self.password_variable().map(|name| (name, uuid::Uuid::new_v4().simple().to_string())));
        if let Some(prefix) = self.opencode_prefix {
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
                .chain(choice.keys.values())
                .chain(choice.base_url.iter().filter(|url| holds_credentials(url)))
                .chain(self.servers.iter().flat_map(|server| &server.secrets))
                .chain(more_secrets),
        );
        let mut command = self.command.iter();
        let process = Process::new(command.next().map_or("", String::as_str))
            .args(command)
            .raw_envs_of(&self.inherited)
            .envs(environment);
        let to_relay = relay.and_then(|relay| relay.address.to_string().parse().ok());
        (self.allowances.grant_to(process).reachable(to_relay), secrets)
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
