//! Something this plugin asked of the host, and what comes back for it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hotplate_protocol::ErrorCode;
use hotplate_protocol::link::{self, Consumed, Kind, Lane, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::host_link::HostLink;
use crate::incoming::Incoming;

/// Dropping an exchange before its outcome cancels it.
pub(crate) struct Exchange {
    pub host: Arc<HostLink>,
    pub id: u64,
    incoming: mpsc::UnboundedReceiver<Incoming>,
    consumed: Consumed,
    finished: bool,
    /// The cancel of the job that it is for.
    interrupt: Option<CancellationToken>,
}

impl Exchange {
    /// Once `interrupt` is cancelled it fails, and if that is so already the host is never asked.
    pub async fn start(
        interrupt: Option<CancellationToken>,
        host: &Arc<HostLink>,
        kind: Kind,
        head: &(impl Serialize + Sync),
        body: &[u8],
    ) -> Self {
        host.sends.opened().await;
        let id = host.exchanges.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, incoming) = mpsc::unbounded_channel();
        host.exchanges.open.lock().insert(id, sender);
        if !interrupt.as_ref().is_some_and(CancellationToken::is_cancelled) {
            host.send_charged(kind, id, head, body);
        }
        Self { host: host.clone(), id, incoming, consumed: Consumed::default(), finished: false, interrupt }
    }

    /// Asks the host to end it, unless it has ended.
    pub fn cancel(&self) {
        if !self.finished {
            self.host.signal(Kind::Cancel, self.id);
        }
    }

    /// The next message, or the failure. Cancel safe.
    pub async fn next(&mut self) -> Result<Incoming> {
        if self.finished {
            return Err(Error::failed("this call has already ended"));
        }
        let incoming = match &self.interrupt {
            Some(interrupt) => {
                interrupt.run_until_cancelled(self.incoming.recv()).await.ok_or_else(Error::job_cancelled)?
            }
            None => self.incoming.recv().await,
        };
        let Some(incoming) = incoming else {
            return Err(Error::new(ErrorCode::Unavailable, "the host has closed this plugin's link"));
        };
        let message = incoming.message();
        let lane = match message.kind {
            Kind::Reply | Kind::Failure => {
                self.finished = true;
                message.outcome()?;
                return Ok(incoming);
            }
            Kind::Progress | Kind::ErrorOutput => Lane::Progress,
            Kind::Event => Lane::Events,
            _ => return Ok(incoming),
        };
        if let Some(credit) = self.consumed.add(lane, message.size()) {
            self.host.send(|out| link::write(out, Kind::Credit, self.id, &credit, b""));
        }
        Ok(incoming)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.host.exchanges.open.lock().remove(&self.id);
        self.cancel();
        self.incoming.close();
        while let Ok(incoming) = self.incoming.try_recv() {
            if incoming.kind == Kind::Request {
                self.host.reply(incoming.id, Err(Error::new(ErrorCode::Cancelled, "the caller has gone")));
            }
        }
    }
}

/// Makes a request that has one answer.
pub(crate) async fn request<T: DeserializeOwned>(
    host: &Arc<HostLink>,
    request: Request,
    body: &[u8],
) -> Result<T> {
    let mut exchange = Exchange::start(None, host, Kind::Request, &request, body).await;
    loop {
        let incoming = exchange.next().await?;
        if incoming.kind == Kind::Reply {
            return Ok(serde_json::from_slice(&incoming.body)?);
        }
    }
}
