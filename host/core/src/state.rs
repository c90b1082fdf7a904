//! The one value that holds everything the host routes by.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Instant;

use hotplate_protocol::Caller;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use crate::StartError;
use crate::access::Tokens;
use crate::bus::Ring;
use crate::children::Children;
use crate::clients::Clients;
use crate::config::{Limits, Settings};
use crate::jobs::Jobs;
use crate::plugins::{LoadRequest, Plugins};
use crate::router::{Calls, Hooks, Tallies};
use crate::store::Storage;

/// What is fixed for the life of a host.
pub struct Identity {
    /// New at each start.
    pub id: String,
    pub settings: Settings,
    /// Who a call is made as before a connection or a directory is known.
    pub caller: Caller,
    /// URLs, with the Unix socket's last.
    pub listeners: Vec<String>,
    pub private: bool,
    pub started: Instant,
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

    pub fn limits(&self) -> &Limits {
        &self.settings.config.limits
    }
}

/// Each method runs to its end under the lock and never waits, so a swap of generations or a
/// "deliver, or else start" is one step. Each subsystem adds its own methods in its own module.
pub struct State {
    pub identity: Arc<Identity>,
    pub clients: Clients,
    pub calls: Calls,
    pub tallies: Tallies,
    pub hooks: Hooks,
    pub tokens: Tokens,
    pub ring: Ring,
    pub plugins: Plugins,
    pub jobs: Jobs,
    pub storage: Storage,
    pub loads: mpsc::UnboundedSender<LoadRequest>,
    pub children: Children,
    /// Why the configuration's files are not what the host is running with.
    pub config_problem: Option<String>,
    /// Cancelled when the host has been asked to stop.
    pub stop: CancellationToken,
    /// Wakes the clock, which sleeps while nothing is in flight.
    pub busy: Arc<Notify>,
    pub host: Weak<Mutex<State>>,
    /// When the batch of frames or messages that is being handled began.
    batch: Option<Instant>,
    last_id: u64,
}

/// The state, as the tasks around it hold it.
pub type Host = Arc<Mutex<State>>;

impl State {
    pub fn host(
        identity: Arc<Identity>,
        storage: Storage,
        loads: mpsc::UnboundedSender<LoadRequest>,
    ) -> Host {
        Arc::new_cyclic(|host| {
            Mutex::new(Self {
                ring: Ring::new(identity.limits().event_ring),
                hooks: Hooks::new(&identity.settings.config.hooks),
                tokens: Tokens::new(&identity.settings.config.data_dir),
                identity,
                tallies: Tallies::default(),
                clients: Clients::default(),
                calls: Calls::default(),
                plugins: Plugins::default(),
                jobs: Jobs::default(),
                storage,
                loads,
                children: Children::default(),
                config_problem: None,
                stop: CancellationToken::new(),
                busy: Arc::default(),
                host: host.clone(),
                batch: None,
                last_id: 0,
            })
        })
    }

    /// A number for a client, call, generation or job that is never used again.
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Handles many frames or messages for one reading of the clock, and one delivery of each run of like events.
    pub fn in_batch<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.batch = Some(Instant::now());
        let outcome = work(self);
        self.batch = None;
        self.deliver_run();
        outcome
    }

    pub fn is_in_batch(&self) -> bool {
        self.batch.is_some()
    }

    pub fn now(&self) -> Instant {
        self.batch.unwrap_or_else(Instant::now)
    }

    pub fn limits(&self) -> &Limits {
        self.identity.limits()
    }
}

/// The JSON of one of the host's own types.
pub fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_else(|_| b"null".to_vec())
}
