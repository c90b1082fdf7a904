//! A long job with a secret, and a periodic check.
//!
//! ```toml
//! [plugins.deploy]
//! token = { env = "TEAM_DEPLOY_TOKEN" }
//! steps = ["make build", "./ship \"$DEPLOY_TARGET\""]
//! check = "curl -fsS \"https://$DEPLOY_TARGET.example.org/up\""
//! ```

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Child, JobKind, JobOwner, Process, Reporter};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    token: Secret,
    steps: Vec<String>,
    check: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Target {
    target: String,
}

/// How far a deployment has come.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "camelCase")]
enum Status {
    Running { step: usize },
    Done,
    Failed { error: String },
    Interrupted,
}

/// The job belongs to no connection, and a second one for the target is a `conflict`.
async fn deploy(context: Context, Target { target }: Target) -> Result<()> {
    context.job("deploy", &target).run(&()).await
}

async fn get_deploy(context: Context, Target { target }: Target) -> Result<Option<Status>> {
    context.store().get(&target).await
}

/// The event is published only once its state is stored.
async fn record(context: &Context, target: &str, status: Status, mut batch: Batch) -> Result<()> {
    batch.put(target, &status)?.emit(Publication::new("deployProgress", &status).about(target));
    context.store().commit(batch).await
}

async fn shell(context: &Context, script: &str, target: &str) -> Result<Child> {
    let variables =
        [("DEPLOY_TOKEN", context.state::<Settings>()?.token.expose()), ("DEPLOY_TARGET", target)];
    Ok(context.spawn(Process::new("/bin/sh").args(["-c", script]).inherit_basic_envs().envs(variables)).await)
}

/// After a reload this goes on in the old code, with the old settings. A cancel ends it at the next `?`.
async fn ship(context: Context, (): (), job: Reporter<String>) -> Result<()> {
    let Settings { token, steps, .. } = context.state()?;
    for (step, script) in steps.iter().enumerate() {
        record(&context, job.key(), Status::Running { step }, Batch::new()).await?;
        let mut child = shell(&context, script, job.key()).await?;
        while let Some(line) = child.next_line().await? {
            job.report(line.replace(token.expose(), "[token]")).await?;
        }
    }
    record(&context, job.key(), Status::Done, Batch::new()).await
}

/// Publishes `deployDown` for each deployed target that fails the check.
async fn check(context: Context) -> Result<()> {
    let Some(script) = &context.state::<Settings>()?.check else { return Ok(()) };
    for entry in context.store().all("").await?.iter().filter(|entry| matches!(entry.value, Status::Done)) {
        let outcome = shell(&context, script, &entry.key).await?.finish().await;
        if let (Err(error), false) = (outcome, context.is_cancelled()) {
            context.emit(Publication::new("deployDown", &error.to_string()).about(&entry.key)).await?;
        }
    }
    Ok(())
}

/// A deployment that is stored as running, and whose key has no owner, ended with its host.
async fn find_interrupted(context: Context) -> Result<()> {
    for entry in context.store().all("").await? {
        if matches!(entry.value, Status::Running { .. })
            && context.job("deploy", &entry.key).owner().await? == JobOwner::Nobody
        {
            let mut unchanged = Batch::new();
            unchanged.expect(&entry.key, Some(entry.revision));
            // A conflict means that it has just ended by itself.
            let recorded = record(&context, &entry.key, Status::Interrupted, unchanged).await;
            recorded
                .or_else(|error| if error.code() == ErrorCode::Conflict { Ok(()) } else { Err(error) })?;
        }
    }
    Ok(())
}

fn setup(plugin: Plugin) -> Result<Plugin> {
    let settings: Settings = plugin.config()?;
    Ok(plugin
        .state(settings)
        .command(Command::new("Deploy").about("Deploys a target.").grant("deploy").no_timeout(), deploy)
        .command(Command::new("GetDeploy").about("Reports a target's latest deployment."), get_deploy)
        .event::<Status>("deployProgress")
        .event::<String>("deployDown")
        .streaming_job(JobKind::new("deploy").shared(), ship)
        .on_job_failed(async |context, job| {
            record(&context, &job.key, Status::Failed { error: job.error.to_string() }, Batch::new()).await
        })
        .every(std::time::Duration::from_secs(60), check)
        .on_start(find_interrupted))
}

hotplate_sdk::export!(setup);

#[cfg(test)]
mod tests {
    use hotplate_testing::{Host, Token};

    use super::*;

    fn host(steps: &[&str]) -> Result<Host> {
        let settings = format!("token = 'planted-secret'\nsteps = {steps:?}\ncheck = 'test -e up'");
        Host::configured(&format!("[plugins.deploy]\n{settings}"), [PLUGIN])
    }

    #[test]
    fn a_deployment_streams_its_output_and_is_cancelled_only_by_those_who_may() -> Result<()> {
        let host = host(&["echo $DEPLOY_TARGET $DEPLOY_TOKEN; sleep 600", "touch shipped"])?;
        let (staging, job) = (json!({ "target": "staging" }), json!({ "kind": "deploy", "key": "staging" }));
        let call = host.in_directory("shop")?.begin("Deploy", &staging);
        assert_eq!(call.progress(), Some(json!("staging [token]")));

        let stranger = host.with_token(Token::new().grant("deploy").directory("blog"))?;
        assert_eq!(stranger.call("CancelPluginJob", &job).unwrap_err().code(), ErrorCode::NotFound);
        let onlooker = host.with_token(Token::new().directory("shop"))?;
        assert_eq!(onlooker.call("CancelPluginJob", &job).unwrap_err().code(), ErrorCode::Forbidden);
        host.with_token(Token::new().grant("deploy"))?.call("CancelPluginJob", &job)?;
        assert_eq!(call.finish().unwrap_err().code(), ErrorCode::Cancelled);
        assert_eq!(host.call("GetDeploy", &staging)?["error"], "the job was cancelled");
        assert!(!host.workspace().join("shop/shipped").exists());
        Ok(())
    }

    #[test]
    fn a_deployed_target_is_checked_each_minute() -> Result<()> {
        let host = host(&["true"])?;
        host.call("Deploy", json!({ "target": "staging" }))?;
        host.advance(std::time::Duration::from_secs(150))?;
        assert_eq!(host.events().iter().filter(|event| event.name == "deployDown").count(), 2);
        Ok(())
    }
}
