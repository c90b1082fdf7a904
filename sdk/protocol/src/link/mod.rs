//! Messages between the host and one generation of a plugin.
//!
//! A message is `length: u32, kind: u8, id: u64, head length: u32` (little-endian; `length` counts what
//! follows it), then a JSON head, then a body that the host forwards unread. Unknown fields and kinds
//! are ignored, and an unknown [`Request`] is answered `unavailable`.

mod heads;
mod hook;
mod storage;
mod webhook;

pub use heads::*;
pub use hook::*;
use serde::{Deserialize, Serialize};
pub use storage::*;
pub use webhook::*;

use crate::buffer::ReadBuffer;
use crate::error::{Error, ErrorCode};
use crate::json::push_json;
pub use crate::manifest::{JobKind, Manifest, SCHEDULED, Schedule, When};

/// Raised only by a change that an older peer could not ignore.
pub const VERSION: u32 = 2;

/// A host's capability: the plugin may run a handler, up to its first wait, inside the host's send.
pub const INLINE_CALLS: &str = "inlineCalls";

/// At version 1, a plugin without this capability is refused.
pub const REPORTS_START: &str = "reportsStart";

/// The capabilities of a host that version 1 plugins look for. From version 2 they go without saying.
pub const OF_EVERY_HOST: [&str; 2] = ["sandbox", "words"];

/// A host's capability: it does not need this manifest's schemas and descriptions, so they may be left empty.
#[doc(hidden)]
pub const SKIP_SCHEMAS: &str = "skipSchemas";

/// Unacknowledged bytes allowed on one [`Lane`]. A receiver acknowledges every [`CREDIT_BATCH`], and a
/// sender may begin a message of any size while it is under the window, so neither can wait for ever.
pub const WINDOW: usize = 1024 * 1024;
pub const CREDIT_BATCH: usize = WINDOW / 4;

/// Far above any frame limit: this only stops a corrupt length from being believed.
pub const LONGEST_MESSAGE: usize = 1 << 30;

const PREAMBLE: usize = 4 + 1 + 8 + 4;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        /// What a message is. Each side numbers what it starts; an `id` is always the starter's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Kind {
            Unknown = 0,
            $($(#[$doc])* $name = $number,)*
        }

        impl From<u8> for Kind {
            fn from(number: u8) -> Self {
                match number {
                    $($number => Self::$name,)*
                    _ => Self::Unknown,
                }
            }
        }
    };
}

kinds! {
    /// [`HostHello`], answered by [`PluginHello`] or by a `Failure`.
    Hello = 1,
    /// The host has accepted this generation; run its `on_start`.
    Activate = 2,
    /// A newer generation has taken over; finish what is running.
    Retire = 3,
    /// The host is stopping; end jobs now.
    Stop = 4,
    Ping = 5,
    Pong = 6,
    /// [`CallHead`] and the command's data.
    Call = 7,
    /// A [`Request`] and its data.
    Request = 8,
    /// The result of a call, request or mail, as the body.
    Reply = 9,
    /// The [`Error`] of a call, request or mail, as the head.
    Failure = 10,
    /// The progress of a call or a job, or a child's standard output.
    Progress = 11,
    /// A child's standard error.
    ErrorOutput = 12,
    /// Of a call, a request or a job.
    Cancel = 13,
    /// [`Credit`].
    Credit = 14,
    /// [`PublishHead`] and the payload.
    Publish = 15,
    /// An [`EventHead`](crate::server::EventHead) and the payload. The id is the subscription's, or 0
    /// for the manifest's.
    Event = 16,
    /// The subscription fell behind and missed events.
    Gap = 17,
    /// [`JobHead`].
    JobStart = 18,
    /// [`MailHead`] and the message.
    Mail = 19,
    /// The job took its oldest unread mail.
    MailRead = 20,
    /// Its result, if any, is the body. If it failed, a [`JobFailure`] is the head.
    JobEnd = 21,
    /// [`LostJob`]. The plugin echoes it, bare, once it has handled it.
    JobLost = 22,
    /// [`Log`].
    Log = 23,
    /// A child must wait for room in its group.
    ChildWaiting = 24,
    /// A child that was waiting has got its room.
    ChildAdmitted = 25,
    /// A child's program is running.
    ChildStarted = 26,
    /// The generation's `on_start` has ended. If it failed, its [`Error`] is the head.
    Started = 27,
    /// The job has ignored a `Cancel`, and is to be dropped.
    JobDrop = 28,
    /// [`Blocked`]: a handler is keeping the plugin's thread.
    Blocked = 29,
    /// A [`Log`] line before the plugin's hello, which gives it more time. An empty one only says that it is at work.
    Preparing = 30,
    /// The generation cannot go on, and is to be ended. The head is an [`Error`] that completes "the plugin …".
    Crashed = 31,
    /// A test has moved the host's clock. The id is how many milliseconds it is now ahead of the system's.
    Clock = 32,
    /// [`SandboxNews`] of a child, as the body.
    ChildSandbox = 33,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub kind: Kind,
    pub id: u64,
    pub head: &'a [u8],
    pub body: &'a [u8],
}

