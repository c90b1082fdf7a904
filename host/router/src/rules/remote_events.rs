//! Events between hosts. A line shares its whole sequence. Between lines goes only what is about shared jobs, under a new `seq`.

use std::sync::Arc;

use hotplate_protocol::server::EventHead;

use super::router::Router;
use crate::base::PeerId;
use crate::boundary::peer::Request;
use crate::boundary::{Event, Reach};

impl Router {
    pub(super) fn feed_peer(&mut self, id: PeerId, since: Option<u64>) {
        let since = since.unwrap_or_else(|| {
            self.notify(id, &Request::BeginAt(self.ring.earliest()), b"");
            0
        });
        let Some(peer) = self.peers.get_mut(id) else { return };
        peer.set_following(true);
        self.ring.after(since).for_each(|(_, event)| peer.offer(&event));
    }

    /// Asks for a neighbour's events, once it has greeted. A private host wants them only for a job that it has addressed.
    pub(super) fn follow_neighbour(&mut self, id: PeerId) {
        let Some(peer) =
            self.peers.get(id).filter(|peer| !peer.is_of_own_line() && self.succession.is_head())
        else {
            return;
        };
        let (host_id, cursor) = (peer.host_id().to_owned(), self.peers.cursor_of(peer.host_id()));
        let is_wanted = !self.identity.private || peer.is_addressed() || cursor.is_some();
        let Some(since) = peer.first_seq().filter(|_| is_wanted).map(|first| cursor.unwrap_or(first)) else {
            return;
        };
        if self.peers.get_mut(id).is_some_and(|peer| peer.mark_followed()) {
            self.peers.advance(&host_id, since);
            self.notify(id, &Request::Follow(Some(since)), b"");
        }
    }

    pub(super) fn receive_event(&mut self, from: PeerId, head: EventHead, reach: Reach, payload: &[u8]) {
        let Some((peer, seq)) = self.peers.get(from).zip(head.seq) else { return };
        if !peer.is_of_own_line() {
            // A stock client would take it for its own task's, unless this host has had to do with that.
            let is_addressed = |key: &String| self.peers.iter().any(|(_, peer)| peer.has_addressed(key));
            let is_default = reach.is_default && head.subject.as_ref().is_some_and(is_addressed);
            let host_id = peer.host_id().to_owned();
            if self.succession.is_head() && self.peers.advance(&host_id, seq) {
                self.add_to_sequence(head, Reach { is_default, is_shared: false, is_foreign: true }, payload);
            }
        // While its head changes, a host gets some from both.
        } else if !self.succession.is_head() && seq > self.ring.latest() {
            if seq > self.ring.latest() + 1 {
                self.clients.replay_all_after(self.ring.latest());
                self.ring.begin_after(seq - 1);
            }
            self.add_to_sequence(head, reach, payload);
        }
    }

    /// An event for one client goes to the head, and from there to whichever host has that client.
    pub(super) fn send_direct(&mut self, event: EventHead, to: String, is_from_head: bool, payload: &[u8]) {
        let head = self.live_head();
        if head.is_none() || is_from_head {
            let whole = Event::new(EventHead { seq: None, ..event.clone() }, Reach::default(), payload);
            if self.clients.send_event_to(&to, &Arc::new(whole)) {
                return;
            }
        }
        let has_moved =
            self.succession.retirement().is_some_and(|retirement| retirement.moved.contains_key(&to));
        match head {
            Some(head) if !is_from_head || has_moved => {
                self.notify(head, &Request::Direct { event, to, is_from_head }, payload)
            }
            None if !is_from_head => {
                self.tell_replaced_hosts(&Request::Direct { event, to, is_from_head: true }, payload)
            }
            _ => {}
        }
    }
}
