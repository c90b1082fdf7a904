//! Reading one connection's frames from a byte stream.

use std::time::Duration;

use hotplate_protocol::frame::{self, FrameSplitter};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{ClientId, Fault, Input};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout, timeout_at};

use crate::shared_router::{SharedRouter, Signals};

/// How long a connection at its limit of calls is paused before further ones are refused.
const OVERLOAD_TIMEOUT: Duration = Duration::from_secs(1);
/// How long an unfinished first frame waits before it is checked for a forgotten form feed.
pub const FORM_FEED_TIMEOUT: Duration = Duration::from_secs(1);
/// After a read this large, others get a turn before the next one.
const FAIR_SHARE: usize = 16 * 1024;
/// After so many frames their calls are sent on, so that a worker begins on them while the host reads the rest.
const RUN: usize = 32;

pub fn stalled(limit: Duration) -> Fault {
    let problem = format!(
        "a frame was left unfinished for {} (limits.stalled_frame)",
        humantime::format_duration(limit)
    );
    ("stalled_frame", Error::new(ErrorCode::Timeout, problem))
}

pub fn form_feed_hint() -> Error {
    let hint = "the message is complete JSON, but has not been run: end each frame with a form feed (0x0C)";
    Error::new(ErrorCode::BadFrame, hint)
}

/// Whether a connection's first bytes, past any padding, can begin a frame; `None` if that cannot be told yet.
/// A web page can make a browser send anything to a port, but only after a request line.
pub fn opening_of(bytes: &[u8]) -> Option<Result<(), Fault>> {
    let problem = "this port takes JSON frames, each ended by a form feed; it does not speak HTTP or TLS";
    match bytes {
        [b'{', ..] => Some(Ok(())),
        _ if "\u{feff}".as_bytes().starts_with(bytes) => None,
        _ => Some(Err(("not_a_frame", Error::new(ErrorCode::BadFrame, problem)))),
    }
}

/// For a connection that has its limit of calls in flight.
pub async fn wait_for_room(router: &SharedRouter, id: ClientId, signals: &Signals) {
    if timeout(OVERLOAD_TIMEOUT, signals.room.notified()).await.is_err() {
        router.handle(Input::PausedTooLong(id));
    }
}

/// Why a reader has stopped running the frames that it has.
enum Stop {
    NoMore,
    /// The connection has too many calls in flight.
    NoRoom,
    EndOfRun,
}

pub struct Reader<'a> {
    router: &'a SharedRouter,
    id: ClientId,
    signals: &'a Signals,
    splitter: FrameSplitter,
    stall_limit: Duration,
    /// Until the client has sent a form feed, or has been told to.
    form_feed_in_doubt: bool,
    /// Until its first byte has been seen to be a frame's.
    must_open_with_frame: bool,
    /// As it was when frames were last run.
    latest_event: u64,
}

impl<'a> Reader<'a> {
    pub fn new(
        router: &'a SharedRouter,
        id: ClientId,
        signals: &'a Signals,
        must_open_with_frame: bool,
    ) -> Self {
        let (splitter, stall_limit) =
            (FrameSplitter::new(router.limits().frame), router.limits().stalled_frame);
        Self {
            router,
            id,
            signals,
            splitter,
            stall_limit,
            form_feed_in_doubt: true,
            must_open_with_frame,
            latest_event: 0,
        }
    }

    /// Goes on from what another host has read.
    pub fn after(mut self, unread: &[u8]) -> Self {
        self.splitter.writable().extend_from_slice(unread);
        self
    }

    /// What has been read and not run.
    pub fn unread(&self) -> &[u8] {
        self.splitter.unread()
    }

    /// Reads until the client has finished sending, or has earned the returned reason and error.
    pub async fn read_frames(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> Option<Fault> {
        let mut next_doubt = None;
        if !self.splitter.unread().is_empty()
            && let Err(error) = self.run_whole_frames().await
        {
            return Some(("frame_too_large", error));
        }
        loop {
            self.splitter.skip_padding();
            let midway = !self.splitter.unread().is_empty();
            let read = if midway {
                self.read_midway(stream, &mut next_doubt).await
            } else {
                Some(self.read(stream).await)
            };
            let Some(length) = read else {
                return Some(stalled(self.stall_limit));
            };
            if length == 0 {
                let problem =
                    "the connection ended in the middle of a frame; end each with a form feed (0x0C)";
                return midway.then(|| ("unfinished_frame", Error::new(ErrorCode::BadFrame, problem)));
            }
            if self.must_open_with_frame {
                self.splitter.skip_padding();
                match opening_of(self.splitter.unread()) {
                    Some(Ok(())) => self.must_open_with_frame = false,
                    Some(Err(fault)) => return Some(fault),
                    None => continue,
                }
            }
            if let Err(error) = self.run_whole_frames().await {
                return Some(("frame_too_large", error));
            }
            self.router.busy_poll().renew();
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
            let doubt = *next_doubt.get_or_insert_with(|| Instant::now() + FORM_FEED_TIMEOUT);
            if doubt >= stalled {
                break;
            }
            if let Ok(length) = timeout_at(doubt, self.read(stream)).await {
                return Some(length);
            }
            *next_doubt = None;
            if frame::starts_with_whole_object(self.splitter.unread()) {
                self.form_feed_in_doubt = false;
                self.router.handle(Input::Hint(self.id, &form_feed_hint()));
            }
        }
        timeout_at(stalled, self.read(stream)).await.ok()
    }

    async fn run_whole_frames(&mut self) -> Result<(), Error> {
        loop {
            match self.run_some_frames()? {
                Stop::NoMore => return Ok(()),
                Stop::NoRoom => wait_for_room(self.router, self.id, self.signals).await,
                Stop::EndOfRun => tokio::task::yield_now().await,
            }
        }
    }

    fn run_some_frames(&mut self) -> Result<Stop, Error> {
        self.router.batch(|router, now| {
            let latest = router.latest_event();
            // Subscribers cost a write for each run, which is more than the overlap saves.
            let longest =
                if std::mem::replace(&mut self.latest_event, latest) == latest { RUN } else { usize::MAX };
            let mut count = 0;
            let stop = loop {
                match self.splitter.unread() {
                    [] => break Stop::NoMore,
                    _ if router.must_pause(self.id) => break Stop::NoRoom,
                    _ if count == longest => break Stop::EndOfRun,
                    _ => count += 1,
                }
                let Some(frame) = self.splitter.next_frame()? else { break Stop::NoMore };
                self.form_feed_in_doubt = false;
                router.handle(now, Input::Frame(self.id, frame));
            };
            router.handle(now, Input::Buffered(self.id, self.splitter.unread().len()));
            Ok(stop)
        })
    }
}
