//! `serve --exit-on-close`.

use hotplate_client::host::{GetStatus, Subscribe};
use hotplate_client::{Client, Error, Received};
use hotplate_standard::task::CLOSED;

/// The host knows no tasks, so this listens as one of its clients. With no `url` it never returns.
pub async fn task_is_closed(url: Option<String>) {
    let Some(url) = url else { return std::future::pending().await };
    let listening = async {
        let client = Client::connect(url.trim_start_matches("unix://")).await?;
        // From the start, since another client may have been served first.
        let (events, host_id) =
            (Some(vec![CLOSED.to_owned()]), Some(client.call(&GetStatus {}).await?.host_id));
        let mut closings =
            client.events(Subscribe { events, host_id, since: Some(0), ..Subscribe::default() }).await?;
        while !matches!(closings.next().await?, Received::Event(_)) {}
        Ok::<_, Error>(())
    };
    if let Err(error) = listening.await {
        tracing::error!("--exit-on-close cannot follow this host's events: {error}");
    }
}
