//! Reaching a host: the running one, or a private one that lasts as long as this command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use hotplate_client::access::TOKEN_VARIABLE;
use hotplate_client::host::{GetStatus, Status};
use hotplate_client::{Client, Endpoint, Error, ErrorCode};
use hotplate_core::config::{Flags, Settings, runtime_dir};
use hotplate_subcommand::{Global, Purpose, output};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::{discovery, given_settings};

/// A host looks at its socket four times a second.
const RETURN_TIMEOUT: Duration = Duration::from_secs(2);

pub fn flags(global: &Global) -> Flags {
    let Global { config, socket, data_dir, .. } = global.clone();
    Flags { config, socket, data_dir, ..Flags::default() }
}

/// Their socket is the one at which the host is found.
pub fn load_settings(global: &Global) -> Result<Settings> {
    let mut settings = Settings::load(&flags(global))?;
    if let Some(socket) = discovery::usual_socket_elsewhere(&settings) {
        settings.config.socket = socket;
    }
    Ok(settings)
}

/// Where `--connect`, or else the configuration, says that the host is.
pub fn endpoint(global: &Global, settings: &Settings) -> Result<Endpoint> {
    let Some(url) = &global.connect else { return Ok((&settings.config.socket).into()) };
    let tls = &settings.config.client;
    let mut endpoint =
        Endpoint::parse(url)?.tls_advice("; see client.tls_ca, tls_cert and tls_key in the configuration");
    endpoint = token_from_environment().into_iter().fold(endpoint, Endpoint::token);
    endpoint = tls.tls_ca.iter().fold(endpoint, Endpoint::tls_ca);
    Ok(match (&tls.tls_cert, &tls.tls_key) {
        (Some(certificate), Some(key)) => endpoint.tls_identity(certificate, key),
        (None, None) => endpoint,
        _ => bail!("client.tls_cert and client.tls_key must be set together"),
    })
}

