//! A host that has been replaced. It finishes its calls and jobs, sees its clients off, and stops.
//!
//! A connection on the Unix socket moves to the head, unnoticed, as soon as it has no call in flight. One over the network
//! cannot, since TLS and WebSocket have state in this process. It is served to the end, and then told to connect again.

use std::time::Duration;

use hotplate_protocol::{Error, ErrorCode, reason};

use super::draining::is_with_a_plugin;
use super::router::{Router, host_is_stopping};
use crate::base::{ClientId, PeerId, TICK};
use crate::boundary::peer::{Report, Request};
use crate::boundary::{Effect, Fault, Manner};
use crate::tables::calls::{CallState, Sequel, Wait};
use crate::tables::generations::Stage;

/// A client that always has a call in flight is held back for one tick in each of these.
const BETWEEN_PAUSES: Duration = Duration::from_secs(1);

pub(super) fn listener_has_changed() -> Fault {
    (
        "listener_changed",
        Error::new(ErrorCode::Unavailable, "the host has restarted with other settings for this listener"),
    )
}

fn has_restarted() -> Fault {
    let problem =
        "the host has restarted; connect again, and repeat the calls that are unanswered, which have not run";
    (reason::RESTARTED, Error::new(ErrorCode::Unavailable, problem).with_reason(reason::RESTARTED))
}

impl Router {
    pub fn is_replaced(&self) -> bool {
        self.succession.retirement().is_some()
    }

    pub(super) fn is_withdrawn(&self, listener: Option<&str>) -> bool {
        let withdrawn = self.succession.retirement().map_or(&[][..], |retirement| &retirement.withdrawn);
        listener.is_some_and(|listener| withdrawn.iter().any(|name| name == listener))
    }

    pub(super) fn retire(&mut self, head: PeerId, withdrawn: Vec<String>) {
        self.succession.retire(head, self.now);
        self.tell_replaced_hosts(&Request::Withdraw(withdrawn.clone()), b"");
        self.peers.iter_mut().for_each(|(_, peer)| peer.set_report(None));
        for name in self.jobs.select(|_, job| job.host().is_some()) {
            self.jobs.remove(&name).into_iter().for_each(|job| self.return_letters(head, &name, &job));
        }
        Vec::from_iter(self.supervisors.keys().cloned())
            .iter()
            .for_each(|plugin| self.abandon_supervisor(plugin));
        for id in self.generations.select(|generation| generation.stage() == Stage::Starting) {
            self.refuse_starting(id, &host_is_stopping(), true);
        }
        for plugin in self.plugins.names() {
            self.retire_current(&plugin);
            self.report_losses(&plugin);
            self.start_waiting_jobs(&plugin);
            while self.plugins.get_mut(&plugin).is_some_and(|plugin| plugin.dequeue_oldest().is_some()) {}
        }
        let is_queued = |wait: &Wait| matches!(wait, Wait::Plugin(_) | Wait::NewOwner);
        for id in self.calls.select(|call| call.held().is_some_and(|held| is_queued(&held.wait))) {
            self.calls.release(id, is_queued).into_iter().for_each(|held| self.resume_call(id, &held));
        }
        self.release_from_migration();
        self.withdraw(withdrawn);
        self.watch_retirement();
    }

    pub(super) fn withdraw(&mut self, listeners: Vec<String>) {
        let Some(retirement) = self.succession.retirement_mut() else { return };
        retirement.withdrawn.extend(listeners);
        let unwelcome = self.clients.iter().filter(|(_, client)| self.is_withdrawn(client.listener()));
        for id in Vec::from_iter(unwelcome.map(|(id, _)| id)) {
            self.expel(id, listener_has_changed());
        }
    }

    /// What is sent to a new head waits until all that went by way of the last one has arrived.
    pub(super) fn change_head(&mut self, head: PeerId) {
        let Some(last) = self.succession.change_head(head) else { return };
        self.peers.get_mut(head).into_iter().for_each(|peer| peer.set_paused(true));
        self.notify(head, &Request::Follow(Some(self.ring.latest())), b"");
        self.ask_peer(last, &Request::Flush, Sequel::Resume(head));
    }

    pub(super) fn resume_link(&mut self, last_head: PeerId, head: PeerId) {
        self.notify(last_head, &Request::Detach, b"");
        // That host answers for them now.
        if let Some(retirement) = self.succession.retirement_mut() {
            retirement.moved.retain(|_, adopter| *adopter != last_head);
        }
        self.peers.get_mut(head).into_iter().for_each(|peer| peer.set_paused(false));
        self.effects.push(Effect::WriteToPeer(head));
    }

    fn is_working(&self) -> bool {
        self.calls.iter().any(|(_, call)| is_with_a_plugin(call) && self.is_work(call))
    }

    pub(super) fn own_report(&self) -> Report {
        Report {
            process: self.own_process(),
            clients: self.clients.connected(),
            calls_in_flight: self.calls.len(),
            is_working: self.is_working(),
        }
    }

    fn has_own_work(&self) -> bool {
        !self.jobs.is_empty() || self.generations.iter().next().is_some()
    }

