//! What every host has, however it is reached: the state, its store and its clock, and the order of stopping.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::config::ConfigError;
use crate::plugins::LoadRequest;
use crate::state::{Host, Identity, State};
use crate::store::{Disk, Presence, Storage};

/// How finely time-outs are kept. One sweep costs less than a timer for every call.
pub(crate) const TICK: Duration = Duration::from_millis(50);
/// How long workers, children and clients each get to go, once work has ended.
const PARTING: Duration = Duration::from_secs(3);

/// Why a host could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot use {what} {}: {problem}", path.display())]
    Path { what: &'static str, path: PathBuf, problem: String },
    #[error("listeners.{name}: {problem}")]
    Listener { name: String, problem: String },
}

impl StartError {
    pub(crate) fn about<E: ToString>(what: &'static str, path: &Path) -> impl Fn(E) -> Self {
        move |problem| Self::Path { what, path: path.to_owned(), problem: problem.to_string() }
    }
}

pub(crate) struct Engine {
    pub host: Host,
    /// One task for each generation of a plugin.
    pub links: TaskTracker,
    pub connections: TaskTracker,
    disk: Disk,
    presence: Presence,
    clock: AbortOnDropHandle<()>,
}

impl Engine {
    /// Also returns the requests that whatever loads its plugins must answer.
    pub fn start(
        identity: Arc<Identity>,
    ) -> Result<(Self, mpsc::UnboundedReceiver<LoadRequest>), StartError> {
        let data_dir = &identity.settings.config.data_dir;
        let socket = identity.listeners.last().map_or("", String::as_str);
        let presence = Presence::announce(data_dir, &identity.id, socket)
            .map_err(StartError::about("the data directory", data_dir))?;
        let (storage, mut disk) = Storage::open(data_dir, &identity.id)?;
        let (loads, requests) = mpsc::unbounded_channel();
        let host = State::host(identity, storage, loads);
        disk.report_to(&host);
        let clock = AbortOnDropHandle::new(tokio::spawn(keep_time(host.clone())));
        let (links, connections) = (TaskTracker::new(), TaskTracker::new());
        Ok((Self { host, links, connections, disk, presence, clock }, requests))
    }

    pub fn scratch_dir(&self) -> &Path {
        self.presence.scratch_dir()
    }

    /// Calls and jobs get `patience` to end. `claims` are whatever else a successor must find free.
    pub async fn stop(self, patience: Duration, claims: impl Sized) {
        let Self { host, links, connections, disk, presence, clock } = self;
        let children = {
            let mut state = host.lock();
            state.stop.cancel();
            state.ask_plugins_to_stop();
            state.children.relays.clone()
        };
        let work_ends = async {
            while !host.lock().plugins_have_stopped() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        if timeout(patience, work_ends).await.is_err() && !patience.is_zero() {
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
        drop((presence, claims));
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
