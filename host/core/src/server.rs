//! Starting a host, keeping its clock, and stopping it in order.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hotplate_protocol::Caller;
use rustix::process::{Resource, Rlimit};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::config::{ConfigError, Settings};
use crate::plugins::{Builtin, Loader};
use crate::state::{Host, Identity, State};
use crate::store::{Disk, Presence, Storage};
use crate::transport::UnixSocket;

/// How finely time-outs are kept. One sweep costs less than a timer for every call.
pub(crate) const TICK: Duration = Duration::from_millis(50);
/// How long workers, children and clients each get to go, once work has ended.
const PARTING: Duration = Duration::from_secs(3);

/// What a host is started with.
pub struct Options {
    pub settings: Settings,
    pub builtins: &'static [Builtin],
    /// It belongs to one command line, so other command lines do not start tasks on it.
    pub private: bool,
}

/// Why a host could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot use {what} {}: {problem}", path.display())]
    Path { what: &'static str, path: PathBuf, problem: String },
}

impl StartError {
    pub(crate) fn about<E: ToString>(what: &'static str, path: &Path) -> impl Fn(E) -> Self {
        move |problem| Self::Path { what, path: path.to_owned(), problem: problem.to_string() }
    }
}

impl Identity {
    pub(crate) fn new(settings: Settings, private: bool) -> Result<Arc<Self>, StartError> {
        let named = settings.config.workspace.as_deref();
        let path = named.unwrap_or(Path::new("."));
        let workspace =
            crate::router::resolve_directory(path).map_err(StartError::about("the workspace", path))?;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let accidental = named.is_none()
            && (&*workspace == "/" || home.is_some_and(|home| home == Path::new(&*workspace)));
        Ok(Arc::new(Self {
            id: uuid::Uuid::new_v4().simple().to_string(),
            caller: Caller::new(None, workspace, accidental),
            listeners: vec![format!("unix://{}", settings.config.socket.display())],
            settings,
            private,
            started: Instant::now(),
        }))
    }
}

/// A host whose plugins are loaded and whose socket is bound.
pub struct Server {
    host: Host,
    socket: UnixSocket,
    disk: Disk,
    presence: Presence,
    /// One task for each generation of a plugin.
    links: TaskTracker,
    loader: AbortOnDropHandle<()>,
    clock: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start(options: Options) -> Result<Self, StartError> {
        let identity = Identity::new(options.settings, options.private)?;
        let config = &identity.settings.config;
        allow_descriptors_for(config.limits.connections.get());
        let socket =
            UnixSocket::bind(&config.socket).map_err(StartError::about("the socket", &config.socket))?;
        let presence = Presence::announce(&config.data_dir, &identity.id, &identity.listeners.join(" "))
            .map_err(StartError::about("the data directory", &config.data_dir))?;
        let (storage, mut disk) = Storage::open(&config.data_dir, &identity.id)?;
        let (reloads, reload_requests) = mpsc::unbounded_channel();
        let host = State::host(identity.clone(), storage, reloads);
        disk.report_to(&host);
        let clock = AbortOnDropHandle::new(tokio::spawn(keep_time(host.clone())));
        let links = TaskTracker::new();
        let mut loader = Loader::new(&host, &links, options.builtins, presence.scratch_dir())?;
        loader.load_all().await?;
        let loader = AbortOnDropHandle::new(tokio::spawn(loader.watch(reload_requests)));
        Ok(Self { host, socket, disk, presence, links, loader, clock })
    }

    /// The URL of each listener.
    pub fn listeners(&self) -> Vec<String> {
        self.host.lock().identity.listeners.clone()
    }

    /// Serves until `stop` completes or a client sends `Shutdown`, then stops in order.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { host, mut socket, disk, presence, links, loader, clock } = self;
        let connections = TaskTracker::new();
        let (asked, children, patience) = {
            let state = host.lock();
            (state.stop.clone(), state.children.relays.clone(), state.limits().shutdown)
        };
        tokio::select! {
            () = socket.accept(&host, &connections) => {}
            () = asked.cancelled() => {}
            () = stop => {}
        }
        tracing::info!("stopping");
        asked.cancel();
        socket.stop_listening();
        drop(loader);

        host.lock().ask_plugins_to_stop();
        let work_ends = async {
            while !host.lock().plugins_have_stopped() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        if timeout(patience, work_ends).await.is_err() {
            tracing::warn!(
                "calls or jobs were still running after {patience:?} (limits.shutdown), and are being ended"
            );
        }
        drop(clock);
        host.lock().close_plugins();
        wait_for(&links, "workers").await;
        wait_for(&children, "children").await;
        disk.close(&host).await;

        // Released before clients are, so that whoever sees its connection close can start a new host.
        drop((presence, socket));
        host.lock().close_clients();
        wait_for(&connections, "clients").await;
    }
}

async fn wait_for(tasks: &TaskTracker, what: &str) {
    tasks.close();
    if timeout(PARTING, tasks.wait()).await.is_err() {
        tracing::warn!("gave up waiting for {} {what}", tasks.len());
    }
}

async fn keep_time(host: Host) {
    let busy = host.lock().busy.clone();
    loop {
        tokio::time::sleep(TICK).await;
        let idle = {
            let mut state = host.lock();
            state.expire_calls(Instant::now());
            !state.watch_generations() && state.calls.is_empty()
        };
        if idle {
            busy.notified().await;
        }
    }
}

/// The usual soft limit of 1,024 would end connections long before `limits.connections` does.
fn allow_descriptors_for(connections: usize) {
    const FOR_THE_HOST_ITSELF: u64 = 4096;
    let Rlimit { current: Some(current), maximum } = rustix::process::getrlimit(Resource::Nofile) else {
        return;
    };
    let wanted = (connections as u64).saturating_add(FOR_THE_HOST_ITSELF).min(maximum.unwrap_or(u64::MAX));
    if wanted > current {
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
