//! Processes that plugins spawn. Each runs under a keeper, which ends it and all its descendants when
//! its lifeline to the host closes.

mod descendants;
mod keeper;
mod relay;
mod spawn;
mod streams;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use hotplate_protocol::link::{Spawn, TerminalSize};
use hotplate_protocol::{Error, ErrorCode};
pub use keeper::run_keeper;
use relay::Relay;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::budget::Charge;
use crate::state::State;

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
    writes: mpsc::UnboundedSender<Input>,
    resizes: mpsc::UnboundedSender<Input>,
    unacknowledged: Arc<watch::Sender<usize>>,
    _wanted: DropGuard,
}

struct Input {
    request: u64,
    action: Action,
    _charge: Charge,
}

pub enum Action {
    /// Nothing closes the input.
    Write(Vec<u8>),
    Resize(TerminalSize),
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
        let ((writes, written), (resizes, resized)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (unacknowledged, unwanted) = (Arc::new(watch::Sender::new(0)), CancellationToken::new());
        owner.children.insert(
            id,
            Child {
                writes,
                resizes,
                unacknowledged: unacknowledged.clone(),
                _wanted: unwanted.clone().drop_guard(),
            },
        );
        let room = spawn.group.as_ref().map(|group| self.children.group(&owner.plugin, group));
        self.children.relays.spawn(
            Relay { host, generation, id, room, unacknowledged, unwanted }.run(spawn, [written, resized]),
        );
    }

    pub fn act_on_child(
        &mut self,
        generation: u64,
        request: u64,
        child: u64,
        action: Action,
    ) -> Result<(), Error> {
        let Some(owner) = self.plugins.generations.get(&generation) else { return Ok(()) };
        let size = if let Action::Write(bytes) = &action { bytes.len() } else { 0 };
        let input =
            Input { request, action, _charge: owner.charge_request(size, self.limits().plugin_queue)? };
        let child = owner.children.get(&child).ok_or_else(input_closed)?;
        let queue = if matches!(input.action, Action::Resize(_)) { &child.resizes } else { &child.writes };
        queue.send(input).map_err(|_| input_closed())
    }
}
