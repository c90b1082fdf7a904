//! Taking tasks from the queue, and holding on to each until its outcome is recorded.

mod beginning;
mod delivery;
mod following;

use std::collections::HashMap;
use std::time::Duration;

use async_nats::jetstream::Message;
use delivery::{Claim, Delivery};
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt, stream};
use hotplate_protocol::Command as _;
use hotplate_protocol::host::{ListPlugins, PluginInfo, PluginState};
use hotplate_sdk::prelude::*;
use hotplate_standard::task::STATUS_CHANGED;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::events::host_status;
use crate::link::Link;
use crate::settings::Settings;

/// A request for work is always heard out, because a task that is sent and not read loses an attempt. So this is also
/// how long a reload may wait.
const LONGEST_PULL: Duration = Duration::from_secs(1);
/// For giving tasks back when the host stops.
const PARTING: Duration = Duration::from_secs(2);

enum Work {
    New(Delivery, Vec<u8>),
    /// From an earlier generation.
    Begun(Claim),
}

#[derive(Default)]
struct Bench {
    /// By id.
    held: HashMap<String, Delivery>,
    /// How many of those only this generation knows of.
    beginning: usize,
    /// After a task could not be started here, others get the next ones for a while.
    resting_until: Option<Instant>,
}

pub struct Workshop<'a> {
    context: &'a Context,
    name: &'a str,
    bench: watch::Sender<Bench>,
    /// The ids of tasks whose status has changed.
    changes: broadcast::Sender<String>,
}

impl<'a> Workshop<'a> {
    pub fn new(context: &'a Context, name: &'a str) -> Self {
        Self { context, name, bench: watch::Sender::default(), changes: broadcast::Sender::new(1024) }
    }

    pub fn running(&self) -> usize {
        self.bench.borrow().held.len()
    }

    fn is_stopping(&self) -> bool {
        self.context.stopping().now_or_never().is_some()
    }

    async fn until(&self, holds: impl FnMut(&Bench) -> bool) {
        let _ = self.bench.subscribe().wait_for(holds).await;
    }

    /// Returns once the next generation can take over, or with true once the host can stop.
    pub async fn run(&self) -> Result<bool> {
        let (hand_out, mut handed) = mpsc::unbounded_channel();
        let attending = stream::poll_fn(|waker| handed.poll_recv(waker))
            .for_each_concurrent(None, |work| self.attend(work));
        let managing = async {
            for claim in Claim::all(self.context).await? {
                if claim.delivery.fleet == self.context.state::<Settings>()?.fleet {
                    self.hold(&claim.delivery, false);
                    let _ = hand_out.send(Work::Begun(claim));
                } else {
                    warn!(
                        id = claim.delivery.id,
                        "a task is cancelled, because this host has left its fleet"
                    );
                    self.cancel(&claim.task_id).await.ok();
                    claim.forget(self.context).await?;
                }
            }
            let retiring = async {
                self.take_work(&hand_out).await?;
                self.until(|bench| bench.beginning == 0).await;
                // No generation will take its tasks over, and NATS would give them to another host as well.
                let is_last = !self.is_stopping()
                    && host_status(self.context).await.is_ok_and(|host| host.winding_down.is_some());
                if is_last {
                    self.until(|bench| bench.held.is_empty()).await;
                }
                Ok::<_, Error>(is_last)
            };
            let is_last = tokio::select! {
                outcome = retiring => outcome?,
                () = self.context.stopping() => true,
            };
            if self.is_stopping() {
                let _ = timeout(PARTING, self.until(|bench| bench.held.is_empty())).await;
            }
            Ok(is_last || self.is_stopping())
        };
        tokio::select! {
            outcome = self.hear_changes() => outcome,
            outcome = managing => outcome,
            never = self.keep_alive() => never,
            () = attending => Ok(false),
        }
    }

