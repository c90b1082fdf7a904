//! A connection whose frames are passed on unread, as the console's server does for a browser.

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use hotplate_protocol::frame::FORM_FEED;
use hotplate_protocol::server::write_ack;

use crate::connection;
use crate::endpoint::Endpoint;
use crate::error::Error;

/// Carries frames, without their form feeds, until either side closes. Fails only if it cannot connect.
pub async fn tunnel(
    endpoint: &Endpoint,
    mut from_client: impl Stream<Item = String> + Unpin,
    to_client: &mut (impl Sink<String> + Unpin),
) -> Result<(), Error> {
    let (ack, mut frames, mut writer) = connection::open(endpoint).await?;
    let text = |frame: &[u8]| String::from_utf8_lossy(frame.trim_ascii_end()).into_owned();
    let mut greeting = Vec::new();
    write_ack(&mut greeting, &ack);
    let outwards = async {
        let mut frame = Ok(text(&greeting));
        while let Ok(whole) = frame
            && to_client.send(whole).await.is_ok()
        {
            frame = frames.next_as(text).await;
        }
    };
    let inwards = async {
        while let Some(frame) = from_client.next().await {
            writer.write(&[[frame.as_bytes(), &[FORM_FEED]].concat()]).await;
        }
    };
    tokio::select! {
        () = outwards => Ok(()),
        () = inwards => Ok(()),
    }
}
