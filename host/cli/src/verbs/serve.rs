//! `serve` and `stop`.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use hotplate_client::host::Shutdown;
use hotplate_client::{Client, Error};
use hotplate_core::config::{Flags, Level, Settings, create_private_dir};
use hotplate_core::{Options, Purpose, Server, StartError, log_file};
use hotplate_subcommand::{Global, Interrupts, output};
use sd_notify::NotifyState;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::args::{Role, Serve};
use crate::{discovery, given_settings, linked, logging, session};

pub async fn serve(global: &Global, serve: Serve) -> Result<()> {
    let parent = rustix::process::getppid();
    if serve.exit_with_parent && is_orphan(parent) {
        bail!("the process that started this host has already ended");
    }
    let mut flags = Flags {
        workspace: serve.workspace.clone(),
        plugin_dirs: serve.plugin_dirs.clone(),
        tcp: serve.tcp.clone(),
        http: serve.http.clone(),
        ..session::flags(global)
    };
    let mut settings = Settings::load(&flags)?;
    if serve.detach {
        return detach(global, &serve, &settings.config.data_dir).await;
    }
    let inherited = listenfd::ListenFd::from_env()
        .take_unix_listener(0)
        .context("the socket that the service manager passed is not a Unix stream socket")?;
    // It would double the schedules of the host that is there, which has the socket that this one was meant to have.
    if inherited.is_none()
        && !serve.exit_with_parent
        && let Some(socket) = discovery::usual_socket_elsewhere(&settings)
        && Client::connect(&socket).await.is_ok()
    {
        bail!(
            "a Hotplate host is already running on {}; use that one, end it with `hotplate stop`, or choose another path with --socket",
            socket.display()
        );
    }
    let in_background = matches!(serve.role, Some(Role::Detached | Role::Dev));
    if in_background {
        rustix::process::setsid()?;
    }
    let purpose = match serve.role {
        Some(Role::Private) => Purpose::Private,
        Some(Role::Test) => Purpose::Test(Duration::from_millis(serve.ahead_ms)),
        _ => Purpose::Serve,
    };
    let (is_owned, is_test) = (purpose != Purpose::Serve, matches!(purpose, Purpose::Test(_)));
    let level = if is_owned { Level::Warn } else { Level::Info };
    let _logging = logging::init(&settings.config, level, in_background)?;
    for variable in &settings.ignored_variables {
        tracing::info!("{variable} names no setting, and is ignored");
    }
    let mut interrupts = Interrupts::catch()?;
    let token = session::token_from_environment();
    let options = |settings, inherited| Options {
        settings,
        builtins: if is_test { &linked::WITH_STAND_INS } else { linked::BUILTINS },
        purpose,
        inherited,
        token: token.clone(),
        log_lines_dropped: logging::lines_dropped,
    };
    let server = match Server::start(options(settings.clone(), inherited)).await {
        // Each editor window may start a host, and only one can have the usual socket.
        Err(StartError::Path { path, .. })
            if serve.exit_with_parent && path == settings.config.socket && settings.is_default("socket") =>
        {
            flags.socket = Some(session::unique_socket("host"));
            settings = Settings::load(&flags)?;
            Server::start(options(settings, None)).await?
        }
        started => started?,
    };
    // Whoever started the host may not be reading, which is no reason to stop.
    server.listeners().iter().for_each(|url| drop(output::line(format_args!("listening on {url}"))));
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        tracing::warn!("cannot tell the service manager that the host is ready: {error}");
    }
    if in_background || is_owned {
        rustix::stdio::dup2_stdout(File::create("/dev/null")?)?;
    }
    let owner_has_gone = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
    #[cfg(feature = "verbs")]
    let is_closed =
        hotplate_verbs::task_is_closed(serve.exit_on_close.then(|| server.listeners().pop()).flatten());
    #[cfg(not(feature = "verbs"))]
    let is_closed = std::future::pending();
    let stop = async {
        tokio::select! {
            _ = interrupts.next() => {}
            () = parent_has_gone(parent), if serve.exit_with_parent => {}
            () = is_closed => {}
            // A test's store is thrown away, so its jobs have nothing to save.
            _ = owner_has_gone, if is_owned || serve.role == Some(Role::Dev) => return is_test.then_some(Duration::ZERO),
        }
        None
    };
    server.serve(stop).await;
    Ok(())
}

/// Whoever adopts an orphan is in another session, which a parent is only if it gave its child one of its own.
#[cfg(target_os = "linux")]
fn is_orphan(parent: Option<rustix::process::Pid>) -> bool {
    // Not `getsid`, which panics on a session that began outside this container.
    let session_of = |pid| Some(procfs::process::Process::new(pid).ok()?.stat().ok()?.session);
    let own_pid = rustix::process::getpid().as_raw_pid();
    let sessions = session_of(own_pid).zip(parent.and_then(|parent| session_of(parent.as_raw_pid())));
    sessions.is_some_and(|(own, parents)| own != parents && own != own_pid)
}

