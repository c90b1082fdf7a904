//! A host with no socket, watcher or worker, whose plugins are functions of the program around it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::host::Isolation;
use hotplate_protocol::{Error, ErrorCode};
use parking_lot::Mutex;
use tokio::io::DuplexStream;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::LoadRequest;
use super::launch::Recipe;
use super::sources::{Opener, Source};
use super::supervisor::{Reload, Supervisor};
use crate::StartError;
use crate::clients::Arrival;
use crate::config::Settings;
use crate::engine::Engine;
use crate::state::{Host, Identity};

const CONNECTION_BUFFER: usize = 64 * 1024;

type Loaded = Arc<Mutex<BTreeMap<String, (Supervisor, Vec<Recipe>)>>>;

/// The real router, bus and store, for `hotplate-testing`.
pub struct Embedded {
    engine: Engine,
    loaded: Loaded,
    loader: AbortOnDropHandle<()>,
}

impl Embedded {
    pub fn start(settings: Settings) -> Result<Self, StartError> {
        let (engine, requests) = Engine::start(Identity::new(settings, Vec::new(), true)?)?;
        let loaded = Loaded::default();
        let loader = tokio::spawn(answer_requests(engine.host.clone(), loaded.clone(), requests));
        Ok(Self { engine, loaded, loader: AbortOnDropHandle::new(loader) })
    }

    /// Starts a new generation of `plugin`, with its table from `settings`. If that fails, nothing has changed.
    pub async fn load(&self, plugin: &str, open: Opener, settings: Arc<Settings>) -> Result<(), Error> {
        let recipes = vec![Recipe { plugin: plugin.to_owned(), source: Source::Embedded(open), settings }];
        let report = {
            let Engine { host, links, .. } = &self.engine;
            let start = || (Supervisor::start(host, links, plugin, Isolation::InProcess), Vec::new());
            let mut loaded = self.loaded.lock();
            loaded.entry(plugin.to_owned()).or_insert_with(start).0.order(recipes.clone(), Reload::Forced)
        };
        report.await.unwrap_or_default().refusal.map_or(Ok(()), Err)?;
        if let Some((_, serving)) = self.loaded.lock().get_mut(plugin) {
            *serving = recipes;
        }
        Ok(())
    }

    /// Treats the current generation as if its worker had died. Returns whether there was one.
    pub fn crash(&self, plugin: &str) -> bool {
        let mut state = self.engine.host.lock();
        let current = state.plugins.slots.get(plugin).and_then(|slot| slot.current);
        current.map(|id| state.generation_died(id, "was crashed by its test")).is_some()
    }

    /// A connection that speaks the socket's frames.
    pub fn connect(&self) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(CONNECTION_BUFFER);
        let (host, (reader, writer)) = (self.engine.host.clone(), tokio::io::split(ours));
        self.engine.connections.spawn(async move {
            crate::transport::serve(&host, reader, writer, Arrival::of_owner(None)).await
        });
        theirs
    }

    pub async fn stop(self, patience: Duration) {
        drop((self.loader, std::mem::take(&mut *self.loaded.lock())));
        self.engine.stop(patience, ()).await;
    }
}

async fn answer_requests(host: Host, loaded: Loaded, mut requests: mpsc::UnboundedReceiver<LoadRequest>) {
    while let Some(request) = requests.recv().await {
        let (call, refusal) = match request {
            LoadRequest::Reload { name, call } => match loaded.lock().get(&name) {
                Some((supervisor, recipes)) => {
                    drop(supervisor.order(recipes.clone(), Reload::Answering(call)));
                    continue;
                }
                None => {
                    (call, Error::new(ErrorCode::NotFound, format_args!("there is no plugin `{name:.200}`")))
                }
            },
            LoadRequest::Try { call, .. }
            | LoadRequest::Add { call, .. }
            | LoadRequest::Remove { call, .. } => {
                (call, Error::new(ErrorCode::Unavailable, "an embedded host loads no libraries"))
            }
            LoadRequest::Rescan => continue,
        };
        host.lock().finish_call(call, Err(&refusal));
    }
}
