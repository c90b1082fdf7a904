//! A running agent and its one session: starting it, reopening it, and choosing its mode and model.

use std::path::Path;
use std::time::Duration;

use futures_util::FutureExt;
use hotplate_runner::{ModelChoice, Update};
use hotplate_sdk::prelude::*;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::claude::ServerFile;
use crate::codex;
use crate::connection::{Connection, Incoming};
use crate::launch::Launch;
use crate::mcp_servers::Server;
use crate::meter::{self, Meter};
use crate::opencode::{Additions, BETWEEN_TRIES, is_still_starting};
use crate::options::{Options, Setting};
use crate::pool::Pool;
use crate::relay::Relay;
use crate::shell_gate::ShellGate;
use crate::stand_in::StandIn;
use crate::tool_link::ToolLink;
use crate::wire::{self, AuthMethod, InitializeResponse, McpServer, Meta, ProtocolVersion};

const PROTOCOL_VERSION: ProtocolVersion = ProtocolVersion::V1;
/// Long enough for an idle agent to have made room, which is no news.
const BEFORE_NOTICE: Duration = Duration::from_secs(2);

pub type Agents = Pool<Agent>;

pub struct Agent {
    pub connection: Connection,
    pub launch: Launch,
    pub options: Options,
    /// The number of the last turn that it saw.
    pub last_turn: u64,
    /// If its task has tools.
    pub tool_link: Option<ToolLink>,
    pub meter: Option<Meter>,
    pub relay: Option<Relay>,
    pub shell_gate: Option<ShellGate>,
    /// For Claude, until its session is open.
    server_file: Option<ServerFile>,
    _bubblewrap: Option<(TempDir, StandIn)>,
    /// That of its task, if it counts among the running agents.
    depth: Option<u32>,
    pub introduction: InitializeResponse,
    /// Once it has said whether it has one.
    pub login: Option<Option<String>>,
    start_timeout: Duration,
}

impl Agent {
    /// With the `depth` of a task it first waits for a slot. Each depth has its own, since a parent keeps its slot while
    /// it waits for a sub-task.
    pub async fn start(
        context: &Context,
        name: &str,
        launch: Launch,
        choice: &ModelChoice,
        depth: Option<u32>,
    ) -> Result<Self> {
        let pool: &Agents = context.state()?;
        let tool_link = launch.has_own_tools().then(ToolLink::open).transpose()?;
        let meter = launch.opencode_prefix.map(|_| meter::open()).transpose()?;
        let shell_gate = launch.shell.as_deref().map(ShellGate::open).transpose()?;
        let has_servers = tool_link.is_some() || !launch.servers.is_empty();
        let server_file =
            (launch.preset == Some("claude") && has_servers).then(ServerFile::create).transpose()?;
        let additions = meter.as_ref().zip(shell_gate.as_ref());
        let additions =
            additions.map(|(meter, gate)| Additions { plugin: meter.directory(), shell: &gate.stand_in });
        let link_secrets = tool_link.as_ref().map_or(&[][..], |link| &link.server.secrets);
        let relay = launch.open_relay().await?;
        let (process, secrets) = launch.process(choice, relay.as_ref(), link_secrets, additions);
        let is_nested = launch.preset == Some("codex") && !context.caller().sandbox().is_off();
        let bubblewrap = is_nested.then(codex::stand_in_for_bubblewrap).transpose()?;
        let process = bubblewrap.iter().fold(process, |process, (directory, _)| {
            let directory = directory.path().display();
            let rest = process.environment().get("PATH").map_or("/usr/bin:/bin", String::as_str);
            let search_path = format!("{directory}:{rest}");
            process.envs([("PATH", search_path)]).readable([directory.to_string()])
        });
        let directories = [
            tool_link.as_ref().map(|link| &*link.directory),
            meter.as_ref().map(Meter::directory),
            shell_gate.as_ref().map(|gate| gate.socket.directory()),
            server_file.as_ref().map(ServerFile::directory),
        ];
        // A sandbox lets it connect only to sockets where it may write.
        let process = process.writable(directories.into_iter().flatten().map(Path::to_string_lossy));
        let process = match depth {
            Some(0) => process.at_most(pool.limits.max_agents, "agents"),
            Some(depth) => process.at_most(pool.limits.max_agents, format!("agents at depth {depth}")),
            None => process,
        };
        let connection = Connection::open(context, name, process, secrets).await;
        let (options, start_timeout) = (Options::default(), pool.limits.start);
        let mut agent = Self {
            connection,
            launch,
            options,
            last_turn: 0,
            tool_link,
            meter,
            relay,
            shell_gate,
            server_file,
            _bubblewrap: bubblewrap,
            depth,
            introduction: InitializeResponse::new(PROTOCOL_VERSION),
            login: None,
            start_timeout,
        };
        let client = wire::Implementation::new("hotplate", env!("CARGO_PKG_VERSION"));
        let hello = wire::InitializeRequest::new(PROTOCOL_VERSION).client_info(client);
        agent.introduction = agent.call(context, "initialize", hello).await?;
        let version = agent.introduction.protocol_version;
        if version != PROTOCOL_VERSION {
            return Err(agent.connection.failure(format_args!(
                "speaks version {version} of the Agent Client Protocol, not {PROTOCOL_VERSION}"
            )));
        }
        Ok(agent)
    }

