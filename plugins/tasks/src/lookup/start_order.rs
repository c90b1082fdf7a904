//! Keeping one connection's new tasks in order, though they are made side by side and share a commit.
//!
//! A call is checked and mailed while it holds its connection's *gate*, so jobs start in order. Each job then waits for its
//! *turn* to change which task is current, and to send its first write to the store. Calls and jobs share no lock, since
//! after a reload they are in different generations.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use hotplate_sdk::Caller;
use hotplate_sdk::prelude::*;
use tokio::sync::{Mutex, OwnedMutexGuard, RwLock};
use tokio::task::unconstrained;

/// Dropping it lets the next go on. This kind of lock is given in the order in which it was asked for.
pub type Turn = OwnedMutexGuard<()>;

/// One lock for each client that is using it. Wait for it `unconstrained`, or tokio could make the waiter give way before
/// it has its place.
#[derive(Default)]
struct Locks<T>(parking_lot::Mutex<HashMap<String, Weak<T>>>);

impl<T: Default> Locks<T> {
    fn of(&self, client: Option<&str>) -> Arc<T> {
        let Some(client) = client else { return Arc::default() };
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(client).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(client.to_owned(), Arc::downgrade(&lock));
        lock
    }
}

/// A call's hold on its connection's gate.
pub struct Gate {
    closed: Turn,
    /// Each call that has left the gate, and has no outcome yet, holds this for reading.
    under_way: Arc<RwLock<()>>,
}

impl Gate {
    /// For a call that must see all that those before it have done. It keeps the gate.
    pub async fn wait_for_earlier(&self) {
        drop(self.under_way.write().await);
    }

    /// Lets the next call in, which runs only once `mail` has been sent and has had to wait.
    pub async fn open_during<T>(self, mail: impl Future<Output = T>) -> T {
        let _under_way = unconstrained(self.under_way.read_owned()).await;
        drop(self.closed);
        mail.await
    }
}

#[derive(Default)]
pub struct StartOrder {
    gates: Locks<Mutex<()>>,
    under_way: Locks<RwLock<()>>,
    turns: Locks<Mutex<()>>,
}

impl StartOrder {
    pub async fn gate(&self, context: &Context) -> Gate {
        let client = context.caller().client().filter(|_| context.overlaps());
        let closed = unconstrained(self.gates.of(client).lock_owned()).await;
        Gate { closed, under_way: self.under_way.of(client) }
    }

    /// For a job that `caller` has started.
    pub async fn turn(&self, caller: &Caller) -> Turn {
        unconstrained(self.turns.of(caller.client()).lock_owned()).await
    }
}
