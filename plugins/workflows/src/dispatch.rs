//! The job that gives each run a job when it is due. It lasts for as long as this host has a workflow.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use hotplate_protocol::Command as _;
use hotplate_protocol::host::{Describe, Description};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{JobOwner, Scan};
use hotplate_workflow::wire::PREFIX;

use crate::mail::{self, Attended, Order, RUN};
use crate::{clock, store};

/// Nothing says when another host has stored a run, or has gone.
pub const BETWEEN_LOOKS_MS: u64 = 1000;
/// Of one workflow at one look, so that a backlog is not all in memory at once.
const MOST_AT_ONCE: usize = 128;
const BETWEEN_BATCHES_MS: u64 = 50;

/// Those that this host can run.
pub async fn loaded_workflows(context: &Context) -> Result<BTreeSet<String>> {
    let all: Description = context.as_host().call(Describe::NAME, &Describe {}).await?;
    let internal = all.commands.iter().filter(|command| command.info.internal);
    Ok(internal.filter_map(|command| Some(command.info.name.strip_prefix(PREFIX)?.to_owned())).collect())
}

pub async fn run(context: Context, mut mailbox: Mailbox<()>) -> Result<()> {
    let (mut workflows, mut next_look) = (None::<BTreeSet<String>>, None);
    loop {
        tokio::select! {
            biased;
            () = context.stopping() => return Ok(()),
            () = context.retiring(), if next_look.is_some() => return mail::look_for_workflows(context).await,
            mail = mailbox.recv() => match mail {
                Some(_) => workflows = None,
                None => return Ok(()),
            },
            () = clock::until(&context, next_look) => {}
        }
        let now = clock::now(&context);
        let looked = async {
            let workflows = match &mut workflows {
                Some(known) => known,
                unknown => unknown.insert(loaded_workflows(&context).await?),
            };
            let mut soonest = (!workflows.is_empty()).then_some(now + BETWEEN_LOOKS_MS);
            for workflow in &*workflows {
                soonest = soonest.into_iter().chain(start_due(&context, workflow, now).await?).min();
            }
            Ok::<_, Error>(soonest)
        };
        next_look = match looked.await {
            Ok(None) => return Ok(()),
            Ok(soonest) => soonest,
            Err(error) => {
                debug!("the runs that are due could not be read: {error}");
                Some(now + BETWEEN_LOOKS_MS)
            }
        };
    }
}

/// Returns when the workflow's next run is due.
async fn start_due(context: &Context, workflow: &str, now: u64) -> Result<Option<u64>> {
    let attended = &context.state::<Attended>()?.0;
    let mut entries = context
        .store()
        .entries::<(u64, String)>(Scan::prefix(store::due_prefix(workflow)).limit(MOST_AT_ONCE));
    let (mut unattended, mut next) = (Vec::new(), None);
    while next.is_none()
        && let Some((time, id)) = entries.try_next().await?.map(|entry| entry.value)
    {
        if time > now {
            next = Some(time);
        } else if !attended.lock().contains(&id) && context.job(RUN, &id).owner().await? == JobOwner::Nobody {
            unattended.push(id);
            next = (unattended.len() >= MOST_AT_ONCE).then(|| clock::now(context) + BETWEEN_BATCHES_MS);
        }
    }
    // One that another host has taken meanwhile gets `conflict`.
    join_all(unattended.iter().map(|id| context.job(RUN, id).start(&Order::GoOn))).await;
    Ok(next)
}
