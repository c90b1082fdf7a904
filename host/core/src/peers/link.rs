//! The bytes between this host and another, and the connections that come with them.

use std::os::fd::OwnedFd;
use std::path::Path;

use hotplate_protocol::link::MessageSplitter;
use hotplate_router::{ClientId, Input, PeerId, PeerKind};
use tokio::net::UnixStream;
use tokio_util::task::TaskTracker;

use super::descriptors::{Descriptors, receive, send};
use super::reaching::connect;
use crate::shared_router::SharedRouter;
use crate::transport::serve_adopted;

#[derive(Clone)]
pub struct Links {
    pub router: SharedRouter,
    /// One task for each link, and one for each client.
    pub tasks: TaskTracker,
    pub connections: TaskTracker,
}

impl Links {
    pub fn add(&self, stream: UnixStream, kind: PeerKind) {
        let peer = self.router.batch(|router, now| router.add_peer(now, kind));
        self.tasks.spawn(self.clone().carry(peer, async { Some(stream) }));
    }

    pub fn connect(&self, peer: PeerId, host_id: String) {
        let data_dir = self.router.identity().data_dir.clone();
        let connecting = async move {
            let connected = connect(Path::new(&data_dir), &host_id).await;
            connected
                .inspect_err(|error| tracing::debug!("the host {host_id} cannot be reached: {error}"))
                .ok()
        };
        self.tasks.spawn(self.clone().carry(peer, connecting));
    }

    async fn carry(self, peer: PeerId, stream: impl Future<Output = Option<UnixStream>>) {
        if let Some((stream, signals)) = stream.await.zip(self.router.signals_of_peer(peer)) {
            let writing = async {
                loop {
                    let (batch, descriptors, may_be_more) = self.router.take_for_peer(peer);
                    match (batch.is_empty(), may_be_more) {
                        (true, true) => signals.output.notified().await,
                        (true, false) => return,
                        // The reader sees the same end, after the last that was sent.
                        _ if send(&stream, &batch, descriptors).await.is_err() => {
                            std::future::pending().await
                        }
                        _ => {}
                    }
                }
            };
            tokio::select! {
                () = writing => {}
                _ = self.read(peer, &stream) => {}
                () = signals.closed.cancelled() => {}
            }
        }
        self.router.handle(Input::PeerEnded(peer));
    }

    async fn read(&self, peer: PeerId, stream: &UnixStream) -> Option<()> {
        let (mut splitter, mut descriptors) = (MessageSplitter::default(), Descriptors::new());
        loop {
            receive(stream, splitter.writable(), &mut descriptors).await.ok()?;
            let messages = splitter.whole_messages().ok()?;
            let adopted = self.router.batch(|router, now| {
                router.handle(now, Input::PeerMessages(peer, messages));
                router.take_adopted()
            });
            for (client, unread) in adopted {
                self.adopt(client, descriptors.pop_front().flatten(), unread);
            }
            // Or a flood would fill clients' outboxes faster than their writers get a turn.
            tokio::task::yield_now().await;
        }
    }

    fn adopt(&self, client: ClientId, socket: Option<OwnedFd>, unread: Vec<u8>) {
        match socket.and_then(|socket| UnixStream::from_std(socket.into()).ok()) {
            Some(stream) => {
                _ = self.connections.spawn(serve_adopted(self.router.clone(), client, stream, unread))
            }
            None => self.router.disconnect(client, false),
        }
    }
}
