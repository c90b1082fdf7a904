//! A host with its listeners, and with the plugins of its directories.

use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::Duration;

use hotplate_protocol::host::PluginInfo;
use hotplate_router::{Input, PeerKind, RestartNews, RestartStep, Router};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

use crate::allocator;
use crate::config::{Settings, create_private_dir, runtime_dir};
use crate::engine::Engine;
use crate::error::StartError;
use crate::files::Presence;
use crate::identity::{Purpose, identify};
use crate::loader::{Builtin, Loader};
use crate::peers::meet_neighbours;
use crate::restart::{Bequest, Predecessor, Restarter, Restarting};
use crate::shared_router::SharedRouter;
use crate::transport::{Network, UnixSocket, allow_descriptors_for};
use crate::upkeep::Chore;

/// How often a new host looks whether it is ready to take over.
const JOINING_POLL: Duration = Duration::from_millis(2);

/// What a host is started with.
pub struct Options {
    pub settings: Settings,
    pub builtins: &'static [Builtin],
    pub purpose: Purpose,
    /// A socket that a service manager has bound, to use instead of the configured one.
    pub inherited: Option<UnixListener>,
    /// The running host, if this one is to take its place.
    pub predecessor: Option<Predecessor>,
    /// How this one is replaced in turn, or why it cannot be.
    pub restarting: Result<Restarting, &'static str>,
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
    restarter: Restarter,
}

impl Server {
    pub async fn start(options: Options) -> Result<Self, StartError> {
        let Options {
            settings,
            builtins,
            purpose,
            mut inherited,
            predecessor,
            restarting,
            token,
            log_lines_dropped,
        } = options;
        let config = &settings.config;
        allow_descriptors_for(config.limits.connections.get());
        let (mut ports, mut sessions, mut predecessor_id, mut joining) = (Vec::new(), Vec::new(), None, None);
        if let Some(predecessor) = predecessor {
            let Bequest { host_id, link, socket, lock, ports: theirs, mcp_sessions, plugins, migrates } =
                predecessor.agree(&settings, builtins).await?;
            (inherited, ports, predecessor_id) = (Some(socket.into()), theirs, Some(host_id));
            (sessions, joining) = (mcp_sessions, Some((link, (lock, plugins, migrates))));
        }
        let unusable_socket = StartError::about("the socket", &config.socket);
        let socket = inherited
            .map_or_else(|| UnixSocket::bind(&config.socket), UnixSocket::adopt)
            .map_err(&unusable_socket)?;
        let network = if purpose == Purpose::Private {
            Network::default()
        } else {
            Network::bind(config, ports, sessions)?
        };
        let listeners = network.urls().chain([socket.url()]).collect();
        let identity = identify(config, listeners, purpose, predecessor_id.as_deref())?;

        let mut chores: Vec<Chore> = vec![
            Box::new(move |router| router.handle(Input::LogLinesDropped(log_lines_dropped()))),
            allocator::trim_when_quiet(),
        ];
        chores.extend(
            list_among_users_hosts(&identity.id, &socket.url(), &config.data_dir)
                .into_iter()
                .chain([socket.chore()]),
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
        let mut restarter = Restarter {
            how: restarting,
            steps: engine.router.restart_steps(),
            peers: engine.peers.clone(),
            socket_path: config.socket.clone(),
            bundle: settings.bundle_name(),
        };
        let (link, joining) = joining.unzip();
        if let Some(link) = link {
            engine.peers.add(link, PeerKind::Predecessor);
            wait_until(&engine.router, |router| Ok(router.has_caught_up())).await?;
        }
        let loader = Loader::new(&engine.router, settings.clone(), builtins, &engine.scratch_dir)?
            .start(inbox)
            .await?;
        if let Some((lock, running, has_migrated)) = joining {
            let withdrawn = network.withdrawn.clone();
            if let Err(error) =
                take_over(&engine.router, &mut restarter.steps, &running, withdrawn, has_migrated).await
            {
                drop(loader);
                engine.stop(Duration::ZERO).await;
                return Err(error);
            }
            if let Some(Err(error)) = lock.map(|lock| socket.take_over(lock)) {
                tracing::error!("{}", unusable_socket(error));
            }
        }
        meet_neighbours(&engine.router);
        Ok(Self { engine, socket, network, loader, restarter })
    }

    /// The URL of each listener, with the Unix socket's last.
    pub fn listeners(&self) -> Vec<String> {
        self.engine.router.identity().listeners.clone()
    }

    /// Serves until `stop` completes, a client sends `Shutdown`, or it has been replaced and has finished its work. It then stops in order. `stop` may give calls and jobs
    /// another time to end than `limits.shutdown`.
    pub async fn serve(self, stop: impl Future<Output = Option<Duration>>) {
        let Self { engine, socket, network, loader, mut restarter } = self;
        let Engine { router, tokens, connections, .. } = &engine;
        let watched = router.clone();
        let _busy_poll =
            AbortOnDropHandle::new(tokio::spawn(async move { watched.busy_poll().keep().await }));
        let mut stop = std::pin::pin!(router.stopping().clone().run_until_cancelled_owned(stop));
        let stopped = tokio::select! {
            () = socket.accept(router, connections) => None,
            () = network.accept(router, tokens, connections) => None,
            () = restarter.until_replaced(&socket, &network) => None,
            time_limit = &mut stop => Some(time_limit),
        };
        if router.read(Router::is_replaced) {
            socket.disown();
        }
        drop((socket, network, loader));
        let time_limit = match stopped {
            Some(time_limit) => time_limit,
            None => {
                // A connection that is idle between requests, or has not authenticated, is closed by then.
                connections.close();
                let newcomers = async {
                    let _ = timeout(router.limits().unauthenticated_time, connections.wait()).await;
                    router.handle(Input::Restart(RestartNews::NoNewcomers));
                    std::future::pending().await
                };
                tokio::select! {
                    never = newcomers => never,
                    time_limit = stop => time_limit,
                }
            }
        };
        tracing::info!("stopping");
        let time_limit = time_limit.flatten().unwrap_or(router.limits().shutdown);
        engine.stop(time_limit).await;
    }
}

async fn wait_until(
    router: &SharedRouter,
    holds: impl Fn(&Router) -> Result<bool, String>,
) -> Result<(), StartError> {
    while !router.read(&holds).map_err(StartError::Restart)? {
        if router.stopping().is_cancelled() {
            return Err(StartError::Restart("the running host has gone".to_owned()));
        }
        sleep(JOINING_POLL).await;
    }
    Ok(())
}

/// Waits for a new host's plugins to start, and then for the `running` one to hand over.
async fn take_over(
    router: &SharedRouter,
    steps: &mut UnboundedReceiver<RestartStep>,
    running: &[PluginInfo],
    withdrawn: Vec<String>,
    has_migrated: bool,
) -> Result<(), StartError> {
    router.handle(Input::Restart(RestartNews::Loaded(running)));
    // After a migration, a host that lacks a plugin is better than none.
    wait_until(router, |router| {
        router.has_started_plugins(running).or_else(|cause| has_migrated.then_some(true).ok_or(cause))
    })
    .await?;
    router.handle(Input::Restart(RestartNews::Ready(withdrawn)));
    tokio::select! {
        biased;
        _ = steps.recv() => Ok(()),
        () = router.stopping().cancelled() => Err(StartError::Restart("the running host has gone".to_owned())),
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
