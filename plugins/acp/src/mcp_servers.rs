//! The user's MCP servers, and telling from an agent's words which server a tool is of.

use std::collections::BTreeMap;
use std::path::Path;

use hotplate_runner::{McpTool, Mode};
use hotplate_sdk::prelude::*;

use crate::wire::{self, McpServer};

/// The server that has a task's own tools.
pub const OURS: &str = "hotplate";
const PROJECT_FILE: &str = ".roo/mcp.json";
const LARGEST_PROJECT_FILE: u64 = 1024 * 1024;

/// One table of `[plugins.acp.mcp_servers]`.
#[derive(Clone, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct ServerTable {
    command: Vec<String>,
    env: BTreeMap<String, Secret>,
    url: Option<Secret>,
    headers: BTreeMap<String, Secret>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Server {
    pub name: String,
    /// `stdio`, `http` or `sse`.
    pub transport: &'static str,
    /// A program and its arguments, or a URL.
    pub address: Vec<String>,
    /// Its variables, or its headers.
    pub pairs: BTreeMap<String, String>,
    pub secrets: Vec<String>,
}

/// An agent joins a server's name to its tools', and what starts as ours does would be taken for ours.
fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err("use only letters, digits, - and _ in a server's name".to_owned());
    }
    if name.to_lowercase().starts_with(OURS) {
        return Err(format!("a name that starts with `{OURS}` is kept for a task's own tools"));
    }
    Ok(())
}

