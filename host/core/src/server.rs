//! A host with its listeners, and with the plugins of its directories.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use hotplate_protocol::Caller;
use rustix::process::{Resource, Rlimit};
use tokio_util::task::AbortOnDropHandle;

use crate::config::{ConfigError, Settings};
use crate::engine::Engine;
use crate::plugins::{Builtin, Loader};
use crate::state::Identity;
use crate::transport::UnixSocket;

/// What a host is started with.
pub struct Options {
    pub settings: Settings,
    pub builtins: &'static [Builtin],
    /// It belongs to one command line, so other command lines do not start tasks on it.
    pub private: bool,
    /// A socket that a service manager has bound, to use instead of the configured one.
    pub inherited: Option<UnixListener>,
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
    pub(crate) fn new(
        settings: Settings,
        listeners: Vec<String>,
        private: bool,
    ) -> Result<Arc<Self>, StartError> {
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
            listeners,
            settings,
            private,
            started: Instant::now(),
        }))
    }
}

/// A host whose plugins are loaded and whose socket is bound.
pub struct Server {
    engine: Engine,
    socket: UnixSocket,
    loader: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start(options: Options) -> Result<Self, StartError> {
        let config = &options.settings.config;
        allow_descriptors_for(config.limits.connections.get());
        let socket = options
            .inherited
            .map_or_else(|| UnixSocket::bind(&config.socket), UnixSocket::adopt)
            .map_err(StartError::about("the socket", &config.socket))?;
        let (engine, requests) =
            Engine::start(Identity::new(options.settings, vec![socket.url()], options.private)?)?;
        let mut loader = Loader::new(&engine, options.builtins)?;
        loader.load_all().await?;
        let loader = AbortOnDropHandle::new(tokio::spawn(loader.watch(requests)));
        Ok(Self { engine, socket, loader })
    }

    /// The URL of each listener.
    pub fn listeners(&self) -> Vec<String> {
        self.engine.host.lock().identity.listeners.clone()
    }

    /// Serves until `stop` completes or a client sends `Shutdown`, then stops in order.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { engine, mut socket, loader } = self;
        let asked = engine.host.lock().stop.clone();
        tokio::select! {
            () = socket.accept(&engine.host, &engine.connections) => {}
            () = asked.cancelled() => {}
            () = stop => {}
        }
        tracing::info!("stopping");
        socket.stop_listening();
        drop(loader);
        let patience = engine.host.lock().limits().shutdown;
        engine.stop(patience, socket).await;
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
