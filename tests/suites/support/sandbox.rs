//! A temporary home for a host, and the processes started in it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

pub const ECHO: &str = "libhotplate_echo.so";
pub const TASKS: &str = "libhotplate_tasks.so";
pub const PROCESS: &str = "libhotplate_process.so";
pub const CHECKPOINTS: &str = "libhotplate_checkpoints.so";
pub const WORKTREES: &str = "libhotplate_worktrees.so";
pub const PROBE: &str = "libhotplate_probe.so";
/// The probe's second build.
pub const PROBE_NEXT: &str = "libprobe.so";

/// The bytes of data that the kernel allows a capped host, and each of its workers.
pub const CAP: usize = 96 << 20;

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// `cargo test` builds neither another package's executable nor its libraries.
pub fn artifact(name: &str) -> PathBuf {
    static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();
    let directory = DIRECTORY.get_or_init(|| {
        let directory = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
        let mut cargo = Command::new(env!("CARGO"));
        // All targets, so that features are resolved as for the tests and nothing is built twice.
        cargo
            .args(["build", "--quiet", "--workspace", "--all-targets", "--target-dir"])
            .arg(directory.parent().unwrap());
        cargo
            .args(directory.ends_with("release").then_some("--release"))
            .current_dir(env!("CARGO_MANIFEST_DIR"));
        assert!(cargo.status().unwrap().success(), "the workspace did not build");
        directory
    });
    directory.join(name)
}

pub struct Sandbox {
    _directory: tempfile::TempDir,
    pub root: PathBuf,
    hosts_started: AtomicUsize,
}

impl Sandbox {
    /// Built-ins are off, so every plugin is one of `libraries`.
    pub fn new(libraries: &[&str]) -> Self {
        // A host refuses libraries that the group can write.
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
        // Not TMPDIR, which may be too long for a socket's path.
        let directory = tempfile::Builder::new().prefix("hp").tempdir_in("/tmp").unwrap();
        let sandbox = Self {
            root: directory.path().canonicalize().unwrap(),
            _directory: directory,
            hosts_started: 0.into(),
        };
        for name in ["home/.config/hotplate", "work", "plugins", "run"] {
            fs::create_dir_all(sandbox.path(name)).unwrap();
        }
        sandbox.configure("");
        libraries.iter().for_each(|library| sandbox.install(library, library));
        sandbox
    }

    /// With no configuration file, so the built-ins and the default directories are in use.
    pub fn unconfigured() -> Self {
        let sandbox = Self::new(&[]);
        fs::remove_file(sandbox.path("home/.config/hotplate/config.toml")).unwrap();
        sandbox
    }

    pub fn with_tasks() -> Self {
        Self::new(&[TASKS, PROCESS])
    }

    pub fn with_probe() -> Self {
        Self::new(&[ECHO, PROBE])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn directory(&self, name: &str) -> String {
        fs::create_dir_all(self.path(name)).unwrap();
        self.path(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn configure(&self, toml: &str) -> &Self {
        let plugins = self.path("plugins");
        // In one step, because a running host is watching.
        let file = format!("builtins = false\nplugin_dirs = [{plugins:?}]\n{toml}");
        self.save("home/.config/hotplate/config.toml", file);
        self
    }

    /// Puts a built library in the plugin directory as `name`, in one step.
    pub fn install(&self, library: &str, name: &str) {
        self.install_bytes(&fs::read(artifact(library)).unwrap(), name);
    }

    pub fn install_bytes(&self, bytes: &[u8], name: &str) {
        self.save(&format!("plugins/{name}"), bytes);
    }

    /// As an editor does it, in one step.
    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write("staged", content);
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::rename(self.path("staged"), self.path(name)).unwrap();
    }

    pub fn write_program(&self, name: &str, script: &str) {
        self.write("staged", format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("install -D -m 755 ../staged ../{name}"));
    }

    /// The names in a directory, in order.
    pub fn listing(&self, directory: &str) -> Vec<String> {
        self.sh(&format!("ls -A ../{directory}")).lines().map(String::from).collect()
    }

    /// Holds the store's write lock until it is dropped.
    pub fn lock_store(&self) -> rusqlite::Connection {
        let store = self.store();
        store.execute_batch("BEGIN IMMEDIATE").unwrap();
        store
    }

    pub fn unpack(&self, archive: &str, into: &str) {
        let mut tar = self.command_of(Path::new("tar"), &["-C", &self.directory(into), "-xzf"]);
        Finished::of(tar.arg(self.path(archive))).succeeded();
    }

    pub fn socket(&self) -> PathBuf {
        self.path("run/hotplate/hotplate.sock")
    }

    /// How many sockets, locks and entries in the list of hosts there are.
    pub fn runtime_files(&self) -> usize {
        let count = |directory| fs::read_dir(self.path(directory)).unwrap().count();
        count("run/hotplate") - 1 + count("run/hotplate/hosts")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.path("home/.local/share/hotplate")
    }

    pub fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.data_dir().join("store.sqlite")).unwrap()
    }

    pub fn alter_store(&self, sql: &str) {
        self.store().execute_batch(sql).unwrap();
    }

    /// With its log.
    pub fn store_bytes(&self) -> u64 {
        let length = |name| self.data_dir().join(name).metadata().map_or(0, |file| file.len());
        length("store.sqlite") + length("store.sqlite-wal")
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(&artifact("hotplate"), args)
    }

