use std::borrow::Cow;
use std::sync::Arc;

use hotplate_protocol::link::{self, CallHead, Kind, Request, Space};
use hotplate_protocol::{Access, Caller};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::exchange::{Exchange, request};
use crate::host_link::{HostLink, Window, encode};
use crate::{Call, Error, ErrorCode, Result, Store};

/// A call that this plugin is serving.
pub(crate) struct Serving {
    pub id: u64,
    pub progress: Window,
    /// Also set once the call has ended, so that nothing waits on its behalf for ever.
    pub cancelled: CancellationToken,
}

impl Serving {
    pub fn new(id: u64) -> Self {
        Self { id, progress: Window::default(), cancelled: CancellationToken::new() }
    }

    /// It must not have been cancelled.
    pub fn reuse_for(&mut self, id: u64) {
        (self.id, self.progress) = (id, Window::default());
    }
}

/// A handler's access to its caller and to the host. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub(crate) host: Arc<HostLink>,
    pub(crate) caller: Caller,
    pub(crate) serving: Option<Arc<Serving>>,
    pub(crate) is_relaying: bool,
}

impl Context {
    pub(crate) fn root(host: &Arc<HostLink>, caller: Caller) -> Self {
        Self { host: host.clone(), caller, serving: None, is_relaying: false }
    }

    /// Who is calling, and in which directory.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// This context, acting for `caller`.
    #[must_use]
    pub fn as_caller(&self, caller: Caller) -> Self {
        Self { caller, ..self.clone() }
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

    /// This context in another directory, which the host resolves and checks as it does a client's.
    /// A relative path starts from the caller's directory.
    pub async fn enter(&self, path: &str) -> Result<Self> {
        let enter = Request::Enter { path: path.to_owned(), caller: self.caller.clone() };
        Ok(self.as_caller(request(&self.host, enter, b"").await?))
    }

    /// The host's id, which is new at each start.
    pub fn host_id(&self) -> &str {
        &self.host.hello.host_id
    }

    /// The longest frame that the host sends, which bounds an event and a client's result.
    pub fn frame_limit(&self) -> usize {
        self.host.hello.frame_limit
    }

    /// The value of type `T` that was given to [`Plugin::state`](crate::Plugin::state).
    pub fn state<T: 'static>(&self) -> Result<&T> {
        let mut states = self.host.declared.get().into_iter().flat_map(|(_, states)| states);
        states.find_map(|state| state.downcast_ref()).ok_or_else(|| {
            Error::failed(format_args!("no `{}` was given to `Plugin::state`", std::any::type_name::<T>()))
        })
    }

    /// This plugin's keys on disk.
    pub fn store(&self) -> Store<'_> {
        Store { context: self, space: Space::Store }
    }

    /// This plugin's keys in the host's memory: they survive a reload, but not a restart.
    pub fn memory(&self) -> Store<'_> {
        Store { context: self, space: Space::Memory }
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
        let parent = self.serving.as_ref().map(|serving| serving.id);
        let head = CallHead {
            command: command.into(),
            caller: Cow::Borrowed(&self.caller),
            parent,
            relayed: self.is_relaying,
        };
        Ok(Call(Exchange::start(&self.host, Kind::Call, &head, &encode(data)?).await))
    }

    /// Reports progress to the caller, and waits while the caller is behind. Outside a call it does nothing.
    pub async fn progress(&self, value: &(impl Serialize + Sync)) -> Result<()> {
        let Some(serving) = &self.serving else { return Ok(()) };
        let body = encode(value)?;
        self.unless_cancelled(serving.progress.opened()).await?;
        self.host
            .send(|out| serving.progress.spend(link::write_bare(out, Kind::Progress, serving.id, &body)));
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

    /// Whether the call has been cancelled or has timed out. An async handler is simply dropped then;
    /// a blocking one should check this and return.
    pub fn is_cancelled(&self) -> bool {
        self.serving.as_ref().is_some_and(|serving| serving.cancelled.is_cancelled())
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
        outcome.ok_or_else(|| Error::new(ErrorCode::Cancelled, "the call has ended"))
    }
}
