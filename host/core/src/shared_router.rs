//! The router, as the tasks around it hold it.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use hotplate_router::{
    Arrival, Build, ClientId, Effect, Fault, GenerationId, Identity, Input, Limits, Offer, OfferId, Output,
    PeerId, Report, RestartStep, Router, Time,
};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::polling::BusyPoll;

/// How the router's effects reach the task of a connection or a link.
#[derive(Default)]
pub struct Signals {
    /// There is something to write, or the connection is finished.
    pub output: Notify,
    /// A paused connection may read again.
    pub room: Notify,
    /// It must end now, with its output unsent.
    pub closed: CancellationToken,
}

/// What a link to another host has outside the router.
#[derive(Default)]
struct PeerEnd {
    signals: Arc<Signals>,
    /// The connections that its waiting messages give away.
    descriptors: Vec<OwnedFd>,
}

struct Locked {
    router: Router,
    /// Empty between inputs, and kept for its capacity.
    effects: Vec<Effect>,
    clients: FxHashMap<ClientId, Arc<Signals>>,
    links: FxHashMap<GenerationId, Arc<Signals>>,
    peers: FxHashMap<PeerId, PeerEnd>,
    /// `None` in a host that cannot restart.
    restart_steps: Option<mpsc::UnboundedSender<RestartStep>>,
    offers: HashMap<OfferId, oneshot::Sender<Report>>,
    offers_made: u64,
}

struct Shared {
    identity: Arc<Identity>,
    started: Instant,
    stopping: CancellationToken,
    /// Told of each change once the host is stopping.
    winding_down: Notify,
    /// Unbounded, because the router counts the bytes of what it asks for.
    slow_effects: mpsc::UnboundedSender<Effect>,
    busy_poll: BusyPoll,
    locked: Mutex<Locked>,
}

/// It performs the effects that only wake a task, and passes on those that need I/O.
#[derive(Clone)]
pub struct SharedRouter(Arc<Shared>);

impl SharedRouter {
    pub fn new(identity: Arc<Identity>) -> (Self, mpsc::UnboundedReceiver<Effect>) {
        let (slow_effects, receiver) = mpsc::unbounded_channel();
        let locked = Mutex::new(Locked {
            router: Router::new(identity.clone()),
            effects: Vec::new(),
            clients: FxHashMap::default(),
            links: FxHashMap::default(),
            peers: FxHashMap::default(),
            restart_steps: None,
            offers: HashMap::new(),
            offers_made: 0,
        });
        let (started, stopping) = (Instant::now(), CancellationToken::new());
        (
            Self(Arc::new(Shared {
                identity,
                started,
                stopping,
                winding_down: Notify::new(),
                slow_effects,
                busy_poll: BusyPoll::default(),
                locked,
            })),
            receiver,
        )
    }

    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub fn limits(&self) -> &Limits {
        &self.0.identity.limits
    }

    /// Cancelled once the host has begun to stop.
    pub fn stopping(&self) -> &CancellationToken {
        &self.0.stopping
    }

    /// For a host that is stopping.
    pub async fn work_finished(&self) {
        while !self.read(Router::has_finished_work) {
            self.0.winding_down.notified().await;
        }
    }

    pub fn busy_poll(&self) -> &BusyPoll {
        &self.0.busy_poll
    }

    pub fn instant_of(&self, time: Time) -> Instant {
        self.0.started + time.0
    }

    pub fn read<T>(&self, look: impl FnOnce(&Router) -> T) -> T {
        look(&self.0.locked.lock().router)
    }

    pub fn handle(&self, input: Input<'_>) {
        self.batch(|router, now| router.handle(now, input));
    }

    /// Gives the router any number of inputs for one reading of the clock, with nothing else in between.
    pub fn batch<T>(&self, give: impl FnOnce(&mut Router, Time) -> T) -> T {
        self.change(|locked, now| give(&mut locked.router, now))
    }