    /// The MCP servers that it is given, and those that it cannot reach.
    pub fn servers(&self) -> (Vec<&Server>, Vec<&Server>) {
        let can = &self.introduction.agent_capabilities.mcp_capabilities;
        let all = self.launch.servers.iter().chain(self.tool_link.as_ref().map(|link| &link.server));
        all.partition(|server| match server.transport {
            "http" => can.http,
            "sse" => can.sse,
            _ => true,
        })
    }

    /// What every way to open a session takes.
    fn session_settings(&self) -> Result<(Vec<McpServer>, Option<Meta>)> {
        let mut meta = self.launch.session_meta.clone().unwrap_or_default();
        let (servers, _) = self.servers();
        let servers = match &self.server_file {
            Some(file) => file.write(&servers, &mut meta).map(|()| Vec::new())?,
            None => servers.into_iter().map(Server::for_agent).collect(),
        };
        Ok((servers, meta.as_object().cloned()))
    }

    pub fn takes_images(&self) -> bool {
        self.introduction.agent_capabilities.prompt_capabilities.image
    }

    /// Reads what it sent while it was idle, and says whether it is still there.
    pub fn is_alive(&mut self) -> bool {
        while let Some(incoming) = tokio::task::unconstrained(self.connection.next()).now_or_never() {
            let Ok(incoming) = incoming else { return false };
            self.pass_over(incoming);
        }
        // It cannot connect again, since its key has ended.
        self.tool_link.as_ref().is_none_or(ToolLink::is_connected)
    }

