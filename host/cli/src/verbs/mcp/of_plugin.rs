//! The tools that a plugin offers to an agent that it has started. This process then knows of no host.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Context;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hotplate_mcp::{Commands, Progress};
use hotplate_protocol::host::CommandInfo;
use hotplate_protocol::tool_link::{FORMAT, Hello, Report, Request, line};
use hotplate_protocol::{Error, ErrorCode};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot, watch};

use crate::session::token_from_environment;

type Asker = (Progress, oneshot::Sender<Result<Value, Error>>);

type Waiting = Arc<parking_lot::Mutex<HashMap<u64, Asker>>>;

pub struct OfPlugin {
    outbound: mpsc::UnboundedSender<Vec<u8>>,
    waiting: Waiting,
    last_id: AtomicU64,
    changed: watch::Receiver<()>,
}

/// Cancels a request that is dropped unanswered.
struct Asked<'a>(&'a OfPlugin, u64);

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        if self.0.waiting.lock().remove(&self.1).is_some() {
            let _ = self.0.outbound.send(line(&Request::Cancel(self.1)));
        }
    }
}

async fn carry(
    socket: UnixStream,
    mut queued: mpsc::UnboundedReceiver<Vec<u8>>,
    waiting: Waiting,
    changed: watch::Sender<()>,
) {
    let (reader, mut writer) = socket.into_split();
    let writing = async {
        while let Some(line) = queued.recv().await
            && writer.write_all(&line).await.is_ok()
        {}
    };
    let reading = async {
        let mut lines = BufReader::new(reader).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            match serde_json::from_str(&line) {
                Ok(Report::Progress(id, report)) => {
                    let progress = waiting.lock().get(&id).and_then(|(progress, _)| progress.clone());
                    if let Some(progress) = progress {
                        let _ = progress.send(report).await;
                    }
                }
                Ok(Report::Outcome(id, outcome)) => {
                    _ = waiting.lock().remove(&id).map(|(_, asker)| asker.send(outcome))
                }
                Ok(Report::Changed) => changed.send_replace(()),
                Err(_) => {}
            }
        }
    };
    tokio::select! {
        () = writing => {}
        () = reading => {}
    }
    queued.close();
    waiting.lock().clear();
}

impl OfPlugin {
    pub async fn connect(socket: &Path) -> anyhow::Result<Self> {
        let socket =
            UnixStream::connect(socket).await.context("the work that these tools were for has ended")?;
        let ((outbound, queued), (sender, changed)) = (mpsc::unbounded_channel(), watch::channel(()));
        outbound.send(line(&Hello { format: FORMAT, key: token_from_environment().unwrap_or_default() }))?;
        let waiting = Waiting::default();
        tokio::spawn(carry(socket, queued, waiting.clone(), sender));
        Ok(Self { outbound, waiting, last_id: AtomicU64::new(0), changed })
    }

    async fn ask(&self, progress: Progress, request: impl FnOnce(u64) -> Request) -> Result<Value, Error> {
        let (asked, (asker, outcome)) =
            (Asked(self, self.last_id.fetch_add(1, Ordering::Relaxed)), oneshot::channel());
        self.waiting.lock().insert(asked.1, (progress, asker));
        let ended = || Error::new(ErrorCode::Unauthenticated, "these tools are no longer offered");
        self.outbound.send(line(&request(asked.1))).map_err(|_| ended())?;
        outcome.await.map_err(|_| ended())?
    }
}

#[hotplate_mcp::async_trait]
impl Commands for OfPlugin {
    async fn offered(&self) -> Result<Vec<CommandInfo>, Error> {
        serde_json::from_value(self.ask(None, Request::List).await?)
            .map_err(|error| Error::new(ErrorCode::Failed, error))
    }

    async fn call(&self, name: &str, data: Value, progress: Progress) -> Result<Value, Error> {
        self.ask(progress, |id| Request::Call(id, name.to_owned(), data)).await
    }

    async fn changes(&self) -> BoxStream<'static, ()> {
        let next =
            async |mut changed: watch::Receiver<()>| changed.changed().await.ok().map(|()| ((), changed));
        stream::unfold(self.changed.clone(), next).boxed()
    }
}
