//! A running agent and its one session: starting it, reopening it, and choosing its mode and model.

use std::path::Path;
use std::time::Duration;

use futures_util::FutureExt;
use hotplate_runner::{ModelChoice, Update};
use hotplate_sdk::prelude::*;
use tokio::time::{Instant, timeout, timeout_at};

use crate::claude::ServerFile;
use crate::connection::{Connection, Incoming};
use crate::launch::Launch;
use crate::mcp_servers::Server;
use crate::meter::{self, Meter};
use crate::opencode::Additions;
use crate::options::{Options, Setting};
use crate::pool::Pool;
use crate::shell_gate::ShellGate;
use crate::tool_link::ToolLink;

const PROTOCOL_VERSION: u64 = 1;
const AUTHENTICATION_REQUIRED: i64 = -32000;
/// Long enough for an idle agent to have made room, which is no news.
const BEFORE_NOTICE: Duration = Duration::from_secs(2);

pub struct Agent {
    pub connection: Connection,
    pub launch: Launch,
    pub session: String,
    pub options: Options,
    /// The number of the last turn that it saw.
    pub last_turn: u64,
    /// If its task has tools.
    pub tool_link: Option<ToolLink>,
    pub meter: Option<Meter>,
    pub shell_gate: Option<ShellGate>,
    /// For Claude, until its session is open.
    server_file: Option<ServerFile>,
    /// That of its task, if it counts among the running agents.
    depth: Option<u32>,
    /// The answer to `initialize`.
    introduction: Value,
    patience: Duration,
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
        let pool: &Pool = context.state()?;
        let tool_link = (!launch.tools.is_empty()).then(ToolLink::open).transpose()?;
        let meter = launch.opencode_prefix.map(|_| meter::open()).transpose()?;
        let shell_gate = launch.shell.as_deref().map(ShellGate::open).transpose()?;
        let has_servers = tool_link.is_some() || !launch.servers.is_empty();
        let server_file =
            (launch.preset == Some("claude") && has_servers).then(ServerFile::create).transpose()?;
        let additions = meter.as_ref().zip(shell_gate.as_ref());
        let additions =
            additions.map(|(meter, gate)| Additions { plugin: meter.directory(), shell: &gate.stand_in });
        let link_secrets = tool_link.as_ref().map_or(&[][..], |link| &link.server.secrets);
        let (process, secrets) = launch.process(choice, link_secrets, additions);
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
        let (session, options, patience) = (String::new(), Options::default(), pool.limits.start);
        let mut agent = Self {
            connection,
            launch,
            session,
            options,
            last_turn: 0,
            tool_link,
            meter,
            shell_gate,
            server_file,
            depth,
            introduction: Value::Null,
            patience,
        };
        let client = json!({ "name": "hotplate", "version": env!("CARGO_PKG_VERSION") });
        let hello =
            json!({ "protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client });
        agent.introduction = agent.call(context, "initialize", hello).await?;
        let version = &agent.introduction["protocolVersion"];
        if *version != PROTOCOL_VERSION {
            return Err(agent.connection.failure(format_args!(
                "speaks version {version} of the Agent Client Protocol, not {PROTOCOL_VERSION}"
            )));
        }
        Ok(agent)
    }

    /// The MCP servers that it is given, and those that it cannot reach.
    pub fn servers(&self) -> (Vec<&Server>, Vec<&Server>) {
        let can = &self.introduction["agentCapabilities"]["mcpCapabilities"];
        let all = self.launch.servers.iter().chain(self.tool_link.as_ref().map(|link| &link.server));
        all.partition(|server| server.transport == "stdio" || can[server.transport] == true)
    }

    fn session_settings(&self, context: &Context) -> Result<Value> {
        let mut settings = json!({ "cwd": context.caller().directory_str(), "mcpServers": [] });
        self.launch.session_meta.iter().for_each(|meta| settings["_meta"] = meta.clone());
        let (servers, _) = self.servers();
        match &self.server_file {
            Some(file) => file.write(&servers, &mut settings["_meta"])?,
            None => settings["mcpServers"] = servers.into_iter().map(Server::for_agent).collect(),
        }
        Ok(settings)
    }

    pub fn takes_images(&self) -> bool {
        self.introduction["agentCapabilities"]["promptCapabilities"]["image"] == true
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
            Incoming::Notification { params, .. } => self.options.learn(&params["update"]),
            Incoming::Request { id, method, .. } => self.connection.decline(&id, &method),
            _ => {}
        }
    }

