//! Calling another command, and answering its questions.

use std::sync::Arc;

use hotplate_protocol::ErrorCode;
use hotplate_protocol::link::Kind;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::exchange::Exchange;
use crate::host_link::{HostLink, encode};

/// A JSON value that has not been parsed yet.
#[derive(Clone, Debug)]
pub struct Json(pub(crate) Vec<u8>);

impl Json {
    /// Reads the value as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // Not `invalid_data`: that would blame the data of whoever called this plugin.
        hotplate_protocol::decode(&self.0)
            .map_err(|error| Error::failed(format_args!("unexpected answer: {error}")))
    }
}

/// A call in progress, from [`Context::begin`](crate::Context::begin). Dropping it cancels the call.
pub struct Call(pub(crate) Exchange);

/// What a [`Call`] does next.
#[non_exhaustive]
pub enum Step {
    /// The callee reported progress.
    Progress(Json),
    /// The callee asked a question and waits for the answer.
    Question(Json, Answer),
    /// The call succeeded.
    Done(Json),
}

impl Call {
    /// Waits for the next step, or for the call's failure. Cancel safe. A callee that is not being
    /// read from waits.
    pub async fn next(&mut self) -> Result<Step> {
        loop {
            let incoming = self.0.next().await?;
            return Ok(match incoming.kind {
                Kind::Progress => Step::Progress(Json(incoming.body)),
                Kind::Request => {
                    Step::Question(Json(incoming.body), Answer::new(&self.0.host, Some(incoming.id)))
                }
                Kind::Reply => Step::Done(Json(incoming.body)),
                _ => continue,
            });
        }
    }

    /// Waits for the result, skipping progress and refusing questions.
    pub async fn finish<T: DeserializeOwned>(mut self) -> Result<T> {
        loop {
            if let Step::Done(result) = self.next().await? {
                return result.parse();
            }
        }
    }
}

/// The way back to someone who waits. Dropping it unused answers with an error.
pub struct Answer {
    host: Arc<HostLink>,
    id: Option<u64>,
}

impl Answer {
    pub(crate) fn new(host: &Arc<HostLink>, id: Option<u64>) -> Self {
        Self { host: host.clone(), id }
    }

    /// Sends the answer.
    pub fn send<T: Serialize>(self, outcome: Result<T>) {
        self.send_encoded(outcome.and_then(|value| encode(&value)));
    }

    pub(crate) fn send_encoded(mut self, outcome: Result<Vec<u8>>) {
        if let Some(id) = self.id.take() {
            self.host.reply(id, outcome);
        }
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            let problem = format!("the plugin `{}` gave no answer", self.host.hello.name);
            self.host.reply(id, Err(Error::new(ErrorCode::Unavailable, problem)));
        }
    }
}
