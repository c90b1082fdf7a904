//! A host with its listeners, and with the plugins of its directories.

use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::Duration;

use hotplate_router::Input;
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

use crate::allocator;
use crate::config::{Settings, create_private_dir, runtime_dir};
use crate::engine::Engine;
use crate::error::StartError;
use crate::files::Presence;
use crate::identity::{Purpose, identify};
use crate::loader::{Builtin, Loader};
use crate::transport::{Network, UnixSocket, allow_descriptors_for};
use crate::upkeep::Chore;

/// What a host is started with.
pub struct Options {
    pub settings: Settings,
    pub builtins: &'static [Builtin],
    pub purpose: Purpose,
    /// A socket that a service manager has bound, to use instead of the configured one.
    pub inherited: Option<UnixListener>,
    /// A token with every grant, which is not stored.
    pub token: Option<String>,
    /// How many lines the log has lost so far.
    pub log_lines_dropped: fn() -> u64,
}

/// A host whose plugins are loaded and whose listeners are bound.
pub struct Server {
    engine: Engine,
    socket: UnixSocket,
    network: Network,
    loader: DropGuard,
}

impl Server {
    pub async fn start(options: Options) -> Result<Self, StartError> {
        let Options { settings, builtins, purpose, inherited, token, log_lines_dropped } = options;
        let config = &settings.config;
        allow_descriptors_for(config.limits.connections.get());
        let (socket, claim) = inherited
            .map_or_else(|| UnixSocket::bind(&config.socket), UnixSocket::adopt)
            .map_err(StartError::about("the socket", &config.socket))?;
        let network = if purpose == Purpose::Private { Network::default() } else { Network::bind(config)? };
        let identity = identify(config, network.urls().chain([socket.url()]).collect(), purpose)?;

        let mut chores: Vec<Chore> = vec![
            Box::new(move |router| router.handle(Input::LogLinesDropped(log_lines_dropped()))),
            allocator::trim_when_quiet(),
        ];
        chores.extend(
            list_among_users_hosts(&identity.id, &socket.url(), &config.data_dir).into_iter().chain(claim),
        );
        let (queue, inbox) = tokio::sync::mpsc::unbounded_channel();
        let engine = Engine::start(identity, &settings, queue, token.as_deref(), chores)?;
        if let Purpose::Test(ahead) = purpose {
            engine.router.handle(Input::SkipAhead(ahead));
        } else if network.asks_for_tokens() && !engine.router.read(|router| router.has_tokens()) {
            tracing::warn!(
                "no network client can connect until `hotplate token create NAME` has made a token"
            );
        }
        let loader =
            Loader::new(&engine.router, settings, builtins, &engine.scratch_dir)?.start(inbox).await?;
        Ok(Self { engine, socket, network, loader })
    }

    /// The URL of each listener, with the Unix socket's last.
    pub fn listeners(&self) -> Vec<String> {
        self.engine.router.identity().listeners.clone()
    }

    /// Serves until `stop` completes or a client sends `Shutdown`, then stops in order. `stop` may give calls and jobs
    /// another time to end than `limits.shutdown`.
    pub async fn serve(self, stop: impl Future<Output = Option<Duration>>) {
        let Self { engine, socket, network, loader } = self;
        let Engine { router, tokens, connections, .. } = &engine;
        let watched = router.clone();
        let _busy_poll =
            AbortOnDropHandle::new(tokio::spawn(async move { watched.busy_poll().keep().await }));
        let time_limit = tokio::select! {
            () = socket.accept(router, connections) => None,
            () = network.accept(router, tokens, connections) => None,
            () = router.stopping().cancelled() => None,
            time_limit = stop => time_limit,
        };
        tracing::info!("stopping");
        drop(loader);
        let time_limit = time_limit.unwrap_or(router.limits().shutdown);
        engine.stop(time_limit).await;
    }
}

/// Gives the host an entry that `hotplate status --all` finds, whatever its data directory.
fn list_among_users_hosts(host_id: &str, url: &str, data_dir: &Path) -> Option<Chore> {
    let prepared = create_private_dir(&runtime_dir()).and_then(|()| runtime_dir().canonicalize());
    // Its record there is then its entry too, and a second one would wait for the first one's lock.
    if prepared.as_ref().is_ok_and(|runtime_dir| data_dir.canonicalize().is_ok_and(|own| own == *runtime_dir))
    {
        return None;
    }
    let mut listing = prepared
        .and_then(|runtime_dir| Presence::announce(&runtime_dir, host_id, url))
        .inspect_err(|error| tracing::warn!("`hotplate status --all` will not list this host: {error}"))
        .ok()?;
    Some(Box::new(move |_| drop(listing.restore())))
}
