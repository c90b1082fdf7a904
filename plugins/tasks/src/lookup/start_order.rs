//! Keeping one connection's new tasks in order, though they are made side by side and share a commit.
//!
//! A call is checked and mailed while it holds its connection's *gate*, so that jobs start in order even in a newer
//! generation. Only the job that has the *turn* may change which task is current, and send its first write to the store.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use hotplate_sdk::prelude::*;
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, oneshot};

/// Dropping it lets the next go on. This kind of lock is given in the order in which it was asked for.
pub type Turn = OwnedMutexGuard<()>;

#[derive(Default)]
struct Lines(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Lines {
    /// Takes the caller's place in line at its first poll.
    async fn wait(&self, context: &Context) -> Turn {
        let line = match context.caller().client().filter(|_| context.overlaps()) {
            Some(client) => self.of(client),
            None => Arc::default(),
        };
        // Unconstrained, or tokio could make it give way before it has its place.
        tokio::task::unconstrained(line.lock_owned()).await
    }

    fn of(&self, client: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut lines = self.0.lock();
        lines.retain(|_, line| line.strong_count() > 0);
        let line = lines.get(client).and_then(Weak::upgrade).unwrap_or_default();
        lines.insert(client.to_owned(), Arc::downgrade(&line));
        line
    }
}

#[derive(Default)]
pub struct StartOrder {
    gates: Lines,
    turns: Lines,
    /// By the task, where its job gets the turn.
    handed_on: Mutex<HashMap<String, oneshot::Receiver<Turn>>>,
}

impl StartOrder {
    pub async fn gate(&self, context: &Context) -> Turn {
        self.gates.wait(context).await
    }

    /// For a call that holds the gate, and must see all that those before it have done.
    pub async fn turn(&self, context: &Context) -> Turn {
        self.turns.wait(context).await
    }

    /// Opens the gate, mails at once, and gives the turn to the job of the task `id` when that has come.
    pub async fn hand_on<T>(
        &self,
        context: &Context,
        gate: Turn,
        id: &str,
        mail: impl Future<Output = T>,
    ) -> T {
        let (sender, receiver) = oneshot::channel();
        self.handed_on.lock().insert(id.to_owned(), receiver);
        let _unclaimed = Unclaimed(self, id);
        let handing_on = async {
            drop(sender.send(self.turn(context).await));
            std::future::pending().await
        };
        // The next runs only once this has had to wait.
        drop(gate);
        tokio::select! {
            biased;
            never = handing_on => never,
            outcome = mail => outcome,
        }
    }

    /// For the job that makes the task. `None` if whoever started it has kept the turn, or has gone.
    pub async fn claim(&self, id: &str) -> Option<Turn> {
        let receiver = self.handed_on.lock().remove(id)?;
        receiver.await.ok()
    }
}

struct Unclaimed<'a>(&'a StartOrder, &'a str);

impl Drop for Unclaimed<'_> {
    fn drop(&mut self) {
        self.0.handed_on.lock().remove(self.1);
    }
}
