//! Jobs on other hosts: on one that this host has replaced, or shared ones on a neighbour.

use hotplate_protocol::job::{CancelPluginJob, FollowPluginJob, JobAddress};
use hotplate_protocol::link::Delivery;
use hotplate_protocol::{Caller, Command, Error, ErrorCode};

use super::jobs::why_not_here;
use super::router::Router;
use crate::base::{CallId, PeerId, to_json};
use crate::boundary::peer::{self, CallStage, Request};
use crate::boundary::{JobName, Neighbour, Posting, StoreWork};
use crate::tables::calls::{Held, Origin, Sequel, Wait};
use crate::tables::job_run::Interest;
use crate::tables::jobs::{Job, Letter};
use crate::tables::store_requests::StorePurpose;

/// A neighbour that cannot be reached so often is taken to be of a release that has no relay.
const MOST_TRIES: u8 = 8;

fn posting_of(name: &JobName, job: &Job, letter: &Letter) -> Posting {
    Posting {
        wants_answer: letter.wants_answer,
        ..Posting::new(name.clone(), job.is_shared(), letter.sender.clone())
    }
}

impl Router {
    pub(super) fn is_from_neighbour(&self, call: CallId) -> bool {
        let Some(&Origin::Peer { peer, .. }) = self.calls.get(call).map(|call| &call.origin) else {
            return false;
        };
        self.peers.get(peer).is_some_and(|peer| !peer.is_of_own_line())
    }

    /// To another host of this line. A new host sends what nobody waits for only if it takes over.
    pub(super) fn pass_mail_on(
        &mut self,
        call: CallId,
        to: PeerId,
        posting: Posting,
        body: &[u8],
    ) -> Result<(), Error> {
        let is_awaited = posting.wants_answer || posting.follows || posting.delivery == Delivery::DeliverOnly;
        if self.succession.joining().is_none() || is_awaited {
            self.forward(call, to, &Request::Post(posting), body, Sequel::Outcome);
            return Ok(());
        }
        let problem = "too much mail is waiting for this host to take over";
        let charge = self.succession.held.admit(body.len(), self.limits().plugin_queue, problem)?;
        if let Some(joining) = self.succession.joining_mut() {
            joining.postponed.push((posting, body.to_vec(), charge));
        }
        self.finish_call(call, Ok(b"null"));
        Ok(())
    }

    pub(super) fn return_letters(&mut self, head: PeerId, name: &JobName, job: &Job) {
        for letter in job.unread() {
            let posting = Posting { is_left_over: true, ..posting_of(name, job, letter) };
            self.forward(letter.call, head, &Request::Post(posting), &letter.body, Sequel::Outcome);
        }
    }

    /// Has the head make a job's next run. A shared key is not released, so that the job is never seen to have no owner.
    pub(super) fn return_job(&mut self, head: PeerId, name: &JobName) {
        let Some(job) = self.jobs.remove(name) else { return };
        self.return_letters(head, name, &job);
        self.notify(head, &Request::JobEnded(name.clone()), b"");
        let address = JobAddress {
            kind: name.kind.clone(),
            key: name.key.clone(),
            plugin: Some(name.plugin.to_string()),
        };
        for &(call, interest) in job.run().watchers() {
            let watch = peer::Call {
                command: if interest == Interest::End {
                    CancelPluginJob::NAME
                } else {
                    FollowPluginJob::NAME
                }
                .into(),
                // Its own has been checked.
                caller: self.identity.caller.clone(),
                stage: CallStage::Checked,
                is_from_outside: false,
                maker: None,
            };
            let data = FollowPluginJob {
                job: address.clone(),
                fail_if_cancelled: interest == Interest::ProgressAndCompletion,
            };
            self.forward(call, head, &Request::Call(watch), &to_json(&data), Sequel::Outcome);
        }
    }

    pub(super) fn job_ended_elsewhere(&mut self, name: &JobName) {
        let Some(job) = self.jobs.get_mut(name).filter(|job| job.host().is_some()) else { return };
        job.come_home();
        if job.unread().is_empty() {
            self.jobs.remove(name);
        } else {
            self.claim_or_start(name);
        }
    }

