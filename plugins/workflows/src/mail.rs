//! The plugin's two kinds of job, and what they are sent.

use std::collections::HashSet;

use hotplate_sdk::prelude::*;
use hotplate_standard::workflow::AnswerWorkflowRun;
use parking_lot::Mutex;

/// Its key is a run's id.
pub const RUN: &str = "run";
pub const DISPATCH: &str = "dispatch";

/// The sender may be an older or a newer generation, so variants only gain optional fields.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// Do whatever is due.
    GoOn,
    Answer(AnswerWorkflowRun),
    Cancel,
    Retry,
    /// Deletes the run, if it ended before this time.
    Prune(u64),
}

/// The runs that the dispatcher can leave alone: this generation has a job for them, or cannot read them.
#[derive(Default)]
pub struct Attended(pub Mutex<HashSet<String>>);

pub fn not_loaded(workflow: &str) -> String {
    format!("no plugin that is loaded has the workflow `{workflow}`")
}

/// Tells the dispatcher that the workflows may have changed. A private host has none: it would resume other hosts' runs.
pub async fn look_for_workflows(context: Context) -> Result<()> {
    if context.is_private_host() { Ok(()) } else { context.as_host().job(DISPATCH, "due").send(&()).await }
}
