//! Runs, for a person.

use std::time::Duration;

use anyhow::Result;
use hotplate_standard::workflow::{RunStep, WorkflowRun};
use hotplate_subcommand::output::{self, or_dash};
use serde_json::Value;

fn dollars(cost: f64) -> Option<String> {
    (cost > 0.0).then(|| format!("${cost:.4}"))
}

pub fn table(runs: Vec<WorkflowRun>) -> Result<()> {
    let row = |run: WorkflowRun| {
        let note =
            run.waiting_for.or(run.error.map(|error| error.message)).map(|note| format!("{note:.100}"));
        [run.run_id, run.workflow, run.status.to_string(), output::time(run.created_at), or_dash(note)]
    };
    Ok(output::headed_table(
        ["RUN", "WORKFLOW", "STATUS", "STARTED", "WAITS FOR, OR ERROR"],
        runs.into_iter().map(row),
    )?)
}

pub fn note_on(step: &RunStep) -> String {
    let answer = step.ask.as_ref().and_then(|ask| ask.answer.as_ref()).filter(|answer| answer.approved);
    let notes = [
        step.task_id.as_ref().map(|id| format!("task {id}")),
        answer.map(|answer| format!("approved by {}", answer.by)),
        (step.attempts > 1).then(|| format!("attempt {}", step.attempts)),
        step.wake_at.map(|time| format!("until {}", output::time(time))),
        step.error.as_ref().map(|error| format!("{:.200}", error.message)),
    ];
    or_dash(notes.into_iter().flatten().reduce(|all, note| format!("{all}; {note}")))
}

pub fn whole(run: &WorkflowRun) -> Result<()> {
    let json = |value: &Value| (!value.is_null()).then(|| format!("{:.1000}", value.to_string()));
    let facts = [
        ("run", Some(run.run_id.clone())),
        ("workflow", Some(run.workflow.clone())),
        ("status", Some(run.status.to_string())),
        ("waits for", run.waiting_for.clone()),
        ("directory", Some(run.directory.clone())),
        ("started", Some(output::time(run.created_at))),
        ("token", run.token.clone()),
        ("input", json(&run.input)),
        ("cost", dollars(run.cost)),
        ("result", json(&run.result)),
        ("error", run.error.as_ref().map(|error| error.message.clone())),
    ];
    output::table(facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?])))?;
    let row = |step: &RunStep| {
        let took = step.ended_at.map(|ended| Duration::from_millis(ended.saturating_sub(step.started_at)));
        let took = took.map(|took| match took.as_secs() {
            0..60 => format!("{:.1}s", took.as_secs_f64()),
            seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
        });
        [
            step.name.clone(),
            step.kind.to_string(),
            step.status.to_string(),
            or_dash(took),
            or_dash(dollars(step.cost)),
            note_on(step),
        ]
    };
    if !run.steps.is_empty() {
        output::line("")?;
        output::headed_table(["STEP", "KIND", "STATUS", "TOOK", "COST", "NOTES"], run.steps.iter().map(row))?;
    }
    for ask in run.steps.iter().filter_map(RunStep::open_ask) {
        // A carriage return could hide part of what is being approved.
        output::line(format!("\n{}\n{}", ask.question, ask.detail).replace('\r', "\\r").trim_end())?;
        output::note(format_args!(
            "to answer: hotplate workflow approve {} --ask {}, or reject",
            run.run_id, ask.ask_id
        ));
    }
    Ok(())
}
