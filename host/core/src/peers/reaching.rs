//! How one host finds and reaches another. Each listens apart from its clients, since a replaced one has no other socket.

use std::io;
use std::os::unix::net::SocketAddr;
use std::path::Path;

use hotplate_protocol::restart::is_same_line;
use hotplate_router::Input;
use tokio::net::{UnixListener, UnixStream};

use crate::files::live_host_ids;
use crate::shared_router::SharedRouter;
use crate::transport::{Room, accept_forever, check_peer};

/// In the record of a host that is not private, and so wants every other's events.
const SERVING: &str = "serving";

/// In no directory, so that it cannot be deleted, and no path is too long for it.
#[cfg(target_os = "linux")]
fn address_of(_: &Path, host_id: &str) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(format!("hotplate-relay-{host_id}"))
}

#[cfg(not(target_os = "linux"))]
fn address_of(data_dir: &Path, host_id: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_pathname(data_dir.join("hosts").join(host_id).join("relay"))
}

/// Never waits: a host that does not accept is not there for this purpose.
pub async fn connect(data_dir: &Path, host_id: &str) -> io::Result<UnixStream> {
    let stream = UnixStream::connect_addr(&address_of(data_dir, host_id)?.into()).await?;
    check_peer(&stream).map_err(|(_, refusal)| io::Error::other(refusal))?;
    Ok(stream)
}

pub struct Doorway(UnixListener);

impl Doorway {
    pub fn open(data_dir: &Path, host_id: &str) -> io::Result<Self> {
        UnixListener::bind_addr(&address_of(data_dir, host_id)?.into()).map(Self)
    }

    pub async fn accept(self, link: impl Fn(UnixStream)) {
        let admit = |stream, _, room| {
            if room != Room::None && check_peer(&stream).is_ok() {
                link(stream);
            }
        };
        accept_forever(|| self.0.accept(), admit).await;
    }
}

/// Has the router link to each neighbour, unless both are private. Of two hosts that start at once, one sees the other.
pub fn meet_neighbours(router: &SharedRouter) {
    let identity = router.identity();
    let mark_of = |host_id: &str| Path::new(&identity.data_dir).join("hosts").join(host_id).join(SERVING);
    if !identity.private
        && let Err(error) = std::fs::write(mark_of(&identity.id), "")
    {
        tracing::warn!("this host will not have the events of private hosts: {error}");
    }
    for host_id in live_host_ids(identity.data_dir.as_ref()) {
        if !is_same_line(&host_id, &identity.id) && (!identity.private || mark_of(&host_id).exists()) {
            router.handle(Input::Neighbour(&host_id));
        }
    }
}
