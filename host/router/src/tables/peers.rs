//! Links to other hosts on the data directory: those of this host's own line, and *neighbours*, which are all others.

use std::collections::{BTreeMap, VecDeque};

use hotplate_protocol::link::{self, Kind};
use hotplate_protocol::restart::line_of;
use rustc_hash::FxHashMap;

use super::link_outbox::LinkOutbox;
use crate::base::{CallId, PeerId};
use crate::boundary::Event;
use crate::boundary::peer::{Report, Request};

/// Of one neighbour.
const MOST_ADDRESSED: usize = 256;
/// A cursor is needed only while its line is alive, or for a moment after its link has ended.
const MOST_IDLE_CURSORS: usize = 64;

#[derive(Default)]
pub struct Peer {
    /// Empty until it is known.
    host_id: String,
    is_of_own_line: bool,
    outbox: LinkOutbox,
    /// Nothing is written until all that was sent by way of the last head has arrived.
    is_paused: bool,
    /// The `seq` in its hello.
    first_seq: Option<u64>,
    /// It has asked for this host's events, and this host for its.
    is_following: bool,
    is_followed: bool,
    calls_made: FxHashMap<u64, CallId>,
    /// The keys of its jobs that have last been sent mail from here, newest first.
    addressed: VecDeque<String>,
    /// It has been replaced, and this host is its head.
    report: Option<Report>,
}

impl Peer {
    pub fn new(host_id: &str, is_of_own_line: bool) -> Self {
        Self { host_id: host_id.to_owned(), is_of_own_line, ..Self::default() }
    }

    pub fn host_id(&self) -> &str {
        &self.host_id
    }

    pub fn is_of_own_line(&self) -> bool {
        self.is_of_own_line
    }

    pub fn greeted(&mut self, host_id: String, is_of_own_line: bool, seq: u64) {
        (self.host_id, self.is_of_own_line, self.first_seq) = (host_id, is_of_own_line, Some(seq));
    }

    pub fn first_seq(&self) -> Option<u64> {
        self.first_seq
    }

    pub fn outbox(&mut self) -> &mut LinkOutbox {
        &mut self.outbox
    }

    pub fn request(&mut self, id: u64, request: &Request, body: &[u8]) {
        self.outbox.push(|out| link::write(out, Kind::Request, id, request, body));
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    pub fn is_following(&self) -> bool {
        self.is_following
    }

    pub fn set_following(&mut self, is_following: bool) {
        self.is_following = is_following;
    }

    /// Returns whether that is news.
    pub fn mark_followed(&mut self) -> bool {
        !std::mem::replace(&mut self.is_followed, true)
    }

    /// A neighbour gets only what is shared.
    pub fn offer(&mut self, event: &Event) {
        if self.is_following && (self.is_of_own_line || event.reach().is_shared) {
            self.outbox.push(|out| {
                link::write(out, Kind::Event, event.reach().into(), event.head(), event.payload())
            });
        }
    }

    pub fn made_call(&mut self, id: u64, call: CallId) {
        self.calls_made.insert(id, call);
    }

    pub fn call_made(&self, id: u64) -> Option<CallId> {
        self.calls_made.get(&id).copied()
    }

    /// Oldest first.
    pub fn calls_made(&self) -> Vec<CallId> {
        let mut calls: Vec<_> = self.calls_made.values().copied().collect();
        calls.sort_unstable();
        calls
    }

    pub fn answer(&mut self, id: u64, outcome: Result<&[u8], &hotplate_protocol::Error>) {
        self.calls_made.remove(&id);
        self.outbox.push(|out| link::write_outcome(out, id, outcome));
    }

    pub fn note_addressed(&mut self, key: &str) {
        self.addressed.retain(|known| known != key);
        self.addressed.push_front(key.to_owned());
        self.addressed.truncate(MOST_ADDRESSED);
    }

    pub fn is_addressed(&self) -> bool {
        !self.addressed.is_empty()
    }

    pub fn has_addressed(&self, key: &str) -> bool {
        self.addressed.iter().any(|known| known == key)
    }

    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    pub fn set_report(&mut self, report: Option<Report>) {
        self.report = report;
    }
}

#[derive(Default)]
pub struct Peers {
    by_id: BTreeMap<PeerId, Peer>,
    /// For each other line, the `seq` of the last of its events that has been relayed.
    cursors: BTreeMap<String, u64>,
}

impl Peers {
    pub fn insert(&mut self, id: PeerId, peer: Peer) -> &mut Peer {
        self.by_id.entry(id).or_insert(peer)
    }

    pub fn remove(&mut self, id: PeerId) -> Option<Peer> {
        if self.cursors.len() > self.by_id.len() + MOST_IDLE_CURSORS {
            self.cursors.retain(|line, _| self.by_id.values().any(|peer| line_of(&peer.host_id) == line));
        }
        self.by_id.remove(&id)
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, id: PeerId) -> Option<&Peer> {
        self.by_id.get(&id)
    }

    pub fn get_mut(&mut self, id: PeerId) -> Option<&mut Peer> {
        self.by_id.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &Peer)> {
        self.by_id.iter().map(|(&id, peer)| (id, peer))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (PeerId, &mut Peer)> {
        self.by_id.iter_mut().map(|(&id, peer)| (id, peer))
    }

    /// The hosts that this one is the head of, oldest link first.
    pub fn replaced(&self) -> impl Iterator<Item = (PeerId, &Report)> {
        self.iter().filter_map(|(id, peer)| Some((id, peer.report()?)))
    }

    pub fn find(&self, host_id: &str) -> Option<PeerId> {
        self.iter().find(|(_, peer)| peer.host_id == host_id).map(|(id, _)| id)
    }

    pub fn first_past(&self, bytes: usize) -> Option<PeerId> {
        self.iter().find(|(_, peer)| peer.outbox.len() > bytes).map(|(id, _)| id)
    }

    pub fn cursors(&self) -> &BTreeMap<String, u64> {
        &self.cursors
    }

    pub fn set_cursors(&mut self, cursors: BTreeMap<String, u64>) {
        self.cursors = cursors;
    }

    pub fn cursor_of(&self, host_id: &str) -> Option<u64> {
        self.cursors.get(line_of(host_id)).copied()
    }

    /// Returns whether that is further on. Several hosts of one line may each send the same event.
    pub fn advance(&mut self, host_id: &str, seq: u64) -> bool {
        let is_news = self.cursor_of(host_id).is_none_or(|cursor| seq > cursor);
        if is_news {
            self.cursors.insert(line_of(host_id).to_owned(), seq);
        }
        is_news
    }
}

#[test]
fn an_event_of_another_line_is_news_once_whichever_of_its_hosts_sends_it() {
    let (mut peers, first) = (Peers::default(), "a".repeat(32));
    let second = hotplate_protocol::restart::successor_id(&"b".repeat(32), &first);
    let sent = [(&first, 4), (&second, 4), (&second, 7), (&first, 7), (&"c".repeat(32), 1)];
    assert_eq!(sent.map(|(host, seq)| peers.advance(host, seq)), [true, false, true, false, true]);
}
