//! A long job with a secret.
//!
//! ```toml
//! [plugins.deploy]
//! token = { env = "TEAM_DEPLOY_TOKEN" }
//! steps = ["make build", "./ship \"$DEPLOY_TARGET\""]
//! ```

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, JobOwner, Output, Process, Scan};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    token: Secret,
    steps: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Target {
    target: String,
}

/// How far a deployment has come.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "camelCase")]
enum Progress {
    Running { step: usize },
    Done,
    Failed { error: String },
    Interrupted,
}

/// Returns at once. The job belongs to no connection, and a second one for the target is a `conflict`.
async fn deploy(context: Context, Target { target }: Target) -> Result<()> {
    context.job("deploy", &target).start(&()).await
}

async fn get_deploy(context: Context, Target { target }: Target) -> Result<Option<Progress>> {
    context.store().get(&target).await
}

/// The event is published only once its state is stored.
fn report(target: &str, progress: &Progress) -> Result<Batch> {
    let mut batch = Batch::new();
    batch.put(target, progress)?.emit(Publication::new("deployProgress", progress).about(target));
    Ok(batch)
}

/// After a reload this goes on in the old code, with the old settings.
async fn job(context: Context, mailbox: Mailbox<()>) -> Result<()> {
    let ending = match run_steps(&context, mailbox.key()).await {
        Ok(()) => Progress::Done,
        Err(error) => Progress::Failed { error: error.to_string() },
    };
    context.store().commit(report(mailbox.key(), &ending)?).await
}

async fn run_steps(context: &Context, target: &str) -> Result<()> {
    let Settings { token, steps } = context.state()?;
    for (step, script) in steps.iter().enumerate() {
        context.store().commit(report(target, &Progress::Running { step })?).await?;
        let variables = [("DEPLOY_TOKEN", token.expose()), ("DEPLOY_TARGET", target)];
        let mut child = context
            .spawn(Process::new("/bin/sh").args(["-c", script]).inherit_basic_envs().envs(variables))
            .await;
        loop {
            match child.next().await? {
                Output::Exit(exit) if exit.success() => break,
                Output::Exit(exit) => return Err(Error::failed(format_args!("step {step} {exit}"))),
                _ => {}
            }
        }
    }
    Ok(())
}

/// A deployment that is stored as running, and whose key has no owner, was cut short.
async fn find_interrupted(context: Context) -> Result<()> {
    let mut after = None;
    loop {
        let page = context.store().scan::<Progress>(Scan::prefix("").after(after.take())).await?;
        for entry in page.entries {
            if matches!(entry.value, Progress::Running { .. })
                && context.job("deploy", &entry.key).owner().await? == JobOwner::Nobody
            {
                let mut batch = report(&entry.key, &Progress::Interrupted)?;
                batch.expect(&entry.key, Some(entry.revision));
                match context.store().commit(batch).await {
                    Err(error) if error.code() != ErrorCode::Conflict => return Err(error),
                    // A conflict means that it has just ended by itself.
                    _ => {}
                }
            }
            after = Some(entry.key);
        }
        if !page.more {
            return Ok(());
        }
    }
}

fn setup(plugin: Plugin) -> Result<Plugin> {
    let settings: Settings = plugin.config()?;
    Ok(plugin
        .state(settings)
        .command(Command::new("Deploy").about("Starts a deployment."), deploy)
        .command(Command::new("GetDeploy").about("Reports a target's latest deployment."), get_deploy)
        .event::<Progress>("deployProgress")
        .shared_job("deploy", job)
        .on_start(find_interrupted)
        .on_job_lost(|context, _| find_interrupted(context)))
}

hotplate_sdk::export!(setup);
