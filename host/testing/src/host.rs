//! What a test drives.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hotplate_abi::Linked;
use hotplate_core::Opener;
use hotplate_core::config::{Flags, Settings};
use hotplate_protocol::access::Scope;
use hotplate_sdk::{Command, Context, Error, Event, IntoPlugin, Plugin, Result};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

use crate::client::{Call, Client};
use crate::guest::{Guest, Token};
use crate::relay;
use crate::running::Running;

/// A host with a store and a workspace of its own, and one client that gets every event. Dropping it ends its
/// plugins and their children, and removes its files.
pub struct Host {
    running: Running,
    settings: Arc<Settings>,
    /// In the order in which they were first loaded.
    plugins: Mutex<Vec<(String, Opener)>>,
    /// How far its clock has been advanced.
    ahead: Mutex<Duration>,
    workspace: PathBuf,
    directory: TempDir,
}

fn read_settings(toml: &str, directory: &Path) -> Result<Arc<Settings>> {
    let (data_dir, workspace) = (Some(directory.join("data")), Some(directory.join("workspace")));
    Ok(Arc::new(Settings::from_text(
        "the test's configuration",
        toml,
        &Flags { data_dir, workspace, ..Flags::default() },
    )?))
}

impl Host {
    /// Starts a host with these plugins, each the `PLUGIN` that `export!` defines.
    pub fn start(plugins: impl IntoIterator<Item = Linked>) -> Result<Self> {
        Self::configured("", plugins)
    }

