//! Adding workflows and webhooks to a plugin.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use hotplate_sdk::prelude::*;
use hotplate_standard::workflow::{RunRef, StepKind};
use hotplate_webhook::Delivery;
use serde::de::DeserializeOwned;

use crate::run::Run;
use crate::wire::{Ending, PREFIX, Pass, Question, START_RUN, StartRun, Verdict, Work};

/// A workflow's name and options. Where none is needed, a plain `&str` serves.
#[derive(Clone)]
#[must_use]
pub struct Workflow {
    name: String,
    grant: Option<String>,
    rights: Option<Vec<String>>,
    effect: Option<Effect>,
}

impl Workflow {
    /// Its runs have the rights of whoever starts them.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), grant: None, rights: None, effect: None }
    }

    /// What a caller from the network needs in order to start, cancel or retry a run.
    pub fn grant(self, grant: impl Into<String>) -> Self {
        Self { grant: Some(grant.into()), ..self }
    }

    /// What a run does, as for [`Command::effect`].
    pub fn effect(self, effect: Effect) -> Self {
        Self { effect: Some(effect), ..self }
    }

    /// Its runs have these grants, and not their starters'.
    pub fn rights(self, grants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { rights: Some(grants.into_iter().map(Into::into).collect()), ..self }
    }
}

impl From<&str> for Workflow {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// Data that is described as an `Input`, and kept as it came.
#[derive(Deserialize)]
#[serde(transparent, bound = "")]
struct AsSent<Input>(Value, #[serde(skip)] PhantomData<fn() -> Input>);

impl<Input: JsonSchema> JsonSchema for AsSent<Input> {
    fn schema_name() -> Cow<'static, str> {
        Input::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Input::json_schema(generator)
    }
}

fn read<Input: DeserializeOwned>(input: &Value) -> Result<Input> {
    Ok(hotplate_protocol::decode(input.to_string().as_bytes())?)
}

/// Gives [`Plugin`] its methods for workflows.
pub trait Workflows: Sized {
    /// Adds a command that stores a run of `handler`, and answers `{runId}`.
    #[must_use]
    fn workflow<Input, Output, F>(
        self,
        workflow: impl Into<Workflow>,
        handler: impl Fn(Run, Input) -> F + Send + Sync + 'static,
    ) -> Self
    where
        Input: DeserializeOwned + JsonSchema + Send + 'static,
        Output: Serialize + Send,
        F: Future<Output = Result<Output>> + Send + 'static;

    /// Serves `POST /webhooks/<name>`. Each delivery that is signed with `secret` is stored, and then given to `handler`
    /// with the host's rights. Fails if the secret is empty.
    fn webhook<Output, F>(
        self,
        name: &str,
        secret: &Secret,
        handler: impl Fn(Context, Delivery) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        Output: Serialize + Send,
        F: Future<Output = Result<Output>> + Send + 'static;
}

impl Workflows for Plugin {
    fn workflow<Input, Output, F>(
        self,
        workflow: impl Into<Workflow>,
        handler: impl Fn(Run, Input) -> F + Send + Sync + 'static,
    ) -> Self
    where
        Input: DeserializeOwned + JsonSchema + Send + 'static,
        Output: Serialize + Send,
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        let workflow = workflow.into();
        let command = workflow.grant.iter().fold(Command::new(&workflow.name), Command::grant);
        let command = workflow.effect.into_iter().fold(command, Command::effect);
        add_passes(self, &workflow, handler).command(command, move |context, AsSent::<Input>(input, _)| {
            let Workflow { name, grant, rights, .. } = workflow.clone();
            async move {
                read::<Input>(&input)?;
                start(&context, &StartRun { workflow: name, input, rights, grant, is_delivery: false }).await
            }
        })
    }

    fn webhook<Output, F>(
        self,
        name: &str,
        secret: &Secret,
        handler: impl Fn(Context, Delivery) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        Output: Serialize + Send,
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        let handle = move |run: Run, delivery: Delivery| {
            let handler = handler.clone();
            async move {
                let function = |context| handler(context, delivery.clone());
                run.take::<Value, _, _>("handle".into(), StepKind::Step, Work::default(), function).await
            }
        };
        let plugin = add_passes(self, &Workflow::new(hotplate_webhook::workflow_of(name)), handle);
        hotplate_webhook::receive(plugin, name, secret.expose())
    }
}

async fn start(context: &Context, run: &StartRun) -> Result<RunRef> {
    context.call(START_RUN, run).await.map_err(|error| match error.code() {
        ErrorCode::UnknownCommand => Error::new(
            ErrorCode::Unavailable,
            "a workflow needs the `workflows` plugin, which this host lacks",
        ),
        _ => error,
    })
}

fn add_passes<Input, Output, F>(
    plugin: Plugin,
    workflow: &Workflow,
    handler: impl Fn(Run, Input) -> F + Send + Sync + 'static,
) -> Plugin
where
    Input: DeserializeOwned + Send + 'static,
    Output: Serialize + Send,
    F: Future<Output = Result<Output>> + Send + 'static,
{
    let (handler, rights) = (Arc::new(handler), workflow.rights.clone());
    let command = Command::new(format!("{PREFIX}{}", workflow.name)).internal().no_timeout();
    plugin.command(command, move |context: Context, pass: Pass| {
        let (handler, rights, secrets) =
            (handler.clone(), rights.clone(), context.exposed_secrets().to_vec());
        async move {
            if (rights != pass.rights || !secrets.is_empty())
                && context.ask::<Verdict>(&Question::Declare { rights, secrets }).await? != Verdict::Run
            {
                return Ok(Ending::Suspended { again: false });
            }
            let run = Run::new(context, pass.run_id, pass.results, pass.order);
            let outdated =
                |error| Error::failed(format_args!("the run's input no longer fits the workflow: {error}"));
            let input = read(&pass.input).map_err(outdated);
            Ok(run.drive(async { handler(run.clone(), input?).await }).await)
        }
    })
}
