//! Named background work with a mailbox: how long work survives a reload.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use hotplate_protocol::job::{CancelPluginJob, FollowPluginJob, JobAddress};
use hotplate_protocol::link::{Delivery, JobOwner, Kind, MailHead, Post, Request};
use hotplate_protocol::{Caller, Command};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::call::{Answer, Call, Step};
use crate::context::Context;
use crate::error::Result;
use crate::exchange::request;
use crate::host_link::{HostLink, Window, encode};

impl Context {
    /// Addresses this plugin's job of `kind` with `key`, in whichever generation runs it.
    pub fn job<'a>(&'a self, kind: &'a str, key: &'a str) -> Job<'a> {
        Job { context: self, kind, key }
    }
}

/// The address of a job, from [`Context::job`]. A shared job that another host runs takes `request`, `follow` and
/// `cancel`. Other mail fails with `conflict`, since nobody would know if that host stopped before reading it.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    context: &'a Context,
    kind: &'a str,
    key: &'a str,
}

impl Job<'_> {
    /// Starts a [streaming job](crate::Plugin::streaming_job) and [follows](Job::follow) it. Fails with `conflict` if it
    /// is running.
    pub async fn run<T: DeserializeOwned>(self, input: &(impl Serialize + Sync)) -> Result<T> {
        let run = Request::Run(self.envelope(Delivery::StartOnly, false));
        self.relay(Call(self.context.exchange(Kind::Request, &run, &encode(input)?).await)).await
    }

    /// Passes the job's recent and further progress on to this handler's caller, and returns its outcome. The job goes
    /// on if that caller cancels or leaves. Fails with `not_found` if it is not running, or is beyond the caller's
    /// directories.
    pub async fn follow<T: DeserializeOwned>(self) -> Result<T> {
        self.relay(self.context.begin(FollowPluginJob::NAME, &self.address()).await?).await
    }

    /// Cancels the job, and waits until it has ended. Fails as [`Job::follow`] does.
    pub async fn cancel(self) -> Result<()> {
        self.context.call(CancelPluginJob::NAME, &self.address()).await
    }

    async fn relay<T: DeserializeOwned>(self, mut call: Call) -> Result<T> {
        loop {
            match call.next().await? {
                Step::Progress(value) => self.context.send_progress(&value.0).await?,
                Step::Done(result) => return result.parse(),
                Step::Question(..) => {}
            }
        }
    }

    fn address(self) -> JobAddress {
        let plugin = Some(self.context.host.hello.name.clone());
        JobAddress { kind: self.kind.into(), key: self.key.into(), plugin }
    }

    /// Starts the job with this as its first mail. Fails with `conflict` if it is running.
    pub async fn start(self, message: &(impl Serialize + Sync)) -> Result<()> {
        self.post(Delivery::StartOnly, false, message).await
    }

    /// Queues mail for the job. Fails with `not_found` if it is not running.
    pub async fn deliver(self, message: &(impl Serialize + Sync)) -> Result<()> {
        self.post(Delivery::DeliverOnly, false, message).await
    }

    /// Queues mail for the job, or else starts it, in one step.
    pub async fn send(self, message: &(impl Serialize + Sync)) -> Result<()> {
        self.post(Delivery::DeliverOrStart, false, message).await
    }

    /// Like [`Job::send`], and waits for the job to use [`Mail::answer`].
    pub async fn request<T: DeserializeOwned>(self, message: &(impl Serialize + Sync)) -> Result<T> {
        self.post(Delivery::DeliverOrStart, true, message).await
    }

    /// Where the job is running.
    pub async fn owner(self) -> Result<JobOwner> {
        request(&self.context.host, Request::FindJob { kind: self.kind.into(), key: self.key.into() }, b"")
            .await
    }

    async fn post<T: DeserializeOwned>(
        self,
        delivery: Delivery,
        answer: bool,
        message: &(impl Serialize + Sync),
    ) -> Result<T> {
        request(&self.context.host, Request::Post(self.envelope(delivery, answer)), &encode(message)?).await
    }

    fn envelope(self, delivery: Delivery, answer: bool) -> Post {
        let (caller, parent) = (self.context.caller.with_idempotency_key(None), self.context.call_served());
        Post { kind: self.kind.into(), key: self.key.into(), delivery, answer, caller, parent }
    }
}

