//! From a delivery to a running task, or straight to an outcome.

use std::time::Duration;

use hotplate_protocol::Command as _;
use hotplate_sdk::prelude::*;
use hotplate_standard::fleet::{FleetTask, OutcomeStatus};
use hotplate_standard::task::{StartNewTask, TaskRef};
use tokio::time::Instant;

use super::Workshop;
use super::delivery::{Claim, Delivery};
use crate::link::Link;
use crate::settings::Settings;

const REST: Duration = Duration::from_secs(5);

impl Workshop<'_> {
    /// It never waits for NATS to come back: the task is then delivered again.
    pub(super) async fn begin(&self, delivery: &Delivery, body: &[u8]) -> Result<Option<Claim>> {
        let (context, settings) = (self.context, self.context.state::<Settings>()?);
        if Link::once(context, async |link| delivery.has_outcome(&link).await).await? {
            return Link::once(context, async |link| delivery.acknowledge(&link).await).await.map(|()| None);
        }
        let bury = async |problem: String| {
            warn!(id = delivery.id, "a task goes to the dead letters: {problem}");
            let outcome = delivery.outcome(self.name, OutcomeStatus::Dead, Some(problem));
            Link::once(context, async |link| delivery.bury(&link, body, &outcome).await).await.map(|()| None)
        };
        let most = settings.max_attempts.get();
        let FleetTask { text, images, configuration, .. } = match hotplate_protocol::decode(body) {
            Err(problem) => return bury(format!("it is no task: {problem}")).await,
            Ok(_) if delivery.attempt > most => {
                return bury(format!("no host finished it in {most} attempts (plugins.nats.max_attempts)"))
                    .await;
            }
            Ok(task) => task,
        };
        let (task, outsider) = (
            StartNewTask { text, images, configuration, new_tab: Some(true), ..StartNewTask::default() },
            context.for_outsider(&settings.grants),
        );
        match outsider.call(StartNewTask::NAME, &task).await {
            Ok(TaskRef { task_id }) => {
                info!(
                    id = delivery.id,
                    attempt = delivery.attempt,
                    task = task_id,
                    "took a task of the fleet"
                );
                let claim = Claim { delivery: delivery.clone(), task_id, overdue: None };
                claim.save(context).await.map(|()| Some(claim))
            }
            Err(error) if is_this_hosts_fault(&error) => {
                self.bench.send_modify(|bench| bench.resting_until = Some(Instant::now() + REST));
                if delivery.attempt >= most {
                    return bury(format!("the last of {most} attempts could not start: {error}")).await;
                }
                Link::once(context, async |link| delivery.give_back(&link).await).await.and(Err(error))
            }
            Err(refusal) => {
                let outcome = delivery.outcome(self.name, OutcomeStatus::Failed, Some(refusal.to_string()));
                Link::once(context, async |link| delivery.settle(&link, &outcome).await).await.map(|()| None)
            }
        }
    }
}

fn is_this_hosts_fault(error: &Error) -> bool {
    use ErrorCode::*;
    matches!(error.code(), Unavailable | Overloaded | PluginCrashed | UnknownCommand | Cancelled)
}