    /// Deals with a message outside a turn, such as the history that `session/load` replays.
    pub fn pass_over(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Update(update) => self.options.take_update(*update),
            Incoming::Login(login) => self.login = Some(login),
            Incoming::Permission(id, _) => self.connection.choose(&id, None),
            Incoming::WantsHost(host) => self.connection.refuse_host(host),
            Incoming::OtherRequest(id) => self.connection.refuse(&id, wire::Error::method_not_found()),
            _ => {}
        }
    }

    /// The outer error is the agent's death or silence, and the inner one its refusal.
    async fn try_call(
        &mut self,
        context: &Context,
        method: &str,
        params: impl Serialize,
    ) -> Result<Result<Value, wire::Error>> {
        let (mut sent, mut why) = (self.connection.request(method, &params), "");
        let mut deadline = Instant::now() + self.start_timeout;
        loop {
            let Ok(incoming) = timeout_at(deadline, self.connection.next()).await else {
                return Err(self.connection.failure(format_args!(
                    "did not answer `{method}` in {:?} (plugins.acp.start_timeout){why}",
                    self.start_timeout
                )));
            };
            match incoming? {
                Incoming::Response { id, outcome: Err(error) } if id == sent && is_still_starting(&error) => {
                    why = ", as its own plugins were still starting";
                    sleep(BETWEEN_TRIES).await;
                    sent = self.connection.request(method, &params);
                }
                Incoming::Response { id, outcome } if id == sent => {
                    return Ok(outcome.inspect(|result| self.options.take_result(result)));
                }
                Incoming::Waiting => {
                    self.wait_for_a_slot(context).await?;
                    deadline = Instant::now() + self.start_timeout;
                }
                incoming => self.pass_over(incoming),
            }
        }
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        context: &Context,
        method: &str,
        params: impl Serialize,
    ) -> Result<T> {
        let result = self.try_call(context, method, params).await?.map_err(|error| match error.code {
            wire::ErrorCode::AuthRequired => {
                self.login = Some(None);
                self.explain(&error)
            }
            _ => self.connection.failure(format_args!("refused `{method}`: {}", describe(&error))),
        })?;
        T::deserialize(result).map_err(|error| {
            self.connection.failure(format_args!("gave a wrong answer to `{method}`: {error}"))
        })
    }

    async fn wait_for_a_slot(&mut self, context: &Context) -> Result<()> {
        let pool: &Agents = context.state()?;
        // No agent of a sub-task is kept idle, so there is no room to be made for one.
        let _waiting = (self.depth == Some(0)).then(|| pool.make_room());
        context.progress(&Update::HeldBy(Some("max_agents".to_owned()))).await?;
        if let Ok(admitted) = timeout(BEFORE_NOTICE, self.connection.next()).await {
            admitted?;
        } else {
            let most = pool.limits.max_agents;
            context.progress(&Update::Notice(format!("Waiting for another task's agent to finish: at most {most} run at once (plugins.acp.max_agents)."))).await?;
            self.connection.next().await?;
        }
        context.progress(&Update::HeldBy(None)).await
    }

    /// An error that the agent answered a prompt with.
    pub fn explain(&self, error: &wire::Error) -> Error {
        if error.code != wire::ErrorCode::AuthRequired {
            let Connection { name, secrets, last_refusal, .. } = &self.connection;
            let refusal =
                last_refusal.as_ref().map(|refusal| format!("\nBefore that: {refusal}")).unwrap_or_default();
            return Error::failed(secrets.mask(&format!("{name} failed: {}{refusal}", describe(error))));
        }
        let way = |method: &AuthMethod| format!("\n  - {}", method.description().unwrap_or(method.name()));
        let ways: String = self.introduction.auth_methods.iter().map(way).collect();
        let unread = if self.launch.distrust().is_some() {
            " Here it takes none from a .env file, not even its own."
        } else {
            ""
        };
        self.connection.failure(format_args!(
            "needs a login ({}). Log in as the host's user, or give it a provider's key if it takes one.{unread}{ways}",
            describe(error)
        ))
    }

    pub async fn new_session(&mut self, context: &Context) -> Result<()> {
        let (servers, meta) = self.session_settings()?;
        let request =
            wire::NewSessionRequest::new(context.caller().directory()).mcp_servers(servers).meta(meta);
        let opened: wire::NewSessionResponse = self.call(context, "session/new", request).await?;
        self.server_file = None;
        self.connection.session = opened.session_id.to_string();
        Ok(())
    }

    /// Returns false if the agent cannot go back to `session`.
    pub async fn reopen_session(&mut self, context: &Context, session: &str) -> Result<bool> {
        let can = &self.introduction.agent_capabilities;
        let ways = [
            ("session/resume", can.session_capabilities.resume.is_some()),
            ("session/load", can.load_session),
        ];
        for (method, _) in ways.into_iter().filter(|(_, is_offered)| *is_offered) {
            let (servers, meta) = self.session_settings()?;
            // The two take the same fields.
            let request = wire::LoadSessionRequest::new(session.to_owned(), context.caller().directory());
            match self.try_call(context, method, request.mcp_servers(servers).meta(meta)).await? {
                Ok(_) => {
                    session.clone_into(&mut self.connection.session);
                    self.server_file = None;
                    return Ok(true);
                }
                // A lost login is no reason to give up the conversation.
                Err(error) if error.code == wire::ErrorCode::AuthRequired => return Err(self.explain(&error)),
                Err(_) => {}
            }
        }
        Ok(false)
    }

    /// Picks one of the values on offer, and makes sure that the agent has not picked another.
    pub async fn choose(&mut self, context: &Context, setting: Setting, value: &str) -> Result<()> {
        let choices = self.options.get(setting);
        if choices.current.as_deref() == Some(value) {
            return Ok(());
        }
        let (method, params) = choices.request(setting, &self.connection.session, value);
        self.options.assume(setting, value);
        self.call::<Value>(context, method, params).await?;
        match self.options.get(setting).current.as_deref().filter(|current| *current != value) {
            Some(other) => {
                Err(self.connection.failure(format_args!("was asked for `{value}`, and picked `{other}`")))
            }
            None => Ok(()),
        }
    }
}

fn describe(error: &wire::Error) -> String {
    let message = error.message.strip_prefix("Internal error: ").unwrap_or(&error.message);
    let data = error.data.as_ref().unwrap_or(&Value::Null);
    let details = [data, &data["details"], &data["message"]].into_iter().find_map(Value::as_str);
    details.map_or_else(|| message.to_owned(), |details| format!("{message}: {details}"))
}
