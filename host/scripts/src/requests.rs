//! What a script asks of its context.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use hotplate_protocol::link::Space;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Attempt, Batch, Caller, Job, JobOwner, Reporter, Scan, Store};

use crate::lines::Line;

/// What a handler of the script may use.
#[derive(Clone)]
pub struct Scope {
    pub context: Context,
    pub is_job: bool,
    reporter: Option<Arc<Reporter<Value>>>,
}

impl Scope {
    pub fn of_call(context: Context) -> Self {
        Self { context, is_job: false, reporter: None }
    }

    /// A scheduled run has no `reporter`.
    pub fn of_job(context: Context, reporter: Option<Reporter<Value>>) -> Self {
        Self { context, is_job: true, reporter: reporter.map(Arc::new) }
    }

    pub fn job_key(&self) -> Option<&str> {
        self.reporter.as_deref().map(Reporter::key)
    }
}

#[derive(Deserialize)]
pub struct Request {
    caller: Caller,
    #[serde(flatten)]
    operation: Operation,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
enum Operation {
    Get {
        space: Space,
        key: String,
    },
    Commit {
        space: Space,
        put: BTreeMap<String, Value>,
        delete: Vec<String>,
    },
    /// Answered with whether the key was still at `revision`.
    Replace {
        space: Space,
        key: String,
        value: Value,
        revision: Option<u64>,
    },
    Scan {
        space: Space,
        prefix: String,
        after: Option<String>,
        limit: Option<usize>,
        reverse: bool,
    },
    Call {
        command: String,
        data: Value,
    },
    Progress {
        value: Value,
    },
    /// Of the plugin that has made this call.
    Ask {
        question: Value,
    },
    Publish {
        name: String,
        payload: Value,
        subject: Option<String>,
    },
    Job {
        how: JobOrder,
        kind: String,
        key: String,
        #[serde(default)]
        data: Value,
    },
    Require {
        grant: String,
        what: String,
    },
    Enter {
        path: String,
    },
    MayEnter {
        directory: PathBuf,
    },
    Locate {
        attempt: Attempt,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum JobOrder {
    Run,
    Start,
    Send,
    Follow,
    Cancel,
    Find,
}

fn to_value(outcome: Result<impl Serialize>) -> Result<Value> {
    Ok(serde_json::to_value(outcome?)?)
}

impl Request {
    pub fn read(line: &Line<'_>) -> Result<Self> {
        // Not `invalid_data`: that would blame the data of whoever called this plugin.
        line.value()
            .map_err(|error| Error::failed(format_args!("the context was given a wrong argument: {error}")))
    }

    pub async fn perform(self, scope: Scope) -> Result<Value> {
        let context = &scope.context.as_caller(self.caller);
        let store = |space| if space == Space::Store { context.store() } else { context.memory() };
        match self.operation {
            Operation::Get { space, key } => to_value(store(space).entry::<Value>(&key).await),
            Operation::Commit { space, put, delete } => {
                let mut batch = Batch::new();
                delete.iter().for_each(|key| _ = batch.delete(key));
                put.iter().try_for_each(|(key, value)| batch.put(key, value).map(drop))?;
                to_value(store(space).commit(batch).await)
            }
            Operation::Replace { space, key, value, revision } => {
                let mut batch = Batch::new();
                batch.expect(&key, revision).put(&key, &value)?;
                match store(space).commit(batch).await {
                    Err(error) if error.code() == ErrorCode::Conflict => Ok(false.into()),
                    outcome => outcome.map(|()| true.into()),
                }
            }
            Operation::Scan { space, prefix, after, limit, reverse } => {
                let range = if reverse { Scan::prefix(prefix).reverse() } else { Scan::prefix(prefix) };
                to_value(scan(store(space), range, after, limit.unwrap_or(usize::MAX)).await)
            }
            Operation::Call { command, data } => {
                unless_cancelled(context, context.call(&command, &data)).await
            }
            Operation::Progress { value } => to_value(match &scope.reporter {
                Some(reporter) => reporter.report(value).await,
                None => unless_cancelled(context, context.progress(&value)).await,
            }),
            Operation::Ask { question } => context.ask(&question).await,
            Operation::Publish { name, payload, subject } => {
                let event = subject
                    .iter()
                    .fold(Publication::new(&name, &payload), |event, subject| event.about(subject));
                to_value(context.emit(event).await)
            }
            Operation::Job { how, kind, key, data } => {
                unless_cancelled(context, order(context.job(&kind, &key), how, &data)).await
            }
            Operation::Require { grant, what } => to_value(context.require(&grant, what)),
            Operation::Enter { path } => to_value(Ok(context.enter(&path).await?.caller())),
            Operation::MayEnter { directory } => Ok(context.caller().may_enter(&directory).into()),
            Operation::Locate { attempt } => to_value(context.directory_of(&attempt).await),
        }
    }
}

async fn unless_cancelled<T>(context: &Context, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        error = context.cancelled() => Err(error),
        outcome = work => outcome,
    }
}

async fn scan(
    store: Store<'_>,
    range: Scan,
    after: Option<String>,
    limit: usize,
) -> Result<Vec<(String, Value)>> {
    let entries = store.entries(range.after(after).limit(limit)).take(limit);
    entries.map_ok(|entry| (entry.key, entry.value)).try_collect().await
}

async fn order(job: Job<'_>, how: JobOrder, data: &Value) -> Result<Value> {
    match how {
        JobOrder::Run => job.run(data).await,
        JobOrder::Start => to_value(job.start(data).await),
        JobOrder::Send => to_value(job.send(data).await),
        JobOrder::Follow => job.follow().await,
        JobOrder::Cancel => to_value(job.cancel().await),
        JobOrder::Find => Ok((job.owner().await? != JobOwner::Nobody).into()),
    }
}
