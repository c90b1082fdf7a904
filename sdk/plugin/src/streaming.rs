//! What a streaming job is declared with, reports through, and leaves behind if it fails.

use std::marker::PhantomData;
use std::sync::Arc;

use hotplate_protocol::ErrorCode;
use hotplate_protocol::link::{self, Kind};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::call::Answer;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::host_link::{HostLink, encode};
use crate::job::Inbox;

/// The name and options of a [streaming job](crate::Plugin::streaming_job). Where none is needed, a plain `&str` serves.
#[derive(Clone, Debug)]
pub struct JobKind(pub(crate) link::JobKind);

impl JobKind {
    /// A kind whose keys each host has for itself.
    pub fn new(name: impl Into<String>) -> Self {
        Self(link::JobKind { name: name.into(), ..link::JobKind::default() })
    }

    /// A key has one owner among all hosts on the data directory.
    #[must_use]
    pub fn shared(self) -> Self {
        Self(link::JobKind { shared: true, ..self.0 })
    }

    /// A caller from the network must have this [grant](crate::grant) in order to see, follow or cancel such a job. By
    /// default that is the grant of the command that started it, or `admin` if no client's command did.
    #[must_use]
    pub fn grant(self, grant: impl Into<String>) -> Self {
        Self(link::JobKind { grant: Some(grant.into()), ..self.0 })
    }
}

impl From<&str> for JobKind {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// A streaming job's way to its followers.
pub struct Reporter<Progress> {
    host: Arc<HostLink>,
    inbox: Arc<Inbox>,
    progress: PhantomData<fn(&Progress)>,
}

impl<Progress: Serialize> Reporter<Progress> {
    /// Also returns the job's input, and the way back to its sender.
    pub(crate) async fn open<Input: DeserializeOwned>(
        context: &Context,
        inbox: Arc<Inbox>,
    ) -> Result<(Self, Result<Input>, Answer)> {
        let host = context.host.clone();
        let mail = inbox.next(&host).await.ok_or_else(Error::job_cancelled)?;
        let input = hotplate_protocol::decode(&mail.body)
            .map_err(|error| Error::failed(format_args!("the job cannot read its input: {error}")));
        let answer = mail.answer(&host);
        Ok((Self { host, inbox, progress: PhantomData }, input, answer))
    }

    /// The job's key.
    pub fn key(&self) -> &str {
        &self.inbox.key
    }

    /// Sends progress to those who follow the job, now or soon after. Fails once the job has been cancelled.
    pub async fn report(&self, progress: Progress) -> Result<()> {
        let (body, Inbox { id, window, cancelled, .. }) = (encode(&progress)?, &*self.inbox);
        if body.len() > self.host.hello.frame_limit {
            let problem = format!("a report of {} bytes does not fit in a frame (limits.frame)", body.len());
            return Err(Error::new(ErrorCode::TooLarge, problem));
        }
        cancelled.run_until_cancelled(window.opened()).await.ok_or_else(Error::job_cancelled)?;
        self.host.send(|out| window.spend(link::write_bare(out, Kind::Progress, *id, &body)));
        Ok(())
    }
}

/// What [`Plugin::on_job_failed`](crate::Plugin::on_job_failed) is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FailedJob {
    /// Its kind.
    pub kind: String,
    /// Its key.
    pub key: String,
    /// What its followers get. The code is `cancelled` after a cancel, and `plugin_crashed` for a job that was lost.
    pub error: Error,
}
