//! Claiming a port, or saying why that cannot be done.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpSocket};

use crate::config::Listener;
use crate::transport::accept::BACKLOG;

/// A host that has just been killed keeps its ports until the kernel has closed its files.
const CLOSING: Duration = Duration::from_millis(250);

pub fn listen(address: SocketAddr, name: &str, settings: &Listener) -> Result<TcpListener, String> {
    // `[::]` takes IPv4 as well, unless the table has an address of its own for that.
    let only_v6 = settings.address.iter().any(SocketAddr::is_ipv4);
    let (began, mut bound) = (Instant::now(), try_listen(address, only_v6));
    while bound.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse) && began.elapsed() < CLOSING
    {
        std::thread::sleep(Duration::from_millis(5));
        bound = try_listen(address, only_v6);
    }
    let bound = match bound {
        Err(error) if error.kind() == ErrorKind::AddrInUse && settings.port_fallback => {
            tracing::warn!("{address} is in use, so the listener `{name}` takes another port");
            try_listen(SocketAddr::new(address.ip(), 0), only_v6)
        }
        bound => bound,
    };
    bound.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => format!(
            "{address} is already in use; stop what has it (`hotplate status --all` lists your hosts), choose another \
             port, use port 0 to have one picked, or set listeners.{name}.port_fallback = true"
        ),
        ErrorKind::PermissionDenied => format!("{address} needs privileges, as ports below 1024 do; choose a higher one"),
        ErrorKind::AddrNotAvailable => format!("{} is not an address of this machine", address.ip()),
        _ => format!("cannot listen on {address}: {error}"),
    })
}

fn try_listen(address: SocketAddr, only_v6: bool) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Or a restart would have to wait for the last host's connections to time out.
    socket.set_reuseaddr(true)?;
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, only_v6)?;
    }
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
