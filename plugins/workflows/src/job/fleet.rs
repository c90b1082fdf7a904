//! Following a step's task in the fleet. Each attempt has an id there, which gets one outcome however often it is submitted.

use hotplate_protocol::Command as _;
use hotplate_sdk::Step;
use hotplate_sdk::prelude::*;
use hotplate_standard::fleet::{FleetNews, FleetTask, Outcome, OutcomeStatus, SubmitToFleet, WaitForFleet};

use super::assignment::{Assignment, News, Reporter, Tries, Turn, failed};
use crate::ledger::TaskEnding;

pub async fn follow(assignment: &Assignment, reporter: &Reporter) -> TaskEnding {
    let following = async {
        let mut tries = Tries::default();
        loop {
            match outcome_of(assignment).await {
                Ok(outcome) => return Ok(outcome),
                Err(error) if let Some(ending) = tries.after(&error).await => return Err(ending),
                Err(_) => {}
            }
        }
    };
    let outcome = tokio::select! {
        outcome = following => outcome,
        ending = assignment.timeout() => Err(ending),
    };
    let Outcome { status, host, task_id, result, error, token_usage, .. } = match outcome {
        Ok(outcome) => outcome,
        Err(ending) => return ending,
    };
    let progress = assignment.progress();
    let cost = progress.cost_elsewhere + token_usage.total_cost;
    reporter.tell(News::Progress { task_id: task_id.clone(), progress, cost }).await;
    match status {
        OutcomeStatus::Completed | OutcomeStatus::Failed => {
            let error = (status == OutcomeStatus::Failed)
                .then(|| format!("{} (on {host})", error.unwrap_or_default()));
            assignment.ending(Turn {
                task_id: task_id.unwrap_or_default(),
                directory: None,
                answer: result,
                error,
            })
        }
        OutcomeStatus::Cancelled => {
            failed(ErrorCode::Cancelled, format_args!("its task was cancelled on {host}"), true)
        }
        OutcomeStatus::Dead => failed(ErrorCode::Failed, error.unwrap_or_default(), false),
    }
}

async fn outcome_of(assignment: &Assignment) -> Result<Outcome> {
    let Assignment { context, run_id, number, step, request } = assignment;
    let id = format!("workflow/{run_id}/{number}/{}", step.shown.attempts);
    let mut configuration = assignment.first_configuration();
    configuration
        .extend(assignment.progress().directory.map(|path| ("workingDirectory".to_owned(), path.into())));
    // Nothing here can stop it, so its own host must.
    if let Some(timeout) = request.policy.timeout_ms {
        configuration.entry("turnTimeout").or_insert(timeout.div_ceil(1000).into());
    }
    let task = FleetTask {
        id: id.clone(),
        text: request.work.text.clone(),
        images: None,
        configuration: Some(configuration),
        new_tab: None,
    };
    context.call::<Value>(SubmitToFleet::NAME, &SubmitToFleet { task, check: false }).await.map_err(
        |error| match error.code() {
            ErrorCode::UnknownCommand => Error::failed("this host is in no fleet; set plugins.nats.url"),
            _ => error,
        },
    )?;
    let lost = |problem: &dyn std::fmt::Display| Error::new(ErrorCode::Unavailable, problem);
    let mut waiting = context.begin(WaitForFleet::NAME, &WaitForFleet { ids: Some(vec![id]) }).await?;
    loop {
        match waiting.next().await {
            Ok(Step::Progress(news)) if let Ok(FleetNews::Outcome(outcome)) = news.parse() => {
                return Ok(outcome);
            }
            Ok(Step::Done(_)) => return Err(lost(&"the fleet has lost its task")),
            Ok(_) => {}
            Err(error) if error.code() == ErrorCode::NotFound => return Err(lost(&error)),
            Err(error) => return Err(error),
        }
    }
}
