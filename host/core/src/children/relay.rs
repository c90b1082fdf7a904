//! Carrying one child's bytes to and from the generation that spawned it.

use std::sync::Arc;

use hotplate_protocol::link::{self, Kind, Spawn, WINDOW};
use hotplate_protocol::{Error, ErrorCode};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::spawn::Kept;
use super::streams::Stream;
use super::{Action, Input, input_closed};
use crate::state::{Host, to_json};

/// A pipe's default capacity.
const LARGEST_READ: usize = 64 * 1024;

pub struct Relay {
    pub host: Host,
    pub generation: u64,
    pub id: u64,
    pub room: Option<Arc<Semaphore>>,
    pub unacknowledged: Arc<watch::Sender<usize>>,
    pub unwanted: CancellationToken,
}

impl Relay {
    pub(super) async fn run(
        self,
        spawn: Spawn,
        [mut writes, mut resizes]: [mpsc::UnboundedReceiver<Input>; 2],
    ) {
        let place = self.unwanted.run_until_cancelled(self.take_place()).await;
        let started = if place.is_some() {
            Kept::start(&spawn).await
        } else {
            Err(Error::new(ErrorCode::Failed, "the child was cancelled"))
        };
        let outcome = match started {
            Ok((mut kept, pipes)) => {
                self.tell(Kind::ChildStarted);
                let gone = CancellationToken::new();
                let relay = async {
                    let ending = async {
                        let outcome = kept.outcome().await;
                        gone.cancel();
                        outcome
                    };
                    let input = self.relay_input(pipes.stdin, &mut writes, &gone);
                    let control = self.relay_input(pipes.control, &mut resizes, &gone);
                    let stdout = self.relay_output(Some(pipes.stdout), Kind::Progress, &gone);
                    tokio::join!(
                        ending,
                        input,
                        control,
                        stdout,
                        self.relay_output(pipes.stderr, Kind::ErrorOutput, &gone)
                    )
                    .0
                };
                let outcome = self.unwanted.run_until_cancelled(relay).await;
                kept.end().await;
                outcome.unwrap_or_else(|| Err(Error::new(ErrorCode::Failed, "the child was cancelled")))
            }
            Err(problem) => Err(problem),
        };
        let mut state = self.host.lock();
        if let Some(owner) = state.plugins.generations.get_mut(&self.generation) {
            owner.children.remove(&self.id);
        }
        while let Ok(input) = writes.try_recv().or_else(|_| resizes.try_recv()) {
            state.answer(self.generation, input.request, Err(&input_closed()));
        }
        let outcome = outcome.map(|exit| to_json(&exit));
        state.answer(self.generation, self.id, outcome.as_deref());
    }

    fn tell(&self, kind: Kind) {
        if let Some(owner) = self.host.lock().plugins.generations.get_mut(&self.generation) {
            owner.outbox.signal(kind, self.id);
        }
    }

    async fn take_place(&self) -> Option<SemaphorePermit<'_>> {
        let room = self.room.as_ref()?;
        if let Ok(place) = room.try_acquire() {
            return Some(place);
        }
        self.tell(Kind::ChildWaiting);
        room.acquire().await.ok().inspect(|_| self.tell(Kind::ChildAdmitted))
    }

    async fn relay_input(
        &self,
        mut stdin: Option<Stream>,
        inputs: &mut mpsc::UnboundedReceiver<Input>,
        gone: &CancellationToken,
    ) {
        while let Some(Some(input)) = gone.run_until_cancelled(inputs.recv()).await {
            let mut reply = InputReply { relay: self, request: input.request, written: false };
            reply.written = match (&stdin, &input.action) {
                (_, Action::Write(bytes)) if bytes.is_empty() => stdin.take().is_some(),
                (Some(stream), Action::Write(bytes)) => {
                    matches!(gone.run_until_cancelled(stream.write_all(bytes)).await, Some(Ok(())))
                }
                (Some(stream), Action::Resize(size)) => stream.resize(*size).is_ok(),
                (None, _) => false,
            };
        }
    }

    async fn relay_output(&self, pipe: Option<Stream>, kind: Kind, gone: &CancellationToken) {
        let Some(pipe) = pipe else { return };
        let (mut buffer, mut window) = (vec![0; LARGEST_READ], self.unacknowledged.subscribe());
        while window.wait_for(|&bytes| bytes < WINDOW).await.is_ok() {
            // Once the keeper has gone only what the pipe holds is wanted: a stranger may keep it open.
            let length = match gone.run_until_cancelled(pipe.read(&mut buffer)).await {
                Some(read) => read.unwrap_or(0),
                None => pipe.read_now(&mut buffer).unwrap_or(0),
            };
            let mut state = self.host.lock();
            let Some(owner) = state.plugins.generations.get_mut(&self.generation).filter(|_| length > 0)
            else {
                return;
            };
            let size = owner.outbox.push(|out| link::write_bare(out, kind, self.id, &buffer[..length]));
            self.unacknowledged.send_modify(|unacknowledged| *unacknowledged += size);
        }
    }
}

/// Answers a write on drop, so that one that is cut short is answered too.
struct InputReply<'a> {
    relay: &'a Relay,
    request: u64,
    written: bool,
}

impl Drop for InputReply<'_> {
    fn drop(&mut self) {
        let outcome = if self.written { Ok(to_json(&())) } else { Err(input_closed()) };
        self.relay.host.lock().answer(self.relay.generation, self.request, outcome.as_deref());
    }
}