#[cfg(not(target_os = "linux"))]
fn is_orphan(parent: Option<rustix::process::Pid>) -> bool {
    parent.is_some_and(rustix::process::Pid::is_init)
}

/// Not `PR_SET_PDEATHSIG`, which fires when the thread that started this process ends.
async fn parent_has_gone(parent: Option<rustix::process::Pid>) {
    while rustix::process::getppid() == parent {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

async fn detach(global: &Global, serve: &Serve, data_dir: &Path) -> Result<()> {
    let mut command = session::host_command(global)?;
    command.args(serve.plugin_dirs.iter().flat_map(|directory| [Path::new("--plugin-dir"), directory]));
    command.args(serve.workspace.iter().flat_map(|directory| [Path::new("--workspace"), directory]));
    command.args(serve.tcp.iter().map(|address| format!("--tcp={address}")));
    command.args(serve.http.iter().map(|address| format!("--http={address}")));
    #[cfg(feature = "verbs")]
    command.args(serve.exit_on_close.then_some("--exit-on-close"));
    let Started { host, listeners, log } = start_in_background(command, Role::Detached, data_dir).await?;
    output::line(listeners.trim_end())?;
    output::note(format_args!(
        "the host's pid is {}, and its log is {}",
        host.id().unwrap_or_default(),
        log.display()
    ));
    Ok(())
}

/// A host that this starts stops when its standard input is closed.
pub async fn find_or_start_host(global: &Global) -> Result<(Client, Option<Child>)> {
    let settings = session::load_settings(global)?;
    let config = &settings.config;
    let endpoint = session::endpoint(global, &settings)?;
    let client = match session::connect(endpoint.clone()).await {
        Err(Error::NoHost { .. }) if global.connect.is_none() => {
            match start_in_background(session::host_command(global)?, Role::Dev, &config.data_dir).await {
                Ok(started) => {
                    let url = started.listeners.lines().last().unwrap_or_default();
                    let socket = url.trim_start_matches("listening on unix://");
                    output::note(format_args!(
                        "started a host at {socket}, which stops when this does; its log is {}",
                        started.log.display()
                    ));
                    return Ok((Client::connect(socket).await?, Some(started.host)));
                }
                // Another command may have started one at the same moment.
                Err(error) => session::connect(endpoint).await.map_err(|_| error)?,
            }
        }
        found => found?,
    };
    given_settings::require(&client, &settings).await?;
    output::note(format_args!("using the running host at {} (pid {})", client.endpoint(), client.ack().pid));
    Ok((client, None))
}

struct Started {
    host: Child,
    listeners: String,
    log: PathBuf,
}

/// Starts a host that logs to a file, and waits until it is listening.
async fn start_in_background(mut command: Command, role: Role, data_dir: &Path) -> Result<Started> {
    let path = logging::host_log_in(data_dir);
    let open = || log_file::open(&path);
    let mut log = create_private_dir(data_dir)
        .and_then(|()| open())
        .with_context(|| format!("cannot write {}", path.display()))?;
    log.seek(SeekFrom::End(0))?;
    let mut host = command
        .args(role.to_possible_value().map(|role| format!("--role={}", role.get_name())))
        .stdin(if role == Role::Detached { Stdio::null() } else { Stdio::piped() })
        .stdout(Stdio::piped())
        .stderr(open()?)
        .spawn()?;
    // The host closes its output once it has named its listeners.
    let mut listeners = String::new();
    host.stdout.take().context("the host's output is missing")?.read_to_string(&mut listeners).await?;
    if listeners.is_empty() {
        host.wait().await?;
        let mut logged = String::new();
        log.read_to_string(&mut logged)?;
        if !log_file::is_at(&log, &path) {
            open()?.read_to_string(&mut logged)?;
        }
        bail!("{}", logged.rsplit("hotplate: error: ").next().unwrap_or_default().trim_end());
    }
    Ok(Started { host, listeners, log: path })
}

pub async fn stop(global: &Global) -> Result<()> {
    let client = match session::load_settings(global) {
        // Without the advice to start one.
        Ok(settings) => session::connect(session::endpoint(global, &settings)?).await?,
        Err(_) => session::any_running_host(global).await?,
    };
    client.call(&Shutdown {}).await?;
    // The host closes its connections last.
    client.closed().await;
    output::note(format_args!("stopped the host at {} (pid {})", client.endpoint(), client.ack().pid));
    Ok(())
}