impl ServerTable {
    pub fn resolve(&self, name: &str) -> Result<Server> {
        let invalid = |problem: String| Error::invalid(format!("mcp_servers.{name}"), problem);
        check_name(name).map_err(invalid)?;
        let (transport, address, pairs) = match (&self.command[..], &self.url) {
            ([program, ..], None) if self.headers.is_empty() => {
                hotplate_sdk::Process::check_program(program).map_err(|error| invalid(error.to_string()))?;
                ("stdio", self.command.clone(), &self.env)
            }
            ([], Some(url)) if self.env.is_empty() => ("http", vec![url.expose().to_owned()], &self.headers),
            _ => {
                return Err(invalid(
                    "give a `command` and its `env`, or a `url` and its `headers`".to_owned(),
                ));
            }
        };
        let secrets = pairs.values().chain(&self.url).filter(|value| value.is_reference());
        Ok(Server {
            name: name.to_owned(),
            transport,
            address,
            pairs: pairs.iter().map(|(key, value)| (key.clone(), value.expose().to_owned())).collect(),
            secrets: secrets.map(|secret| secret.expose().to_owned()).collect(),
        })
    }
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ProjectFile {
    mcp_servers: BTreeMap<String, ProjectServer>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ProjectServer {
    r#type: String,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    disabled: bool,
}

impl ProjectServer {
    fn resolve(
        self,
        name: String,
        directory: &Path,
        variables: &BTreeMap<String, String>,
    ) -> Result<Server, String> {
        check_name(&name)?;
        let mut secrets = Vec::new();
        let mut fill_in = |text: String| {
            variables.iter().fold(
                text.replace("${workspaceFolder}", &directory.to_string_lossy()),
                |text, (name, value)| {
                    let filled = text.replace(&format!("${{env:{name}}}"), value);
                    secrets.extend((filled != text).then(|| value.clone()));
                    filled
                },
            )
        };
        let (transport, address, pairs) = match (self.command, self.url) {
            (Some(program), None) => ("stdio", [vec![program], self.args].concat(), self.env),
            (None, Some(url)) => (if self.r#type == "sse" { "sse" } else { "http" }, vec![url], self.headers),
            _ => return Err("it needs either a `command` or a `url`".to_owned()),
        };
        let address = address.into_iter().map(&mut fill_in).collect();
        let pairs = pairs.into_iter().map(|(key, value)| (key, fill_in(value))).collect();
        Ok(Server { name, transport, address, pairs, secrets })
    }
}

/// Those of the repository's own file. `variables` are the agent's, which it may name.
pub fn of_project(directory: &Path, variables: &BTreeMap<String, String>) -> Result<Vec<Server>> {
    let path = directory.join(PROJECT_FILE);
    let read = || match path.metadata() {
        Err(_) => Ok(Vec::new()),
        Ok(file) if !file.is_file() || file.len() > LARGEST_PROJECT_FILE => {
            Err("it is no file of up to 1 MiB".to_owned())
        }
        Ok(_) => {
            let text = std::fs::read_to_string(&path).map_err(|error| error.to_string())?;
            let text = Some(text.trim_start_matches('\u{feff}').trim())
                .filter(|text| !text.is_empty())
                .unwrap_or("{}");
            let ProjectFile { mcp_servers } =
                hotplate_protocol::decode(text.as_bytes()).map_err(|error| error.message)?;
            let resolve = |(name, server): (String, ProjectServer)| {
                server
                    .resolve(name.clone(), directory, variables)
                    .map_err(|problem| format!("{name}: {problem}"))
            };
            mcp_servers.into_iter().filter(|(_, server)| !server.disabled).map(resolve).collect()
        }
    };
    read().map_err(|problem| Error::failed(format_args!("{}: {problem}", path.display())))
}

impl Server {
    pub fn is_allowed_in(&self, mode: &Mode) -> bool {
        mode.has_group("mcp")
            && mode.allowed_mcp_servers.as_ref().is_none_or(|allowed| allowed.contains(&self.name))
    }

    pub fn for_agent(&self) -> McpServer {
        let mut address = self.address.iter().cloned();
        let first = address.next().unwrap_or_default();
        let headers = || self.pairs.iter().map(|(name, value)| wire::HttpHeader::new(name, value)).collect();
        match self.transport {
            "http" => McpServer::Http(wire::McpServerHttp::new(&self.name, first).headers(headers())),
            "sse" => McpServer::Sse(wire::McpServerSse::new(&self.name, first).headers(headers())),
            _ => {
                let env =
                    self.pairs.iter().map(|(name, value)| wire::EnvVariable::new(name, value)).collect();
                McpServer::Stdio(
                    wire::McpServerStdio::new(&self.name, first).args(address.collect()).env(env),
                )
            }
        }
    }
}

/// Tells which MCP server a tool call is of, for which the protocol has no field.
pub struct ToolNames {
    /// Those that the agent was given.
    pub servers: Vec<String>,
    /// Gemini's titles come from a tool's arguments, so the model can choose them.
    pub trusts_titles: bool,
}

impl ToolNames {
    /// `meta` is the call's `_meta`.
    pub fn tool_of(&self, name: Option<&str>, title: Option<&str>, meta: &Value) -> Option<McpTool> {
        let geminis = &meta["gemini-cli"]["mcp"];
        if let Some((server, name)) = geminis["server_name"].as_str().zip(geminis["tool_name"].as_str()) {
            return Some(McpTool::new(server, name));
        }
        let name = name.or(meta["claudeCode"]["toolName"].as_str());
        tool_titled(name.or(title.filter(|_| self.trusts_titles))?, &self.servers)
    }
}

/// By the forms that opencode, Claude and Codex use.
fn tool_titled(title: &str, servers: &[String]) -> Option<McpTool> {
    let of = |server: &String| {
        let leads = [
            format!("mcp__{server}__"),
            format!("{server}_"),
            format!("mcp.{server}."),
            format!("Tool: {server}/"),
        ];
        let name = leads.iter().find_map(|lead| title.strip_prefix(lead))?;
        (!name.is_empty() && !name.contains(char::is_whitespace)).then(|| McpTool::new(server, name))
    };
    servers.iter().filter_map(of).max_by_key(|tool| tool.server.len())
}

#[test]
fn a_tool_is_known_by_its_title() {
    let servers = ["git".to_owned(), "git_hub".to_owned()];
    for title in ["git_hub_list", "mcp__git_hub__list"] {
        assert_eq!(tool_titled(title, &servers), Some(McpTool::new("git_hub", "list")), "{title}");
    }
    assert_eq!(tool_titled("git_log; rm -r .", &servers), None);
}
