//! What a test does in place of an agent or a person. It speaks JSON to the standard plugins, which the test must load.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hotplate_sdk::{Context, Error, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::client::TIMEOUT;
use crate::host::Host;

const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// What a scripted agent is asked to do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Turn {
    /// What it is told.
    pub prompt: String,
    /// Where it may change files.
    pub directory: PathBuf,
    /// Its task.
    pub task_id: String,
}

impl Host {
    /// Makes `agent` the default runner of `tasks`. It returns a turn's answer, or its typed result.
    pub fn script_agent<T: Serialize>(
        &self,
        agent: impl Fn(Turn) -> Result<T> + Send + Sync + 'static,
    ) -> Result<()> {
        let agent = Arc::new(agent);
        self.stand_in("runners.default", async |_, (): ()| Ok("scripted"))?;
        self.stand_in("runner.scripted", move |context: Context, turn: Value| {
            let text = |key: &str| turn[key].as_str().unwrap_or_default().to_owned();
            let is_typed = !turn["outputSchema"].is_null();
            let turn = Turn { prompt: text("prompt"), directory: context.caller().directory().into(), task_id: text("taskId") };
            let answer = agent(turn).and_then(|answer| Ok(serde_json::to_value(answer)?));
            async move { answer.map(|answer| json!({ "answer": answer.as_str().filter(|_| !is_typed).map_or_else(|| answer.to_string(), Into::into) })) }
        })
    }

    /// Waits until the run that a workflow's command has `started` has ended or is waiting, and returns it.
    #[track_caller]
    pub fn wait(&self, started: &Value) -> Result<Value> {
        self.call("WaitWorkflowRun", json!({ "runId": started["runId"], "orWaiting": true }))
    }

    /// Waits until the run asks something, answers, and returns the ask with its `question` and `detail`.
    #[track_caller]
    pub fn answer(&self, started: &Value, approve: bool) -> Result<Value> {
        let (id, deadline) = (&started["runId"], Instant::now() + TIMEOUT);
        loop {
            let run = self.call("GetWorkflowRun", json!({ "runId": id }))?;
            let waiting =
                run["steps"].as_array().into_iter().flatten().filter(|step| step["status"] == "waiting");
            let mut asks =
                waiting.map(|step| &step["ask"]).filter(|ask| ask.is_object() && ask["answer"].is_null());
            if let Some(ask) = asks.next() {
                self.call(
                    "AnswerWorkflowRun",
                    json!({ "runId": id, "approve": approve, "askId": ask["askId"] }),
                )?;
                return Ok(ask.clone());
            }
            if !matches!(run["status"].as_str(), Some("running" | "waiting")) || Instant::now() > deadline {
                return Err(Error::failed(format_args!("the run asks nothing: {run}")));
            }
            std::thread::sleep(BETWEEN_LOOKS);
        }
    }
}
