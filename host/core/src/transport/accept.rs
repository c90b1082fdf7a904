//! Accepting connections without running out of descriptors.
//!
//! The kernel gives out the lowest free number, so a connection's number says how many are in use. The highest ones are
//! kept from clients, for workers and children.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::task::Poll;
use std::time::Duration;

use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Fault, IPC_TARGET};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit};

/// The kernel lowers this to its own maximum.
pub const BACKLOG: u32 = 4096;
/// A failed accept leaves its connection waiting, so trying again at once would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// The reserve is a quarter of the limit, and at most this.
const LARGEST_RESERVE: u64 = 1024;

/// What a new connection can have.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    ToServe,
    /// It is in the lower half of the reserve, and may stay until it has heard why it is refused.
    ToRefuse,
    /// It must be closed before the next is accepted.
    None,
}

/// The usual soft limit of 1,024 would end connections long before `limits.connections` does.
pub fn allow_descriptors_for(connections: usize) {
    const FOR_THE_HOST_ITSELF: u64 = 4096;
    let Rlimit { current: Some(current), maximum } = rustix::process::getrlimit(Resource::Nofile) else {
        return;
    };
    // Twice, because network sockets that are not clients yet have the same limit again.
    let wanted = (connections as u64)
        .saturating_mul(2)
        .saturating_add(FOR_THE_HOST_ITSELF)
        .min(maximum.unwrap_or(u64::MAX));
    if wanted > current {
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

fn descriptor_limit() -> u64 {
    rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

fn room_for(connection: &impl AsRawFd) -> Room {
    let limit = descriptor_limit();
    let reserve = (limit / 4).min(LARGEST_RESERVE);
    match limit.saturating_sub(connection.as_raw_fd().unsigned_abs().into()) {
        free if free > reserve => Room::ToServe,
        free if free > reserve / 2 => Room::ToRefuse,
        _ => Room::None,
    }
}

pub fn out_of_descriptors() -> Fault {
    let problem = format!(
        "the host has too few of its {} file descriptors left for another connection; close some, or raise `ulimit -n`",
        descriptor_limit()
    );
    ("too_many_connections", Error::new(ErrorCode::Overloaded, problem))
}

/// Says what can be said without waiting, and closes.
pub fn refuse_at_once(connection: impl AsFd, farewell: &[u8]) {
    // Closing with input unread can destroy the last thing written.
    let _ = rustix::io::read(&connection, &mut [0; 16 * 1024]);
    let _ = rustix::io::write(&connection, farewell);
}

pub async fn accept_forever<S: AsRawFd, A, F: Future<Output = io::Result<(S, A)>>>(
    accept: impl Fn() -> F,
    admit: impl Fn(S, A, Room),
) {
    // Given up for a moment when every other descriptor is in use, so that even then a client hears why.
    let (mut spare, mut is_failing) = (None, false);
    loop {
        spare = spare.or_else(|| File::open("/dev/null").ok());
        let accepted = match accept().await {
            Ok((connection, address)) => Ok((room_for(&connection), connection, address)),
            Err(error)
                if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE))
                    && spare.is_some() =>
            {
                spare = None;
                let mut again = std::pin::pin!(accept());
                match std::future::poll_fn(|context| Poll::Ready(again.as_mut().poll(context))).await {
                    Poll::Ready(accepted) => {
                        accepted.map(|(connection, address)| (Room::None, connection, address))
                    }
                    Poll::Pending => continue,
                }
            }
            Err(error) => Err(error),
        };
        match accepted {
            Ok((room, connection, address)) => {
                is_failing = false;
                admit(connection, address, room);
            }
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!(target: IPC_TARGET, "cannot accept connections for now: {error}");
                }
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}
