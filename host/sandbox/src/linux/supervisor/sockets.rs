//! Connecting and listening for a child whose network is closed.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::SystemTime;

use hotplate_protocol::HostPattern;
use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket};

use super::entries::Files;
use super::family;
use super::reply::{Outcome, Reply, errno_of};
use super::thread::{handle_of, path_of};
use crate::linux::network::Gate;
use crate::linux::network::proxy::Proxy;
use crate::linux::places::Change;

const LONGEST_ADDRESS: u32 = 128;
const LOOPBACK: &[u8] = b"lo";
/// In `/proc/net/tcp`.
const LISTENING: &str = "0A";

/// A file's device and inode, and since those are used again, when it was made.
type Identity = (u64, u64, Option<SystemTime>);

fn identity(file: &OwnedFd) -> Result<Identity, Errno> {
    let found = std::fs::metadata(handle_of(file)).map_err(errno_of)?;
    Ok((found.dev(), found.ino(), found.created().ok()))
}

pub struct Sockets {
    gate: Arc<Gate>,
    proxy: Option<Proxy>,
    /// A socket from before this is not the child's.
    started_at: Option<SystemTime>,
    /// The inodes of its sockets, when they were last looked for.
    known: HashSet<u64>,
    /// The files of those that it has listened on.
    files: HashSet<Identity>,
}

impl Sockets {
    pub fn new(gate: Arc<Gate>, proxy: Option<Proxy>, started_at: Option<SystemTime>) -> Self {
        Self { gate, proxy, started_at, known: HashSet::new(), files: HashSet::new() }
    }

    pub(super) fn listen(&mut self, files: &Files<'_>, descriptor: i32, backlog: i32) -> Outcome {
        let socket = Socket::from(files.thread.borrow(descriptor)?);
        keep_on_loopback(&socket)?;
        socket.listen(backlog).map_err(errno_of)?;
        self.files.extend(self.own_file_of(files, &socket));
        Ok(Reply::Done)
    }

    /// The kernel gives only the name that a socket was bound to, which may lead to another program's by now.
    fn own_file_of(&self, files: &Files<'_>, socket: &Socket) -> Option<Identity> {
        let name = socket.local_addr().ok()?.as_pathname()?.as_os_str().as_bytes().to_vec();
        let file = files.thread.find_text(libc::AT_FDCWD, name, false).ok()?.into_file().ok()?;
        files.writes.check(&path_of(&file).ok()?, Change::Attributes).ok()?;
        identity(&file).ok().filter(|(.., created)| {
            created.zip(self.started_at).is_none_or(|(created, started)| created >= started)
        })
    }

