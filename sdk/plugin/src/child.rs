//! Child processes that cannot outlive their plugin or its host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hotplate_protocol::link::{Exit, Kind, Request, SandboxNews, Spawn, TerminalSize};
use hotplate_protocol::{HostPattern, SandboxMode};

use crate::context::Context;
use crate::error::{Error, Result};
use crate::exchange::{Exchange, request};
use crate::host_link::HostLink;
use crate::lines::Lines;

/// Keeps each write well inside the link's window.
const LARGEST_WRITE: usize = 256 * 1024;

/// Shared by every plugin whose statics are the host's own, for which it only ever grows.
static SECRET_VARIABLES: parking_lot::Mutex<BTreeSet<String>> = parking_lot::Mutex::new(BTreeSet::new());

pub(crate) fn withhold_variables(names: &BTreeSet<String>) {
    SECRET_VARIABLES
        .lock()
        .extend(names.iter().cloned().chain([hotplate_protocol::access::TOKEN_VARIABLE.to_owned()]));
}

/// A program to start. It gets no environment but what is set here, and no shell is involved.
#[derive(Clone, PartialEq)]
pub struct Process(Spawn);

impl Process {
    /// A program, by path or by its name on the `PATH` that you give it.
    pub fn new(program: impl Into<String>) -> Self {
        Self(Spawn { program: program.into(), ..Spawn::default() })
    }

    /// Checks a program that is named in the configuration. A relative path would be looked up in the
    /// caller's directory, and so run whatever a repository has put there.
    pub fn check_program(program: &str) -> Result<()> {
        if program.is_empty() || (program.contains('/') && !program.starts_with('/')) {
            return Err(Error::failed("it must start with a program, as an absolute path or a name on PATH"));
        }
        Ok(())
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets environment variables.
    #[must_use]
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.0.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Passes on the host's variables whose names match one of `globs`, except those that the
    /// configuration names as [secrets](crate::Secret).
    #[must_use]
    pub fn inherit_envs(mut self, globs: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let globs: Vec<_> = globs.into_iter().map(|glob| wildmatch::WildMatch::new(glob.as_ref())).collect();
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        let withheld = SECRET_VARIABLES.lock();
        for (name, value) in variables
            .filter(|(name, _)| globs.iter().any(|glob| glob.matches(name)) && !withheld.contains(name))
        {
            self.0.env.remove(&name);
            match value.into_string() {
                Ok(text) => drop(self.0.env.insert(name, text)),
                Err(bytes) => drop(self.0.raw_env.insert(name, bytes.into_encoded_bytes())),
            }
        }
        self
    }

    /// Passes on the variables that ordinary tools need and that hold no secret: `PATH`, `HOME`, the
    /// locale and the like.
    #[must_use]
    pub fn inherit_basic_envs(self) -> Self {
        const BASIC: &str = "PATH HOME USER LOGNAME SHELL TMPDIR TZ TERM LANG LANGUAGE LC_* XDG_* \
            SSL_CERT_FILE SSL_CERT_DIR CARGO_HOME RUSTUP_HOME GOPATH JAVA_HOME VIRTUAL_ENV SUDO_UID";
        self.inherit_envs(BASIC.split_whitespace()).envs(safe_directories())
    }

    /// Gives the child a pipe as standard input, for [`Child::input`]. Otherwise its input is empty.
    #[must_use]
    pub fn piped_input(mut self) -> Self {
        self.0.stdin = true;
        self
    }

    /// Sends standard error down standard output's pipe, which keeps their order.
    #[must_use]
    pub fn merged_output(mut self) -> Self {
        self.0.merge_output = true;
        self
    }

    /// Runs it on a new terminal (a PTY) of this size. Its output is all [`Output::Stdout`], and what is written to
    /// [`Child::input`] is typed. Set `TERM` to suit whatever will show that output.
    #[must_use]
    pub fn terminal(mut self, columns: u16, rows: u16) -> Self {
        self.0.terminal = Some(TerminalSize { columns, rows });
        self
    }

    /// Makes it wait, first come first served, until fewer than `most` of this plugin's children in
    /// `group` are alive. Those of every generation count, and so do those that are still being ended.
    #[must_use]
    pub fn at_most(mut self, most: u16, group: impl Into<String>) -> Self {
        self.0.group = Some((group.into(), most));
        self
    }

    /// Lets it write at these absolute paths even in a [sandbox](Context::sandboxed). The last part of one may have a `*`.
    /// It may also connect to the sockets that are directly in them.
    #[must_use]
    pub fn writable(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.writable.extend(paths.into_iter().map(Into::into));
        self
    }

    /// In a sandbox, lets it make files in these directories, and change no others there. They go when it does.
    #[must_use]
    pub fn scratch(mut self, directories: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.scratch.extend(directories.into_iter().map(Into::into));
        self
    }

    /// In a sandbox, lets it read its own login at or below these paths, where other programs' would be hidden.
    #[must_use]
    pub fn readable(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.readable.extend(paths.into_iter().map(Into::into));
        self
    }

    /// In a sandbox, lets it reach these hosts too.
    #[must_use]
    pub fn reachable(mut self, hosts: impl IntoIterator<Item = HostPattern>) -> Self {
        self.0.network.hosts.extend(hosts);
        self
    }

    /// In a sandbox, has a host that is not allowed come as [`Output::WantsHost`], and not be refused at once.
    #[must_use]
    pub fn ask_for_hosts(mut self) -> Self {
        self.0.asks_for_hosts = true;
        self
    }

    /// Takes from `other` the inherited variables whose values are not UTF-8, which [`Self::environment`] cannot show.
    #[must_use]
    pub fn raw_envs_of(mut self, other: &Self) -> Self {
        self.0.raw_env.extend(other.0.raw_env.clone());
        self
    }

    /// The variables that have been set so far.
    pub fn environment(&self) -> &BTreeMap<String, String> {
        &self.0.env
    }
}

impl Context {
    /// This context, with every process that it starts confined at least so far. That holds too for the processes of the
    /// commands that it calls, and a plugin that could not see to that refuses the call.
    pub fn sandboxed(&self, mode: SandboxMode) -> Result<Self> {
        Ok(self.as_caller(self.caller.with_sandbox(mode.max(self.caller.sandbox()))))
    }

