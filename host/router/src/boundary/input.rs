//! What the shell tells the router.

use std::time::Duration;

use hotplate_protocol::Error;
use hotplate_protocol::host::Isolation;
use hotplate_protocol::link::{Exit, Log, Manifest};
use hotplate_protocol::request::Request;

use super::build::{Handshake, Offer};
use super::client::Fault;
use super::directory::Resolution;
use super::keys::Done;
use super::permit::TokenList;
use super::restart::RestartNews;
use super::settings::HostSettings;
use crate::base::{CallId, ClientId, ExchangeId, GenerationId, PeerId, PluginRequest, StoreId};

/// One that names a client, call, generation or child that has gone is ignored.
pub enum Input<'a> {
    /// One frame, without its form feed.
    Frame(ClientId, &'a [u8]),
    /// A call from a client that speaks no frames.
    Request(ClientId, &'a Request<'a>),
    /// How many bytes have been read from the client and not yet given as a frame.
    Buffered(ClientId, usize),
    /// The client has been paused for so long that its further calls are to be refused instead.
    PausedTooLong(ClientId),
    /// Something that the client should know, and that ends nothing.
    Hint(ClientId, &'a Error),
    /// Nothing more will be read. The connection closes once its calls are answered.
    InputEnded(ClientId, Option<Fault>),
    /// Nothing more can be written. What the client has already sent still runs.
    OutputEnded(ClientId),
    /// The connection has gone. With `abandons_calls` its calls are cancelled; otherwise they run on.
    Disconnected {
        client: ClientId,
        abandons_calls: bool,
    },
    /// A connection was turned away, for this reason, before it became a client.
    Refused(&'static str),

    Offer(Box<Offer>),
    Launched(GenerationId, Isolation, Result<Box<Handshake>, Error>),
    /// The generation's manifest again, with its schemas, or `None` if they cannot be had.
    Described(GenerationId, Option<Box<Manifest>>),
    /// The plugins that were there at the host's start have all loaded. None is sent anything before this, so that
    /// its `on_start` can call any other.
    Booted,
    /// Whole messages.
    Messages(GenerationId, &'a [u8]),
    /// The text completes "the plugin …".
    LinkEnded(GenerationId, &'a str),
    /// A line that this plugin printed, or logged during its handshake.
    Logged(&'a str, Log),
    /// The library of this `TryPlugin` call holds that plugin.
    TrialStaged(CallId, &'a str),

    /// The outcome of an `Effect::Load`, `Effect::EditTokens` or `Effect::ReadJournal`.
    Finished(CallId, Result<&'a [u8], &'a Error>),
    /// The tokens that are valid now, or `None` if they are as they were.
    Tokens(Option<TokenList>),
    Stored(StoreId, Result<Stored, Error>),
    Resolved(CallId, Resolution),
    Child(PluginRequest, ChildNews<'a>),

    /// A host with this id is on the data directory, and one of the two wants the other's events.
    Neighbour(&'a str),
    /// Whole messages. Then give each of `Router::take_adopted` its connection.
    PeerMessages(PeerId, &'a [u8]),
    PeerEnded(PeerId),
    Restart(RestartNews<'a>),

    /// The configuration has been read.
    Settings(Box<HostSettings>),
    /// Something is wrong around the host, or with `None` no longer is.
    Problem(Concern, Option<String>),
    /// How many lines of the log have been dropped since the start.
    LogLinesDropped(u64),
    TimePassed,
    /// The time since 1970, for cron. It may jump.
    WallClock(Duration),
    /// A test's host starts with its clock this far ahead, for schedules and for plugins that ask the time.
    SkipAhead(Duration),
    /// Refuse new calls to plugins, and ask those to finish their work.
    Stop,
    /// End whatever has not finished.
    ClosePlugins,
    /// Close each connection once what is queued for it has been written.
    CloseClients,
}

/// The result of a `StoreWork`.
pub enum Stored {
    Keys(Done),
    /// `None` if no other host has the key, which after a claim makes it this host's.
    Owner(Option<Neighbour>),
    Released,
}

/// A live host of another line, on the same data directory.
pub struct Neighbour {
    pub host_id: String,
    pub address: String,
}

pub enum ChildNews<'a> {
    Started,
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    Sandbox(&'a hotplate_protocol::link::SandboxNews),
    /// A write, a resize or an answer is over, and whether it worked.
    InputDone(ExchangeId, bool),
    /// It and all its descendants have gone, or it never started.
    Ended(Result<Exit, Error>),
}

/// What a problem is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    Configuration,
    /// While this lasts nothing can be stored.
    Store,
    Socket,
    Presence,
}
