//! One connection's reads and writes, over any byte stream.

use std::time::Duration;

use hotplate_protocol::frame::{self, FrameSplitter};
use hotplate_protocol::{Error, ErrorCode, server};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout, timeout_at};

use crate::clients::{Output, Signals};
use crate::state::Host;

/// How long a connection at its limit of calls is paused before further ones are refused.
const OVERLOAD_PATIENCE: Duration = Duration::from_secs(1);
/// How long an unfinished first frame waits before it is checked for a forgotten form feed.
const FORM_FEED_PATIENCE: Duration = Duration::from_secs(1);
/// Closing with input unread can destroy the last thing written, so input is discarded this long first.
const LINGER: Duration = Duration::from_secs(1);
/// How soon a client is found to have gone while it waits for a long call.
const BETWEEN_PROBES: Duration = Duration::from_millis(250);
/// After a read this large, others get a turn before the next one.
const FAIR_SHARE: usize = 16 * 1024;

pub async fn serve(
    host: &Host,
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
    pid: Option<u32>,
) {
    let admitted = host.lock().connect(pid);
    let (id, signals) = match admitted {
        Ok(admitted) => admitted,
        Err(refusal) => return refuse(host, reader, writer, "too_many_connections", &refusal).await,
    };
    let reading = async {
        let ending = Reader::new(host, id, &signals).read_frames(&mut reader).await;
        host.lock().end_input(id, ending);
        discard(&mut reader).await;
        std::future::pending().await
    };
    let farewell_unread = tokio::select! {
        () = reading => false,
        farewell = write_frames(host, id, &signals, &mut writer) => farewell,
        () = signals.evicted.cancelled() => false,
    };
    host.lock().disconnect(id);
    if farewell_unread {
        linger(reader, writer).await;
    }
}

pub async fn refuse(
    host: &Host,
    reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
    reason: &'static str,
    refusal: &Error,
) {
    tracing::warn!(target: crate::IPC_TARGET, reason, "refused a connection: {refusal}");
    host.lock().clients.count_disconnect(reason);
    let mut frame = Vec::new();
    server::write_reply(&mut frame, None, Err(refusal));
    if writer.write_all(&frame).await.is_ok() {
        linger(reader, writer).await;
    }
}

async fn linger(mut reader: impl AsyncRead + Unpin, mut writer: impl AsyncWrite + Unpin) {
    let _ = writer.shutdown().await;
    let _ = timeout(LINGER, discard(&mut reader)).await;
}

async fn discard(reader: &mut (impl AsyncRead + Unpin)) {
    let _ = tokio::io::copy(reader, &mut tokio::io::sink()).await;
}

/// Returns whether the host ended the connection over something the client sent.
async fn write_frames(
    host: &Host,
    id: u64,
    signals: &Signals,
    writer: &mut (impl AsyncWrite + Unpin),
) -> bool {
    loop {
        let output = host.lock().take_output(id);
        match output {
            Output::Bytes(bytes) => {
                // What the client sent before it closed must still be read and run.
                if writer.write_all(&bytes).await.is_err() {
                    host.lock().end_output(id);
                }
            }
            Output::Wait { half_closed: false } => signals.output.notified().await,
            Output::Wait { half_closed: true } => {
                // Only a write tells a closed peer from a half-closed one, and an empty one will do.
                if timeout(BETWEEN_PROBES, signals.output.notified()).await.is_err()
                    && writer.write(&[]).await.is_err()
                {
                    host.lock().end_output(id);
                }
            }
            Output::Close { farewell } => return farewell,
        }
    }
}

struct Reader<'a> {
    host: &'a Host,
    id: u64,
    signals: &'a Signals,
    splitter: FrameSplitter,
    stall_limit: Duration,
    /// Until the client has sent a form feed, or has been told to.
    form_feed_in_doubt: bool,
}

impl<'a> Reader<'a> {
    fn new(host: &'a Host, id: u64, signals: &'a Signals) -> Self {
        let state = host.lock();
        let (splitter, stall_limit) =
            (FrameSplitter::new(state.limits().frame), state.limits().stalled_frame);
        Self { host, id, signals, splitter, stall_limit, form_feed_in_doubt: true }
    }

    /// Reads until the client has finished sending, or has earned the returned reason and error.
    async fn read_frames(mut self, stream: &mut (impl AsyncRead + Unpin)) -> Option<(&'static str, Error)> {
        let mut next_doubt = None;
        loop {
            self.splitter.skip_padding();
            let midway = !self.splitter.unread().is_empty();
            let read = if midway {
                self.read_midway(stream, &mut next_doubt).await
            } else {
                Some(self.read(stream).await)
            };
            let Some(length) = read else {
                let waited = humantime::format_duration(self.stall_limit);
                let problem = format!(
                    "a frame was left unfinished for {waited} (limits.stalled_frame); end each with a form feed"
                );
                return Some(("stalled_frame", Error::new(ErrorCode::Timeout, problem)));
            };
            if length == 0 {
                let problem =
                    "the connection ended in the middle of a frame; end each with a form feed (0x0C)";
                return midway.then(|| ("unfinished_frame", Error::new(ErrorCode::BadFrame, problem)));
            }
            if let Err(error) = self.run_whole_frames().await {
                return Some(("frame_too_large", error));
            }
            if length >= FAIR_SHARE {
                tokio::task::yield_now().await;
            }
        }
    }

    async fn read(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> usize {
        stream.read_buf(self.splitter.writable()).await.unwrap_or(0)
    }

    /// A read in the middle of a frame; `None` if it stalls.
    async fn read_midway(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        next_doubt: &mut Option<Instant>,
    ) -> Option<usize> {
        let stalled = Instant::now() + self.stall_limit;
        while self.form_feed_in_doubt {
            let doubt = *next_doubt.get_or_insert_with(|| Instant::now() + FORM_FEED_PATIENCE);
            if doubt >= stalled {
                break;
            }
            if let Ok(length) = timeout_at(doubt, self.read(stream)).await {
                return Some(length);
            }
            *next_doubt = None;
            if frame::starts_with_whole_object(self.splitter.unread()) {
                self.form_feed_in_doubt = false;
                let hint = "the message is complete JSON, but has not been run: end each frame with a form feed (0x0C)";
                self.host.lock().reply(self.id, None, Err(&Error::new(ErrorCode::BadFrame, hint)));
            }
        }
        timeout_at(stalled, self.read(stream)).await.ok()
    }

    async fn run_whole_frames(&mut self) -> Result<(), Error> {
        while self.run_until_paused()? {
            if timeout(OVERLOAD_PATIENCE, self.signals.room.notified()).await.is_err() {
                self.host.lock().start_refusing(self.id);
            }
        }
        Ok(())
    }

    /// Returns true if it stopped because the connection has too many calls in flight.
    fn run_until_paused(&mut self) -> Result<bool, Error> {
        let mut state = self.host.lock();
        let paused = loop {
            if state.must_pause(self.id) {
                break !self.splitter.unread().is_empty();
            }
            let Some(frame) = self.splitter.next_frame()? else { break false };
            self.form_feed_in_doubt = false;
            state.receive_frame(self.id, frame);
        };
        state.hold_input(self.id, self.splitter.unread().len());
        Ok(paused)
    }
}
