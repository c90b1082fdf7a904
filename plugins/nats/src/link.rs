//! This generation's connection to NATS, which is made when it is first needed.

use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::stream::Stream;
use async_nats::{Client, Event, jetstream};
use hotplate_sdk::prelude::*;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::layout::Layout;
use crate::settings::Settings;

/// Between tries of anything that failed for want of NATS.
const PAUSE: Duration = Duration::from_millis(500);
/// What a message's headers may take of the server's payload limit.
const ROOM_FOR_HEADERS: usize = 1024;

#[derive(Default)]
pub struct Connector {
    /// Once made, it reconnects by itself.
    client: OnceCell<Client>,
    /// Forgotten on any failure, since a server may come back with nothing stored.
    layout: Mutex<Option<Arc<Layout>>>,
}

pub struct Link {
    pub client: Client,
    pub jetstream: jetstream::Context,
    pub layout: Arc<Layout>,
    fleet: String,
}

impl Link {
    /// Fails at once while NATS is down.
    pub async fn open(context: &Context) -> Result<Self> {
        let (settings, connector): (&Settings, &Connector) = (context.state()?, context.state()?);
        let url = settings.url()?;
        let unusable = |problem: &dyn std::fmt::Display| {
            Error::new(ErrorCode::Unavailable, format_args!("cannot use NATS at {url}: {problem}"))
        };
        let client = connector
            .client
            .get_or_try_init(|| connect(settings))
            .await
            .map_err(|error| unusable(&error))?
            .clone();
        if client.connection_state() != State::Connected {
            return Err(unusable(&"the connection is lost, and is being tried again"));
        }
        let (jetstream, known) = (jetstream::new(client.clone()), connector.layout.lock().clone());
        let layout = match known {
            Some(layout) => layout,
            // A server with no JetStream of its own may reach its account's, as a leaf node or a member of a cluster.
            None => Arc::new(Layout::provide(&jetstream, &settings.fleet).await.map_err(|error| {
                match client.server_info().jetstream {
                    true => unusable(&error),
                    false => unusable(&format_args!(
                        "it has no JetStream, and reaches none ({error}); start it with -js"
                    )),
                }
            })?),
        };
        *connector.layout.lock() = Some(layout.clone());
        Ok(Self { client, jetstream, layout, fleet: settings.fleet.clone() })
    }

    /// Does `work` once. Its failure is taken for NATS's, unless it has a code other than `failed`.
    pub async fn once<T, F: Future<Output = Result<T>>>(
        context: &Context,
        work: impl FnOnce(Self) -> F,
    ) -> Result<T> {
        let connector: &Connector = context.state()?;
        work(Self::open(context).await?).await.map_err(|error| match error.code() {
            ErrorCode::Failed => {
                *connector.layout.lock() = None;
                Error::new(ErrorCode::Unavailable, format_args!("NATS failed: {error}"))
            }
            _ => error,
        })
    }

    /// Does `work` again and again, until it succeeds.
    pub async fn persist<T, F: Future<Output = Result<T>>>(
        context: &Context,
        mut work: impl FnMut(Self) -> F,
    ) -> T {
        let mut logged = String::new();
        loop {
            match Self::once(context, &mut work).await.map_err(|error| error.to_string()) {
                Ok(value) => return value,
                Err(trouble) if trouble == logged => {}
                Err(trouble) => {
                    warn!("{trouble}");
                    logged = trouble;
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub fn subject(&self, below_fleet: &str) -> String {
        format!("{}.{below_fleet}", self.fleet)
    }

    /// The longest body that the server takes, for `stream` if it is to be kept in one.
    pub fn room(&self, stream: Option<&Stream>) -> usize {
        let own_limit =
            stream.and_then(|stream| usize::try_from(stream.cached_info().config.max_message_size).ok());
        let limit = own_limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX).min(self.client.max_payload());
        limit.saturating_sub(ROOM_FOR_HEADERS)
    }

    /// `what` is the subject of the error's sentence.
    pub fn check_room(&self, what: &str, bytes: usize, stream: Option<&Stream>) -> Result<()> {
        let room = self.room(stream);
        let problem = || {
            format!(
                "{what} takes {bytes} bytes, and NATS has room for {room} (max_payload, or the stream's max_msg_size)"
            )
        };
        if bytes <= room { Ok(()) } else { Err(Error::new(ErrorCode::TooLarge, problem())) }
    }
}

async fn connect(settings: &Settings) -> Result<Client> {
    let options = settings.connect_options()?.name("hotplate").ping_interval(Duration::from_secs(5));
    let options = options.reconnect_delay_callback(|tries| PAUSE * tries.saturating_sub(1).min(2) as u32);
    let options = options.event_callback(async |event| match event {
        Event::ServerError(error) => warn!("the NATS server says: {error}"),
        Event::SlowConsumer(_) => {
            warn!("calls over NATS came faster than they could be refused, and some were dropped")
        }
        _ => {}
    });
    // Its text has its cause already.
    options.connect(settings.servers()?).await.map_err(Error::failed)
}
