use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use hotplate_protocol::link::{self, Attempt, CallHead, Kind, Request};
use hotplate_protocol::{Access, Caller, ErrorCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::call::Call;
use crate::error::{Error, Result};
use crate::exchange::{Exchange, request};
use crate::host_link::{HostLink, Window, encode};

/// A call that this plugin is serving.
pub(crate) struct Serving {
    pub id: u64,
    pub overlaps: bool,
    pub progress: Window,
    /// Also set once the call has ended, so that nothing waits on its behalf for ever.
    pub cancelled: CancellationToken,
}

impl Serving {
    pub fn new(id: u64) -> Self {
        Self { id, overlaps: false, progress: Window::default(), cancelled: CancellationToken::new() }
    }

    /// It must not have been cancelled.
    pub fn reuse_for(&mut self, id: u64) {
        (self.id, self.progress) = (id, Window::default());
    }
}

/// A job that this plugin is running.
#[derive(Clone)]
pub(crate) struct InJob {
    pub cancelled: CancellationToken,
    /// The cancel fails its calls and children. A job with a mailbox may need those in order to end well.
    pub is_interruptible: bool,
}

/// A handler's access to its caller and to the host. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub(crate) host: Arc<HostLink>,
    pub(crate) caller: Caller,
    pub(crate) serving: Option<Arc<Serving>>,
    pub(crate) job: Option<InJob>,
    pub(crate) is_relaying: bool,
}

impl Context {
    pub(crate) fn root(host: &Arc<HostLink>, caller: Caller) -> Self {
        Self { host: host.clone(), caller, serving: None, job: None, is_relaying: false }
    }

    pub(crate) fn interruptible(mut self) -> Self {
        self.job.iter_mut().for_each(|job| job.is_interruptible = true);
        self
    }

    pub(crate) fn call_served(&self) -> Option<u64> {
        self.serving.as_ref().map(|serving| serving.id)
    }

    /// Asks the host for something that may take long.
    pub(crate) async fn exchange(&self, kind: Kind, head: &(impl Serialize + Sync), body: &[u8]) -> Exchange {
        let interrupt = self.job.as_ref().filter(|job| job.is_interruptible).map(|job| job.cancelled.clone());
        Exchange::start(interrupt, &self.host, kind, head, body).await
    }

    /// Who is calling, and in which directory.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Fails with `forbidden`, saying that `what` needs the [grant](crate::grant), unless the caller has it.
    pub fn require(&self, grant: &str, what: impl std::fmt::Display) -> Result<()> {
        Ok(self.caller.require(grant, what)?)
    }

    /// For a hook: the directory in which a call would act. That is one that its data names, or that of the task or
    /// terminal that it names, if its plugin says so with [`Plugin::locate`](crate::Plugin::locate). Otherwise, and for
    /// data that the command will refuse, it is the caller's.
    pub async fn directory_of(&self, attempt: &Attempt) -> Result<PathBuf> {
        let locate = Request::Locate { command: attempt.command.clone(), caller: self.caller.clone() };
        match request(&self.host, locate, &encode(&attempt.data)?).await {
            // The command says that in better words than a hook that has failed.
            Err(error) if matches!(error.code(), ErrorCode::InvalidData | ErrorCode::Forbidden) => {
                Ok(self.caller.directory().into())
            }
            outcome => outcome,
        }
    }

    /// This context, acting for `caller`.
    #[must_use]
    pub fn as_caller(&self, caller: Caller) -> Self {
        Self { caller, ..self.clone() }
    }

    /// This context, acting for the host's own user in its workspace, as a schedule does.
    #[must_use]
    pub fn as_host(&self) -> Self {
        Self { is_relaying: false, ..self.as_caller(self.host.hello.caller.clone()) }
    }

    /// This context, acting for someone whom this plugin has let in by a way of its own, such as a message queue. Its
    /// calls are checked as those of a network client with these [grants](crate::grant) are, so they reach no internal
    /// command.
    #[must_use]
    pub fn for_outsider(&self, grants: &[String]) -> Self {
        let access = Access {
            plugin: Some(self.host.hello.name.clone()),
            grants: grants.to_vec(),
            ..Access::default()
        };
        Self {
            caller: self.host.hello.caller.with_access(Arc::new(access)),
            is_relaying: true,
            ..self.clone()
        }
    }

    /// This context, for what the agent of `task` calls through its tools. Such a call is checked as if this caller had made
    /// it directly, so by its token's list of commands too, and is [marked](Caller::agent_of) as the agent's. It runs
    /// outside the agent's sandbox.
    #[must_use]
    pub fn for_agent_of(&self, task: &str) -> Self {
        Self { caller: self.caller.for_agent_of(task), is_relaying: true, ..self.clone() }
    }

    /// This context in another directory, which the host resolves and checks as it does a client's.
    /// A relative path starts from the caller's directory.
    pub async fn enter(&self, path: &str) -> Result<Self> {
        let enter = Request::Enter { path: path.to_owned(), caller: self.caller.clone() };
        Ok(self.as_caller(request(&self.host, enter, b"").await?))
    }

    /// This plugin's name, as the host lists it.
    pub fn plugin_name(&self) -> &str {
        &self.host.hello.name
    }