fn corrupt(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::BadFrame, format_args!("corrupt plugin message: {problem}"))
}

impl<'a> Message<'a> {
    /// Takes the first message off `bytes`, if a whole one is there.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Option<Self>, Error> {
        let Some((length, rest)) = bytes.split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if length > LONGEST_MESSAGE {
            return Err(corrupt(format_args!("a length of {length} bytes")));
        }
        let Some((message, rest)) = rest.split_at_checked(length) else { return Ok(None) };
        *bytes = rest;
        Self::from_fields(message).map(Some).ok_or_else(|| corrupt("it is shorter than its head"))
    }

    fn from_fields(bytes: &'a [u8]) -> Option<Self> {
        let (&kind, bytes) = bytes.split_first()?;
        let (id, bytes) = bytes.split_first_chunk()?;
        let (head_length, bytes) = bytes.split_first_chunk()?;
        let (head, body) = bytes.split_at_checked(u32::from_le_bytes(*head_length) as usize)?;
        Some(Self { kind: kind.into(), id: u64::from_le_bytes(*id), head, body })
    }

    pub fn parse_head<T: Deserialize<'a>>(&self) -> Result<T, Error> {
        serde_json::from_slice(self.head).map_err(|error| corrupt(format_args!("{:?}: {error}", self.kind)))
    }

    /// The outcome that a `Reply` or a `Failure` carries.
    pub fn outcome(&self) -> Result<&'a [u8], Error> {
        if self.kind == Kind::Reply { Ok(self.body) } else { Err(self.parse_head()?) }
    }

    /// What the message costs in credit: its encoded length.
    pub fn size(&self) -> usize {
        PREAMBLE + self.head.len() + self.body.len()
    }
}

/// Appends a message, and returns its [size](Message::size).
pub fn write(out: &mut Vec<u8>, kind: Kind, id: u64, head: &impl Serialize, body: &[u8]) -> usize {
    write_with(out, kind, id, |out| push_json(out, head), body)
}

/// Like [`write`], with a head that is JSON already.
pub fn write_raw(out: &mut Vec<u8>, kind: Kind, id: u64, head: &[u8], body: &[u8]) -> usize {
    write_with(out, kind, id, |out| out.extend_from_slice(head), body)
}

/// Appends a message that has no head, and returns its [size](Message::size).
pub fn write_bare(out: &mut Vec<u8>, kind: Kind, id: u64, body: &[u8]) -> usize {
    write_with(out, kind, id, |_| {}, body)
}

/// Appends a `Reply` or a `Failure`.
pub fn write_outcome(out: &mut Vec<u8>, id: u64, outcome: Result<&[u8], &Error>) -> usize {
    match outcome {
        Ok(result) => write_bare(out, Kind::Reply, id, result),
        Err(error) => write(out, Kind::Failure, id, error, b""),
    }
}

fn write_with(out: &mut Vec<u8>, kind: Kind, id: u64, head: impl FnOnce(&mut Vec<u8>), body: &[u8]) -> usize {
    let start = out.len();
    out.extend_from_slice(&[0, 0, 0, 0, kind as u8]);
    out.extend_from_slice(&id.to_le_bytes());
    out.extend_from_slice(&[0; 4]);
    head(out);
    let head_length = out.len() - start - PREAMBLE;
    out.extend_from_slice(body);
    let size = out.len() - start;
    let field = |length: usize| u32::try_from(length).unwrap_or(u32::MAX).to_le_bytes();
    out[start..start + 4].copy_from_slice(&field(size - 4));
    out[start + PREAMBLE - 4..start + PREAMBLE].copy_from_slice(&field(head_length));
    size
}

/// Cuts a byte stream into runs of whole messages.
#[derive(Debug, Default)]
pub struct MessageSplitter {
    buffer: ReadBuffer,
}

impl MessageSplitter {
    /// The vector to append newly read bytes to.
    pub fn writable(&mut self) -> &mut Vec<u8> {
        self.buffer.writable()
    }

    /// All the whole messages that have arrived. After an error the stream cannot go on.
    pub fn whole_messages(&mut self) -> Result<&[u8], Error> {
        let mut rest = self.buffer.unread();
        while Message::take(&mut rest)?.is_some() {}
        let length = self.buffer.unread().len() - rest.len();
        Ok(self.buffer.consume(length))
    }
}

/// A receiver's count of bytes that it has consumed and not yet acknowledged.
#[derive(Debug, Default)]
pub struct Consumed(usize);

impl Consumed {
    /// Counts `size` more bytes, and returns the credit to send once there is enough for a batch.
    pub fn add(&mut self, lane: Lane, size: usize) -> Option<Credit> {
        self.0 += size;
        (self.0 >= CREDIT_BATCH).then(|| Credit { lane, bytes: std::mem::take(&mut self.0) })
    }
}
