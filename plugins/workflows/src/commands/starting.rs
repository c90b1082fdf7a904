//! Storing a new run.

use hotplate_sdk::Batch;
use hotplate_sdk::prelude::*;
use hotplate_standard::workflow::{RunRef, RunStatus};
use hotplate_workflow::wire::StartRun;
use sha2::{Digest, Sha256};

use crate::mail::{Order, RUN};
use crate::record::{FORMAT, Record};
use crate::{clock, store};

const LONGEST_INPUT: usize = 8 * 1024 * 1024;

pub async fn start(
    context: Context,
    StartRun { workflow, input, rights, grant, is_delivery }: StartRun,
) -> Result<RunRef> {
    if workflow.is_empty() || workflow.contains('/') {
        return Err(Error::invalid("workflow", "it is not the name of one"));
    }
    if input.to_string().len() > LONGEST_INPUT {
        return Err(Error::new(ErrorCode::TooLarge, "a run's input may have 8 MiB"));
    }
    hotplate_standard::refuse_deep(&input)
        .map_err(|problem| Error::new(ErrorCode::TooLarge, format_args!("a run's input {problem}")))?;
    let (caller, now) = (context.caller(), clock::now(&context));
    // Runs are found by this, so what goes into it must keep its form.
    let start_key = caller.idempotency_key().map(|key| {
        let same_call = (!is_delivery).then_some((caller.directory_str(), &input));
        hex::encode(Sha256::digest(json!((&workflow, key, same_call)).to_string()))
    });
    let record = Record {
        format: FORMAT,
        id: uuid::Uuid::now_v7().to_string(),
        workflow,
        starter: caller.detached(),
        rights,
        grant,
        first_host: context.host_id().to_owned(),
        start_key,
        status: RunStatus::Running,
        created_at: now,
        updated_at: now,
        is_active: true,
        wake_at: None,
        waiting_for: None,
        setback: None,
        cost: 0.0,
        result: Value::Null,
        error: None,
        failed_step: None,
        unknown: Default::default(),
    };
    let (mut batch, started) = (Batch::new(), record.start_key.as_deref().map(store::started_key));
    store::put(&mut batch, None, &record)?;
    batch.put(&store::input_key(&record.id), &input)?;
    if let Some(key) = &started {
        batch.expect(key, None).put(key, &record.id)?;
    }
    match (context.store().commit(batch).await, started) {
        (Err(error), Some(key)) if error.code() == ErrorCode::Conflict => {
            return Ok(RunRef { run_id: context.store().get(&key).await?.ok_or(error)? });
        }
        (stored, _) => stored?,
    }
    // It is stored, so whatever becomes of this, a dispatcher finds it.
    context.job(RUN, &record.id).send(&Order::GoOn).await.ok();
    Ok(RunRef { run_id: record.id })
}
