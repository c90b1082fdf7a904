//! `workflow list`, `show`, `approve`, `reject`, `cancel`, `retry` and `prune`.

mod args;
mod following;
mod show;

use anyhow::Result;
pub use args::WorkflowVerb;
use args::{Answer, RunFilter, RunId};
pub use following::{follow_run, is_workflow};
use hotplate_client::Client;
use hotplate_client::host::GetStatus;
use hotplate_standard::workflow::*;
use hotplate_subcommand::{Global, Purpose, Session, output, paths};

pub async fn run<S: Session>(global: &Global, verb: WorkflowVerb) -> Result<()> {
    let session = S::open(global, Purpose::Manage).await?;
    let outcome = carry_out(global, &session, verb).await;
    session.close().await;
    outcome
}

async fn carry_out(global: &Global, session: &impl Session, verb: WorkflowVerb) -> Result<()> {
    let client = session.client();
    let (changed, what, needs_a_host) = match verb {
        WorkflowVerb::List(filter) => return list(global, session.client(), filter).await,
        WorkflowVerb::Show { id: RunId { run: run_id }, wait } => {
            let run = match wait {
                true => session.client().call(&WaitWorkflowRun { run_id, or_waiting: true }).await?,
                false => session.client().call(&GetWorkflowRun { run_id }).await?,
            };
            return if global.json { output::json(&run) } else { show::whole(&run) };
        }
        WorkflowVerb::Prune { older_than, dry_run } => {
            let pruned = session.client().call(&PruneWorkflowRuns { older_than, dry_run }).await?;
            output::note(format_args!(
                "{} {} runs",
                if dry_run { "would delete" } else { "deleted" },
                pruned.runs
            ));
            return if global.json { output::json(&pruned) } else { Ok(()) };
        }
        WorkflowVerb::Approve(given) => answer(client, given, true).await?,
        WorkflowVerb::Reject(given) => answer(client, given, false).await?,
        WorkflowVerb::Cancel(RunId { run: run_id }) => {
            (client.call(&CancelWorkflowRun { run_id }).await?, "cancelled".to_owned(), false)
        }
        WorkflowVerb::Retry(RunId { run: run_id }) => {
            (client.call(&RetryWorkflowRun { run_id }).await?, "retried".to_owned(), true)
        }
    };
    output::note(format_args!("run {}: {what}", changed.run_id));
    if needs_a_host && client.call(&GetStatus {}).await.is_ok_and(|host| host.private) {
        output::note("it goes on once `hotplate serve` is running");
    }
    if global.json { output::json(&changed) } else { Ok(()) }
}

/// Also returns whether no other host has the run.
async fn answer(client: &Client, given: Answer, approve: bool) -> Result<(RunRef, String, bool)> {
    let Answer { id, text, step, ask } = given;
    let run = client.call(&GetWorkflowRun { run_id: id.run }).await?;
    let steps = run.steps.iter().filter(|one| step.as_ref().is_none_or(|name| *name == one.name));
    let mut open =
        steps.filter_map(RunStep::open_ask).filter(|one| ask.as_ref().is_none_or(|id| *id == one.ask_id));
    // Otherwise the host says what is wrong.
    let meant = open.next().filter(|_| open.next().is_none());
    let ask_id = meant.map(|meant| meant.ask_id.clone()).or(ask.clone());
    let what = format!(
        "{} \"{}\"",
        if approve { "approved" } else { "rejected" },
        meant.map_or("", |meant| &meant.question)
    );
    let answered = client
        .call(&AnswerWorkflowRun { run_id: run.run_id.clone(), approve, text, step: step.clone(), ask_id })
        .await?;
    Ok((answered, what, run.host.is_none()))
}

async fn list(
    global: &Global,
    client: &Client,
    RunFilter { workflow, workspace, status, limit }: RunFilter,
) -> Result<()> {
    let status = status
        .iter()
        .map(|word| serde_json::from_value(word.to_lowercase().into()))
        .collect::<Result<_, _>>()?;
    let directory = workspace.as_deref().map(|path| paths::path_on_host(client, path)).transpose()?;
    let mut query = ListWorkflowRuns { workflow, status, directory, ..ListWorkflowRuns::default() };
    let mut runs = Vec::new();
    while runs.len() < limit {
        query.limit = Some(limit - runs.len());
        let page = client.call(&query).await?;
        page.damaged.iter().for_each(output::note);
        runs.extend(page.runs);
        query.cursor = page.next;
        if query.cursor.is_none() {
            break;
        }
    }
    if global.json {
        return output::json(&runs);
    }
    if runs.is_empty() {
        output::note("there are no such runs");
        return Ok(());
    }
    show::table(runs)
}
