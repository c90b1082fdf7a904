//! Named background work with a mailbox: how long work survives a reload.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use hotplate_protocol::Caller;
use hotplate_protocol::link::{Delivery, JobOwner, Kind, MailHead, Request};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::exchange::request;
use crate::host_link::{HostLink, encode};
use crate::{Answer, Context, Result};

impl Context {
    /// Addresses this plugin's job of `kind` with `key`, in whichever generation runs it.
    pub fn job<'a>(&'a self, kind: &'a str, key: &'a str) -> Job<'a> {
        Job { context: self, kind, key }
    }
}

/// The address of a job, from [`Context::job`]. Sending to a shared job that another host runs fails
/// with `conflict`.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    context: &'a Context,
    kind: &'a str,
    key: &'a str,
}

impl Job<'_> {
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
        let caller = self.context.caller.clone();
        let post = Request::Post { kind: self.kind.into(), key: self.key.into(), delivery, answer, caller };
        request(&self.context.host, post, &encode(message)?).await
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

struct Unread {
    id: u64,
    head: MailHead,
    body: Vec<u8>,
}

/// The mail that the host has pushed to a job. The host keeps its own copy until told that it was read.
pub(crate) struct Inbox {
    pub id: u64,
    pub key: String,
    /// `None` once the job has ended, when its unread mail belongs to a successor.
    unread: Mutex<Option<VecDeque<Unread>>>,
    arrived: Notify,
}

impl Inbox {
    pub fn new(id: u64, key: String) -> Self {
        Self { id, key, unread: Mutex::new(Some(VecDeque::new())), arrived: Notify::new() }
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

    /// Waits for mail. Returns `None` when there is none and the host is stopping. Cancel safe.
    pub async fn recv(&mut self) -> Option<Mail<M>> {
        loop {
            if let Some(mail) = self.try_recv() {
                return Some(mail);
            }
            self.host.stopping.run_until_cancelled(self.inbox.arrived.notified()).await?;
        }
    }

    /// Takes mail that has already arrived.
    pub fn try_recv(&mut self) -> Option<Mail<M>> {
        loop {
            let Unread { id, head, body } = self.inbox.take(&self.host)?;
            let answer = Answer::new(&self.host, head.answer.then_some(id));
            match hotplate_protocol::decode(&body) {
                Ok(message) => return Some(Mail { message, caller: head.caller, answer }),
                Err(error) => {
                    tracing::error!(key = self.inbox.key, "a job could not read its mail: {error}");
                    answer.send::<()>(Err(error.into()));
                }
            }
        }
    }
}