    /// The host's id, which is new at each start.
    pub fn host_id(&self) -> &str {
        &self.host.hello.host_id
    }

    /// Whether the host belongs to one command line, such as `hotplate run`, and stops with it. It shares the store with
    /// the user's real host, so leave ports and unattended work to that one.
    pub fn is_private_host(&self) -> bool {
        self.host.hello.private_host
    }

    /// Whether this is a client's own call of an [overlapping](crate::Command::overlapping) command, and so must be kept in
    /// order with that client's others. A plugin's calls never are.
    pub fn overlaps(&self) -> bool {
        self.serving.as_ref().is_some_and(|serving| serving.overlaps)
    }

    /// The longest frame that the host sends, which bounds an event and a client's result.
    pub fn frame_limit(&self) -> usize {
        self.host.hello.frame_limit
    }

    /// A directory for this plugin's files, below the data directory. Create it when you need it. `hotplate backup` copies
    /// it, and while it copies a directory that has a file named `lock`, it holds that [locked](std::fs::File::lock).
    /// From start to end it also holds a lock on the directory above this one.
    pub fn own_directory(&self) -> Result<&std::path::Path> {
        Ok(self.host.hello.own_directory.as_ref())
    }

    /// The value of type `T` that was given to [`Plugin::state`](crate::Plugin::state).
    pub fn state<T: 'static>(&self) -> Result<&T> {
        self.host.declared().states.iter().find_map(|state| state.downcast_ref()).ok_or_else(|| {
            Error::failed(format_args!("no `{}` was given to `Plugin::state`", std::any::type_name::<T>()))
        })
    }

    /// The text of each [`Secret`](crate::Secret) that the plugin's setup has read, for keeping it out of what is stored.
    pub fn exposed_secrets(&self) -> &[String] {
        &self.host.declared().secrets
    }

    /// Calls any command as this caller, and waits for its result.
    pub async fn call<T: DeserializeOwned>(
        &self,
        command: &str,
        data: &(impl Serialize + Sync),
    ) -> Result<T> {
        self.begin(command, data).await?.finish().await
    }

    /// Starts a call whose progress and questions you want to see.
    pub async fn begin(&self, command: &str, data: &(impl Serialize + Sync)) -> Result<Call> {
        let head = CallHead {
            overlaps: false,
            command: command.into(),
            caller: Cow::Borrowed(&self.caller),
            parent: self.call_served(),
            relayed: self.is_relaying,
        };
        Ok(Call(self.exchange(Kind::Call, &head, &encode(data)?).await))
    }

    /// Reports progress to the caller, and waits while the caller is behind. Outside a call it does nothing.
    pub async fn progress(&self, value: &(impl Serialize + Sync)) -> Result<()> {
        if self.serving.is_some() { self.send_progress(&encode(value)?).await } else { Ok(()) }
    }

    pub(crate) async fn send_progress(&self, body: &[u8]) -> Result<()> {
        let Some(serving) = &self.serving else { return Ok(()) };
        self.unless_cancelled(serving.progress.opened()).await?;
        self.host.send(|out| serving.progress.spend(link::write_bare(out, Kind::Progress, serving.id, body)));
        Ok(())
    }

    /// Asks the handler that made this call a question. Fails with `unavailable` if a client made it.
    pub async fn ask<T: DeserializeOwned>(&self, question: &(impl Serialize + Sync)) -> Result<T> {
        let Some(serving) = &self.serving else {
            return Err(Error::new(ErrorCode::Unavailable, "only a command's handler has a caller to ask"));
        };
        self.unless_cancelled(request(&self.host, Request::Ask { call: serving.id }, &encode(question)?))
            .await?
    }

    /// Whether the call or the job has been cancelled, or the call has timed out. A command's async handler is simply
    /// dropped then; a blocking one should check this and return.
    pub fn is_cancelled(&self) -> bool {
        self.cancel().is_some_and(CancellationToken::is_cancelled)
    }

    /// Completes once [`Context::is_cancelled`], with the error that a job should then return.
    pub async fn cancelled(&self) -> Error {
        match self.cancel() {
            Some(cancel) => cancel.cancelled().await,
            None => std::future::pending().await,
        }
        if self.job.is_some() { Error::job_cancelled() } else { call_ended() }
    }

    fn cancel(&self) -> Option<&CancellationToken> {
        self.serving
            .as_ref()
            .map(|serving| &serving.cancelled)
            .or(self.job.as_ref().map(|job| &job.cancelled))
    }

    /// Runs one of this context's futures from a blocking handler.
    pub fn block_on<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.host.runtime.block_on(self.unless_cancelled(future))?
    }

    /// Completes once a newer generation has taken over, or the host is stopping: the time to let go
    /// of anything idle.
    pub async fn retiring(&self) {
        self.host.retiring.cancelled().await;
    }

    /// Completes once the host is stopping. A job then has a few seconds to save its state and return.
    pub async fn stopping(&self) {
        self.host.stopping.cancelled().await;
    }

    async fn unless_cancelled<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        let Some(serving) = &self.serving else { return Ok(future.await) };
        let outcome = serving.cancelled.run_until_cancelled(future).await;
        outcome.ok_or_else(call_ended)
    }
}

fn call_ended() -> Error {
    Error::new(ErrorCode::Cancelled, "the call has ended")
}
