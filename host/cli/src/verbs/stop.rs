//! `stop`.

use anyhow::Result;
use hotplate_client::host::Shutdown;
use hotplate_client::{Command, Step};
use hotplate_protocol::restart::{DrainHost, Waiting};
use hotplate_subcommand::{Global, output};

use crate::session;

pub async fn stop(global: &Global, drain: bool) -> Result<()> {
    let client = session::host_to_manage(global).await?;
    if drain {
        let mut draining = client.begin(DrainHost::NAME, &DrainHost {})?;
        while let Step::Progress(progress) = draining.next().await? {
            let Waiting { waiting_for } = serde_json::from_value(progress)?;
            output::note(format_args!("waiting for {}; `hotplate stop` ends that", waiting_for.join(", ")));
        }
    } else {
        client.call(&Shutdown {}).await?;
    }
    // The host closes its connections last.
    client.closed().await;
    output::note(format_args!("stopped the host at {} (pid {})", client.endpoint(), client.ack().pid));
    Ok(())
}
