//! Who is let in, before either protocol has its say.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use hotplate_mcp::{KeptSession, Sessions};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Fault, too_many_connections};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

use super::gate::Gate;
use super::stream::Stream;
use super::tickets::Tickets;
use super::visitor::{Port, Shared, Visitor};
use super::{bind, http, tcp, tls};
use crate::config::{self, Config, Protocol};
use crate::error::StartError;
use crate::files::TokenSync;
use crate::shared_router::SharedRouter;
use crate::transport::accept::{Room, accept_forever, out_of_descriptors, refuse_at_once};
use crate::transport::connection::{note_refusal, refusal_frame};

/// A peer that has vanished is probed after this much silence.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// Connections past the limit that may be waiting to hear why at one time. Further ones are told what can be said at once.
const MOST_BEING_REFUSED: usize = 64;

/// A socket, with the address that the settings give for it.
struct Bound {
    socket: TcpListener,
    address: SocketAddr,
    port: Arc<Port>,
}

/// What a new host is told of one of the running host's sockets.
#[derive(Serialize, Deserialize)]
pub struct InheritedPort {
    name: String,
    address: SocketAddr,
    settings: Value,
}

#[derive(Default)]
pub struct Network {
    bound: Vec<Bound>,
    /// The running host's listeners that this one lacks, or has with other settings.
    pub withdrawn: Vec<String>,
    pub mcp_sessions: Arc<Sessions>,
}

impl Network {
    /// Uses those of the `inherited` sockets that it still wants.
    pub fn bind(
        config: &Config,
        mut inherited: Vec<(InheritedPort, OwnedFd)>,
        mcp_sessions: Vec<KeptSession>,
    ) -> Result<Self, StartError> {
        let (mut bound, mut withdrawn) = (Vec::new(), Vec::new());
        for (name, settings) in config.listeners.iter().filter(|(_, settings)| !settings.address.is_empty()) {
            let failed = |problem| StartError::Listener { name: name.clone(), problem };
            let Some(protocol) = settings.protocol(name) else { continue };
            let port = Arc::new(Port {
                name: name.as_str().into(),
                settings: settings.clone(),
                protocol,
                tls: tls::acceptor(settings).map_err(failed)?,
            });
            for &address in &settings.address {
                let is_same = |(old, _): &mut (InheritedPort, _)| {
                    old.address == address && (address.port() != 0 || old.name == *name)
                };
                let reused = inherited.extract_if(.., is_same).next();
                let socket = match reused {
                    Some((old, socket)) => {
                        let before = serde_json::from_value::<config::Listener>(old.settings);
                        let admits_alike = |before| {
                            config::Listener { address: settings.address.clone(), ..before } == *settings
                        };
                        withdrawn.extend((!before.is_ok_and(admits_alike)).then_some(old.name));
                        TcpListener::from_std(socket.into()).map_err(|error| error.to_string())
                    }
                    None => bind::listen(address, name, settings),
                };
                bound.push(Bound { socket: socket.map_err(failed)?, address, port: port.clone() });
            }
        }
        withdrawn.extend(inherited.into_iter().map(|(old, _)| old.name));
        Ok(Self { bound, withdrawn, mcp_sessions: Sessions::inheriting(mcp_sessions).into() })
    }

    /// For a new host.
    pub fn share(&self) -> io::Result<Vec<(InheritedPort, OwnedFd)>> {
        let share = |Bound { socket, address, port }: &Bound| {
            let settings = serde_json::to_value(&port.settings)?;
            Ok((
                InheritedPort { name: port.name.to_string(), address: *address, settings },
                socket.as_fd().try_clone_to_owned()?,
            ))
        };
        self.bound.iter().map(share).collect()
    }

    pub fn urls(&self) -> impl Iterator<Item = String> {
        self.bound.iter().filter_map(|Bound { socket, port, .. }| {
            Some(format!("{}://{}", port.scheme(), socket.local_addr().ok()?))
        })
    }

    pub fn asks_for_tokens(&self) -> bool {
        self.bound.iter().any(|bound| bound.port.settings.auth == config::Auth::Token)
    }

