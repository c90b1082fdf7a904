//! The bytes between the host and a generation, whether that is in a worker or in this process.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use hotplate_abi::Port;
use hotplate_protocol::Error;
use hotplate_protocol::link::{Exit, MessageSplitter};
use hotplate_router::{GenerationId, Input};
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};

use super::buffers::LARGEST_KEPT_BUFFER;
use super::log::PluginLog;
use super::sink::{self, Sink};
use crate::executable;
use crate::shared_router::{SharedRouter, Signals};

/// Longer than a worker allows its own plugin to part.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

pub enum Reader {
    Socket(OwnedReadHalf, MessageSplitter),
    Sink(Sink),
}

impl Reader {
    /// Zero or more whole messages, or `None` once the other end has closed.
    pub async fn read(&mut self) -> Result<Option<&[u8]>, Error> {
        match self {
            Self::Socket(socket, splitter) => match socket.read_buf(splitter.writable()).await {
                Ok(1..) => splitter.whole_messages().map(Some),
                _ => Ok(None),
            },
            Self::Sink(sink) => Ok(sink.read().await),
        }
    }
}

pub enum Writer {
    Socket(OwnedWriteHalf),
    Port(Port),
}

impl Writer {
    /// A failure is not reported: the reader sees the same end, after the last that was sent.
    pub async fn write(&mut self, messages: &[u8]) {
        match self {
            Self::Socket(socket) => drop(socket.write_all(messages).await),
            Self::Port(port) => sink::send_as_host(port, messages),
        }
    }
}

pub struct Link {
    pub reader: Reader,
    pub writer: Writer,
    worker: Option<tokio::process::Child>,
}

impl Link {
    pub fn in_process(open: impl FnOnce(Port) -> Port) -> Self {
        let (sink, theirs) = Sink::new();
        Self { reader: Reader::Sink(sink), writer: Writer::Port(open(theirs)), worker: None }
    }

    /// The worker does not get the `withheld` variables.
    pub fn to_worker(
        log: &PluginLog,
        library: Option<&Path>,
        withheld: &BTreeSet<String>,
    ) -> io::Result<Self> {
        let (socket, their_socket) = std::os::unix::net::UnixStream::pair()?;
        let (printed, their_output) = io::pipe()?;
        let mut command = tokio::process::Command::from(executable::command(executable::WORKER)?);
        command
            .arg(&*log.plugin)
            .args(library)
            .stdin(OwnedFd::from(their_socket))
            .stdout(their_output.try_clone()?)
            .stderr(their_output);
        withheld.iter().for_each(|name| _ = command.env_remove(name));
        // Its own group, so that Ctrl-C in the host's terminal does not reach it before the host has stopped it.
        let worker = command.process_group(0).kill_on_drop(true).spawn()?;
        tokio::spawn(log.clone().relay_printed(pipe::Receiver::from_owned_fd(printed.into())?));
        socket.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(socket)?.into_split();
        Ok(Self {
            reader: Reader::Socket(reader, MessageSplitter::default()),
            writer: Writer::Socket(writer),
            worker: Some(worker),
        })
    }

    pub fn pid(&self) -> Option<u32> {
        self.worker.as_ref()?.id()
    }

    /// Ends a link whose other end has closed or failed, and says how, to complete "the plugin …".
    pub async fn kill(self) -> String {
        let Some(mut worker) = self.worker else { return "closed its link".to_owned() };
        // Before the wait: until then the worker's id, and so its group's, cannot be given to another.
        if let Some(pid) = worker.id().and_then(|pid| Pid::from_raw(pid.try_into().ok()?)) {
            let _ = rustix::process::kill_process_group(pid, Signal::KILL);
        }
        let status = worker.wait().await.ok();
        let exit =
            status.and_then(|status| status.code().map(Exit::Code).or(status.signal().map(Exit::Signal)));
        exit.map_or_else(|| "ended".to_owned(), |exit| exit.to_string())
    }

    /// Closes a link that is no longer wanted, and waits for its worker to go.
    pub async fn close(self) {
        let Self { reader, writer, worker } = self;
        drop((reader, writer));
        if let Some(mut worker) = worker
            && tokio::time::timeout(EXIT_TIMEOUT, worker.wait()).await.is_err()
        {
            let _ = worker.kill().await;
        }
    }

    /// Carries a generation's messages until the router closes its link, or it dies.
    pub async fn pump(mut self, router: &SharedRouter, id: GenerationId, signals: &Signals) {
        let writing = async {
            let mut batch = Vec::new();
            loop {
                signals.output.notified().await;
                router.take_messages(id, &mut batch);
                self.writer.write(&batch).await;
                batch.clear();
                batch.shrink_to(LARGEST_KEPT_BUFFER);
            }
        };
        let reading = async {
            while let Some(messages) = self.reader.read().await? {
                router.handle(Input::Messages(id, messages));
                router.busy_poll().renew();
                // Or a flood would fill clients' outboxes faster than their writers get a turn.
                if messages.len() > LARGEST_KEPT_BUFFER / 32 {
                    tokio::task::yield_now().await;
                }
            }
            Ok::<(), Error>(())
        };
        let ending = tokio::select! {
            // Closed first: a generation that has been put to sleep must hear nothing more from this worker.
            biased;
            () = signals.closed.cancelled() => None,
            never = writing => never,
            ending = reading => Some(ending),
        };
        let Some(ending) = ending else { return self.close().await };
        let how = self.kill().await;
        if !signals.closed.is_cancelled() {
            router.handle(Input::LinkEnded(
                id,
                &ending.map_or_else(|error| format!("sent a {error}"), |()| how),
            ));
        }
    }
}
