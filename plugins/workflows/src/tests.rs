//! With the test host, as a team would test its own workflow.

use std::time::Duration;

use hotplate_testing::{Host, Result, json};
use hotplate_workflow::{Agent, Run, Workflows};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

async fn patient(run: Run, (): ()) -> Result<u32> {
    let guess = run.agent("guess", Agent::new("six").returns::<u32>()).await?;
    run.sleep("rest", 2 * DAY).await?;
    run.approve("ask", format!("Is it {}?", guess.value)).await?;
    Ok(guess.value)
}

#[test]
fn a_test_scripts_the_agent_moves_time_and_answers_and_old_runs_are_pruned() -> Result<()> {
    let mut host =
        Host::configured("plugins.workflows.keep_for = '10m'", [crate::PLUGIN, hotplate_tasks::PLUGIN])?;
    host.script_agent(|turn| Ok(turn.prompt.len()))?;
    host.load_with("team", |plugin| plugin.workflow("Patient", patient))?;
    let run = host.call("Patient", ())?;
    assert_eq!(host.wait(&run)?["waitingFor"], "the end of the sleep `rest`");
    host.restart_after(2 * DAY - Duration::from_secs(1800))?;
    assert_eq!(host.wait(&run)?["waitingFor"], "the end of the sleep `rest`");
    host.advance(Duration::from_secs(1800))?;
    assert_eq!(host.answer(&run, true)?["question"], "Is it 3?");
    assert_eq!(host.wait(&run)?["result"], 3);
    host.advance(Duration::from_secs(1800))?;
    assert_eq!(host.call("ListWorkflowRuns", json!({}))?["runs"], json!([]));
    Ok(())
}
