//! TCP and HTTP listeners: who is let in, before either protocol has its say.

mod bind;
mod gate;
mod http;
mod stream;
mod tcp;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use gate::Gate;
use hotplate_protocol::{Error, ErrorCode};
use stream::Stream;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use super::accept_forever;
use super::connection::note_refusal;
use crate::StartError;
use crate::clients::{Fault, too_many_connections};
use crate::config::{self, Config, Protocol};
use crate::state::Host;

/// How soon a token that another host has revoked loses its connections here.
const BETWEEN_TOKEN_CHECKS: Duration = Duration::from_millis(500);
/// A peer that has vanished is probed after this much silence.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// Connections past the limit that may be hearing why at one time. Further ones are just closed.
const MOST_BEING_REFUSED: usize = 64;

/// One table of the configuration, ready for use.
struct Port {
    settings: config::Listener,
    protocol: Protocol,
    tls: Option<TlsAcceptor>,
}

impl Port {
    fn scheme(&self) -> &'static str {
        match (self.protocol, self.tls.is_some()) {
            (Protocol::Tcp, false) => "tcp",
            (Protocol::Tcp, true) => "tls",
            (Protocol::Http, false) => "http",
            (Protocol::Http, true) => "https",
        }
    }
}

/// What the connections of all listeners have in common.
struct Shared {
    host: Host,
    gate: Gate,
    tickets: http::Tickets,
    connections: TaskTracker,
    /// Open sockets, which include those that are not clients yet.
    sockets: Arc<Semaphore>,
    being_refused: Arc<Semaphore>,
}

/// A connection that is past the allow-list and TLS.
struct Visitor {
    stream: Stream,
    address: SocketAddr,
    /// By when it must have authenticated.
    deadline: Instant,
    /// Why it is only told to go away.
    refusal: Option<Fault>,
}

#[derive(Default)]
pub struct Network(Vec<(TcpListener, Arc<Port>)>);

impl Network {
    pub fn bind(config: &Config) -> Result<Self, StartError> {
        let mut bound = Vec::new();
        for (name, settings) in config.listeners.iter().filter(|(_, settings)| !settings.address.is_empty()) {
            let failed = |problem| StartError::Listener { name: name.clone(), problem };
            let Some(protocol) = settings.protocol(name) else { continue };
            let port = Arc::new(Port {
                settings: settings.clone(),
                protocol,
                tls: tls::acceptor(settings).map_err(failed)?,
            });
            for &address in &settings.address {
                bound.push((bind::listen(address, name, settings).map_err(failed)?, port.clone()));
            }
        }
        Ok(Self(bound))
    }

    pub fn urls(&self) -> impl Iterator<Item = String> {
        self.0
            .iter()
            .filter_map(|(socket, port)| Some(format!("{}://{}", port.scheme(), socket.local_addr().ok()?)))
    }

    pub fn asks_for_tokens(&self) -> bool {
        self.0.iter().any(|(_, port)| port.settings.auth == config::Auth::Token)
    }

    /// Never completes. Dropping it closes the listeners.
    pub async fn accept(self, host: &Host, connections: &TaskTracker) {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        let most = host.lock().limits().connections.get().min(Semaphore::MAX_PERMITS);
        let shared = Arc::new(Shared {
            host: host.clone(),
            gate: Gate::default(),
            tickets: http::Tickets::default(),
            connections: connections.clone(),
            sockets: Arc::new(Semaphore::new(most)),
            being_refused: Arc::new(Semaphore::new(MOST_BEING_REFUSED)),
        });
        let listening = self.0.iter().map(|(socket, port)| {
            let shared = &shared;
            let admit = move |(stream, address)| {
                _ = connections.spawn(admit(shared.clone(), port.clone(), stream, address))
            };
            accept_forever(|| socket.accept(), admit)
        });
        let checking_tokens = async {
            loop {
                tokio::time::sleep(BETWEEN_TOKEN_CHECKS).await;
                host.lock().enforce_tokens();
            }
        };
        tokio::join!(futures_util::future::join_all(listening), checking_tokens);
    }
}

async fn admit(shared: Arc<Shared>, port: Arc<Port>, socket: TcpStream, address: SocketAddr) {
    // A listener on [::] sees an IPv4 peer in its IPv6 form.
    let address = SocketAddr::new(address.ip().to_canonical(), address.port());
    let host = &shared.host;
    let (identity, stop) = {
        let state = host.lock();
        (state.identity.clone(), state.stop.clone())
    };
    if port
        .settings
        .allow
        .as_ref()
        .is_some_and(|allowed| !allowed.iter().any(|block| block.0.contains(&address.ip())))
    {
        return note_refusal(
            host,
            &(
                "not_allowed",
                Error::new(
                    ErrorCode::Forbidden,
                    format_args!("{address} is not on the listener's allow-list"),
                ),
            ),
        );
    }
    let (place, refusal) = match shared.sockets.clone().try_acquire_owned() {
        Ok(place) => (place, None),
        Err(_) => {
            match (shared.being_refused.clone().try_acquire_owned(), too_many_connections(identity.limits()))
            {
                (Ok(place), fault) => (place, Some(fault)),
                (Err(_), fault) => return note_refusal(host, &fault),
            }
        }
    };
    let _ = socket.set_nodelay(true);
    let _ = rustix::net::sockopt::set_socket_keepalive(&socket, true);
    let _ = rustix::net::sockopt::set_tcp_keepidle(&socket, KEEPALIVE);
    let deadline = Instant::now() + identity.limits().unauthenticated_time;
    let stream = match &port.tls {
        None => Stream::new(socket, place),
        Some(tls) => match stop.run_until_cancelled(timeout_at(deadline, tls.accept(socket))).await {
            Some(Ok(Ok(secured))) => Stream::new(secured, place),
            None => return,
            Some(failed) => {
                let cause = failed
                    .ok()
                    .and_then(Result::err)
                    .map_or("it took too long".to_owned(), |error| error.to_string());
                let problem = format!("the TLS handshake with {address} failed: {cause}");
                return note_refusal(host, &("tls_failed", Error::new(ErrorCode::Unauthenticated, problem)));
            }
        },
    };
    let visitor = Visitor { stream, address, deadline, refusal };
    match port.protocol {
        Protocol::Tcp => tcp::serve(&shared, &port, visitor).await,
        Protocol::Http => http::serve(shared, port, visitor).await,
    }
}
