//! A workflow's steps. `workflows` decides what each does, and this asks it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use hotplate_sdk::prelude::*;
use hotplate_standard::workflow::{StepAnswer, StepKind};
use serde::de::DeserializeOwned;

use crate::options::{Agent, AgentResult, Approval, Shell, ShellResult, Step, millis};
use crate::pass::Branches;
use crate::wire::{Ending, Finish, Question, StepRequest, Verdict, Work, result_key};

tokio::task_local! {
    /// With the step's idempotency key.
    static IN_STEP: Context;
}

struct Shared {
    context: Context,
    id: String,
    results: BTreeMap<String, Value>,
    branches: Branches,
    saw_newer_code: AtomicBool,
}

/// One run of a workflow. Cheap to clone.
///
/// A step that has failed gives the same error in every pass, with its name as the [path](Error::path).
#[derive(Clone)]
pub struct Run(Arc<Shared>);

/// Tells `workflows` of a step that is dropped while it runs, as by `select!`.
struct Unfinished<'a>(&'a Context, Option<String>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let (Some(name), Ok(runtime)) = (self.1.take(), tokio::runtime::Handle::try_current()) {
            let context = self.0.clone();
            runtime.spawn(async move { context.ask::<Verdict>(&Question::Abandon(name)).await });
        }
    }
}

impl Run {
    pub(crate) fn new(
        context: Context,
        id: String,
        results: BTreeMap<String, Value>,
        order: Vec<String>,
    ) -> Self {
        Self(Arc::new(Shared {
            context,
            id,
            results,
            branches: Branches::new(order),
            saw_newer_code: false.into(),
        }))
    }

    pub(crate) async fn drive<T: Serialize>(&self, workflow: impl Future<Output = Result<T>>) -> Ending {
        let outcome = tokio::select! {
            biased;
            outcome = workflow => outcome.and_then(|result| to_value(&result)),
            () = self.0.branches.all_suspended() => {
                return Ending::Suspended { again: self.0.saw_newer_code.load(Ordering::Relaxed) };
            }
        };
        match outcome {
            Ok(result) => Ending::Completed { result },
            Err(error) => {
                Ending::Failed { step: error.path().map(Into::into), error: error.__wire().clone() }
            }
        }
    }

    /// Its id, which is the same in every pass.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// With the run's rights, in its directory. Whatever is done with it outside a step is done in every pass.
    pub fn context(&self) -> Context {
        IN_STEP.try_with(Context::clone).unwrap_or_else(|_| self.0.context.clone())
    }

    /// Runs `work` and stores its result. If that is interrupted it runs again, unless it is [`Step::once`].
    pub async fn step<T, F>(&self, step: impl Into<Step>, mut work: impl FnMut() -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        self.take(step.into(), StepKind::Step, Work::default(), |_| work()).await
    }

    /// Calls a command, as a step. A workflow that it starts is started only once, even if the step is repeated.
    pub async fn call<T: DeserializeOwned>(
        &self,
        step: impl Into<Step>,
        command: &str,
        data: &(impl Serialize + Sync),
    ) -> Result<T> {
        let call = |context: Context| async move { context.call::<Value>(command, data).await };
        self.take(step.into(), StepKind::Call, Work::default(), call).await
    }

    /// Has an agent do one turn of a task. After an interruption it continues that task.
    pub async fn agent<T: DeserializeOwned>(
        &self,
        step: impl Into<Step>,
        agent: impl Into<Agent<T>>,
    ) -> Result<AgentResult<T>> {
        self.delegate(step.into(), StepKind::Agent, agent.into().0).await
    }

    /// Runs a command line as a task. That needs the grant `shell`.
    pub async fn shell(&self, step: impl Into<Step>, shell: impl Into<Shell>) -> Result<ShellResult> {
        self.delegate(step.into(), StepKind::Shell, shell.into().0).await
    }

    /// Waits for a person. A rejection is an error whose reason is [`REJECTED`](crate::REJECTED).
    pub async fn approve(&self, step: impl Into<Step>, approval: impl Into<Approval>) -> Result<StepAnswer> {
        self.delegate(step.into(), StepKind::Approve, approval.into().0).await
    }

