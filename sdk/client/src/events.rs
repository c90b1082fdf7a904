//! Events that carry on across a lost connection.

use hotplate_protocol::host::{Subscribe, Subscribed};
use hotplate_protocol::server::{Event, ServerFrame};
use hotplate_protocol::{Command, ErrorCode};

use crate::connection::{self, Backoff};
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::frames::{self, Frames, Writer};

/// What an [`EventStream`] yields.
#[derive(Debug)]
#[non_exhaustive]
pub enum Received {
    /// The next event, with no repeat and nothing missing before it.
    Event(Event),
    /// Events were missed here, because the host restarted or no longer had them.
    Gap,
}

/// A subscription that reconnects, with back-off and for as long as it is polled, and asks for what it missed.
pub struct EventStream {
    endpoint: Endpoint,
    /// Its `since` and `host_id` are how far the stream has come.
    filter: Subscribe,
    /// The writing half is kept, because the host takes its closing for the end.
    connection: Option<(Frames, Writer)>,
    gap_ahead: bool,
}

impl EventStream {
    /// Subscribes. Once this returns, no matching event is missed without a [`Received::Gap`].
    pub async fn open(endpoint: impl Into<Endpoint>, filter: Subscribe) -> Result<Self, Error> {
        let mut stream = Self { endpoint: endpoint.into(), filter, connection: None, gap_ahead: false };
        stream.subscribe().await?;
        Ok(stream)
    }

    async fn subscribe(&mut self) -> Result<(), Error> {
        let (_, mut frames, mut writer) = connection::open(&self.endpoint).await?;
        let request = frames::frame(Subscribe::NAME, &self.filter, Some(1), None)?;
        writer.write(&[request]).await;
        // Events before the reply came through the default filter, and the replay has the wanted ones.
        let subscribed: Subscribed = loop {
            if let ServerFrame::Reply { outcome, .. } = frames.next().await? {
                break serde_json::from_value(outcome.map_err(Error::Call)?)?;
            }
        };
        (self.filter.since, self.filter.host_id) = (Some(subscribed.seq), Some(subscribed.host_id));
        (self.connection, self.gap_ahead) = (Some((frames, writer)), !subscribed.complete);
        Ok(())
    }

    /// Waits for the next event. Cancel safe. Fails only if a host refuses the subscription.
    pub async fn next(&mut self) -> Result<Received, Error> {
        let mut backoff = Backoff::default();
        loop {
            if std::mem::take(&mut self.gap_ahead) {
                return Ok(Received::Gap);
            }
            let failure = match &mut self.connection {
                None => self.subscribe().await.err(),
                Some((frames, _)) => match frames.next().await {
                    Ok(ServerFrame::Event(event)) => {
                        self.filter.since = event.seq.or(self.filter.since);
                        return Ok(Received::Event(event));
                    }
                    outcome => outcome.err(),
                },
            };
            match failure {
                None => {}
                Some(Error::Call(refusal)) if refusal.code != ErrorCode::Overloaded => {
                    return Err(Error::Call(refusal));
                }
                Some(Error::Json(error)) => return Err(Error::Json(error)),
                Some(_) => {
                    self.connection = None;
                    backoff.wait().await;
                }
            }
        }
    }
}
