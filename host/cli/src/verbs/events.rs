//! `events`.

use anyhow::Result;
use hotplate_client::Received;
use hotplate_client::host::Subscribe;
use hotplate_subcommand::{Global, output};

use crate::session;

pub async fn events(
    global: &Global,
    globs: Vec<String>,
    subject: Option<String>,
    since: Option<u64>,
) -> Result<()> {
    let filter = Subscribe { events: Some(globs), subject, since, ..Subscribe::default() };
    let mut events = session::any_running_host(global).await?.events(filter).await?;
    output::note("subscribed");
    loop {
        match events.next().await? {
            Received::Event(event) => output::line(serde_json::to_string(&event)?)?,
            _ => output::note("events were missed here: the host restarted, or no longer had them"),
        }
    }
}