/// One message to a job.
#[non_exhaustive]
pub struct Mail<M> {
    /// What was sent.
    pub message: M,
    /// Who sent it.
    pub caller: Caller,
    /// Reaches a sender that used [`Job::request`], and otherwise does nothing.
    pub answer: Answer,
}

pub(crate) struct Unread {
    id: u64,
    head: MailHead,
    pub body: Vec<u8>,
}

impl Unread {
    pub fn answer(&self, host: &Arc<HostLink>) -> Answer {
        Answer::new(host, self.head.answer.then_some(self.id))
    }
}

/// What the host has sent to a running job. It keeps its own copy of mail until told that it was read.
pub(crate) struct Inbox {
    pub id: u64,
    pub key: String,
    /// `None` once the job has ended, when its unread mail belongs to a successor.
    unread: Mutex<Option<VecDeque<Unread>>>,
    arrived: Notify,
    /// For its progress.
    pub window: Window,
    pub cancelled: CancellationToken,
    /// It has ignored the cancel for too long.
    pub doomed: CancellationToken,
}

impl Inbox {
    pub fn new(id: u64, key: String) -> Self {
        Self {
            id,
            key,
            unread: Mutex::new(Some(VecDeque::new())),
            arrived: Notify::new(),
            window: Window::default(),
            cancelled: CancellationToken::new(),
            doomed: CancellationToken::new(),
        }
    }

    pub fn push(&self, id: u64, head: MailHead, body: &[u8]) {
        if let Some(unread) = &mut *self.unread.lock() {
            unread.push_back(Unread { id, head, body: body.to_vec() });
        }
        self.arrived.notify_one();
    }

    pub fn close(&self) {
        *self.unread.lock() = None;
    }

    fn take(&self, host: &HostLink) -> Option<Unread> {
        // The lock is held while the host is told, so that this cannot be overtaken by the job's end.
        let mut unread = self.unread.lock();
        let mail = unread.as_mut()?.pop_front()?;
        host.signal(Kind::MailRead, self.id);
        Some(mail)
    }

    /// `None` when there is no mail, and the job should end.
    pub async fn next(&self, host: &HostLink) -> Option<Unread> {
        loop {
            if let Some(mail) = self.take(host) {
                return Some(mail);
            }
            let arrival = self.cancelled.run_until_cancelled(self.arrived.notified());
            host.stopping.run_until_cancelled(arrival).await??;
        }
    }
}

/// A job's mail, oldest first. What is unread when the job returns starts its successor, in the newest
/// generation; a job that reads nothing forfeits the mail that started it.
pub struct Mailbox<M> {
    host: Arc<HostLink>,
    inbox: Arc<Inbox>,
    message: PhantomData<fn() -> M>,
}

impl<M: DeserializeOwned> Mailbox<M> {
    pub(crate) fn new(host: Arc<HostLink>, inbox: Arc<Inbox>) -> Self {
        Self { host, inbox, message: PhantomData }
    }

    /// The job's key.
    pub fn key(&self) -> &str {
        &self.inbox.key
    }

    /// Waits for mail. Returns `None` when there is none and the job has been cancelled, or the host is stopping.
    /// Cancel safe.
    pub async fn recv(&mut self) -> Option<Mail<M>> {
        loop {
            let unread = self.inbox.next(&self.host).await?;
            if let Some(mail) = self.read(unread) {
                return Some(mail);
            }
        }
    }

    /// Takes mail that has already arrived.
    pub fn try_recv(&mut self) -> Option<Mail<M>> {
        std::iter::from_fn(|| self.inbox.take(&self.host)).find_map(|unread| self.read(unread))
    }

    fn read(&self, unread: Unread) -> Option<Mail<M>> {
        let answer = unread.answer(&self.host);
        match hotplate_protocol::decode(&unread.body) {
            Ok(message) => return Some(Mail { message, caller: unread.head.caller, answer }),
            Err(error) => {
                tracing::error!(key = self.inbox.key, "a job could not read its mail: {error}");
                answer.send::<()>(Err(error.into()));
            }
        }
        None
    }
}
