//! Bytes with open files among them, over a Unix socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use tokio::io::Interest;
use tokio::net::UnixStream;

const READ_SIZE: usize = 64 * 1024;
const SPACE: usize = rustix::cmsg_space!(ScmRights(1));

/// In the order in which they were sent. `None` stands for one that this process had no room for.
pub type Descriptors = VecDeque<Option<OwnedFd>>;

/// Each descriptor goes with one of the first bytes, so it has arrived before the message that names it has.
pub async fn send(socket: &UnixStream, mut bytes: &[u8], descriptors: Vec<OwnedFd>) -> io::Result<()> {
    let mut descriptors = VecDeque::from(descriptors);
    while !bytes.is_empty() {
        let descriptor = descriptors.pop_front();
        let attached = Vec::from_iter(descriptor.as_ref().map(AsFd::as_fd));
        let piece = [IoSlice::new(if attached.is_empty() { bytes } else { &bytes[..1] })];
        let write = || {
            let mut space = [MaybeUninit::uninit(); SPACE];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if !attached.is_empty() {
                control.push(SendAncillaryMessage::ScmRights(&attached));
            }
            Ok(rustix::net::sendmsg(socket, &piece, &mut control, SendFlags::empty())?)
        };
        bytes = &bytes[socket.async_io(Interest::WRITABLE, write).await?..];
    }
    Ok(())
}

/// Appends what has arrived. Fails at the end of the stream. Cancel safe.
pub async fn receive(
    socket: &UnixStream,
    bytes: &mut Vec<u8>,
    descriptors: &mut Descriptors,
) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let read = || {
        let (mut piece, mut space) = ([0; READ_SIZE], [MaybeUninit::uninit(); SPACE]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut piece)], &mut control, flags)?;
        bytes.extend_from_slice(&piece[..received.bytes]);
        for message in control.drain() {
            let RecvAncillaryMessage::ScmRights(arrived) = message else { continue };
            for descriptor in arrived {
                rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
                descriptors.push_back(Some(descriptor));
            }
        }
        descriptors.extend(received.flags.contains(ReturnFlags::CTRUNC).then_some(None));
        Ok(received.bytes)
    };
    match socket.async_io(Interest::READABLE, read).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}
