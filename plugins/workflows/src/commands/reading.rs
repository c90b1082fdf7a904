//! The commands that read runs. They go straight to the store, so they work for any host's.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{JobOwner, Scan};
use hotplate_standard::workflow::*;

use super::ids;
use crate::mail::{self, RUN};
use crate::record::Record;
use crate::store::{RUNS, UNFINISHED};
use crate::{clock, dispatch, store};

/// A run that comes due with nothing to take it has no event.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const READS_AT_ONCE: usize = 16;

/// Says how runs really stand: one that is due goes on soon, unless nothing here can take it.
struct Reader<'a> {
    context: &'a Context,
    /// Asked for when it is first needed.
    loaded: Option<BTreeSet<String>>,
}

impl Reader<'_> {
    async fn summary(&mut self, record: &Record) -> Result<WorkflowRun> {
        let (context, run) = (self.context, record.summary());
        let now = clock::now(context);
        if record.due_at().is_none_or(|time| time > now) {
            return Ok(run);
        }
        let run = match record.wake_at {
            Some(time) if time <= now => WorkflowRun { status: RunStatus::Running, waiting_for: None, ..run },
            _ => run,
        };
        match context.job(RUN, &record.id).owner().await? {
            JobOwner::Nobody => {}
            JobOwner::OtherHost { address } => return Ok(WorkflowRun { host: Some(address), ..run }),
            _ => return Ok(run),
        }
        let loaded = match &mut self.loaded {
            Some(loaded) => loaded,
            unknown => unknown.insert(dispatch::loaded_workflows(context).await?),
        };
        let waiting_for = if context.is_private_host() && record.first_host != context.host_id() {
            "a host: only `hotplate serve` resumes runs".to_owned()
        } else if !loaded.contains(&record.workflow) {
            format!("its plugin: {}", mail::not_loaded(&record.workflow))
        } else {
            return Ok(WorkflowRun { status: RunStatus::Running, ..run });
        };
        Ok(WorkflowRun { status: RunStatus::Waiting, waiting_for: Some(waiting_for), ..run })
    }
}

async fn whole(context: &Context, id: &str) -> Result<WorkflowRun> {
    let (record, input, steps) = store::load_whole(context, context.caller(), id).await?;
    let summary = Reader { context, loaded: None }.summary(&record).await?;
    Ok(WorkflowRun {
        input,
        result: record.result,
        steps: steps.into_iter().map(|step| step.shown).collect(),
        ..summary
    })
}

pub async fn get(context: Context, GetWorkflowRun { run_id }: GetWorkflowRun) -> Result<WorkflowRun> {
    whole(&context, &ids::resolve(&context, &run_id).await?).await
}

pub async fn wait(
    context: Context,
    WaitWorkflowRun { run_id, or_waiting }: WaitWorkflowRun,
) -> Result<WorkflowRun> {
    let id = ids::resolve(&context, &run_id).await?;
    let is_awaited = |status: RunStatus| status.has_ended() || (or_waiting && status == RunStatus::Waiting);
    let mut changes = context.subscribe_about(&[RUN_CHANGED], &id).await?;
    loop {
        let record = store::load(&context, context.caller(), &id).await?;
        // Its steps are read only once it has come to rest.
        if is_awaited(Reader { context: &context, loaded: None }.summary(&record).await?.status) {
            let run = whole(&context, &id).await?;
            if is_awaited(run.status) {
                return Ok(run);
            }
        }
        tokio::select! {
            _ = tokio::time::timeout(BETWEEN_LOOKS, changes.next()) => {}
            () = context.stopping() => return Err(Error::new(ErrorCode::Unavailable, "the host is stopping; the run goes on at its next start")),
        }
    }
}

pub async fn list(context: Context, query: ListWorkflowRuns) -> Result<RunPage> {
    let (context, limit) = (&context, query.limit.unwrap_or(50).clamp(1, 500));
    let below = match &query.directory {
        Some(directory) => Some(context.enter(directory).await?.caller().directory().to_owned()),
        None => None,
    };
    let may_be_completed =
        !query.asking && (query.status.is_empty() || query.status.contains(&RunStatus::Completed));
    let prefix = if may_be_completed { RUNS } else { UNFINISHED };
    let scan = Scan::prefix(prefix).reverse().after(query.cursor.as_ref().map(|id| format!("{prefix}{id}")));
    let entries =
        context.store().entries::<Value>(scan.limit(limit.max(100) + 1)).map_ok(|entry| async move {
            let id = entry.key[prefix.len()..].to_owned();
            let stored = if may_be_completed {
                Some(entry.value)
            } else {
                context.store().get(&format!("{RUNS}{id}")).await?
            };
            Ok(stored.map(|stored| store::read(&id, stored)))
        });
    let mut records = entries.try_buffered(READS_AT_ONCE).boxed();
    let (mut page, mut reader) = (RunPage::default(), Reader { context, loaded: None });
    while let Some(record) = records.try_next().await? {
        let record = match record {
            Some(Ok(record)) => record,
            // Its directory cannot be read either.
            Some(Err(error)) if context.caller().directories().is_none() && page.damaged.len() < limit => {
                page.damaged.push(error.to_string());
                continue;
            }
            _ => continue,
        };
        let directory = record.starter.directory();
        if !context.caller().may_enter(directory)
            || (query.asking && !record.is_asking())
            || below.as_ref().is_some_and(|below| !directory.starts_with(below))
            || query.workflow.as_ref().is_some_and(|name| !name.eq_ignore_ascii_case(&record.workflow))
        {
            continue;
        }
        let run = reader.summary(&record).await?;
        if !query.status.is_empty() && !query.status.contains(&run.status) {
            continue;
        }
        if page.runs.len() == limit {
            page.next = page.runs.last().map(|last| last.run_id.clone());
            break;
        }
        page.runs.push(run);
    }
    Ok(page)
}