    /// Starts a host with `toml` as its whole configuration. Fails if a plugin refuses its table.
    pub fn configured(toml: &str, plugins: impl IntoIterator<Item = Linked>) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("hotplate-test").tempdir()?;
        let workspace = directory.path().canonicalize()?.join("workspace");
        std::fs::create_dir(&workspace)?;
        let settings = read_settings(toml, directory.path())?;
        let running = Running::start((*settings).clone(), Duration::ZERO)?;
        let host = Self {
            running,
            settings,
            plugins: Mutex::default(),
            ahead: Mutex::default(),
            workspace,
            directory,
        };
        host.load_with(relay::NAME, relay::setup)?;
        plugins.into_iter().try_for_each(|plugin| host.load(plugin))?;
        // So that a test's first look at the events shows only what it has caused.
        host.events();
        Ok(host)
    }

    /// The directory of the test's calls, which starts out empty.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// Calls a command as a client, and waits for its outcome.
    #[track_caller]
    pub fn call(&self, command: &str, data: impl Serialize) -> Result<Value> {
        self.begin(command, data).finish()
    }

    /// Starts a call, to follow its progress or to do something while it runs.
    #[track_caller]
    pub fn begin(&self, command: &str, data: impl Serialize) -> Call {
        self.running.client.begin(command, data, None)
    }

    /// Starts a call as another plugin would, which an internal command such as a runner requires. Its questions
    /// are refused: to answer them, make the call from a [stand-in](Self::stand_in).
    #[track_caller]
    pub fn begin_as_plugin(&self, command: &str, data: impl Serialize) -> Call {
        self.begin(relay::NAME, (command, data))
    }

    /// A client whose calls are made in `path`, which starts from the [workspace](Self::workspace) and is made if need be.
    pub fn in_directory(&self, path: impl AsRef<Path>) -> Result<Guest> {
        let directory = Some(self.make_directory(path.as_ref())?);
        Ok(Guest { client: self.connect(None)?, directory })
    }

    /// A client from the network, with this token. The token's directories are made if need be.
    pub fn with_token(&self, Token(mut scope): Token) -> Result<Guest> {
        for directory in scope.directories.iter_mut().flatten() {
            *directory = self.make_directory(Path::new(directory))?;
        }
        Ok(Guest { client: self.connect(Some(scope))?, directory: None })
    }

    fn make_directory(&self, path: &Path) -> Result<String> {
        let path = self.workspace.join(path);
        std::fs::create_dir_all(&path)?;
        Ok(path.canonicalize()?.to_string_lossy().into_owned())
    }

    fn connect(&self, token: Option<Scope>) -> Result<Arc<Client>> {
        let client = self.running.with_core(|core| async move { Client::over(core.connect(token)) })?;
        Ok(client.accepted())
    }

    /// Publishes an event in the workspace, as another plugin would. Handlers get it in their own time, so wait for what
    /// they do.
    pub fn publish(&self, name: &str, subject: Option<&str>, payload: impl Serialize) -> Result<()> {
        let (plugin, event) = (format!("test.publisher.{name}"), name.to_owned());
        if !self.plugins.lock().iter().any(|(known, _)| *known == plugin) {
            let command = plugin.clone();
            self.load_with(&plugin, move |setup| relay::publisher(setup, &command, &event))?;
        }
        self.call(&plugin, (subject, payload)).map(drop)
    }

    /// Moves time on for schedules, for the sleeps of workflows, and for [`Context::now`]. Each scheduled run that falls due
    /// on the way is made in turn, and has ended when this returns.
    pub fn advance(&self, time: Duration) -> Result<()> {
        *self.ahead.lock() += time;
        self.running.with_core(|core| async move { core.advance(time).await })
    }

    /// Waits for the oldest event of this name that the test has not taken yet.
    #[track_caller]
    pub fn event(&self, name: &str) -> Event {
        self.running.client.event(name)
    }

    /// Takes the events that have been published so far, the host's own included.
    pub fn events(&self) -> Vec<Event> {
        self.running.client.take_events()
    }

    /// Serves a command of a plugin that is not loaded. A second stand-in for a command replaces the first.
    pub fn stand_in<Input, Output, F>(
        &self,
        command: &str,
        handler: impl Fn(Context, Input) -> F + Send + Sync + 'static,
    ) -> Result<()>
    where
        Input: DeserializeOwned + JsonSchema,
        Output: Serialize + JsonSchema,
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        let (declared, handler) = (Command::new(command).no_timeout(), Arc::new(handler));
        self.load_with(&format!("stand-in for {command}"), move |plugin| {
            let handler = handler.clone();
            plugin.command(declared.clone(), move |context, input| handler(context, input))
        })
    }

    /// Adds a plugin, or replaces the one of its name as a reload does.
    pub fn load(&self, plugin: Linked) -> Result<()> {
        self.open(plugin.name, Arc::new(move |sink| (plugin.open)(sink)))
    }

    /// Like [`Host::load`], for a plugin that the test writes itself, such as an earlier version of yours.
    pub fn load_with<P: IntoPlugin>(
        &self,
        name: &str,
        setup: impl Fn(Plugin) -> P + Send + Sync + 'static,
    ) -> Result<()> {
        let setup = Arc::new(setup);
        let open = move |sink| {
            let setup = setup.clone();
            hotplate_sdk::__export::open(sink, "0.0.0", move |plugin| setup(plugin))
        };
        self.open(name, Arc::new(open))
    }

    fn open(&self, name: &str, open: Opener) -> Result<()> {
        let (plugin, opener, settings) = (name.to_owned(), open.clone(), self.settings.clone());
        self.running.with_core(|core| async move { core.load(&plugin, opener, settings).await })??;
        let mut plugins = self.plugins.lock();
        match plugins.iter_mut().find(|(known, _)| known == name) {
            Some((_, known)) => *known = open,
            None => plugins.push((name.to_owned(), open)),
        }
        Ok(())
    }

    /// Starts a new generation of a plugin. The old one finishes its calls and jobs.
    pub fn reload(&self, plugin: &str) -> Result<()> {
        self.call("ReloadPlugin", hotplate_protocol::host::ReloadPlugin { name: plugin.to_owned() }).map(drop)
    }

    /// Ends a plugin's generation as a crash does: its calls fail, its jobs are lost, and it restarts.
    pub fn crash(&self, plugin: &str) -> Result<()> {
        let name = plugin.to_owned();
        let was_running = self.running.with_core(|core| async move { core.crash(&name) })?;
        was_running
            .then_some(())
            .ok_or_else(|| Error::failed(format_args!("no plugin `{plugin}` is running")))
    }

    /// Stops the host in order, and starts another with the same store, configuration and plugins.
    pub fn restart(&mut self) -> Result<()> {
        self.restart_after(Duration::ZERO)
    }

    /// Like [`Host::restart`], with the clock moved on by `downtime` in between.
    pub fn restart_after(&mut self, downtime: Duration) -> Result<()> {
        self.running.stop(self.settings.config.limits.shutdown);
        *self.ahead.get_mut() += downtime;
        self.running = Running::start((*self.settings).clone(), *self.ahead.get_mut())?;
        self.plugins.get_mut().clone().into_iter().try_for_each(|(name, open)| self.open(&name, open))
    }

    /// Replaces the configuration, and reloads the plugins whose tables differ. The rest of it takes a
    /// [restart](Self::restart). A plugin that refuses its table goes on as it was.
    pub fn configure(&mut self, toml: &str) -> Result<()> {
        let before = std::mem::replace(&mut self.settings, read_settings(toml, self.directory.path())?);
        let mut plugins = self.plugins.get_mut().clone();
        plugins.retain(|(name, _)| before.config.plugins.get(name) != self.settings.config.plugins.get(name));
        plugins.into_iter().try_for_each(|(name, open)| self.open(&name, open))
    }
}