    /// The outer error is the agent's death or silence, and the inner one its refusal.
    async fn try_call(
        &mut self,
        context: &Context,
        method: &str,
        params: Value,
    ) -> Result<Result<Value, Value>> {
        let sent = self.connection.request(method, params);
        let mut deadline = Instant::now() + self.patience;
        loop {
            let Ok(incoming) = timeout_at(deadline, self.connection.next()).await else {
                return Err(self.connection.failure(format_args!(
                    "did not answer `{method}` in {:?} (plugins.acp.start_timeout)",
                    self.patience
                )));
            };
            match incoming? {
                Incoming::Response { id, outcome } if id == sent => {
                    return Ok(outcome.inspect(|result| self.options.learn(result)));
                }
                Incoming::Waiting => {
                    self.wait_for_a_slot(context).await?;
                    deadline = Instant::now() + self.patience;
                }
                incoming => self.pass_over(incoming),
            }
        }
    }

    async fn call(&mut self, context: &Context, method: &str, params: Value) -> Result<Value> {
        self.try_call(context, method, params).await?.map_err(|error| match error["code"].as_i64() {
            Some(AUTHENTICATION_REQUIRED) => self.explain(&error),
            _ => self.connection.failure(format_args!("refused `{method}`: {}", describe(&error))),
        })
    }

    async fn wait_for_a_slot(&mut self, context: &Context) -> Result<()> {
        let pool: &Pool = context.state()?;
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
    pub fn explain(&self, error: &Value) -> Error {
        if error["code"] != AUTHENTICATION_REQUIRED {
            return Error::failed(self.connection.secrets.mask(&format!(
                "{} failed: {}",
                self.connection.name,
                describe(error)
            )));
        }
        let methods = self.introduction["authMethods"].as_array().into_iter().flatten();
        let ways: String = methods
            .filter_map(|method| method["description"].as_str().or(method["name"].as_str()))
            .map(|way| format!("\n  - {way}"))
            .collect();
        self.connection.failure(format_args!(
            "needs a login ({}). Log in as the host's user, or give it a provider's key if it takes one.{ways}",
            describe(error)
        ))
    }

    pub async fn new_session(&mut self, context: &Context) -> Result<()> {
        let opened = self.call(context, "session/new", self.session_settings(context)?).await?;
        self.server_file = None;
        self.session = opened["sessionId"]
            .as_str()
            .ok_or_else(|| self.connection.failure("opened a session with no id"))?
            .to_owned();
        Ok(())
    }

    /// Returns false if the agent cannot go back to `session`.
    pub async fn reopen_session(&mut self, context: &Context, session: &str) -> Result<bool> {
        let can = &self.introduction["agentCapabilities"];
        let ways = [
            ("session/resume", can["sessionCapabilities"]["resume"].is_object()),
            ("session/load", can["loadSession"] == true),
        ];
        for (method, _) in ways.into_iter().filter(|(_, is_offered)| *is_offered) {
            let mut settings = self.session_settings(context)?;
            settings["sessionId"] = session.into();
            match self.try_call(context, method, settings).await? {
                Ok(_) => {
                    session.clone_into(&mut self.session);
                    self.server_file = None;
                    return Ok(true);
                }
                // A lost login is no reason to give up the conversation.
                Err(error) if error["code"] == AUTHENTICATION_REQUIRED => return Err(self.explain(&error)),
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
        let (method, params) = choices.request(setting, &self.session, value);
        self.options.assume(setting, value);
        self.call(context, method, params).await?;
        match self.options.get(setting).current.as_deref().filter(|current| *current != value) {
            Some(other) => {
                Err(self.connection.failure(format_args!("was asked for `{value}`, and picked `{other}`")))
            }
            None => Ok(()),
        }
    }
}

fn describe(error: &Value) -> String {
    let message = error["message"].as_str().unwrap_or("no reason given");
    let message = message.strip_prefix("Internal error: ").unwrap_or(message);
    let details = [&error["data"], &error["data"]["details"], &error["data"]["message"]]
        .into_iter()
        .find_map(Value::as_str);
    details.map_or_else(|| message.to_owned(), |details| format!("{message}: {details}"))
}