    fn change<T>(&self, change: impl FnOnce(&mut Locked, Time) -> T) -> T {
        let locked = &mut *self.0.locked.lock();
        let outcome = change(locked, Time(self.0.started.elapsed()));
        let Locked { router, effects, clients, links, peers, restart_steps, offers, .. } = locked;
        router.take_effects(effects);
        if router.is_stopping() {
            self.0.winding_down.notify_one();
        }
        if effects.is_empty() {
            return outcome;
        }
        for effect in effects.drain(..) {
            match effect {
                Effect::WriteToClient(id) => clients.get(&id).map_or((), |client| client.output.notify_one()),
                Effect::ResumeClient(id) => clients.get(&id).map_or((), |client| client.room.notify_one()),
                Effect::CutClient(id) => clients.get(&id).map_or((), |client| client.closed.cancel()),
                Effect::WriteToLink(id) => links.get(&id).map_or((), |link| link.output.notify_one()),
                Effect::CloseLink(id) | Effect::Sleep(id) => {
                    links.remove(&id).map_or((), |link| link.closed.cancel())
                }
                Effect::Reported(id, report) => {
                    offers.remove(&id).map_or((), |waiter| drop(waiter.send(*report)))
                }
                Effect::WriteToPeer(id) => peers.get(&id).map_or((), |peer| peer.signals.output.notify_one()),
                Effect::CutPeer(id) => peers.remove(&id).map_or((), |peer| peer.signals.closed.cancel()),
                Effect::Restart(step) if let Some(steps) = restart_steps => _ = steps.send(step),
                Effect::Stop => self.0.stopping.cancel(),
                slow => drop(self.0.slow_effects.send(slow)),
            }
        }
        outcome
    }

    /// It must be followed by `disconnect`.
    pub fn connect(&self, arrival: Arrival) -> Result<(ClientId, Arc<Signals>), Fault> {
        self.change(|locked, now| {
            let id = locked.router.connect(now, arrival)?;
            Ok((id, locked.clients.entry(id).or_default().clone()))
        })
    }

    /// For a client that has come from another host. It must be followed by `disconnect`.
    pub fn signals_of_client(&self, client: ClientId) -> Arc<Signals> {
        self.0.locked.lock().clients.entry(client).or_default().clone()
    }

    /// After `Output::Move`, in place of `disconnect`.
    pub fn give_away(&self, client: ClientId, socket: OwnedFd, unread: &[u8]) {
        self.change(|locked, _| {
            locked.clients.remove(&client);
            if let Some(head) = locked.router.release_client(client, unread) {
                locked.peers.entry(head).or_default().descriptors.push(socket);
            }
        });
    }

    /// `None` if the router has closed that link already.
    pub fn signals_of_peer(&self, peer: PeerId) -> Option<Arc<Signals>> {
        let locked = &mut *self.0.locked.lock();
        locked.router.has_peer(peer).then(|| locked.peers.entry(peer).or_default().signals.clone())
    }

    /// Messages, the descriptors that go with them, and whether there may ever be more.
    pub fn take_for_peer(&self, peer: PeerId) -> (Vec<u8>, Vec<OwnedFd>, bool) {
        let (locked, mut batch) = (&mut *self.0.locked.lock(), Vec::new());
        let may_be_more = locked.router.take_for_peer(peer, &mut batch);
        let end = locked.peers.get_mut(&peer).filter(|_| !batch.is_empty());
        (batch, end.map(|end| std::mem::take(&mut end.descriptors)).unwrap_or_default(), may_be_more)
    }

    pub fn restart_steps(&self) -> mpsc::UnboundedReceiver<RestartStep> {
        let (sender, steps) = mpsc::unbounded_channel();
        self.0.locked.lock().restart_steps = Some(sender);
        steps
    }

    pub fn take_output(&self, client: ClientId) -> Output {
        self.batch(|router, now| router.take_output(now, client))
    }

    pub fn disconnect(&self, client: ClientId, abandons_calls: bool) {
        self.change(|locked, now| {
            locked.clients.remove(&client);
            locked.router.handle(now, Input::Disconnected { client, abandons_calls });
        });
    }

    /// It must come before `Input::Launched`.
    pub fn add_link(&self, generation: GenerationId) -> Arc<Signals> {
        self.0.locked.lock().links.entry(generation).or_default().clone()
    }

    /// Exchanges what is waiting for a link for an empty buffer.
    pub fn take_messages(&self, generation: GenerationId, empty: &mut Vec<u8>) {
        self.0.locked.lock().router.take_messages(generation, empty);
    }

    /// The offer stands whether or not its report is awaited.
    pub fn offer(
        &self,
        plugin: &str,
        builds: Vec<Build>,
        is_forced: bool,
    ) -> impl Future<Output = Report> + use<> {
        let (waiter, report) = oneshot::channel();
        self.change(|locked, now| {
            locked.offers_made += 1;
            let id = locked.offers_made.into();
            locked.offers.insert(id, waiter);
            locked.router.handle(
                now,
                Input::Offer(Box::new(Offer { id, plugin: plugin.to_owned(), builds, is_forced })),
            );
        });
        async { report.await.unwrap_or_default() }
    }
}
