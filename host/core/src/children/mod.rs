//! Processes that plugins spawn. Each runs under a keeper, which ends it and all its descendants when
//! its lifeline to the host closes.

mod descendants;
mod keeper;
mod spawn;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use hotplate_protocol::link::{self, Kind, Spawn, WINDOW};
use hotplate_protocol::{Error, ErrorCode};
pub use keeper::run_keeper;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::budget::Charge;
use crate::state::{Host, State, to_json};
use spawn::Kept;

/// A pipe's default capacity.
const LARGEST_READ: usize = 64 * 1024;

#[derive(Default)]
pub struct Children {
    /// One task for each child.
    pub relays: TaskTracker,
    /// The room in each plugin's groups, for as long as one has a member.
    groups: HashMap<(Arc<str>, String), Weak<Semaphore>>,
}

impl Children {
    fn group(&mut self, plugin: &Arc<str>, (name, most): &(String, u16)) -> Arc<Semaphore> {
        self.groups.retain(|_, room| room.strong_count() > 0);
        let known = self.groups.entry((plugin.clone(), name.clone())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let room = Arc::new(Semaphore::new((*most).max(1).into()));
            *known = Arc::downgrade(&room);
            room
        })
    }
}

/// A generation's hold on a child. Dropping it ends the child.
pub struct Child {
    inputs: mpsc::UnboundedSender<Input>,
    unacknowledged: Arc<watch::Sender<usize>>,
    _wanted: DropGuard,
}

struct Input {
    request: u64,
    bytes: Vec<u8>,
    _charge: Charge,
}

impl Child {
    pub fn credit(&self, bytes: usize) {
        self.unacknowledged
            .send_modify(|unacknowledged| *unacknowledged = unacknowledged.saturating_sub(bytes));
    }
}

fn input_closed() -> Error {
    Error::new(ErrorCode::Failed, "the child's standard input is closed")
}

impl State {
    /// Starts a child for a generation's request `id`.
    pub fn spawn_child(&mut self, generation: u64, id: u64, spawn: Spawn) {
        let (Some(host), Some(owner)) = (self.host.upgrade(), self.plugins.generations.get_mut(&generation))
        else {
            return;
        };
        let (inputs, queued) = mpsc::unbounded_channel();
        let (unacknowledged, unwanted) = (Arc::new(watch::Sender::new(0)), CancellationToken::new());
        owner.children.insert(
            id,
            Child { inputs, unacknowledged: unacknowledged.clone(), _wanted: unwanted.clone().drop_guard() },
        );
        let room = spawn.group.as_ref().map(|group| self.children.group(&owner.plugin, group));
        self.children
            .relays
            .spawn(Relay { host, generation, id, room, unacknowledged, unwanted }.run(spawn, queued));
    }

    pub fn write_to_child(
        &mut self,
        generation: u64,
        request: u64,
        child: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let Some(owner) = self.plugins.generations.get(&generation) else { return Ok(()) };
        let input = Input {
            request,
            bytes: bytes.to_vec(),
            _charge: owner.charge_request(bytes.len(), self.limits().plugin_queue)?,
        };
        owner.children.get(&child).and_then(|child| child.inputs.send(input).ok()).ok_or_else(input_closed)
    }
}

/// Carries one child's bytes to and from the generation that spawned it.
struct Relay {
    host: Host,
    generation: u64,
    id: u64,
    room: Option<Arc<Semaphore>>,
    unacknowledged: Arc<watch::Sender<usize>>,
    unwanted: CancellationToken,
}

impl Relay {
    async fn run(self, spawn: Spawn, mut inputs: mpsc::UnboundedReceiver<Input>) {
        let place = self.unwanted.run_until_cancelled(self.take_place()).await;
        let started = if place.is_some() {
            Kept::start(&spawn).await
        } else {
            Err(std::io::Error::other("it was cancelled"))
        };
        let outcome = match started {
            Ok((mut kept, pipes)) => {
                let gone = CancellationToken::new();
                let relay = async {
                    let ending = async {
                        let outcome = kept.outcome().await;
                        gone.cancel();
                        outcome
                    };
                    let input = self.relay_input(pipes.stdin, &mut inputs, &gone);
                    let stdout = self.relay_output(Some(pipes.stdout), Kind::Progress, &gone);
                    tokio::join!(
                        ending,
                        input,
                        stdout,
                        self.relay_output(pipes.stderr, Kind::ErrorOutput, &gone)
                    )
                    .0
                };
                let outcome = self.unwanted.run_until_cancelled(relay).await;
                kept.end().await;
                outcome.unwrap_or_else(|| Err("the child was cancelled".to_owned()))
            }
            Err(error) => Err(format!("cannot start `{}`: {error}", spawn.program)),
        };
        let mut state = self.host.lock();
        if let Some(owner) = state.plugins.generations.get_mut(&self.generation) {
            owner.children.remove(&self.id);
        }
        while let Ok(input) = inputs.try_recv() {
            state.answer(self.generation, input.request, Err(&input_closed()));
        }
        let outcome =
            outcome.map(|exit| to_json(&exit)).map_err(|problem| Error::new(ErrorCode::Failed, problem));
        state.answer(self.generation, self.id, outcome.as_deref());
    }

    async fn take_place(&self) -> Option<SemaphorePermit<'_>> {
        let tell = |kind| {
            if let Some(owner) = self.host.lock().plugins.generations.get_mut(&self.generation) {
                owner.outbox.signal(kind, self.id);
            }
        };
        let room = self.room.as_ref()?;
        if let Ok(place) = room.try_acquire() {
            return Some(place);
        }
        tell(Kind::ChildWaiting);
        room.acquire().await.ok().inspect(|_| tell(Kind::ChildAdmitted))
    }

    async fn relay_input(
        &self,
        mut stdin: Option<pipe::Sender>,
        inputs: &mut mpsc::UnboundedReceiver<Input>,
        gone: &CancellationToken,
    ) {
        while let Some(Some(input)) = gone.run_until_cancelled(inputs.recv()).await {
            let mut reply = InputReply { relay: self, request: input.request, written: false };
            reply.written = match &mut stdin {
                _ if input.bytes.is_empty() => stdin.take().is_some(),
                Some(pipe) => {
                    matches!(gone.run_until_cancelled(pipe.write_all(&input.bytes)).await, Some(Ok(())))
                }
                None => false,
            };
        }
    }

    async fn relay_output(&self, pipe: Option<pipe::Receiver>, kind: Kind, gone: &CancellationToken) {
        let Some(mut pipe) = pipe else { return };
        let (mut buffer, mut window) = (vec![0; LARGEST_READ], self.unacknowledged.subscribe());
        while window.wait_for(|&bytes| bytes < WINDOW).await.is_ok() {
            // Once the keeper has gone only what the pipe holds is wanted: a stranger may keep it open.
            let length = match gone.run_until_cancelled(pipe.read(&mut buffer)).await {
                Some(read) => read.unwrap_or(0),
                None => rustix::io::read(&pipe, &mut buffer[..]).unwrap_or(0),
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
