//! A host with no socket, watcher or worker, whose plugins are functions of the program around it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::access::Scope;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Arrival, Build, Input, LoadRequest, Permit};
use parking_lot::Mutex;
use tokio::io::DuplexStream;
use tokio_util::task::AbortOnDropHandle;

use crate::config::Settings;
use crate::engine::Engine;
use crate::error::StartError;
use crate::identity::{Purpose, identify};
use crate::loader::{LoaderInbox, Opener, Recipe, Source, reloaded};
use crate::peers::meet_neighbours;
use crate::shared_router::SharedRouter;

const CONNECTION_BUFFER: usize = 64 * 1024;

/// The build that each plugin last loaded.
type Loaded = Arc<Mutex<BTreeMap<String, Build>>>;

/// The real router, bus and store, for `hotplate-testing`.
pub struct Embedded {
    engine: Engine,
    loaded: Loaded,
    loader: AbortOnDropHandle<()>,
}

impl Embedded {
    /// Its clock starts `ahead` of the system's.
    pub fn start(settings: Settings, ahead: Duration) -> Result<Self, StartError> {
        let (config, (queue, inbox)) = (&settings.config, tokio::sync::mpsc::unbounded_channel());
        let engine = Engine::start(
            identify(config, Vec::new(), Purpose::Serve, None)?,
            &settings,
            queue,
            None,
            Vec::new(),
        )?;
        engine.router.handle(Input::SkipAhead(ahead));
        engine.router.handle(Input::Booted);
        meet_neighbours(&engine.router);
        let loaded = Loaded::default();
        let loader = tokio::spawn(answer_requests(engine.router.clone(), loaded.clone(), inbox));
        Ok(Self { engine, loaded, loader: AbortOnDropHandle::new(loader) })
    }

    /// Starts a new generation of `plugin`, with its table from `settings`. If that fails, nothing has changed.
    pub async fn load(&self, plugin: &str, open: Opener, settings: Arc<Settings>) -> Result<(), Error> {
        let (router, build) =
            (&self.engine.router, Arc::new(Recipe::new(plugin, Source::Embedded(open), settings)).build());
        // As at a host's start, a first load does not wait for an `on_start` that may need a plugin that comes later.
        let is_reload = router.read(|router| router.is_loaded(plugin));
        router.offer(plugin, vec![build.clone()], is_reload).await.refusal.map_or(Ok(()), Err)?;
        self.loaded.lock().insert(plugin.to_owned(), build);
        Ok(())
    }

    /// Treats the current generation as if its worker had died. Returns whether there was one.
    pub fn crash(&self, plugin: &str) -> bool {
        self.engine.router.batch(|router, now| {
            let current = router.current_generation(plugin);
            current.map(|id| router.handle(now, Input::LinkEnded(id, "was crashed by its test"))).is_some()
        })
    }

    /// Moves the clock on by `time`, and waits for each scheduled run on the way.
    pub async fn advance(&self, mut time: Duration) {
        loop {
            let advanced = self.engine.router.batch(|router, now| router.advance_clock(now, time));
            if advanced.finished {
                return;
            }
            time = Duration::from_millis(advanced.left_ms);
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// A connection that speaks the socket's frames and hears every event: the owner's, or one with a token of this scope.
    pub fn connect(&self, token: Option<Scope>) -> DuplexStream {
        let permit = token.map(|scope| Permit::new(Some("test".into()), None, None, scope));
        let arrival = Arrival { permit, hears_everything: true, ..Arrival::of_owner(None) };
        let (ours, theirs) = tokio::io::duplex(CONNECTION_BUFFER);
        let (router, (reader, writer)) = (self.engine.router.clone(), tokio::io::split(ours));
        let serving = async move { crate::transport::serve(&router, reader, writer, arrival).await };
        self.engine.connections.spawn(serving);
        theirs
    }

    pub async fn stop(self, time_limit: Duration) {
        drop(self.loader);
        self.engine.stop(time_limit).await;
    }
}

async fn answer_requests(router: SharedRouter, loaded: Loaded, mut inbox: LoaderInbox) {
    while let Some(work) = inbox.recv().await {
        let Some((reply, request)) = work else { continue };
        let LoadRequest::Reload { name } = request else {
            reply.send(Err(Error::new(ErrorCode::Unavailable, "an embedded host loads no libraries")));
            continue;
        };
        let build = loaded.lock().get(&name).cloned();
        match build {
            Some(build) => reply.send_later(reloaded(router.offer(&name, vec![build], true))),
            None => reply
                .send(Err(Error::new(ErrorCode::NotFound, format_args!("there is no plugin `{name:.200}`")))),
        }
    }
}