    /// Starts a process in the caller's directory. If it cannot start, [`Child::next`] says why:
    /// `overloaded` if the host is short of file descriptors, processes or memory.
    pub async fn spawn(&self, process: Process) -> Child {
        let (directory, sandbox) = (self.caller.directory_str().to_owned(), self.caller.sandbox());
        let mut network = self.caller.network();
        network.hosts.extend_from_slice(&process.0.network.hosts);
        let spawn = Spawn { directory, sandbox, network, ..process.0 };
        let exchange = self.exchange(Kind::Request, &Request::Spawn(spawn), b"").await;
        Child { exchange, lines: Lines::default() }
    }
}

/// A running process. When it exits or this is dropped, it and all its descendants are ended.
pub struct Child {
    exchange: Exchange,
    lines: Lines,
}

/// What a [`Child`] does next.
#[derive(Debug)]
#[non_exhaustive]
pub enum Output {
    /// Its [group](Process::at_most) is full, so it has not started.
    Waiting,
    /// It was waiting, and is starting now.
    Admitted,
    /// Its program is running. This comes before any output.
    Started,
    /// Bytes from standard output, cut anywhere.
    Stdout(Vec<u8>),
    /// Bytes from standard error, cut anywhere.
    Stderr(Vec<u8>),
    /// Its sandbox has refused something. This tells a person what, and how to allow it.
    Refused(String),
    /// It waits to connect to this host and port until [`ChildInput::answer_for_host`] is called.
    WantsHost(String),
    /// It has ended, and all its output has been returned.
    Exit(Exit),
}

impl Child {
    /// Waits for output or for the end. Cancel safe. A child that is not being read from waits.
    pub async fn next(&mut self) -> Result<Output> {
        loop {
            let incoming = self.exchange.next().await?;
            return Ok(match incoming.kind {
                Kind::ChildWaiting => Output::Waiting,
                Kind::ChildAdmitted => Output::Admitted,
                Kind::ChildStarted => Output::Started,
                Kind::Progress => Output::Stdout(incoming.body),
                Kind::ErrorOutput => Output::Stderr(incoming.body),
                Kind::ChildSandbox => match serde_json::from_slice(&incoming.body) {
                    Ok(SandboxNews::Refused(explanation)) => Output::Refused(explanation),
                    Ok(SandboxNews::WantsHost(host)) => Output::WantsHost(host),
                    // From a newer host.
                    Err(_) => continue,
                },
                Kind::Reply => Output::Exit(serde_json::from_slice(&incoming.body)?),
                _ => continue,
            });
        }
    }

