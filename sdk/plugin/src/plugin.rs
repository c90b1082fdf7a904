//! The builder with which a plugin declares itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;
use hotplate_protocol::decode;
use hotplate_protocol::host::EventInfo;
use hotplate_protocol::link::{Attempt, JobKind, LostJob, Manifest, Ruling, hook_command};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wildmatch::WildMatch;

use crate::host_link::{States, encode};
use crate::job::Inbox;
use crate::{Command, Context, Error, Event, Mailbox, Result, panics};

pub(crate) type Handler<Input> = Arc<dyn Fn(Context, Input) -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// It reads its data before it returns, so that need not be copied.
pub(crate) type CommandHandler =
    Arc<dyn Fn(Context, &[u8]) -> BoxFuture<'static, Result<Vec<u8>>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Handlers {
    pub commands: FxHashMap<String, CommandHandler>,
    pub jobs: FxHashMap<String, Handler<Arc<Inbox>>>,
    pub events: Vec<(WildMatch, Handler<Event>)>,
    pub on_start: Option<Handler<()>>,
    pub on_gap: Option<Handler<()>>,
    pub on_job_lost: Option<Handler<LostJob>>,
}

/// A plugin's commands, events, jobs and state. See [`export!`](crate::export).
#[must_use]
pub struct Plugin {
    config: Value,
    config_was_read: AtomicBool,
    manifest: Manifest,
    handlers: Handlers,
    states: States,
}

fn erase<Input, F>(handler: impl Fn(Context, Input) -> F + Send + Sync + 'static) -> Handler<Input>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    Arc::new(move |context, input| Box::pin(handler(context, input)))
}

impl Plugin {
    pub(crate) fn new(name: &str, version: &str, config: Value) -> Self {
        let manifest = Manifest { name: name.to_owned(), version: version.to_owned(), ..Manifest::default() };
        Self {
            config,
            config_was_read: AtomicBool::new(false),
            manifest,
            handlers: Handlers::default(),
            states: Vec::new(),
        }
    }

    pub(crate) fn finish(self) -> Result<(Manifest, Handlers, States)> {
        match self.config.as_object().and_then(|table| table.keys().next()) {
            Some(key) if !self.config_was_read.into_inner() => {
                let hint = hotplate_protocol::did_you_mean(key, ["enabled", "isolation"]);
                Err(Error::invalid(key, format_args!("this plugin has no settings of its own{hint}")))
            }
            _ => Ok((self.manifest, self.handlers, self.states)),
        }
    }

    /// Reads the plugin's `[plugins.<name>]` table. With `#[serde(deny_unknown_fields)]` on `T`, a
    /// misspelt key is reported with its file and the nearest valid one.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        self.config_was_read.store(true, Ordering::Relaxed);
        Ok(decode(&encode(&self.config)?)?)
    }

    /// Keeps a value for [`Context::state`], one of each type. It lasts as long as this generation.
    pub fn state(mut self, state: impl Send + Sync + 'static) -> Self {
        self.states.insert(0, Box::new(state));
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
        let info = command.into().describe::<Input, Output>();
        let erased: CommandHandler = Arc::new(move |context, data| {
            let running = decode(data).map(|input| handler(context, input));
            Box::pin(async move { encode(&running?.await?) })
        });
        self.handlers.commands.insert(info.name.clone(), erased);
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
        let erased: CommandHandler = Arc::new(move |context, data| {
            let checking =
                decode::<Attempt>(data).map(|attempt| (attempt.clone(), handler(context, attempt)));
            Box::pin(async move {
                let (original, ruling) = checking?;
                // Or two hooks that always rewrite would send a call back and forth.
                encode(&match ruling.await? {
                    Ruling::Rewrite(attempt) if attempt == original => Ruling::Allow,
                    ruling => ruling,
                })
            })
        });
        self.handlers.commands.insert(hook_command(&self.manifest.name), erased);
        self.manifest.hook = true;
        self
    }

    /// Declares an event, which reaches the connections that subscribe to it.
    pub fn event<Payload: JsonSchema>(mut self, name: &str) -> Self {
        self.manifest.events.push(EventInfo::of::<Payload>(name, false));
        self
    }

    /// Declares an event that also reaches connections that have not subscribed.
    pub fn default_event<Payload: JsonSchema>(mut self, name: &str) -> Self {
        self.manifest.events.push(EventInfo::of::<Payload>(name, true));
        self
    }

    /// Handles the events whose names match `glob`, one at a time and in order. Across a reload each
    /// event goes to exactly one generation.
    pub fn on<F>(mut self, glob: &str, handler: impl Fn(Context, Event) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.manifest.subscriptions.push(glob.to_owned());
        self.handlers.events.push((WildMatch::new(glob), erase(handler)));
        self
    }

    /// Runs where the [`on`](Self::on) handlers missed events, because they fell too far behind or the
    /// plugin crashed.
    pub fn on_gap<F>(mut self, handler: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.handlers.on_gap = Some(erase(move |context, ()| handler(context)));
        self
    }

    /// Runs before any of this generation's calls, jobs and events, which wait for it. If it fails, the
    /// generation that was serving goes on, so that one is not retiring yet: take over a port or a lock
    /// from it in a job or a task. At the host's start it runs once every plugin has loaded.
    pub fn on_start<F>(mut self, handler: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.handlers.on_start = Some(erase(move |context, ()| handler(context)));
        self
    }

    /// Runs for each job that ended because its generation crashed.
    pub fn on_job_lost<F>(mut self, handler: impl Fn(Context, LostJob) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.handlers.on_job_lost = Some(erase(handler));
        self
    }

    /// Adds a kind of job. A job runs as whoever sent its first mail, has no deadline, and keeps its
    /// generation alive until it returns.
    pub fn job<M, F>(
        mut self,
        kind: &str,
        handler: impl Fn(Context, Mailbox<M>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: DeserializeOwned,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let run = move |context: Context, inbox| {
            let mailbox = Mailbox::new(context.host.clone(), inbox);
            handler(context, mailbox)
        };
        self.handlers.jobs.insert(kind.to_owned(), erase(run));
        self.manifest.jobs.push(JobKind { name: kind.to_owned(), shared: false });
        self
    }

    /// Adds a kind of job whose keys each have one owner among all hosts on the data directory.
    pub fn shared_job<M, F>(
        self,
        kind: &str,
        handler: impl Fn(Context, Mailbox<M>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: DeserializeOwned,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut plugin = self.job(kind, handler);
        if let Some(added) = plugin.manifest.jobs.last_mut() {
            added.shared = true;
        }
        plugin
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