    /// False if it is held already, as when NATS has not heard from this host for a while. The run then goes on, and it
    /// is this delivery that is kept alive.
    fn hold(&self, delivery: &Delivery, is_beginning: bool) -> bool {
        self.bench.send_if_modified(|bench| {
            let is_new = bench.held.insert(delivery.id.clone(), delivery.clone()).is_none();
            bench.beginning += usize::from(is_new && is_beginning);
            is_new
        })
    }

    async fn attend(&self, work: Work) {
        let (id, begun) = match work {
            Work::Begun(claim) => (claim.delivery.id.clone(), Ok(Some(claim))),
            Work::New(delivery, body) => {
                let begun = self.begin(&delivery, &body).await;
                self.bench.send_modify(|bench| bench.beginning -= 1);
                (delivery.id, begun)
            }
        };
        let outcome = match begun {
            Ok(Some(claim)) => self.follow(claim).await,
            other => other.map(drop),
        };
        if let Err(error) = outcome {
            warn!(id, "a task of the fleet is left to be delivered again: {error}");
        }
        self.bench.send_modify(|bench| _ = bench.held.remove(&id));
    }

    /// Until this generation retires.
    async fn take_work(&self, hand_out: &mpsc::UnboundedSender<Work>) -> Result<()> {
        let capacity = self.context.state::<Settings>()?.capacity;
        loop {
            let ready = async {
                self.until(|bench| bench.held.len() < capacity).await;
                let resting_until = self.bench.borrow().resting_until;
                sleep_until(resting_until.unwrap_or_else(Instant::now)).await;
                self.until_tasks_can_run().await;
                Link::persist(self.context, async |link| Ok(link)).await
            };
            tokio::select! {
                biased;
                () = self.context.retiring() => return Ok(()),
                _ = ready => {}
            }
            let pull = async |link: Link| {
                let batch =
                    link.layout.queue.batch().max_messages(capacity.saturating_sub(self.running()).max(1));
                let mut messages = batch.expires(LONGEST_PULL).messages().await?;
                while let Some(message) = messages.next().await {
                    let message: Message = message.map_err(Error::failed)?;
                    let delivery = Delivery::of(self.context, &message)?;
                    if self.hold(&delivery, true) {
                        let _ = hand_out.send(Work::New(delivery, message.payload.to_vec()));
                    }
                }
                Ok(())
            };
            if let Err(error) = Link::once(self.context, pull).await {
                debug!("a request for work failed: {error}");
                sleep(LONGEST_PULL).await;
            }
        }
    }

    async fn until_tasks_can_run(&self) {
        let is_tasks = |plugin: &PluginInfo| plugin.name == "tasks" && plugin.state == PluginState::Active;
        let mut has_warned = false;
        while !self
            .context
            .call::<Vec<_>>(ListPlugins::NAME, &())
            .await
            .is_ok_and(|all| all.iter().any(is_tasks))
        {
            if !std::mem::replace(&mut has_warned, true) {
                warn!("this host takes no work while its `tasks` plugin is not running");
            }
            sleep(LONGEST_PULL).await;
        }
    }

    async fn keep_alive<Never>(&self) -> Never {
        loop {
            self.until(|bench| !bench.held.is_empty()).await;
            let renew = |link: Link| {
                let held: Vec<Delivery> = self.bench.borrow().held.values().cloned().collect();
                async move {
                    try_join_all(held.iter().map(|delivery| delivery.keep(&link))).await?;
                    Ok(link.layout.queue.get_info().await?.config.ack_wait)
                }
            };
            sleep(Link::persist(self.context, renew).await / 5).await;
        }
    }

    async fn hear_changes<Never>(&self) -> Result<Never> {
        let mut statuses = self.context.subscribe(&[STATUS_CHANGED]).await?;
        loop {
            match statuses.next().await {
                Ok(event) => drop(self.changes.send(event.subject.unwrap_or_default())),
                // Each task is also looked at from time to time.
                Err(error) if error.code() == ErrorCode::Overloaded => {}
                Err(error) => return Err(error),
            }
        }
    }
}
