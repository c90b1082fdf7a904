//! A plain or an encrypted connection, with a count of what has been read from it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// Shows how much of an unfinished message a library that reads the stream is holding.
#[derive(Default)]
pub struct Meter {
    read: AtomicUsize,
    pub moved: Notify,
}

impl Meter {
    pub fn total(&self) -> usize {
        self.read.load(Ordering::Relaxed)
    }
}

/// With its slot among the open sockets.
pub type Socket = (Box<dyn Duplex>, OwnedSemaphorePermit);

pub struct Stream {
    /// `None` only while it is being dropped.
    socket: Option<Socket>,
    pub meter: Arc<Meter>,
    heir: Option<oneshot::Sender<Socket>>,
}

impl Stream {
    pub fn new(inner: impl Duplex + 'static, slot: OwnedSemaphorePermit) -> Self {
        Self { socket: Some((Box::new(inner), slot)), meter: Arc::default(), heir: None }
    }

    /// Yields the socket once whoever this is given to has dropped it.
    pub fn when_dropped(&mut self) -> oneshot::Receiver<Socket> {
        let (heir, socket) = oneshot::channel();
        self.heir = Some(heir);
        socket
    }

    fn with_inner<T>(
        &mut self,
        poll: impl FnOnce(Pin<&mut dyn Duplex>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        self.socket.as_mut().map_or(Poll::Ready(Err(io::ErrorKind::NotConnected.into())), |(inner, _)| {
            poll(Pin::new(&mut **inner))
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let (Some(heir), Some(socket)) = (self.heir.take(), self.socket.take()) {
            let _ = heir.send(socket);
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let polled = self.with_inner(|inner| inner.poll_read(context, buffer));
        if let length @ 1.. = buffer.filled().len() - before {
            self.meter.read.fetch_add(length, Ordering::Relaxed);
            self.meter.moved.notify_one();
        }
        polled
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.with_inner(|inner| inner.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.with_inner(|inner| inner.poll_write_vectored(context, slices))
    }

    /// Otherwise hyper copies each body into a buffer of its own, which no budget would count.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.with_inner(|inner| inner.poll_flush(context))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.with_inner(|inner| inner.poll_shutdown(context))
    }
}
