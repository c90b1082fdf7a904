//! The way from an agent to its tools: a private socket, to which the `hotplate mcp` that it starts connects.
//!
//! The socket and its key end with the turn that started the agent. A connection lasts as long as the agent, which is
//! kept warm, and is served only during turns, each time as that turn's caller.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hotplate_protocol::access::TOKEN_VARIABLE;
use hotplate_protocol::host::{PLUGIN_LOADED, PLUGIN_UNLOADED};
use hotplate_protocol::tool_link::{FLAG, FORMAT, Hello, Report, Request, line};
use hotplate_sdk::prelude::*;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::mcp_servers::{OURS, Server};
use crate::private_dir;
use crate::stand_in::own_executable;
use crate::toolbox::Toolbox;

const MOST_CONNECTIONS: usize = 8;
/// Requests of one connection. Past it, no more are read.
const MOST_REQUESTS: usize = 128;
/// Past it progress is left out, and outcomes wait.
const MOST_UNWRITTEN: usize = 64;
const LONGEST_HELLO: u64 = 1024;
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// More than `hotplate mcp` takes from its agent.
const LONGEST_REQUEST: u64 = 17 * 1024 * 1024;
/// Many agents wait for a tool as long as it reports progress.
const BETWEEN_SIGNS_OF_LIFE: Duration = Duration::from_secs(15);

/// Every change of it tells the agent that its tools may have changed.
type CurrentTurn = watch::Receiver<Option<Arc<Toolbox>>>;

pub struct ToolLink {
    /// What the agent is to start.
    pub server: Server,
    pub directory: PathBuf,
    turn: watch::Sender<Option<Arc<Toolbox>>>,
    /// Each connection that has shown the key holds a clone.
    connected: Arc<()>,
    stop_listening: CancellationToken,
    _serving: AbortOnDropHandle<()>,
    announcing: Option<AbortOnDropHandle<()>>,
}

impl ToolLink {
    pub fn open() -> Result<Self> {
        let directory = private_dir::create("hotplate-tools-")?;
        let path = directory.path().to_owned();
        let (socket, key) = (directory.path().join("socket"), uuid::Uuid::new_v4().simple().to_string());
        let listener = UnixListener::bind(&socket)?;
        let server = Server {
            name: OURS.to_owned(),
            transport: "stdio",
            address: vec![
                own_executable(&path)?.display().to_string(),
                "mcp".into(),
                format!("--{FLAG}={}", socket.display()),
            ],
            pairs: [(TOKEN_VARIABLE.to_owned(), key.clone())].into(),
            secrets: vec![key.clone()],
        };
        let ((turn, current), stop_listening, connected) =
            (watch::channel(None), CancellationToken::new(), Arc::new(()));
        let (stopped, counter) = (stop_listening.clone(), Arc::downgrade(&connected));
        let serving = async move {
            let mut connections = JoinSet::new();
            while let Some(Ok((socket, _))) = stopped.run_until_cancelled(listener.accept()).await {
                while connections.try_join_next().is_some() {}
                let (key, current, stopped, counter) =
                    (key.clone(), current.clone(), stopped.clone(), counter.clone());
                let serving = async move {
                    let mut socket = BufReader::new(socket);
                    if stopped.run_until_cancelled(has_key(&mut socket, &key)).await == Some(true) {
                        let _counted = counter.upgrade();
                        serve(socket, current).await;
                    }
                };
                if connections.len() < MOST_CONNECTIONS {
                    connections.spawn(serving);
                }
            }
            drop((listener, directory));
            while connections.join_next().await.is_some() {}
        };
        let _serving = AbortOnDropHandle::new(tokio::spawn(serving));
        Ok(Self { server, directory: path, turn, connected, stop_listening, _serving, announcing: None })
    }

    pub fn is_connected(&self) -> bool {
        Arc::strong_count(&self.connected) > 1
    }

    pub async fn begin_turn(&mut self, context: &Context, toolbox: Arc<Toolbox>) -> Result<()> {
        let (mut changes, turn) =
            (context.subscribe(&[PLUGIN_LOADED, PLUGIN_UNLOADED]).await?, self.turn.clone());
        self.turn.send_replace(Some(toolbox));
        self.announcing = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            while changes.next().await.err().is_none_or(|error| error.code() == ErrorCode::Overloaded) {
                turn.send_modify(|_| {});
            }
        })));
        Ok(())
    }

    pub fn toolbox(&self) -> Option<Arc<Toolbox>> {
        self.turn.borrow().clone()
    }

    pub fn end_turn(&mut self) {
        self.stop_listening.cancel();
        self.announcing = None;
        self.turn.send_if_modified(|toolbox| {
            toolbox.take().inspect(|toolbox| toolbox.turn_ended.cancel());
            false
        });
    }
}

