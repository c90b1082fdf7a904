//! Listeners, and the I/O of the connections they accept.

mod connection;
#[cfg(feature = "network")]
mod network;
mod reader;
mod unix;

pub use connection::serve;
#[cfg(feature = "network")]
pub use network::Network;
pub use unix::UnixSocket;

/// The kernel lowers this to its own maximum.
const BACKLOG: u32 = 4096;
/// A failed accept leaves its connection waiting, so trying again at once would spin.
const ACCEPT_RETRY: std::time::Duration = std::time::Duration::from_millis(100);

async fn accept_forever<T, F: Future<Output = std::io::Result<T>>>(
    accept: impl Fn() -> F,
    admit: impl Fn(T),
) {
    let mut failing = false;
    loop {
        match accept().await {
            Ok(connection) => {
                failing = false;
                admit(connection);
            }
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!(target: crate::IPC_TARGET, "cannot accept connections for now: {error}");
                }
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}
