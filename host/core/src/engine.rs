//! What every host has, however it is reached: the router, what performs its effects, and the order of stopping.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hotplate_router::{Concern, Identity, Input, PeerKind, Router};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::children::Relays;
use crate::config::Settings;
use crate::effects::Performer;
use crate::error::StartError;
use crate::files::{Presence, Resolver, TokenSync};
use crate::journal::{Journal, audit_trail_in};
use crate::loader::{Launcher, LoaderQueue};
use crate::peers::{Doorway, Links};
use crate::sandbox::fence_of;
use crate::shared_router::SharedRouter;
use crate::store::Store;
use crate::upkeep::{Chore, Upkeep};

/// How long workers, children, the store and clients each get to go, once work has ended.
const PARTING: Duration = Duration::from_secs(3);
const LATE_START_POLL: Duration = Duration::from_millis(10);

pub struct Engine {
    pub router: SharedRouter,
    pub tokens: Arc<TokenSync>,
    pub connections: TaskTracker,
    pub peers: Links,
    /// A private directory that goes when the host does.
    pub scratch_dir: PathBuf,
    /// One task for each generation of a plugin, and one for each child.
    links: TaskTracker,
    relays: TaskTracker,
    performer: AbortOnDropHandle<()>,
    doorway: Option<AbortOnDropHandle<()>>,
    closing: CancellationToken,
    upkeep: Upkeep,
}

impl Engine {
    /// `token` is accepted, with every grant, for as long as this host runs. `chores` own whatever else a successor
    /// must find free.
    pub fn start(
        identity: Arc<Identity>,
        settings: &Settings,
        loader: LoaderQueue,
        token: Option<&str>,
        mut chores: Vec<Chore>,
    ) -> Result<Self, StartError> {
        let data_dir = &settings.config.data_dir;
        let unusable = StartError::about("the data directory", data_dir);
        let socket = identity.listeners.last().map_or("", String::as_str);
        let mut presence = Presence::announce(data_dir, &identity.id, socket).map_err(&unusable)?;
        let doorway = Doorway::open(data_dir, &identity.id).inspect_err(|error| {
            tracing::warn!("other hosts on the data directory cannot reach this one: {error}")
        });
        let (store, store_files) = Store::open(data_dir, &identity)?;
        let (router, effects) = SharedRouter::new(identity);
        router.handle(Input::Settings(Box::new(settings.in_use_since(settings))));
        let (tokens, scratch_dir) =
            (TokenSync::load(&router, data_dir, token), presence.scratch_dir().to_owned());

        let (watched_tokens, closing) = (tokens.clone(), CancellationToken::new());
        let store_closing = closing.clone();
        let data_chore = move |router: &SharedRouter| {
            let lost_store = store_files.check().err().map(|error| error.message);
            // SQLite deletes its own log as it closes. Asked after the check, which may have run meanwhile.
            if store_closing.is_cancelled() {
                return;
            }
            let unrecorded = lost_store.is_none().then(|| presence.restore().err()).flatten();
            let unrecorded = unrecorded.map(|error| {
                format!(
                    "this host's record in the data directory has gone, and cannot be made again: {error}"
                )
            });
            router.handle(Input::Problem(Concern::Store, lost_store));
            router.handle(Input::Problem(Concern::Presence, unrecorded));
            watched_tokens.refresh_blocking();
        };
        // Released first, so that a successor that has got the socket does not find this host's jobs taken.
        chores.insert(0, Box::new(data_chore));
        let upkeep = Upkeep::start(router.clone(), chores).map_err(&unusable)?;

        let (links, relays) = (TaskTracker::new(), TaskTracker::new());
        let connections = TaskTracker::new();
        let peers =
            Links { router: router.clone(), tasks: TaskTracker::new(), connections: connections.clone() };
        let accepting = doorway.ok().map(|doorway| {
            let peers = peers.clone();
            doorway.accept(move |stream| peers.add(stream, PeerKind::Unknown))
        });
        let doorway = accepting.map(tokio::spawn).map(AbortOnDropHandle::new);
        let performer = Performer {
            peers: peers.clone(),
            launcher: Launcher::new(&router, &links),
            children: Relays::new(&router, &relays, fence_of(settings)),
            resolver: Resolver::new(&router),
            audit_trail: Journal::at(audit_trail_in(data_dir)),
            tokens: tokens.clone(),
            router: router.clone(),
            store,
            loader,
        };
        let performer = AbortOnDropHandle::new(tokio::spawn(performer.run(effects, closing.clone())));
        Ok(Self {
            router,
            tokens,
            connections,
            peers,
            scratch_dir,
            links,
            relays,
            performer,
            doorway,
            closing,
            upkeep,
        })
    }

    /// Calls and jobs get `time_limit` to end.
    pub async fn stop(self, time_limit: Duration) {
        let Self { router, connections, peers, links, relays, performer, doorway, closing, upkeep, .. } =
            self;
        // A task's last event may have started its subscriber, whose `on_start` has its own time limit.
        let late_starts = async {
            while !time_limit.is_zero() && router.read(Router::has_late_start) {
                sleep(LATE_START_POLL).await;
            }
        };
        let _ = timeout(router.limits().plugin_start, late_starts).await;
        router.handle(Input::Stop);
        if timeout(time_limit, router.work_finished()).await.is_err() && !time_limit.is_zero() {
            tracing::warn!(
                "calls or jobs were still running after {time_limit:?} (limits.shutdown), and are being ended"
            );
        }
        router.handle(Input::ClosePlugins);
        wait_for(&links, "workers").await;
        wait_for(&relays, "children").await;
        closing.cancel();
        if timeout(PARTING, performer).await.is_err() {
            tracing::warn!("gave up waiting for the store");
        }

        // Released before clients are, so that whoever sees its connection close can start a new host.
        drop((upkeep, doorway));
        router.handle(Input::CloseClients);
        tokio::join!(wait_for(&connections, "clients"), wait_for(&peers.tasks, "other hosts"));
    }
}

async fn wait_for(tasks: &TaskTracker, what: &str) {
    tasks.close();
    if timeout(PARTING, tasks.wait()).await.is_err() {
        tracing::warn!("gave up waiting for {} {what}", tasks.len());
    }
}
