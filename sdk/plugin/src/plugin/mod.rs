//! The builder with which a plugin declares itself.

mod jobs;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;
use hotplate_protocol::decode;
use hotplate_protocol::host::EventInfo;
use hotplate_protocol::link::{
    Attempt, HostHello, LostJob, Manifest, Ruling, SKIP_SCHEMAS, WebhookRequest, hook_command,
    locator_command, webhook_command,
};
use hotplate_protocol::server::Event;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wildmatch::WildMatch;

use crate::command::Command;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::forms::Changes;
use crate::host_link::{Declared, States, encode};
use crate::job::Inbox;
use crate::streaming::FailedJob;
use crate::watchdog::Watchdog;
use crate::{panics, secret};

pub(crate) type Handler<Input, Output = ()> =
    Arc<dyn Fn(Context, Input) -> BoxFuture<'static, Result<Output>> + Send + Sync>;

/// It reads its data before it returns, so that need not be copied.
pub(crate) type CommandHandler =
    Arc<dyn Fn(Context, &[u8]) -> BoxFuture<'static, Result<Vec<u8>>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Handlers {
    pub commands: FxHashMap<String, CommandHandler>,
    /// Each gives its result, which is empty for a job that has none.
    pub jobs: FxHashMap<String, Handler<Arc<Inbox>, Vec<u8>>>,
    pub schedules: FxHashMap<String, Handler<()>>,
    pub events: Vec<(WildMatch, Handler<Event>)>,
    pub on_start: Option<Handler<()>>,
    pub on_gap: Option<Handler<()>>,
    pub on_job_lost: Option<Handler<LostJob>>,
    pub on_job_failed: Option<Handler<FailedJob>>,
}

/// A plugin's commands, events, jobs and state. See [`export!`](crate::export).
#[must_use]
pub struct Plugin {
    config: Value,
    config_was_read: AtomicBool,
    manifest: Manifest,
    /// Making them is most of a start.
    needs_schemas: bool,
    is_hidden_from_mcp: bool,
    handlers: Handlers,
    states: States,
    changes: Changes,
    watchdog: Arc<Watchdog>,
}

impl Plugin {
    pub(crate) fn new(hello: &HostHello, version: &str, watchdog: Arc<Watchdog>) -> Self {
        let manifest =
            Manifest { name: hello.name.clone(), version: version.to_owned(), ..Manifest::default() };
        Self {
            config: hello.config.clone(),
            config_was_read: AtomicBool::new(false),
            manifest,
            needs_schemas: !hello.capabilities.iter().any(|capability| capability == SKIP_SCHEMAS),
            is_hidden_from_mcp: false,
            handlers: Handlers::default(),
            states: Vec::new(),
            changes: Changes::default(),
            watchdog,
        }
    }

