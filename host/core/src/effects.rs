//! The task that hands each effect that needs I/O to whatever performs it. It never waits for one of them.

use std::sync::Arc;

use hotplate_protocol::journal::AuditEntry;
use hotplate_protocol::{Error, ErrorCode, from_home};
use hotplate_router::{Effect, Input, RestartNews};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::blocking::off_thread;
use crate::children::Relays;
use crate::files::{Resolver, TokenSync};
use crate::journal::{self, Journal};
use crate::loader::{Launcher, LoaderQueue, Reply};
use crate::peers::Links;
use crate::shared_router::SharedRouter;
use crate::store::Store;

pub struct Performer {
    pub router: SharedRouter,
    pub store: Store,
    pub launcher: Launcher,
    pub loader: LoaderQueue,
    pub children: Relays,
    pub peers: Links,
    pub tokens: Arc<TokenSync>,
    pub resolver: Resolver,
    pub audit_trail: Journal,
}

impl Performer {
    /// Ends once `closing` has been cancelled and the store has finished what it was given.
    pub async fn run(mut self, mut effects: mpsc::UnboundedReceiver<Effect>, closing: CancellationToken) {
        let (mut alarm, mut is_alarm_set) = (std::pin::pin!(sleep_until(Instant::now())), false);
        let mut closing = std::pin::pin!(closing.cancelled());
        loop {
            tokio::select! {
                biased;
                () = &mut alarm, if is_alarm_set => {
                    is_alarm_set = false;
                    self.tell_the_time();
                    self.router.handle(Input::TimePassed);
                }
                results = self.store.results() => match results {
                    Some(results) => self.router.batch(|router, now| {
                        results.into_iter().for_each(|(id, outcome)| router.handle(now, Input::Stored(id, outcome)));
                    }),
                    None => return,
                },
                Some(effect) = effects.recv() => match effect {
                    Effect::WakeAt(time) => {
                        alarm.as_mut().reset(self.router.instant_of(time).into());
                        is_alarm_set = true;
                    }
                    effect => self.perform(effect),
                },
                () = &mut closing, if self.store.is_open() => self.store.close(),
            }
        }
    }

    fn tell_the_time(&self) {
        self.router.handle(Input::WallClock(std::time::UNIX_EPOCH.elapsed().unwrap_or_default()));
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Store(id, work) => self.store.submit(id, work),
            Effect::Resolve(call, path) => self.resolver.resolve(call, from_home(&path)),
            Effect::Child(child, action) => self.children.perform(child, action),
            Effect::Launch { generation, build } => {
                // It may bring a cron schedule to a host that has been idle, or asleep.
                self.tell_the_time();
                self.launcher.launch(generation, &build);
            }
            Effect::Describe { generation, build } => self.launcher.describe(generation, &build),
            // Once the loader has gone the host is stopping, and that ends the call.
            Effect::Load(call, request, charge) => {
                _ = self.loader.send(Some((Reply::new(&self.router, call, charge), request)))
            }
            Effect::Rescan => _ = self.loader.send(None),
            Effect::EditTokens(call, request, charge) => self.tokens.edit(call, *request, charge),
            Effect::ReadTokens => self.tokens.read_for_router(),
            Effect::Audit(entry, max_size) => {
                self.audit_trail.add(&AuditEntry { time: journal::now(), ..*entry }, max_size)
            }
            Effect::ReadJournal(call, query, charge) => {
                let (data_dir, bytes) =
                    (self.router.identity().data_dir.clone(), self.router.limits().frame / 4);
                let reading = off_thread(move || journal::answer(data_dir.as_ref(), &query, bytes));
                Reply::new(&self.router, call, charge).send_later(async {
                    reading.await.map_err(|error| Error::new(ErrorCode::Overloaded, error))?
                });
            }
            Effect::LinkToHost(peer, host_id) => self.peers.connect(peer, host_id),
            Effect::Restart(_) => {
                let refusal = Error::new(ErrorCode::Unavailable, "an embedded host cannot restart");
                self.router.handle(Input::Restart(RestartNews::Failed(refusal)));
            }
            // These are performed before they get here.
            Effect::WriteToClient(_)
            | Effect::ResumeClient(_)
            | Effect::CutClient(_)
            | Effect::WriteToLink(_)
            | Effect::CloseLink(_)
            | Effect::Sleep(_)
            | Effect::WriteToPeer(_)
            | Effect::CutPeer(_)
            | Effect::Reported(..)
            | Effect::WakeAt(_)
            | Effect::Stop => {}
        }
    }
}