    pub fn command_of(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path("work")).stdin(Stdio::null()).env_clear();
        command
            .env("HOME", self.path("home"))
            .env("XDG_RUNTIME_DIR", self.path("run"))
            .env("PATH", format!("{}/bin:/usr/bin:/bin", self.root.display()));
        command
    }

    pub fn run(&self, args: &[&str]) -> Finished {
        Finished::of(&mut self.command(args))
    }

    /// Runs `script` in `work`, and returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Finished::of(&mut self.command_of(Path::new("sh"), &["-ec", script])).succeeded()
    }

    /// Lets git commit.
    pub fn name_git_user(&self) {
        self.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
    }

    /// Puts a git on the host's path that first runs `script`.
    pub fn wrap_git(&self, script: &str) {
        self.write_program("bin/git", &format!("{script}\nexec /usr/bin/git \"$@\""));
    }

    /// Returns once `begin` has led to a git with this verb, which waits for [`Self::release_git`].
    pub fn hold_git_at<T>(&self, verb: &str, begin: impl FnOnce() -> T) -> T {
        self.wrap_git(&format!(
            "case \"$*\" in *{verb}*) touch ~/held; {};; esac",
            until_exists("~/released")
        ));
        let begun = begin();
        wait_until("git is held", || self.path("home/held").exists());
        begun
    }

    pub fn release_git(&self) {
        self.write("home/released", "");
    }

    /// As a crash of the machine would.
    pub fn kill_all(&self) {
        wait_until("every process has gone", || {
            let left = self.processes();
            left.iter().for_each(|&pid| signal(pid, Signal::KILL));
            left.is_empty()
        });
    }

    /// With a host, and a connection to it.
    pub fn served(self) -> (Self, Host, Peer) {
        let host = self.serve();
        let peer = host.connect();
        (self, host, peer)
    }

    pub fn serve(&self) -> Host {
        self.serve_with(&mut self.command(&["serve"]))
    }

    /// `preparation` is a shell command.
    pub fn serve_after(&self, preparation: &str) -> Host {
        let script = format!("{preparation}; exec {:?} serve", artifact("hotplate"));
        self.serve_with(&mut self.command_of(Path::new("sh"), &["-ec", &script]))
    }

    pub fn serve_capped(&self) -> Host {
        self.serve_after(&format!("ulimit -d {}", CAP >> 10))
    }

    pub fn serve_with(&self, command: &mut Command) -> Host {
        let log = self.path(&format!("host-{}.log", self.hosts_started.fetch_add(1, Ordering::Relaxed)));
        let mut process = command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut host = Host { process, log, socket: PathBuf::new(), listeners: Vec::new() };
        let socket = lines
            .map(|line| line.unwrap().replace("listening on ", ""))
            .find_map(|url| host.listeners.push_mut(url).strip_prefix("unix://").map(PathBuf::from));
        host.socket = socket.unwrap_or_else(|| panic!("the host did not start"));
        host
    }

    /// Every live process whose working directory is in this sandbox: hosts, workers, keepers and children.
    pub fn processes(&self) -> Vec<u32> {
        let pids =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        pids.filter(|pid| {
            fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(&self.root))
        })
        .collect()
    }

    pub fn count_named(&self, name: &str) -> usize {
        self.processes()
            .iter()
            .filter(|pid| {
                fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|comm| comm.trim() == name)
            })
            .count()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.processes().into_iter().for_each(|pid| signal(pid, Signal::KILL));
    }
}

pub struct Host {
    process: Child,
    log: PathBuf,
    pub socket: PathBuf,
    pub listeners: Vec<String>,
}

impl Host {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn connect(&self) -> Peer {
        Peer::connect(&self.socket)
    }

    /// A connection that gets the events that match `globs`.
    /// Without the events that every client is sent until it subscribes.
    pub fn subscribe(&self, globs: &[&str]) -> Peer {
        let mut peer = self.connect();
        peer.ok("Subscribe", json!({ "events": globs }));
        peer.forget_skipped();
        peer
    }

    /// With every line that has been logged so far: the thread that writes them sleeps only once it has.
    pub fn log(&self) -> String {
        let is_writing = |thread: std::io::Result<fs::DirEntry>| {
            let stat =
                thread.and_then(|thread| fs::read_to_string(thread.path().join("stat"))).unwrap_or_default();
            stat.contains("(log) R") || stat.contains("(log) D")
        };
        let threads = || fs::read_dir(format!("/proc/{}/task", self.pid())).into_iter().flatten();
        wait_until("the log has been written", || !threads().any(is_writing));
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn stop_with(&mut self, how: Signal) -> ExitStatus {
        signal(self.pid(), how);
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the host exits", || self.process.try_wait().unwrap())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "the end of the host's log:\n{}",
                &log[log.ceil_char_boundary(log.len().saturating_sub(4000))..]
            );
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        Self::wait(start(command))
    }

    pub fn wait(child: Child) -> Self {
        Self::within(PATIENCE, child)
    }

    pub fn within(patience: Duration, child: Child) -> Self {
        let (sender, finished) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
        let output = finished.recv_timeout(patience).expect("the command did not finish");
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeded()).unwrap()
    }

    #[track_caller]
    pub fn failed_with(self, parts: &[&str]) {
        assert_eq!(self.code, Some(1), "{self:?}");
        parts.iter().for_each(|part| assert_contains(&self.stderr, part));
    }
}

pub fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}
