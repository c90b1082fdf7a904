//! `fleet submit`, `status` and `wait`.

mod args;
mod file;
mod wait;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
pub use args::FleetVerb;
use file::Line;
use futures_util::{StreamExt, TryStreamExt, stream};
use hotplate_client::{Client, Error, ErrorCode};
use hotplate_standard::fleet::{Fleet, FleetHost, GetFleet, SubmitToFleet};
use hotplate_subcommand::{Global, Purpose, Session, output};

/// Enough to hide a slow link. Tasks that are sent together may change places in the queue.
const AT_ONCE: usize = 16;

pub async fn run<S: Session>(global: &Global, verb: FleetVerb) -> Result<ExitCode> {
    let session = S::open(global, Purpose::Manage).await?;
    let client = session.client();
    let outcome = async {
        let fleet = client.call(&GetFleet {}).await.map_err(|error| match error.code() {
            Some(ErrorCode::UnknownCommand) => {
                anyhow!("the host is in no fleet: it needs the `nats` plugin, and plugins.nats.url")
            }
            _ => error.into(),
        })?;
        if !matches!(verb, FleetVerb::Status) && fleet.hosts.iter().all(|host| host.capacity == 0) {
            output::note(
                "no host is taking tasks just now; one does with plugins.nats.capacity and `hotplate serve`",
            );
        }
        match verb {
            FleetVerb::Submit { file } => submit(global, client, &file).await.map(|()| ExitCode::SUCCESS),
            FleetVerb::Status => status(global, fleet).map(|()| ExitCode::SUCCESS),
            FleetVerb::Wait { file, timeout } => wait::wait(global, client, file.as_deref(), timeout).await,
        }
    };
    let outcome = outcome.await;
    session.close().await;
    outcome
}

/// Every line is checked before any is queued.
async fn submit(global: &Global, client: &Client, path: &Path) -> Result<()> {
    let (lines, mut problems) = file::read(path)?;
    let send = |check| {
        let one = move |Line { number, task }: &Line| {
            let (number, request) = (*number, SubmitToFleet { task: task.clone(), check });
            async move { (number, client.call(&request).await) }
        };
        stream::iter(&lines).map(one).buffered(AT_ONCE)
    };
    let mut checks = send(true);
    while let Some((number, checked)) = checks.next().await {
        match checked {
            Err(Error::Call(error)) if matches!(error.code, ErrorCode::InvalidData | ErrorCode::TooLarge) => {
                problems.push((number, error.message))
            }
            Err(error) => bail!("line {number}: {error}; nothing was submitted"),
            Ok(_) => {}
        }
    }
    file::refuse(path, problems, "nothing was submitted")?;
    let count = send(false)
        .map(|(number, sent)| {
            sent.map_err(|error| anyhow!("line {number}: {error}; submit the file again to queue the rest"))
        })
        .try_fold(0, async |count, sent| Ok(count + usize::from(sent.queued)));
    let queued = count.await?;
    let known = lines.len() - queued;
    if global.json {
        return output::json(&serde_json::json!({ "submitted": queued, "alreadyKnown": known }));
    }
    Ok(output::line(format_args!("{queued} submitted, {known} already known"))?)
}

fn status(global: &Global, fleet: Fleet) -> Result<()> {
    if global.json {
        return output::json(&fleet);
    }
    let Fleet { queue, outcomes, dead_letters, hosts } = fleet;
    let counts = [
        ("queued", queue.queued),
        ("taken", queue.taken),
        ("outcomes", outcomes),
        ("dead letters", dead_letters),
    ];
    output::table(counts.map(|(what, count)| [what.to_owned(), count.to_string()]))?;
    if hosts.is_empty() {
        return Ok(output::line("\nno host is in the fleet")?);
    }
    output::line("")?;
    let row = |FleetHost { name, capacity, running }| [name, running.to_string(), capacity.to_string()];
    Ok(output::headed_table(["HOST", "RUNNING", "CAPACITY"], hosts.into_iter().map(row))?)
}
