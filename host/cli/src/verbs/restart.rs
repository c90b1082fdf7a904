//! `restart`.

use anyhow::{Context, Result, bail};
use hotplate_client::host::GetStatus;
use hotplate_client::{Command, ErrorCode, Step};
use hotplate_protocol::restart::{HostProcess, RestartHost, Waiting};
use hotplate_subcommand::{Global, output};

use super::status;
use crate::session;

pub async fn restart(global: &Global) -> Result<()> {
    let client = session::host_to_manage(global).await?;
    let own = client
        .endpoint()
        .socket()
        .map(|_| session::INSTALLED.as_ref().context("cannot find this executable"));
    let executable = own.transpose()?.map(|path| path.display().to_string());
    let mut restarting = client.begin(RestartHost::NAME, &RestartHost { executable })?;
    let host: HostProcess = loop {
        match restarting.next().await {
            Ok(Step::Progress(progress)) => {
                match &serde_json::from_value::<Waiting>(progress)?.waiting_for[..] {
                    [] => output::note(
                        "the new host must migrate the store, so it waits for the running one's work to end; Ctrl-C gives that up",
                    ),
                    work => output::note(format_args!("waiting for {}", work.join(", "))),
                }
            }
            Ok(Step::Done(host)) => break serde_json::from_value(host)?,
            Ok(_) => {}
            Err(error) if error.code() == Some(ErrorCode::UnknownCommand) => {
                bail!(
                    "the host at {} is of a release that cannot hand over; use `hotplate stop` and `hotplate serve`",
                    client.endpoint()
                )
            }
            Err(hotplate_client::Error::Call(error)) => bail!("{error}"),
            Err(error) => return Err(error.into()),
        }
    };
    if global.json {
        return output::json(&host);
    }
    output::note(format_args!(
        "restarted the host at {} ({}, pid {})",
        client.endpoint(),
        host.version,
        host.pid
    ));
    // Only what takes a while is worth a word.
    let old_hosts = client.call(&GetStatus {}).await.map(|status| status.old_hosts).unwrap_or_default();
    for old in old_hosts.iter().filter(|old| !old.jobs.is_empty()) {
        output::note(format_args!(
            "the old host (pid {}) is finishing {}",
            old.process.pid,
            status::work_of(old)
        ));
    }
    Ok(())
}