    pub(super) fn connect(
        &mut self,
        files: &Files<'_>,
        descriptor: i32,
        address: u64,
        length: u32,
    ) -> Outcome {
        let socket = Socket::from(files.thread.borrow(descriptor)?);
        let address = files.thread.read(address, length.min(LONGEST_ADDRESS) as usize)?;
        let (family, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        let (address, held) = match u16::from_ne_bytes(*family).into() {
            libc::AF_UNSPEC => return rustix::net::connect_unspec(&socket).map(|()| Reply::Done),
            libc::AF_UNIX => self.check_unix(files, rest)?,
            family => {
                let address = internet_address(family, rest).ok_or(Errno::AFNOSUPPORT)?;
                self.check_internet(files, &socket, address)?;
                keep_on_loopback(&socket)?;
                (address.into(), None)
            }
        };
        let may_wait = !socket.nonblocking().map_err(errno_of)?;
        let connect = move || {
            let _held_open = held;
            socket.connect(&address).map(|()| Reply::Done).map_err(errno_of)
        };
        if may_wait { Ok(Reply::Slow(Box::new(connect))) } else { connect() }
    }

    fn are_own(&mut self, inodes: &[u64]) -> bool {
        if !inodes.iter().all(|inode| self.known.contains(inode)) {
            self.known = family::sockets().collect();
        }
        !inodes.is_empty() && inodes.iter().all(|inode| self.known.contains(inode))
    }

    fn check_internet(
        &mut self,
        files: &Files<'_>,
        socket: &Socket,
        address: SocketAddr,
    ) -> Result<(), Errno> {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        if !ip.is_loopback() && !ip.is_unspecified() {
            let explanation = format!(
                "The sandbox refused a connection to {address}, which ignored the proxy in HTTPS_PROXY. To allow such \
                 connections, pass --network open."
            );
            files.reporter.refused(address, explanation);
            return Err(Errno::ACCESS);
        }
        if let Some(proxy) = self.proxy.as_ref().filter(|proxy| proxy.address == SocketAddr::new(ip, port)) {
            // It fails if the socket has a port already.
            let any_port = if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
            let _ = socket.bind(&SocketAddr::new(any_port, 0).into());
            proxy
                .expect(socket.local_addr().map_err(errno_of)?.as_socket().ok_or(Errno::AFNOSUPPORT)?.port());
            return Ok(());
        }
        if self.gate.allows_address(if ip.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { ip }, port) {
            return Ok(());
        }
        let listeners = listeners_on(port);
        if self.are_own(&listeners) {
            return Ok(());
        }
        if listeners.is_empty() {
            // As a program expects that waits for its own server to start.
            return Err(Errno::CONNREFUSED);
        }
        let host = format!("localhost:{port}");
        files.reporter.refused(&host, HostPattern::refusal_of(&host));
        Err(Errno::ACCESS)
    }

    /// Returns an address that leads to the socket that was checked, for as long as the descriptor is open.
    fn check_unix(&mut self, files: &Files<'_>, name: &[u8]) -> Result<(SockAddr, Option<OwnedFd>), Errno> {
        if let [0, rest @ ..] = name {
            let listed: Vec<_> =
                b"@".iter().chain(rest).map(|&byte| if byte == 0 { b'@' } else { byte }).collect();
            let is_own = self.are_own(&abstract_listeners(&listed));
            let address = SockAddr::unix(OsStr::from_bytes(name)).map_err(errno_of)?;
            return is_own.then_some((address, None)).ok_or(Errno::CONNREFUSED);
        }
        let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
        let file = files.thread.find_text(libc::AT_FDCWD, name.to_vec(), true)?.into_file()?;
        let (path, handle) = (path_of(&file)?, handle_of(&file));
        if !files.writes.is_given_socket(&path) && !self.files.contains(&identity(&file)?) {
            // The C library tries these before it reads /etc.
            if !path.starts_with("/run/nscd") && !path.starts_with("/run/systemd") {
                let shown = path.display();
                let explanation = format!(
                    "The sandbox refused a connection to {shown}. To allow it, add that to sandbox.writable."
                );
                files.reporter.refused(shown, explanation);
            }
            return Err(Errno::ACCESS);
        }
        Ok((SockAddr::unix(handle).map_err(errno_of)?, Some(file)))
    }
}

/// Otherwise another machine could connect to it, and a source route could take its own connection there.
fn keep_on_loopback(socket: &Socket) -> Result<(), Errno> {
    let is_internet = [Domain::IPV4, Domain::IPV6].contains(&socket.domain().map_err(errno_of)?);
    if is_internet && socket.device().map_err(errno_of)?.as_deref() != Some(LOOPBACK) {
        socket.bind_device(Some(LOOPBACK)).map_err(errno_of)?;
    }
    Ok(())
}

/// From what follows the family in a `sockaddr`.
fn internet_address(family: i32, bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let ip = match family {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(*port)))
}

/// Their inodes. The kernel lists them before the connections, of which there may be very many.
fn listeners_on(port: u16) -> Vec<u64> {
    let ending = format!(":{port:04X}");
    let of_table = |table: File| {
        let rows = BufReader::new(table).lines().skip(1).map_while(Result::ok);
        let rows = rows.map(|row| Vec::from_iter(row.split_whitespace().map(str::to_owned)));
        rows.take_while(|row| row.get(3).is_some_and(|state| state == LISTENING))
            .filter(|row| row[1].ends_with(&ending))
            .filter_map(|row| row.get(9)?.parse().ok())
    };
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open).flat_map(of_table).collect()
}

/// Their inodes. `listed` is the name as `/proc/net/unix` has it.
fn abstract_listeners(listed: &[u8]) -> Vec<u64> {
    let all = procfs::net::unix().unwrap_or_default().into_iter();
    let listening = all.filter(|socket| socket.state == procfs::net::UnixState::UNCONNECTED);
    let named = listening
        .filter(|socket| socket.path.as_ref().is_some_and(|name| name.as_os_str().as_bytes() == listed));
    named.map(|socket| socket.inode).collect()
}
