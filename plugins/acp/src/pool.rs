//! Agents that are kept warm between a task's turns. The host enforces the cap on their number.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};

use hotplate_sdk::prelude::*;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::task::AbortOnDropHandle;

use crate::settings::Limits;

struct Idle<Agent> {
    task: String,
    agent: Agent,
    _timer: AbortOnDropHandle<()>,
}

pub struct Pool<Agent> {
    pub limits: Limits,
    /// Longest idle first.
    idle: Mutex<VecDeque<Idle<Agent>>>,
    seats: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
    /// Each turn that is waiting for a free slot holds a clone.
    waiting: Arc<()>,
    /// Lets one listing of models run at a time, beside the capped agents.
    pub listing: tokio::sync::Mutex<()>,
    logged: Mutex<HashSet<(String, &'static str)>>,
}

impl<Agent: Send + 'static> Pool<Agent> {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            idle: Mutex::default(),
            seats: Mutex::default(),
            waiting: Arc::default(),
            listing: Default::default(),
            logged: Mutex::default(),
        }
    }

    /// Waits until nothing else uses a task's agent: a cancelled turn may still be winding down.
    pub async fn seat(&self, task: &str) -> OwnedMutexGuard<()> {
        let seat = {
            let mut seats = self.seats.lock();
            seats.retain(|_, seat| seat.strong_count() > 0);
            let seat = seats.get(task).and_then(Weak::upgrade).unwrap_or_default();
            seats.insert(task.to_owned(), Arc::downgrade(&seat));
            seat
        };
        seat.lock_owned().await
    }

    pub fn take(&self, task: &str) -> Option<Agent> {
        let mut idle = self.idle.lock();
        let index = idle.iter().position(|idle| idle.task == task)?;
        Some(idle.remove(index)?.agent)
    }

    /// Keeps an agent until it has been idle too long, unless another task needs its slot.
    pub fn park(&self, context: &Context, task: &str, agent: Agent) {
        if Arc::strong_count(&self.waiting) > 1 {
            return;
        }
        let (context, parked, idle_timeout) = (context.clone(), task.to_owned(), self.limits.idle);
        let timer = tokio::spawn(async move {
            let _ = tokio::time::timeout(idle_timeout, context.retiring()).await;
            drop(context.state::<Self>().map(|pool| pool.take(&parked)));
        });
        self.idle.lock().push_back(Idle {
            task: task.to_owned(),
            agent,
            _timer: AbortOnDropHandle::new(timer),
        });
    }

    /// Stops the agent that has been idle longest. None is kept idle until the result is dropped.
    pub fn make_room(&self) -> Arc<()> {
        self.idle.lock().pop_front();
        self.waiting.clone()
    }

    pub fn log_once(&self, agent: &str, setting: &'static str, why: &str) {
        if self.logged.lock().insert((agent.to_owned(), setting)) {
            warn!("`{setting}` has no effect with {agent}: {why}");
        }
    }

    /// Stops the agent of a task that was closed or deleted.
    pub async fn release(context: Context, event: Event) -> Result<()> {
        let task = event.subject.unwrap_or_default();
        // Not awaited, because a new turn may get the seat first and keep it for long.
        tokio::spawn(async move {
            let Ok(pool) = context.state::<Self>() else { return };
            let _seat = pool.seat(&task).await;
            pool.take(&task);
        });
        Ok(())
    }
}
