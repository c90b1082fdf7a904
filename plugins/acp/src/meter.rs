//! Hearing from `meter.mjs`, inside an agent, of each model request before it goes out.

use std::path::Path;
use std::time::Duration;

use hotplate_sdk::prelude::*;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::private_dir;

const LONGEST_REPORT: u64 = 64 * 1024;
const REPORT_PATIENCE: Duration = Duration::from_secs(5);
const MOST_UNREAD: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reading {
    pub session: String,
    /// The session's, so far.
    pub cost: Option<f64>,
    tokens: Value,
    /// Why a request is to be tried again.
    pub failure: Option<String>,
    is_asking: bool,
    #[serde(skip)]
    pub request: Option<HeldRequest>,
}

/// Dropping it stops the request.
pub struct HeldRequest(UnixStream);

impl HeldRequest {
    pub fn allow(self) {
        let _ = self.0.try_write(b"\n");
    }
}

impl Reading {
    /// The session's so far, in and out.
    pub fn tokens(&self) -> Option<(u64, u64)> {
        let sum = |paths: &[&str]| {
            paths.iter().filter_map(|path| self.tokens.pointer(path)?.as_u64()).fold(0, u64::saturating_add)
        };
        self.tokens
            .is_object()
            .then(|| (sum(&["/input", "/cache/read", "/cache/write"]), sum(&["/output", "/reasoning"])))
    }
}

pub struct Meter {
    directory: TempDir,
    pub readings: mpsc::Receiver<Reading>,
    _listening: AbortOnDropHandle<()>,
}

impl Meter {
    pub fn open() -> Result<Self> {
        let directory = private_dir::create("hotplate-meter-")?;
        std::fs::write(directory.path().join("index.js"), include_str!("meter.mjs"))?;
        let (listener, (sender, readings)) =
            (UnixListener::bind(directory.path().join("socket"))?, mpsc::channel(MOST_UNREAD));
        let listening = async move {
            while let Ok((socket, _)) = listener.accept().await {
                if let Ok(Some(reading)) = tokio::time::timeout(REPORT_PATIENCE, read(socket)).await {
                    let _ = sender.send(reading).await;
                }
            }
        };
        Ok(Self { directory, readings, _listening: AbortOnDropHandle::new(tokio::spawn(listening)) })
    }

    /// It is the plugin, to the agent.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }
}

async fn read(mut socket: UnixStream) -> Option<Reading> {
    let mut line = Vec::new();
    BufReader::new((&mut socket).take(LONGEST_REPORT)).read_until(b'\n', &mut line).await.ok()?;
    let reading: Reading = serde_json::from_slice(&line).ok()?;
    socket.writable().await.ok()?;
    Some(Reading { request: reading.is_asking.then_some(HeldRequest(socket)), ..reading })
}