    fn address_neighbour(&mut self, neighbour: &Neighbour, name: &JobName) -> PeerId {
        let id = self.link_to(&neighbour.host_id);
        self.peers.get_mut(id).into_iter().for_each(|peer| peer.note_addressed(&name.key));
        self.follow_neighbour(id);
        id
    }

    /// Passes on those letters of a job that wait for its answer, since a neighbour has its key.
    pub(super) fn send_requests_to(&mut self, neighbour: &Neighbour, name: &JobName) {
        for letter in self.jobs.get_mut(name).map(Job::take_requests).unwrap_or_default() {
            let peer = self.address_neighbour(neighbour, name);
            let posting = Posting { wants_answer: true, ..Posting::new(name.clone(), true, letter.sender) };
            // Its next run must not start there, on a host that may be about to stop.
            let request = Request::Post(Posting { delivery: Delivery::DeliverOnly, ..posting.clone() });
            let conflict = why_not_here(name, Ok(Some(neighbour)));
            self.forward(
                letter.call,
                peer,
                &request,
                &letter.body,
                Sequel::Retry { posting, body: letter.body.clone(), conflict },
            );
        }
    }

    pub(super) fn post_again(&mut self, call: CallId, posting: Posting, body: &[u8], conflict: &Error) {
        let posted = if self.calls.count_try(call) < MOST_TRIES {
            self.deliver(call, posting, body)
        } else {
            Err(conflict.clone())
        };
        posted.unwrap_or_else(|error| self.finish_call(call, Err(&error)));
    }

    /// Takes a call that follows or cancels a job, if that may be running on another host. `found` is what this one knows.
    pub(super) fn pass_to_owner(
        &mut self,
        call: CallId,
        address: &JobAddress,
        found: &Result<JobName, Error>,
        caller: &Caller,
        data: &[u8],
    ) -> Result<bool, Error> {
        let is_absent = found.as_ref().is_err_and(|error| error.code == ErrorCode::NotFound);
        if let Some(host) = found.as_ref().ok().and_then(|name| self.jobs.get(name)?.host()) {
            self.forward_call(call, host, CallStage::ForOwner, caller, data);
        } else if !is_absent || self.is_from_neighbour(call) || self.is_replaced() {
            return Ok(false);
        } else if let Some(head) = self.succession.head() {
            self.forward_call(call, head, CallStage::Checked, caller, data);
        } else if let Some(name) = self.shared_job_at(address) {
            let charge = self.succession.held.admit(
                data.len(),
                self.limits().plugin_queue,
                "too many calls are waiting for the store",
            )?;
            self.calls.hold(call, Held::new(Wait::JobOwner, caller, data, charge));
            self.ask_store(StoreWork::FindOwner(name.clone()), StorePurpose::Reach(call, name), None);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn shared_job_at(&self, JobAddress { kind, key, plugin }: &JobAddress) -> Option<JobName> {
        let mut manifests = self.plugins.iter().filter_map(|plugin| plugin.manifest());
        let manifest = manifests.find(|manifest| {
            plugin.as_ref().is_none_or(|plugin| *plugin == manifest.name)
                && manifest.jobs.iter().any(|job| job.shared && job.name == *kind)
        })?;
        Some(JobName { plugin: manifest.name.as_str().into(), kind: kind.clone(), key: key.clone() })
    }

    pub(super) fn pass_to_neighbour(
        &mut self,
        call: CallId,
        name: &JobName,
        owner: Result<Option<Neighbour>, Error>,
    ) {
        let Some(held) = self.calls.release(call, |wait| matches!(wait, Wait::JobOwner)) else { return };
        match owner {
            Ok(Some(neighbour)) => {
                let peer = self.link_to(&neighbour.host_id);
                self.forward_call(call, peer, CallStage::ForOwner, &held.caller, &held.data);
            }
            owner => self.finish_call(call, Err(&why_not_here(name, owner.as_ref().map(Option::as_ref)))),
        }
    }
}
