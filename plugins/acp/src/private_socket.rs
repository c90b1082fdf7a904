//! A socket that only one agent is told of, on which each connection brings one line of JSON and may wait for an answer.

use std::path::Path;
use std::time::Duration;

use hotplate_sdk::prelude::*;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::private_dir;

/// More than one argument of a program can hold, even with every byte escaped.
const LONGEST_MESSAGE: u64 = 2 * 1024 * 1024;
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_UNREAD: usize = 16;

pub struct PrivateSocket<T> {
    directory: TempDir,
    pub messages: mpsc::Receiver<T>,
    _listening: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> PrivateSocket<T> {
    /// `receive` makes a message of a line and its connection.
    pub fn open<Line: DeserializeOwned + Send + 'static>(
        prefix: &str,
        name: &str,
        receive: fn(Line, UnixStream) -> T,
    ) -> Result<Self> {
        let directory = private_dir::create(prefix)?;
        let listener = UnixListener::bind(directory.path().join(name))?;
        let (sender, messages) = mpsc::channel(MOST_UNREAD);
        let listening = async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                if let Ok(Some(line)) = tokio::time::timeout(READ_TIMEOUT, read(&mut socket)).await {
                    let _ = sender.send(receive(line, socket)).await;
                }
            }
        };
        Ok(Self { directory, messages, _listening: AbortOnDropHandle::new(tokio::spawn(listening)) })
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Closes the connections that are waiting.
    pub fn clear(&mut self) {
        while self.messages.try_recv().is_ok() {}
    }
}

async fn read<Line: DeserializeOwned>(socket: &mut UnixStream) -> Option<Line> {
    let mut line = Vec::new();
    BufReader::new((&mut *socket).take(LONGEST_MESSAGE)).read_until(b'\n', &mut line).await.ok()?;
    // So that a short answer can be written without waiting.
    socket.writable().await.ok()?;
    serde_json::from_slice(&line).ok()
}