    /// `name` is what a warning calls the handler.
    fn erase<Input, Output, F>(
        &self,
        name: impl Into<String>,
        handler: impl Fn(Context, Input) -> F + Send + Sync + 'static,
    ) -> Handler<Input, Output>
    where
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        let watched = self.watchdog.watch(name.into());
        Arc::new(move |context, input| Box::pin(watched.drive(watched.run(|| handler(context, input)))))
    }

    /// Serves the host's calls of `command`.
    fn answer<Input, Output, F>(
        &mut self,
        command: String,
        name: String,
        handler: impl Fn(Context, Input) -> F + Send + Sync + 'static,
    ) where
        Input: DeserializeOwned,
        Output: Serialize,
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        let watched = self.watchdog.watch(name);
        let erased: CommandHandler = Arc::new(move |context, data| {
            let running = decode(data).map(|input| watched.drive(watched.run(|| handler(context, input))));
            Box::pin(async move { encode(&running?.await?) })
        });
        self.handlers.commands.insert(command, erased);
    }

    pub(crate) fn finish(mut self) -> Result<(Declared, Handlers)> {
        self.check_job_kinds()?;
        self.manifest
            .commands
            .iter_mut()
            .for_each(|command| command.hidden_from_mcp |= self.is_hidden_from_mcp);
        match self.config.as_object().and_then(|table| table.keys().next()) {
            Some(key) if !self.config_was_read.into_inner() => {
                let hint = hotplate_protocol::did_you_mean(key, ["enabled", "isolation"]);
                Err(Error::invalid(key, format_args!("this plugin has no settings of its own{hint}")))
            }
            _ => Ok((
                Declared {
                    manifest: self.manifest,
                    states: self.states,
                    changes: self.changes,
                    secrets: secret::take_read(),
                },
                self.handlers,
            )),
        }
    }

    /// For the host's bridge to scripts, and not part of the SDK.
    #[doc(hidden)]
    pub fn __amend(mut self, amend: impl FnOnce(&mut Manifest)) -> Self {
        amend(&mut self.manifest);
        self
    }

    /// Reads the plugin's `[plugins.<name>]` table. With `#[serde(deny_unknown_fields)]` on `T`, a
    /// misspelt key is reported with its file and the nearest valid one.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        self.config_was_read.store(true, Ordering::Relaxed);
        Ok(decode(&encode(&self.config)?)?)
    }

    /// Lets the host end its worker while it is idle, and start another for its next call, event or job. Each runs the
    /// setup and [`on_start`](Self::on_start) again, so whatever must last belongs in the store or the host's memory.
    /// Without this a plugin is a service, whose worker lasts as long as its generation.
    pub fn on_demand(mut self) -> Self {
        self.manifest.on_demand = true;
        self
    }

    /// [`Command::hidden_from_mcp`], for all of its commands.
    pub fn hidden_from_mcp(mut self) -> Self {
        self.is_hidden_from_mcp = true;
        self
    }

    /// Keeps a value for [`Context::state`], one of each type. It lasts as long as this generation.
    pub fn state(mut self, state: impl Send + Sync + 'static) -> Self {
        self.states.insert(0, Box::new(state));
        self
    }

    /// Says that the values whose keys start with `prefix` used to be `Old`, and are now `New`. Handlers then read and
    /// write only `New`, in the store and in memory.
    ///
    /// Nothing is migrated: a value is converted by `up` as it is read, and is written in both forms. So an earlier
    /// build, which may still be running or be rolled back to, reads and writes every value as it always did.
    /// For a third form call this again, after the first call, which must stay.
    pub fn new_form<Old, New>(
        mut self,
        prefix: &str,
        up: impl Fn(Old) -> New + Send + Sync + 'static,
        down: impl Fn(New) -> Old + Send + Sync + 'static,
    ) -> Self
    where
        Old: Serialize + DeserializeOwned,
        New: Serialize + DeserializeOwned,
    {
        self.changes.add(prefix, up, down);
        self.manifest.forms = true;
        self
    }

    /// Adds a command. Data that is not an `Input` is refused before the handler runs.
    pub fn command<Input, Output, F>(
        mut self,
        command: impl Into<Command>,
        handler: impl Fn(Context, Input) -> F + Send + Sync + 'static,
    ) -> Self
    where
        Input: DeserializeOwned + JsonSchema,
        Output: Serialize + JsonSchema,
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        let command = command.into();
        let info =
            if self.needs_schemas { command.describe::<Input, Output>() } else { command.undescribed() };
        self.answer(info.name.clone(), format!("the command `{}`", info.name), handler);
        self.manifest.commands.push(info);
        self
    }

    /// Adds a command whose handler runs on a thread of its own, and may block.
    pub fn blocking_command<Input, Output>(
        self,
        command: impl Into<Command>,
        handler: impl Fn(Context, Input) -> Result<Output> + Send + Sync + 'static,
    ) -> Self
    where
        Input: DeserializeOwned + JsonSchema + Send + 'static,
        Output: Serialize + JsonSchema + Send + 'static,
    {
        let handler = Arc::new(handler);
        self.command(command, move |context, input| {
            let handler = handler.clone();
            async move { tokio::task::spawn_blocking(move || panics::catch(|| handler(context, input))).await? }
        })
    }

    /// Runs before the commands for which the host's `[[hooks]]` name this plugin. An error refuses the call.
    pub fn hook<F>(mut self, handler: impl Fn(Context, Attempt) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Ruling>> + Send + 'static,
    {
        let check = move |context, attempt: Attempt| {
            let (original, ruling) = (attempt.clone(), handler(context, attempt));
            async move {
                // Or two hooks that always rewrite would send a call back and forth.
                Ok(match ruling.await? {
                    Ruling::Rewrite(attempt) if attempt == original => Ruling::Allow,
                    ruling => ruling,
                })
            }
        };
        self.answer(hook_command(&self.manifest.name), "the hook".into(), check);
        self.manifest.hook = true;
        self
    }

    /// Tells hooks where a call of `command` would act, if that can be elsewhere than in its caller's directory: see
    /// [`Context::directory_of`]. The handler gets the call's caller and data, and must change nothing.
    pub fn locate<Input, F>(
        mut self,
        command: &str,
        handler: impl Fn(Context, Input) -> F + Send + Sync + 'static,
    ) -> Self
    where
        Input: DeserializeOwned,
        F: Future<Output = Result<std::path::PathBuf>> + Send + 'static,
    {
        self.answer(locator_command(command), format!("`locate` of `{command}`"), handler);
        self.manifest.locators.push(command.to_owned());
        self
    }

    /// Gives `handler` whatever anyone posts, unchecked. For `hotplate-workflow` and the bridge to scripts, which check it.
    #[doc(hidden)]
    pub fn __webhook<F>(
        mut self,
        name: &str,
        handler: impl Fn(Context, WebhookRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.answer(webhook_command(name), format!("the webhook `{name}`"), handler);
        self.manifest.webhooks.push(name.to_owned());
        self
    }

    /// Declares an event, which reaches the connections that subscribe to it.
    pub fn event<Payload: JsonSchema>(self, name: &str) -> Self {
        self.declare::<Payload>(name, false)
    }

    /// Declares an event that also reaches connections that have not subscribed.
    pub fn default_event<Payload: JsonSchema>(self, name: &str) -> Self {
        self.declare::<Payload>(name, true)
    }

    fn declare<Payload: JsonSchema>(mut self, name: &str, default: bool) -> Self {
        self.manifest.events.push(match self.needs_schemas {
            true => EventInfo::of::<Payload>(name, default),
            false => EventInfo { name: name.to_owned(), default, ..EventInfo::default() },
        });
        self
    }

    /// Handles the events whose names match `glob`, one at a time and in order. Across a reload each
    /// event goes to exactly one generation.
    pub fn on<F>(mut self, glob: &str, handler: impl Fn(Context, Event) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.manifest.subscriptions.push(glob.to_owned());
        let handler = self.erase(format!("`.on({glob:?})`"), handler);
        self.handlers.events.push((WildMatch::new(glob), handler));
        self
    }

    /// Runs where the [`on`](Self::on) handlers missed events, because they fell too far behind or the
    /// plugin crashed.
    pub fn on_gap<F>(mut self, handler: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.handlers.on_gap = Some(self.erase("`on_gap`", move |context, ()| handler(context)));
        self
    }

    /// Runs before any of this generation's calls, jobs and events, which wait for it. If it fails, the
    /// generation that was serving goes on, so that one is not retiring yet: take over a port or a lock
    /// from it in a job or a task. At the host's start it runs once every plugin has loaded.
    pub fn on_start<F>(mut self, handler: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.handlers.on_start = Some(self.erase("`on_start`", move |context, ()| handler(context)));
        self
    }
}

/// What the function given to [`export!`](crate::export) returns.
#[diagnostic::on_unimplemented(
    message = "a plugin's setup must return `Plugin` or `Result<Plugin>`, not `{Self}`"
)]
pub trait IntoPlugin {
    #[doc(hidden)]
    fn into_plugin(self) -> Result<Plugin>;
}

impl IntoPlugin for Plugin {
    fn into_plugin(self) -> Result<Plugin> {
        Ok(self)
    }
}

impl IntoPlugin for Result<Plugin> {
    fn into_plugin(self) -> Result<Plugin> {
        self
    }
}