impl Drop for ToolLink {
    fn drop(&mut self) {
        self.end_turn();
    }
}

/// `None` at the end, and for a line that is too long.
async fn next_line(reader: &mut BufReader<impl AsyncRead + Unpin>, longest: u64) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(longest).read_until(b'\n', &mut line).await.ok()?;
    line.ends_with(b"\n").then_some(line)
}

async fn has_key(socket: &mut BufReader<UnixStream>, key: &str) -> bool {
    let line = tokio::time::timeout(HELLO_TIMEOUT, next_line(socket, LONGEST_HELLO)).await.ok().flatten();
    let hello = line.and_then(|line| serde_json::from_slice::<Hello>(&line).ok());
    hello.is_some_and(|hello| hello.format == FORMAT && hello.key.as_bytes().ct_eq(key.as_bytes()).into())
}

async fn serve(socket: BufReader<UnixStream>, current: CurrentTurn) {
    let ((reader, mut writer), (reports, mut unwritten)) =
        (tokio::io::split(socket), mpsc::channel(MOST_UNWRITTEN));
    let mut changed = current.clone();
    changed.mark_unchanged();
    let writing = async {
        loop {
            let report = tokio::select! {
                Some(report) = unwritten.recv() => report,
                Ok(()) = changed.changed() => Report::Changed,
                else => return,
            };
            if writer.write_all(&line(&report)).await.is_err() {
                return;
            }
        }
    };
    tokio::select! {
        () = writing => {}
        () = take_requests(BufReader::new(reader), &current, reports) => {}
    }
}

async fn take_requests(
    mut reader: BufReader<impl AsyncRead + Unpin>,
    current: &CurrentTurn,
    reports: mpsc::Sender<Report>,
) {
    // Dropping an entry says that the agent no longer waits.
    let (mut waits, mut running) = (HashMap::new(), JoinSet::new());
    while let Some(line) = next_line(&mut reader, LONGEST_REQUEST).await {
        while let Some(ended) =
            if running.len() < MOST_REQUESTS { running.try_join_next() } else { running.join_next().await }
        {
            ended.into_iter().for_each(|id| _ = waits.remove(&id));
        }
        let (id, call) = match serde_json::from_slice(&line) {
            Ok(Request::List(id)) => (id, None),
            Ok(Request::Call(id, name, data)) => (id, Some((name, data))),
            Ok(Request::Cancel(id)) => {
                waits.remove(&id);
                continue;
            }
            Err(_) => continue,
        };
        let toolbox = current.borrow().clone();
        let abandoned = toolbox.as_ref().map(|toolbox| toolbox.new_wait()).unwrap_or_default();
        waits.insert(id, abandoned.clone().drop_guard());
        // Not aborted with the connection: a question goes on without it.
        let answering = tokio::spawn(answer(id, call, toolbox, abandoned, reports.clone()));
        running.spawn(answering.map(move |_| id));
    }
}

async fn answer(
    id: u64,
    call: Option<(String, Value)>,
    toolbox: Option<Arc<Toolbox>>,
    abandoned: CancellationToken,
    reports: mpsc::Sender<Report>,
) {
    let report = |progress: Value| drop(reports.try_send(Report::Progress(id, progress)));
    let working = async {
        let toolbox = toolbox?;
        let work = async {
            match call {
                Some((name, data)) => toolbox.call(&name, data, &abandoned, report).await,
                None => Ok(json!(toolbox.offered().await?)),
            }
        };
        toolbox.turn_ended.run_until_cancelled(work).await
    };
    let mut working = std::pin::pin!(working);
    let outcome = loop {
        match tokio::time::timeout(BETWEEN_SIGNS_OF_LIFE, &mut working).await {
            Ok(outcome) => break outcome,
            Err(_) => report("still waiting".into()),
        }
    };
    let outcome =
        outcome.unwrap_or_else(|| Err(Error::new(ErrorCode::Unauthenticated, "the task's turn has ended")));
    let _ = reports
        .send(Report::Outcome(
            id,
            outcome.map_err(|error| hotplate_protocol::Error::new(error.code(), error)),
        ))
        .await;
}
