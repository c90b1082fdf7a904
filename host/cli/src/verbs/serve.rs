//! `serve`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use hotplate_client::{Client, Error};
use hotplate_core::config::{Flags, Level, Settings, create_private_dir};
use hotplate_core::{Options, Predecessor, Purpose, Restarting, Server, StartError, log_file};
use hotplate_subcommand::{Global, Interrupts, output};
use sd_notify::NotifyState;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::args::{Role, Serve};
use crate::{discovery, given_settings, linked, logging, session};

pub async fn serve(global: &Global, serve: Serve) -> Result<()> {
    if !serve.successor {
        return run(global, serve, None, &mut None).await;
    }
    let (predecessor, complaints) = Predecessor::hear().await?;
    let mut complaints = Some(complaints);
    let outcome = run(global, serve, Some(predecessor), &mut complaints).await;
    if let (Err(error), Some(mut complaints)) = (&outcome, complaints) {
        let _ = write!(complaints, "{error:#}");
    }
    outcome
}

/// The flags that another process needs in order to be the same host.
fn own_flags(serve: &Serve) -> Vec<OsString> {
    let mut flags: Vec<OsString> = Vec::new();
    flags.extend(serve.plugin_dirs.iter().flat_map(|directory| ["--plugin-dir".into(), directory.into()]));
    flags.extend(serve.workspace.iter().flat_map(|directory| ["--workspace".into(), directory.into()]));
    flags.extend(serve.tcp.iter().map(|address| format!("--tcp={address}").into()));
    flags.extend(serve.http.iter().map(|address| format!("--http={address}").into()));
    #[cfg(feature = "verbs")]
    flags.extend(serve.exit_on_close.then(|| "--exit-on-close".into()));
    flags
}

fn restarting(global: &Global, serve: &Serve, data_dir: &Path) -> Result<Restarting, &'static str> {
    if serve.exit_with_parent || serve.role.is_some_and(|role| role != Role::Detached) {
        return Err(
            "this one belongs to the program that started it, and stops with that; restart that program",
        );
    } else if rustix::process::getpid().is_init() {
        return Err("this one is its container's first process, whose exit would end the new one too");
    }
    // The shell gets its terminal back when this host exits.
    let goes_to_background = serve.role.is_some() || std::io::stderr().is_terminal();
    let mut args = [session::host_args(global), own_flags(serve), vec!["--successor".into()]].concat();
    args.extend(goes_to_background.then(|| "--role=detached".into()));
    Ok(Restarting {
        executable: session::INSTALLED.clone().ok_or("this one cannot find its executable")?,
        args,
        log: goes_to_background.then(|| logging::host_log_in(data_dir)),
        announce: |pid| tell_service_manager(NotifyState::MainPid(pid)),
    })
}

fn tell_service_manager(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot tell the service manager how the host is: {error}");
    }
}

/// `complaints` is where a predecessor reads why this host has failed. It is closed once this one has taken over.
async fn run(
    global: &Global,
    serve: Serve,
    predecessor: Option<Predecessor>,
    complaints: &mut Option<File>,
) -> Result<()> {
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
        && !serve.successor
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
    let options = |settings: Settings, inherited, predecessor| Options {
        restarting: restarting(global, &serve, &settings.config.data_dir),
        predecessor,
        settings,
        builtins: if is_test { &linked::WITH_STAND_INS } else { linked::BUILTINS },
        purpose,
        inherited,
        token: token.clone(),
        log_lines_dropped: logging::lines_dropped,
    };
    let server = match Server::start(options(settings.clone(), inherited, predecessor)).await {
        // Each editor window may start a host, and only one can have the usual socket.
        Err(StartError::Path { path, .. })
            if serve.exit_with_parent && path == settings.config.socket && settings.is_default("socket") =>
        {
            flags.socket = Some(session::unique_socket("host"));
            settings = Settings::load(&flags)?;
            Server::start(options(settings, None, None)).await?
        }
        started => started?,
    };
    // Whoever started the host may not be reading, which is no reason to stop.
    server.listeners().iter().for_each(|url| drop(output::line(format_args!("listening on {url}"))));
    if complaints.take().is_none() {
        tell_service_manager(NotifyState::Ready);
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
    command.args(own_flags(serve));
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
