//! A host with its listeners, and with the plugins of its directories.

use std::os::unix::net::UnixListener;

use rustix::process::{Resource, Rlimit};
use tokio_util::task::AbortOnDropHandle;

use crate::StartError;
use crate::config::{Settings, create_private_dir, runtime_dir};
use crate::engine::Engine;
use crate::plugins::{Builtin, Loader};
use crate::state::Identity;
use crate::store::Presence;
use crate::transport::{Network, UnixSocket};

/// What a host is started with.
pub struct Options {
    pub settings: Settings,
    pub builtins: &'static [Builtin],
    /// Those of `builtins` that run only while the configuration has a table for them.
    pub dormant: &'static [&'static str],
    /// It belongs to one command line, so other command lines do not start tasks on it, and it opens no port.
    pub private: bool,
    /// A socket that a service manager has bound, to use instead of the configured one.
    pub inherited: Option<UnixListener>,
    /// A token with every grant, which is not stored.
    pub token: Option<String>,
}

/// A host whose plugins are loaded and whose listeners are bound.
pub struct Server {
    engine: Engine,
    socket: UnixSocket,
    network: Network,
    loader: AbortOnDropHandle<()>,
    /// Its entry among this user's hosts, whatever their data directories.
    listing: Option<Presence>,
}

impl Server {
    pub async fn start(options: Options) -> Result<Self, StartError> {
        let config = &options.settings.config;
        allow_descriptors_for(config.limits.connections.get());
        let socket = options
            .inherited
            .map_or_else(|| UnixSocket::bind(&config.socket), UnixSocket::adopt)
            .map_err(StartError::about("the socket", &config.socket))?;
        let network = if options.private { Network::default() } else { Network::bind(config)? };
        let identity =
            Identity::new(options.settings, network.urls().chain([socket.url()]).collect(), options.private)?;
        let listing = create_private_dir(&runtime_dir())
            .and_then(|()| Presence::announce(&runtime_dir(), &identity.id, &socket.url()));
        let listing = listing
            .inspect_err(|error| tracing::warn!("`hotplate status --all` will not list this host: {error}"))
            .ok();
        let (engine, requests) = Engine::start(identity)?;
        {
            let tokens = &mut engine.host.lock().tokens;
            options.token.iter().for_each(|token| tokens.add_one_off(token));
            tokens.refresh();
            if network.asks_for_tokens() && tokens.is_empty() {
                tracing::warn!(
                    "no network client can connect until `hotplate token create NAME` has made a token"
                );
            }
        }
        let mut loader = Loader::new(&engine, options.builtins)?;
        loader.dormant = options.dormant;
        loader.load_all().await?;
        let loader = AbortOnDropHandle::new(tokio::spawn(loader.watch(requests)));
        Ok(Self { engine, socket, network, loader, listing })
    }

    /// The URL of each listener, with the Unix socket's last.
    pub fn listeners(&self) -> Vec<String> {
        self.engine.host.lock().identity.listeners.clone()
    }

    /// Serves until `stop` completes or a client sends `Shutdown`, then stops in order.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { engine, mut socket, network, loader, listing } = self;
        let asked = engine.host.lock().stop.clone();
        tokio::select! {
            () = socket.accept(&engine.host, &engine.connections) => {}
            () = network.accept(&engine.host, &engine.connections) => {}
            () = asked.cancelled() => {}
            () = stop => {}
        }
        tracing::info!("stopping");
        socket.stop_listening();
        drop(loader);
        let patience = engine.host.lock().limits().shutdown;
        engine.stop(patience, (socket, listing)).await;
    }
}

/// The usual soft limit of 1,024 would end connections long before `limits.connections` does.
fn allow_descriptors_for(connections: usize) {
    const FOR_THE_HOST_ITSELF: u64 = 4096;
    let Rlimit { current: Some(current), maximum } = rustix::process::getrlimit(Resource::Nofile) else {
        return;
    };
    // Twice, because network sockets that are not clients yet have the same limit again.
    let wanted = (connections as u64)
        .saturating_mul(2)
        .saturating_add(FOR_THE_HOST_ITSELF)
        .min(maximum.unwrap_or(u64::MAX));
    if wanted > current {
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