    /// Waits, also across restarts.
    pub async fn sleep(&self, name: &str, time: Duration) -> Result<()> {
        self.delegate(name.into(), StepKind::Sleep, Work { duration_ms: millis(time), ..Work::default() })
            .await
    }

    async fn delegate<T: DeserializeOwned>(&self, step: Step, kind: StepKind, work: Work) -> Result<T> {
        self.take(step, kind, work, |_| async { Err::<(), _>(Error::failed("this step has no function")) })
            .await
    }

    pub(crate) async fn take<T: DeserializeOwned, Made: Serialize, F: Future<Output = Result<Made>>>(
        &self,
        Step { name: given_name, policy }: Step,
        kind: StepKind,
        work: Work,
        mut function: impl FnMut(Context) -> F,
    ) -> Result<T> {
        if IN_STEP.try_with(|_| ()).is_ok() {
            return Err(Error::failed(format_args!("the step `{given_name}` is inside another step")));
        }
        let (context, entered) = (&self.0.context, self.0.branches.enter(&given_name)?);
        let name = entered.name.clone();
        if let Some(result) = self.0.results.get(&result_key(kind, &name)) {
            entered.take_turn().await;
            return read(&name, result);
        }
        if context.retiring().now_or_never().is_some() {
            self.0.saw_newer_code.store(true, Ordering::Relaxed);
            return entered.suspend().await;
        }
        let timeout = policy.timeout_ms.map(Duration::from_millis);
        let begin = Question::Begin(Box::new(StepRequest { name: name.clone(), kind, policy, work }));
        let mut unfinished =
            Unfinished(context, matches!(kind, StepKind::Step | StepKind::Call).then(|| name.clone()));
        let mut verdict = Verdict::Again;
        let outcome = loop {
            verdict = match verdict {
                Verdict::Again => context.ask(&begin).await?,
                Verdict::Run => {
                    let key = format!("{}/{name}", self.id());
                    let keyed = context.as_caller(context.caller().with_idempotency_key(Some(&key)));
                    let finish = attempt(
                        &name,
                        timeout,
                        IN_STEP.scope(keyed.clone(), async { function(keyed).await }),
                    )
                    .await;
                    context.ask(&Question::Finish(finish)).await?
                }
                Verdict::Done { result } => break Some(read(&name, &result)),
                Verdict::Failed { error } => break Some(Err(error.into())),
                Verdict::Suspend => break None,
            };
        };
        unfinished.1 = None;
        match outcome {
            Some(outcome) => entered.take_turn().map(|()| outcome).await,
            None => entered.suspend().await,
        }
    }
}

/// Refuses what JSON would lose, as the SDK does with whatever it sends.
fn to_value(value: &impl Serialize) -> Result<Value> {
    Ok(hotplate_protocol::decode(hotplate_protocol::json::to_raw(value)?.get().as_bytes())?)
}

async fn attempt<T: Serialize>(
    name: &str,
    timeout: Option<Duration>,
    work: impl Future<Output = Result<T>>,
) -> Finish {
    let timed_out = |_| Err(Error::new(ErrorCode::Timeout, "it took longer than its timeout"));
    let outcome = match timeout {
        Some(timeout) => tokio::time::timeout(timeout, work).await.unwrap_or_else(timed_out),
        None => work.await,
    };
    let finish = Finish { name: name.to_owned(), is_final: outcome.is_ok(), ..Finish::default() };
    match outcome.and_then(|result| to_value(&result)) {
        Ok(result) => Finish { result, ..finish },
        Err(error) => Finish { error: Some(error.__wire().clone()), ..finish },
    }
}

fn read<T: DeserializeOwned>(name: &str, result: &Value) -> Result<T> {
    hotplate_protocol::decode(result.to_string().as_bytes()).map_err(|error| {
        Error::failed(format_args!("the stored result of the step `{name}` does not fit its type: {error}"))
    })
}
