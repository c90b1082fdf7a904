//! Carrying each child's bytes to and from the router.

use std::collections::HashMap;
use std::sync::Arc;

use hotplate_protocol::link::{Exit, SandboxNews, Spawn};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{ChildAction, ChildNews, Input, PluginRequest};
use hotplate_sandbox::{Fence, RefusedReads};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::pool::Pool;
use super::spawn::Kept;
use super::streams::Stream;
use crate::shared_router::SharedRouter;

/// A pipe's default capacity.
const LARGEST_READ: usize = 64 * 1024;

type Actions = mpsc::UnboundedReceiver<ChildAction>;

struct Relay {
    router: SharedRouter,
    child: PluginRequest,
    /// Apart, because a resize must not wait for the child to read its input.
    writes: mpsc::UnboundedSender<ChildAction>,
    resizes: mpsc::UnboundedSender<ChildAction>,
    answers: mpsc::UnboundedSender<(String, bool)>,
    resumed: Notify,
    unwanted: CancellationToken,
}

pub struct Relays {
    router: SharedRouter,
    tasks: TaskTracker,
    pool: Pool,
    fence: Fence,
    relays: Arc<Mutex<HashMap<PluginRequest, Arc<Relay>>>>,
}

impl Relays {
    pub fn new(router: &SharedRouter, tasks: &TaskTracker, fence: Fence) -> Self {
        let pool = Pool::new(tasks, router.stopping());
        Self { router: router.clone(), tasks: tasks.clone(), pool, fence, relays: Arc::default() }
    }

    pub fn perform(&self, child: PluginRequest, action: ChildAction) {
        let relay = self.relays.lock().get(&child).cloned();
        match (action, relay) {
            (ChildAction::Spawn(spawn), _) => self.spawn(child, spawn),
            (write @ ChildAction::Write(..), Some(relay)) => drop(relay.writes.send(write)),
            (resize @ ChildAction::Resize(..), Some(relay)) => drop(relay.resizes.send(resize)),
            (ChildAction::AnswerForHost(id, host, is_allowed), Some(relay)) => {
                // The router is not to be entered from one of its own effects.
                self.tasks.spawn(async move {
                    relay.report(ChildNews::InputDone(id, relay.answers.send((host, is_allowed)).is_ok()));
                });
            }
            (ChildAction::ResumeOutput, Some(relay)) => relay.resumed.notify_waiters(),
            (ChildAction::End, Some(relay)) => relay.unwanted.cancel(),
            // It has just ended, and the router has answered what was left.
            (_, None) => {}
        }
    }

    fn spawn(&self, child: PluginRequest, spawn: Box<Spawn>) {
        let ((writes, written), (resizes, resized)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (answers, answered) = mpsc::unbounded_channel();
        let (router, resumed, unwanted) = (self.router.clone(), Notify::new(), CancellationToken::new());
        let (relay, relays) = (
            Arc::new(Relay { router, child, writes, resizes, answers, resumed, unwanted }),
            self.relays.clone(),
        );
        relays.lock().insert(child, relay.clone());
        let mut fence = (!spawn.sandbox.is_off()).then(|| self.fence.clone());
        let pool = self.pool.clone();
        self.tasks.spawn(async move {
            // An edit may have named more since the host started.
            for fence in fence.iter_mut() {
                relay.router.read(|router| fence.unreadable.extend_from_slice(router.secret_files()));
            }
            let outcome = relay.run(&pool, &spawn, fence.as_ref(), written, resized, answered).await;
            relays.lock().remove(&child);
            relay.report(ChildNews::Ended(outcome));
        });
    }
}

impl Relay {
    fn report(&self, news: ChildNews<'_>) {
        self.router.handle(Input::Child(self.child, news));
    }

    /// Returns once the child and all its descendants have gone.
    async fn run(
        &self,
        pool: &Pool,
        spawn: &Spawn,
        fence: Option<&Fence>,
        writes: Actions,
        resizes: Actions,
        answers: mpsc::UnboundedReceiver<(String, bool)>,
    ) -> Result<Exit, Error> {
        let cancelled = || Err(Error::new(ErrorCode::Failed, "the child was cancelled"));
        if self.unwanted.is_cancelled() {
            return cancelled();
        }
        let ((mut kept, pipes), gone) = (Kept::start(pool, spawn, fence).await?, CancellationToken::new());
        self.report(ChildNews::Started);
        let ending = async {
            let outcome = kept.outcome(|news| self.report(ChildNews::Sandbox(&news)), answers).await;
            gone.cancel();
            outcome
        };
        let refused_reads = || fence.map(|fence| RefusedReads::new(fence, spawn));
        let relaying = async {
            let (outcome, ..) = tokio::join!(
                ending,
                gone.run_until_cancelled(self.relay_input(pipes.stdin, writes)),
                gone.run_until_cancelled(self.relay_input(pipes.control, resizes)),
                self.relay_output(
                    Some(pipes.stdout),
                    |bytes| ChildNews::Stdout(bytes),
                    refused_reads(),
                    &gone
                ),
                self.relay_output(pipes.stderr, |bytes| ChildNews::Stderr(bytes), refused_reads(), &gone),
            );
            outcome
        };
        let outcome = self.unwanted.run_until_cancelled(relaying).await;
        // Nothing that a confined child has done to its keeper may reach another's.
        if matches!(outcome, Some(Ok(_))) && fence.is_none() {
            kept.release(pool)
        } else {
            kept.end().await
        }
        outcome.unwrap_or_else(cancelled)
    }

    async fn relay_input(&self, mut stdin: Option<Stream>, mut actions: Actions) {
        while let Some(action) = actions.recv().await {
            let (id, worked) = match (action, &stdin) {
                (ChildAction::Write(id, bytes), _) if bytes.is_empty() => (id, stdin.take().is_some()),
                (ChildAction::Write(id, bytes), Some(stream)) => (id, stream.write_all(&bytes).await.is_ok()),
                (ChildAction::Resize(id, size), Some(stream)) => (id, stream.resize(size).is_ok()),
                (ChildAction::Write(id, _) | ChildAction::Resize(id, _), None) => (id, false),
                _ => continue,
            };
            self.report(ChildNews::InputDone(id, worked));
        }
    }

    async fn relay_output(
        &self,
        pipe: Option<Stream>,
        news: fn(&[u8]) -> ChildNews<'_>,
        mut refused_reads: Option<RefusedReads<'_>>,
        gone: &CancellationToken,
    ) {
        let Some(pipe) = pipe else { return };
        let mut buffer = vec![0; LARGEST_READ];
        loop {
            let resumed = self.resumed.notified();
            if !self.router.read(|router| router.wants_output_of(self.child)) {
                resumed.await;
                continue;
            }
            // Once the keeper has gone only what the pipe holds is wanted: a stranger may keep it open.
            let read = gone.run_until_cancelled(pipe.read(&mut buffer)).await;
            match read.unwrap_or_else(|| pipe.read_now(&mut buffer)) {
                Ok(length @ 1..) => {
                    for refusal in refused_reads.iter_mut().flat_map(|reads| reads.explain(&buffer[..length]))
                    {
                        self.report(ChildNews::Sandbox(&SandboxNews::Refused(refusal)));
                    }
                    self.report(news(&buffer[..length]));
                }
                _ => return,
            }
        }
    }
}
