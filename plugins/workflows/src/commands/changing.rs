//! The commands that change a run. Each mails an order to the run's job.

use hotplate_sdk::prelude::*;
use hotplate_standard::workflow::{AnswerWorkflowRun, CancelWorkflowRun, RetryWorkflowRun, RunRef};

use super::ids;
use crate::mail::{Order, RUN};
use crate::store;

async fn order(context: &Context, given: &str, order: Order) -> Result<RunRef> {
    let run_id = ids::resolve(context, given).await?;
    store::load(context, context.caller(), &run_id).await?;
    context.job(RUN, &run_id).request::<()>(&order).await?;
    Ok(RunRef { run_id })
}

pub async fn answer(context: Context, answer: AnswerWorkflowRun) -> Result<RunRef> {
    order(&context, &answer.run_id.clone(), Order::Answer(answer)).await
}

pub async fn cancel(context: Context, CancelWorkflowRun { run_id }: CancelWorkflowRun) -> Result<RunRef> {
    order(&context, &run_id, Order::Cancel).await
}

pub async fn retry(context: Context, RetryWorkflowRun { run_id }: RetryWorkflowRun) -> Result<RunRef> {
    order(&context, &run_id, Order::Retry).await
}
