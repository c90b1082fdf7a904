//! The way in and the way out.

use super::router::{Deferred, HostPhase, Router};
use crate::base::Time;
use crate::boundary::{Effect, Input};

impl Router {
    /// `now` must never go back.
    pub fn handle(&mut self, now: Time, input: Input<'_>) {
        self.now = now;
        match input {
            Input::Frame(client, frame) => self.receive_frame(client, frame),
            Input::Request(client, request) => self.receive_request(client, request),
            Input::Buffered(client, bytes) => self.clients.set_input(client, bytes),
            Input::PausedTooLong(client) => self.clients.start_refusing(client),
            Input::Hint(client, hint) => self.clients.reply(client, None, Err(hint)),
            Input::InputEnded(client, fault) => self.end_input(client, fault),
            Input::OutputEnded(client) => self.end_output(client),
            Input::Disconnected { client, abandons_calls } => self.disconnect(client, abandons_calls),
            Input::Refused(reason) => self.clients.count_disconnect(reason),

            Input::Offer(offer) => self.receive_offer(*offer),
            Input::Launched(generation, _, outcome) if self.is_waking(generation) => {
                self.woke(generation, outcome)
            }
            Input::Launched(generation, isolation, outcome) => self.launched(generation, isolation, outcome),
            Input::Described(generation, manifest) => self.described(generation, manifest),
            Input::Booted if self.phase == HostPhase::Booting => {
                self.phase = HostPhase::Serving;
                self.warn_of_unmatched(None);
            }
            Input::Booted => {}
            Input::Messages(generation, bytes) => self.receive_messages(generation, bytes),
            Input::LinkEnded(generation, how) => self.generation_died(generation, how),
            Input::Logged(plugin, log) => self.plugin_logged(plugin, log),
            Input::TrialStaged(call, plugin) => self.begin_trial(call, plugin),

            Input::Finished(call, outcome) => self.finish_call(call, outcome),
            Input::Tokens(valid) => self.tokens_read(valid),
            Input::Stored(id, outcome) => self.stored(id, outcome),
            Input::Resolved(call, resolution) => self.resolved(call, resolution),
            Input::Child(child, news) => self.child_reported(child, news),

            Input::Neighbour(host_id) => _ = self.link_to(host_id),
            Input::PeerMessages(peer, bytes) => self.receive_from_peer(peer, bytes),
            Input::PeerEnded(peer) => self.lose_peer(peer),
            Input::Restart(news) => self.restart_reported(news),

            Input::Settings(settings) => self.apply_settings(*settings),
            Input::Problem(concern, problem) => self.set_problem(concern, problem),
            Input::LogLinesDropped(count) => self.log_lines_dropped = count,
            Input::TimePassed => self.tick(),
            Input::WallClock(since_1970) => self.timetable.set_wall_clock(now, since_1970),
            Input::SkipAhead(time) => self.skip_ahead(time),
            Input::Stop => self.begin_stopping(),
            Input::ClosePlugins => self.close_plugins(),
            Input::CloseClients => {
                self.clients.end_all_input();
                self.effects.extend(self.peers.iter().map(|(peer, _)| Effect::WriteToPeer(peer)));
                self.phase = HostPhase::Gone;
            }
        }
        self.finish_deferred();
    }

    /// Finishes what the rules have left to do.
    pub(super) fn finish_deferred(&mut self) {
        loop {
            while let Some(work) = self.deferred.pop_front() {
                match work {
                    Deferred::AdvanceClient(client) => self.advance_client(client),
                    Deferred::ReleaseScreened(client) => self.release_screened(client),
                    Deferred::DrainQueue(plugin) => self.drain_queue(&plugin),
                    Deferred::Supervise(plugin) => {
                        self.supervise(&plugin);
                        self.advance_exchanges();
                        self.end_vacancies();
                    }
                }
            }
            self.clients.deliver_run();
            if !self.evict_past_budget() && !self.cut_stalled_peer() {
                return;
            }
        }
    }

    /// Appends the effects of all the inputs since it was last called. Output stays in the router until it is taken, so
    /// a batch of frames costs a few effects and not one each.
    pub fn take_effects(&mut self, effects: &mut Vec<Effect>) {
        self.set_alarm();
        if !self.effects.is_empty() {
            effects.append(&mut self.effects);
        }
        self.clients.take_effects(effects);
        for (id, peer) in self.peers.iter_mut().filter(|(_, peer)| !peer.is_paused()) {
            effects.extend(peer.outbox().needs_announcing().then_some(Effect::WriteToPeer(id)));
        }
        effects.extend(self.children.take_actions().map(|(child, action)| Effect::Child(child, action)));
        if self.phase != HostPhase::Booting {
            self.generations.announce_messages(self.now, |generation, sleeper| {
                effects.extend(sleeper.map(|build| Effect::Launch { generation, build: Box::new(build) }));
                effects.push(Effect::WriteToLink(generation));
            });
        }
    }
}
