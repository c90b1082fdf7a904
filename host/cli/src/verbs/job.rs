//! `job list`, `job follow` and `job cancel`.

use std::time::Duration;

use anyhow::Result;
use hotplate_client::job::{CancelPluginJob, FollowPluginJob, JobAddress, JobSummary, ListPluginJobs};
use hotplate_client::{Client, Command, Error, Step};
use hotplate_subcommand::output::{or_dash, word};
use hotplate_subcommand::{Global, output};
use serde_json::{Value, json};

use crate::args::{Job, JobVerb};
use crate::session;

fn address(Job { kind, key, plugin }: Job) -> JobAddress {
    JobAddress { kind, key, plugin: plugin.map(|name| name.replace('-', "_")) }
}

pub async fn run(global: &Global, verb: JobVerb) -> Result<()> {
    let client = session::any_running_host(global).await?;
    match verb {
        JobVerb::List => list(&client, global.json).await,
        JobVerb::Follow(job) => follow(&client, address(job), global.json).await,
        JobVerb::Cancel(job) => {
            let request = CancelPluginJob { job: address(job) };
            client.call(&request).await?;
            output::note(format_args!("{} {} has ended", request.job.kind, request.job.key));
            Ok(())
        }
    }
}

async fn list(client: &Client, as_json: bool) -> Result<()> {
    let jobs = client.call(&ListPluginJobs {}).await?;
    if as_json {
        return output::json(&jobs);
    }
    if jobs.is_empty() {
        output::note("no job is running");
        return Ok(());
    }
    let row = |job: JobSummary| {
        let age = humantime::format_duration(Duration::from_secs(job.age_ms / 1000)).to_string();
        [job.kind, job.key, job.plugin, or_dash(job.generation), word(&job.state), age, job.directory]
    };
    let heading = ["KIND", "KEY", "PLUGIN", "GENERATION", "STATE", "AGE", "DIRECTORY"];
    Ok(output::headed_table(heading, jobs.into_iter().map(row))?)
}

/// With `as_json`, each line is an object with one of `progress`, `result` and `error`.
async fn follow(client: &Client, job: JobAddress, as_json: bool) -> Result<()> {
    let print = |what: &str, value: Value| match value {
        value if as_json => output::line(json!({ what: value })),
        Value::Null => Ok(()),
        Value::String(text) => output::line(text),
        value => output::line(value),
    };
    let mut call = client.begin(FollowPluginJob::NAME, &FollowPluginJob { job, fail_if_cancelled: false })?;
    loop {
        match call.next().await {
            Ok(Step::Progress(value)) => print("progress", value)?,
            Ok(Step::Done(result)) => return Ok(print("result", result)?),
            Ok(_) => {}
            Err(error) => {
                if let (Error::Call(error), true) = (&error, as_json) {
                    print("error", json!(error))?;
                }
                return Err(error.into());
            }
        }
    }
}
