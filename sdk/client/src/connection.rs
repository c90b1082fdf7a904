//! Opening a connection.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use hotplate_protocol::server::{Ack, ServerFrame};
use tokio::net::UnixStream;

use crate::endpoint::{Address, Endpoint};
use crate::error::Error;
use crate::frames::{Frames, Writer, over_bytes};
use crate::network;

/// A host greets only once its plugins have loaded, which may take it this long.
const ACK_TIMEOUT: Duration = Duration::from_secs(30);

/// Pauses that double from 2 ms to a second.
#[derive(Debug, Default)]
pub struct Backoff(Duration);

impl Backoff {
    /// Waits for the next pause.
    pub async fn wait(&mut self) {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(2), Duration::from_secs(1));
        tokio::time::sleep(self.0).await;
    }
}

pub(crate) async fn open(endpoint: &Endpoint) -> Result<(Ack, Frames, Writer), Error> {
    let greeted = async {
        let (mut frames, writer) = match &endpoint.address {
            Address::Unix(path) => over_bytes(Box::new(open_socket(endpoint, path).await?)),
            Address::Network(remote) => network::open(endpoint, remote).await?,
        };
        match (frames.next().await, frames, endpoint.socket()) {
            (Ok(ServerFrame::Ack(ack)), frames, _) => Ok((ack, frames, writer)),
            (Ok(ServerFrame::Reply { outcome: Err(refusal), .. }), ..) => Err(Error::Call(refusal)),
            (Err(Error::Disconnected), _, Some(_)) => {
                Err(endpoint.absent("it stopped, or failed to start, just now"))
            }
            (_, _, Some(_)) => {
                Err(endpoint.unusable("what is listening on it does not answer as a Hotplate host"))
            }
            (_, Frames::Bytes { failure: Some(error), .. }, None) => Err(network::explain(endpoint, &error)),
            (_, _, None) => Err(endpoint.unusable(network::MISMATCH)),
        }
    };
    let silent =
        |_| endpoint.unusable(format_args!("it has not answered as a Hotplate host in {ACK_TIMEOUT:?}"));
    tokio::time::timeout(ACK_TIMEOUT, greeted).await.map_err(silent)?
}

async fn open_socket(endpoint: &Endpoint, path: &Path) -> Result<UnixStream, Error> {
    use std::os::unix::fs::FileTypeExt;
    let stream = UnixStream::connect(path).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => endpoint.absent("there is no socket"),
        ErrorKind::ConnectionRefused if path.metadata().is_ok_and(|file| !file.file_type().is_socket()) => {
            endpoint.absent("that file is no socket")
        }
        ErrorKind::ConnectionRefused => endpoint.absent("the socket is left over from one that has died"),
        ErrorKind::InvalidInput => {
            endpoint.unusable("the path is longer than a socket's may be, which is about 100 bytes")
        }
        _ => endpoint.unusable(error),
    })?;
    // Prompts and keys must not go to whoever got to a shared directory first.
    if stream.peer_cred().map_err(|error| endpoint.unusable(error))?.uid()
        != rustix::process::geteuid().as_raw()
    {
        return Err(endpoint.unusable("another user is listening on it"));
    }
    Ok(stream)
}