    /// Never completes.
    pub async fn accept(&self, router: &SharedRouter, tokens: &Arc<TokenSync>, connections: &TaskTracker) {
        let shared = Arc::new(Shared {
            router: router.clone(),
            tokens: tokens.clone(),
            gate: Gate::default(),
            webhook_gate: Gate::default(),
            tickets: Tickets::default(),
            mcp_sessions: self.mcp_sessions.clone(),
            connections: connections.clone(),
            sockets: Arc::new(Semaphore::new(router.limits().connections.get().min(Semaphore::MAX_PERMITS))),
            being_refused: Arc::new(Semaphore::new(MOST_BEING_REFUSED)),
        });
        let listening = self.bound.iter().map(|Bound { socket: listener, port, .. }| {
            accept_forever(
                || listener.accept(),
                |socket, address, room| admit(&shared, port, socket, address, room),
            )
        });
        futures_util::future::join_all(listening).await;
        std::future::pending().await
    }
}

fn admit(shared: &Arc<Shared>, port: &Arc<Port>, socket: TcpStream, address: SocketAddr, room: Room) {
    // A listener on [::] sees an IPv4 peer in its IPv6 form.
    let address = SocketAddr::new(address.ip().to_canonical(), address.port());
    if port
        .settings
        .allow
        .as_ref()
        .is_some_and(|allowed| !allowed.iter().any(|block| block.0.contains(&address.ip())))
    {
        let problem = format!("{address} is not on the listener's allow-list");
        return note_refusal(&shared.router, &("not_allowed", Error::new(ErrorCode::Forbidden, problem)));
    }
    let greet = |socket, slot, refusal| {
        shared.connections.spawn(greet(shared.clone(), port.clone(), socket, address, slot, refusal));
    };
    let fault = match (room == Room::ToServe).then(|| shared.sockets.clone().try_acquire_owned()) {
        Some(Ok(slot)) => return greet(socket, slot, None),
        Some(Err(_)) => too_many_connections(shared.router.limits()),
        None => out_of_descriptors(),
    };
    if let Some(slot) = shared.being_refused.clone().try_acquire_owned().ok().filter(|_| room != Room::None) {
        return greet(socket, slot, Some(fault));
    }
    note_refusal(&shared.router, &fault);
    match port.protocol {
        // Nothing can be said before a handshake.
        _ if port.tls.is_some() => {}
        Protocol::Tcp => refuse_at_once(socket, &refusal_frame(None, &fault)),
        Protocol::Http => refuse_at_once(socket, &http::refusal_bytes(fault.1)),
    }
}

async fn greet(
    shared: Arc<Shared>,
    port: Arc<Port>,
    socket: TcpStream,
    address: SocketAddr,
    slot: OwnedSemaphorePermit,
    refusal: Option<Fault>,
) {
    let router = &shared.router;
    let _ = socket.set_nodelay(true);
    let _ = rustix::net::sockopt::set_socket_keepalive(&socket, true);
    let _ = rustix::net::sockopt::set_tcp_keepidle(&socket, KEEPALIVE);
    let deadline = Instant::now() + router.limits().unauthenticated_time;
    let stream = match &port.tls {
        None => Stream::new(socket, slot),
        Some(tls) => {
            match router.stopping().run_until_cancelled(timeout_at(deadline, tls.accept(socket))).await {
                Some(Ok(Ok(secured))) => Stream::new(secured, slot),
                None => return,
                Some(failed) => {
                    let cause = failed
                        .ok()
                        .and_then(Result::err)
                        .map_or("it took too long".to_owned(), |error| error.to_string());
                    let problem = format!("the TLS handshake with {address} failed: {cause}");
                    return note_refusal(
                        router,
                        &("tls_failed", Error::new(ErrorCode::Unauthenticated, problem)),
                    );
                }
            }
        }
    };
    let visitor = Visitor { stream, address, deadline, refusal };
    match port.protocol {
        Protocol::Tcp => tcp::serve(&shared, &port, visitor).await,
        Protocol::Http => http::serve(shared, port, visitor).await,
    }
}