    /// Waits for a line of its standard output or error, without the line's end. Returns `None` once it has ended well,
    /// and fails if it has ended otherwise. A line that is longer than 64 KiB comes in pieces. Cancel safe.
    pub async fn next_line(&mut self) -> Result<Option<String>> {
        loop {
            match (self.lines.take(), self.lines.exit()) {
                (Some(line), _) => return Ok(Some(line)),
                (None, Some(exit)) if exit.success() => return Ok(None),
                (None, Some(exit)) => return Err(Error::failed(format_args!("the program {exit}"))),
                (None, None) => {}
            }
            match self.next().await? {
                Output::Stdout(bytes) => self.lines.add_output(&bytes),
                Output::Stderr(bytes) => self.lines.add_error_output(&bytes),
                Output::Exit(exit) => self.lines.end(exit),
                _ => {}
            }
        }
    }

    /// Waits for its end, skipping its output. Fails unless it ends well.
    pub async fn finish(mut self) -> Result<()> {
        while self.next_line().await?.is_some() {}
        Ok(())
    }

    /// Ends it as dropping it would, and waits until it and all its descendants have gone.
    pub async fn end(&mut self) {
        self.exchange.cancel();
        while self.exchange.next().await.is_ok() {}
    }

    /// The child's standard input, which can be written while its output is being read.
    pub fn input(&self) -> ChildInput {
        ChildInput { host: self.exchange.host.clone(), child: self.exchange.id }
    }
}

/// The standard input of a [`Child`] that was started with [`Process::piped_input`] or [`Process::terminal`].
pub struct ChildInput {
    host: Arc<HostLink>,
    child: u64,
}

impl ChildInput {
    /// Writes all of `bytes`, and waits while the child is not reading.
    pub async fn write(&self, bytes: &[u8]) -> Result<()> {
        for chunk in bytes.chunks(LARGEST_WRITE) {
            request::<()>(&self.host, Request::Input { child: self.child }, chunk).await?;
        }
        Ok(())
    }

    /// Resizes the child's terminal, without waiting for earlier writes. Fails if it has none, or has ended.
    pub async fn resize(&self, columns: u16, rows: u16) -> Result<()> {
        request(&self.host, Request::Resize { child: self.child, size: TerminalSize { columns, rows } }, b"")
            .await
    }

    /// Answers [`Output::WantsHost`]. A host that is allowed stays so while the child runs.
    pub async fn answer_for_host(&self, host: String, allowed: bool) -> Result<()> {
        request(&self.host, Request::AllowHost { child: self.child, host, allowed }, b"").await
    }

    /// Ends the child's input. A terminal's child is not told: type Ctrl-D for that.
    pub async fn close(self) -> Result<()> {
        request(&self.host, Request::Input { child: self.child }, b"").await
    }
}

/// Containers tell git by variables which of another user's repositories are safe. Its other settings there may hold a token.
fn safe_directories() -> Vec<(String, String)> {
    let variable = |name: String| std::env::var(name).ok();
    let count =
        variable("GIT_CONFIG_COUNT".to_owned()).and_then(|count| count.parse().ok()).unwrap_or(0_usize);
    let settings = (0..count).map_while(|at| {
        variable(format!("GIT_CONFIG_KEY_{at}")).zip(variable(format!("GIT_CONFIG_VALUE_{at}")))
    });
    let kept = settings.filter(|(key, _)| key.eq_ignore_ascii_case("safe.directory")).enumerate();
    kept.flat_map(|(at, (key, value))| {
        [
            (format!("GIT_CONFIG_KEY_{at}"), key),
            (format!("GIT_CONFIG_VALUE_{at}"), value),
            ("GIT_CONFIG_COUNT".to_owned(), (at + 1).to_string()),
        ]
    })
    .collect()
}