    pub(super) fn watch_retirement(&mut self) {
        let Some(head) = self.succession.replaced_by().filter(|_| !self.is_stopping()) else { return };
        let counts = Some((self.clients.len(), self.calls.len(), self.is_working()));
        let Some(retirement) = self.succession.retirement_mut() else { return };
        let is_pause_due = self.now >= retirement.next_pause;
        if is_pause_due {
            retirement.next_pause = self.now + BETWEEN_PAUSES;
        }
        if std::mem::replace(&mut retirement.reported, counts) != counts {
            self.notify(head, &Request::Report(self.own_report()), b"");
        }
        self.clients.resume(|_| true);
        if is_pause_due {
            self.pause_busy_clients();
        }
        self.clients.wake_writers();
        self.ask_to_leave();
    }

    /// Not one that has a long call, which would gain nothing by it.
    fn pause_busy_clients(&mut self) {
        let (has_own_work, mut busy) = (self.has_own_work(), Vec::new());
        for (id, client) in self.clients.iter().filter(|(_, client)| client.manner() == Manner::Frames) {
            let oldest = self.clients.calls_of(id).first().and_then(|&call| self.calls.get(call));
            if (client.listener().is_none() || !has_own_work)
                && oldest.is_none_or(|call| self.now - call.opened < TICK)
            {
                busy.push(id);
            }
        }
        busy.into_iter().for_each(|id| self.clients.pause(id));
    }

    /// For a client whose writer has asked for more. Returns whether its connection is to move now.
    pub(super) fn see_off(&mut self, id: ClientId) -> bool {
        let is_free = self.clients.is_caught_up(id) && self.live_head().is_some() && !self.is_stopping();
        let Some(client) = self.clients.get(id).filter(|client| is_free && client.manner() == Manner::Frames)
        else {
            return false;
        };
        if client.calls_in_flight() == 0 && client.listener().is_none() {
            self.clients.stop_events_after(id, self.ring.latest());
            return true;
        }
        if client.calls_in_flight() == 0 && self.clients.is_paused(id) {
            self.ask_to_leave();
        } else if self.has_only_trials(id) {
            // Their builds are in this host, so the client must offer them again.
            self.tell_to_reconnect(id);
        }
        self.finish_deferred();
        false
    }

    fn has_only_trials(&self, id: ClientId) -> bool {
        let calls = self.clients.calls_of(id);
        !calls.is_empty()
            && calls
                .iter()
                .all(|&call| self.calls.get(call).is_some_and(|call| matches!(call.state, CallState::Trial)))
    }

    fn tell_to_reconnect(&mut self, id: ClientId) {
        self.clients.dismiss(id, self.now);
        self.end_input(id, Some(has_restarted()));
    }

    /// After `Output::Move`. Returns the link that must carry the connection's descriptor.
    pub fn release_client(&mut self, id: ClientId, unread: &[u8]) -> Option<PeerId> {
        let (client, head) = (self.clients.take_moving(id)?, self.live_head()?);
        self.succession
            .retirement_mut()?
            .moved
            .extend(client.caller.client().map(|name| (name.to_owned(), head)));
        self.notify(head, &Request::Adopt(client), unread);
        Some(head)
    }

    fn ask_to_leave(&mut self) {
        let head = self.live_head().filter(|_| !self.has_own_work());
        let retirement = self.succession.retirement_mut();
        if let Some((head, retirement)) = head.zip(retirement).filter(|(_, retirement)| !retirement.is_asking)
        {
            retirement.is_asking = true;
            self.ask_peer(head, &Request::ListClientsAtWork, Sequel::Leave);
        }
    }

    /// The head has had all that this host has sent, and so will send nothing more for its jobs.
    pub(super) fn leave(&mut self, clients_at_work: Option<Vec<String>>) {
        let Some(retirement) = self.succession.retirement_mut() else { return };
        retirement.is_asking = false;
        let may_have_newcomers = retirement.may_have_newcomers;
        let Some(at_work) = clients_at_work else { return };
        let mut free = Vec::new();
        for (id, client) in self.clients.iter().filter(|(_, client)| client.listener().is_some()) {
            let must_stay = client.is_stock() && at_work.iter().any(|name| name == client.name());
            let is_idle = client.calls_in_flight() == 0 && self.clients.is_caught_up(id);
            free.extend((client.manner() != Manner::Request && is_idle && !must_stay).then_some(id));
        }
        free.into_iter().for_each(|id| self.tell_to_reconnect(id));
        self.clients.resume(|client| client.listener().is_some() && client.calls_in_flight() == 0);
        // Those of clients that have gone run on at the head.
        let has_calls = self
            .calls
            .iter()
            .any(|(_, call)| call.origin.client().is_none() || call.forwarded_to().is_none());
        let has_followers = self.peers.iter().any(|(_, peer)| peer.is_of_own_line() && peer.is_following());
        if self.clients.len() == 0 && !may_have_newcomers && !has_calls && !has_followers {
            self.begin_stopping();
        }
    }
}