pub fn token_from_environment() -> Option<String> {
    std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// A host whose socket has just been deleted is about to listen again, and is not taken to be absent.
async fn reach(endpoint: Endpoint) -> Result<Client, Error> {
    let is_coming_back = |socket: &Path| !socket.exists() && hotplate_core::socket_holder(socket).is_some();
    if endpoint.socket().is_some_and(is_coming_back) {
        return Client::connect_within(endpoint, RETURN_TIMEOUT).await;
    }
    Client::connect(endpoint).await
}

/// Adds what a user of the command line can do about a refusal.
pub async fn connect(endpoint: Endpoint) -> Result<Client, Error> {
    let url = endpoint.to_string();
    reach(endpoint).await.map_err(|error| match error {
        Error::Call(_)
            if error.code() == Some(ErrorCode::Unauthenticated) && token_from_environment().is_none() =>
        {
            Error::Connect {
                url,
                problem: format!(
                    "it needs a token in {TOKEN_VARIABLE}; `hotplate token create` on its machine makes one"
                ),
            }
        }
        Error::Call(_) => Error::Connect { url, problem: error.to_string() },
        error => error,
    })
}

/// The running host, for a verb that makes no sense without one. Fails if that lacks a setting that was given.
pub async fn running_host(global: &Global) -> Result<Client> {
    match load_settings(global) {
        Ok(settings) => {
            let client = connect_to_running(global, &settings).await?;
            given_settings::require(&client, &settings).await.map(|()| client)
        }
        // What they ask for cannot be known, so neither can whether the host has it.
        Err(problem)
            if global.config.is_some()
                || global.data_dir.is_some()
                || Settings::are_given_by_variables()? =>
        {
            Err(problem)
        }
        Err(_) => {
            let client = any_running_host(global).await?;
            given_settings::require_this_release(&client).map(|()| client)
        }
    }
}

/// The running host whatever its settings, and even if a file is broken, for a verb that looks at it or repairs it.
pub async fn any_running_host(global: &Global) -> Result<Client> {
    let settings = match load_settings(global) {
        Ok(settings) => settings,
        Err(problem) => {
            output::note(format_args!("warning: {problem}"));
            let settings = Settings::without_files(&flags(global))?;
            if global.connect.is_none() && settings.is_default("socket") {
                return host_despite(global, &problem.to_string()).await;
            }
            settings
        }
    };
    connect_to_running(global, &settings).await
}

/// Likewise, without the advice to start one.
pub async fn host_to_manage(global: &Global) -> Result<Client> {
    match load_settings(global) {
        Ok(settings) => Ok(connect(endpoint(global, &settings)?).await?),
        Err(_) => any_running_host(global).await,
    }
}

async fn connect_to_running(global: &Global, settings: &Settings) -> Result<Client> {
    connect(endpoint(global, settings)?).await.map_err(|error| match error {
        Error::NoHost { .. } if global.connect.is_none() => {
            anyhow!("{error}; start one with `hotplate serve`")
        }
        error => error.into(),
    })
}

/// Each of this user's hosts that answers, or why it does not.
pub async fn all_hosts(global: &Global) -> Result<Vec<Result<(Client, Status), Error>>> {
    let settings = Settings::load(&flags(global)).or_else(|_| Settings::without_files(&flags(global)))?;
    let mut hosts = Vec::new();
    for url in discovery::host_urls(&settings) {
        let asking = async {
            let client = Client::connect(Endpoint::parse(&url)?).await?;
            client.call(&GetStatus {}).await.map(|status| (client, status))
        };
        let silent = || Err(Error::Connect { url: url.clone(), problem: "it does not answer".to_owned() });
        let answer = tokio::time::timeout(Duration::from_secs(5), asking).await.unwrap_or_else(|_| silent());
        hosts.push(answer);
    }
    Ok(hosts)
}

/// A configuration that cannot be read does not say where its host is. That is the one which has noticed the same mistake, or
/// else the only one that there is, unless a file was named.
async fn host_despite(global: &Global, problem: &str) -> Result<Client> {
    let mut hosts: Vec<_> =
        all_hosts(global).await?.into_iter().flatten().filter(|(_, status)| !status.private).collect();
    let sockets = Vec::from_iter(hosts.iter().map(|(client, _)| client.endpoint().to_string())).join(", ");
    if hosts.len() > 1 || global.config.is_some() {
        hosts.retain(|(_, status)| {
            status.config_problem.as_ref().is_some_and(|known| known.ends_with(problem))
        });
    }
    match hosts.pop() {
        Some((client, _)) if hosts.is_empty() => Ok(client),
        _ if sockets.is_empty() => bail!("no host is running, and none can start until that is mended"),
        _ => bail!("the configuration cannot say which host is meant; name one with --socket, of {sockets}"),
    }
}

/// A socket that no other host has.
pub fn unique_socket(kind: &str) -> PathBuf {
    runtime_dir().join(format!("{kind}-{:.12}.sock", uuid::Uuid::new_v4().simple().to_string()))
}

/// The path by which this process was started. After an upgrade, it leads to the release that is installed now.
pub static INSTALLED: LazyLock<Option<PathBuf>> = LazyLock::new(|| hotplate_core::started_as().ok());

/// The arguments of a host with the same configuration.
pub fn host_args(global: &Global) -> Vec<OsString> {
    let paths = global.given_paths().flat_map(|(flag, path)| [flag.into(), path.into()]);
    paths.chain(["serve".into()]).collect()
}

/// This executable again, as such a host. If it has been deleted, so has its distribution's configuration.
pub fn host_command(global: &Global) -> Result<Command> {
    let installed = INSTALLED.as_ref().filter(|path| path.is_file());
    let mut command =
        Command::new(installed.context("this executable has been deleted; run the command again")?);
    command.args(host_args(global));
    Ok(command)
}

pub struct Session {
    pub client: Client,
    private_host: Option<Child>,
    /// What any other host must have before it runs work for this command.
    work_settings: Option<Settings>,
}

impl Session {
    async fn find_or_start(global: &Global, settings: &Settings, purpose: Purpose) -> Result<Self> {
        let socket = &settings.config.socket;
        // By a flag or a variable: a socket in a file is where the user's own host belongs.
        let is_given = !settings.is_default("socket")
            && !settings.files.iter().any(|file| file == Path::new(settings.origin("socket")));
        let mut may_claim = is_given && purpose == Purpose::RunWork;
        loop {
            match reach(socket.into()).await {
                Ok(client) => match unsuitable(&client, settings, purpose).await? {
                    None => return Ok(Self::adopt(client, purpose)),
                    Some(_) if purpose == Purpose::Quiet => {}
                    Some(reason) => output::note(format_args!(
                        "the host at {} {reason}, so a private one is started",
                        socket.display()
                    )),
                },
                Err(Error::NoHost { .. }) if std::mem::take(&mut may_claim) => {
                    match Self::start_private(global, socket.clone(), purpose).await {
                        // Another command line may have claimed the socket at the same moment.
                        Err(_)
                            if Client::connect_within(socket, Duration::from_millis(100)).await.is_ok() =>
                        {
                            continue;
                        }
                        outcome => return outcome,
                    }
                }
                Err(Error::NoHost { .. }) => {}
                Err(error) => return Err(error.into()),
            }
            return Self::start_private(global, unique_socket("run"), purpose).await;
        }
    }

    fn adopt(client: Client, purpose: Purpose) -> Self {
        if purpose == Purpose::RunWork {
            let pid = client.ack().pid;
            output::note(format_args!("using the running host at {} (pid {pid})", client.endpoint()));
        }
        Self { client, private_host: None, work_settings: None }
    }

    async fn start_private(global: &Global, socket: PathBuf, purpose: Purpose) -> Result<Self> {
        let mut command = host_command(&Global { socket: Some(socket.clone()), ..global.clone() })?;
        // Its own group, so that Ctrl-C cancels the task through this process instead of stopping the host.
        command.args(["--role", "private"]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        if purpose == Purpose::Quiet {
            command.stderr(Stdio::null());
        }
        let mut host = command.spawn().context("cannot start a private host")?;
        // Waiting for it closes its input, which is its signal to stop.
        // It names its socket once it is listening.
        if host.stdout.as_mut().context("the host's output is missing")?.read_u8().await.is_err() {
            host.wait().await?;
            bail!("the private host could not start");
        }
        let client = Client::connect(&socket).await?;
        if Some(client.ack().pid) != host.id() {
            host.wait().await?;
            bail!("another host has just taken {}", socket.display());
        }
        Ok(Self { client, private_host: Some(host), work_settings: None })
    }

    /// Whether its host stops with this command.
    pub fn is_private(&self) -> bool {
        self.private_host.is_some()
    }

    pub fn work_settings(&self) -> Option<&Settings> {
        self.work_settings.as_ref()
    }
}

impl hotplate_subcommand::Session for Session {
    async fn open(global: &Global, purpose: Purpose) -> Result<Self> {
        let settings = load_settings(global).ok();
        let session = match &settings {
            Some(settings) if global.connect.is_none() => {
                Self::find_or_start(global, settings, purpose).await?
            }
            _ => Self { client: running_host(global).await?, private_host: None, work_settings: None },
        };
        Ok(Self { work_settings: settings.filter(|_| purpose == Purpose::RunWork), ..session })
    }

    fn client(&self) -> &Client {
        &self.client
    }

    async fn other_host(&self, socket: &Path) -> Result<Client> {
        let client = Client::connect(socket).await?;
        if let Some(settings) = &self.work_settings {
            given_settings::require(&client, settings).await?;
        }
        Ok(client)
    }

    async fn close(self) {
        if let Some(mut host) = self.private_host {
            let _ = host.wait().await;
        }
    }
}

/// Why a running host will not do.
async fn unsuitable(client: &Client, settings: &Settings, purpose: Purpose) -> Result<Option<String>> {
    let status = client.call(&GetStatus {}).await?;
    if status.private && purpose == Purpose::RunWork {
        Ok(Some("belongs to another command and will stop with it".to_owned()))
    } else if !settings.is_default("data_dir") && !given_settings::is_own_store(&status.data_dir, settings) {
        Ok(Some(given_settings::OTHER_STORE.to_owned()))
    } else {
        given_settings::shortfall(client, settings).await
    }
}
