//! Acting on the messages that a generation sends.

use hotplate_protocol::frame::FORM_FEED;
use hotplate_protocol::link::{self, CallHead, Credit, Kind, Lane, Message, Request};
use hotplate_protocol::{Error, ErrorCode};

use crate::bus::Feed;
use crate::children::Action;
use crate::jobs::{JobName, Letter};
use crate::router::{self, Origin};
use crate::state::{State, to_json};
use crate::store::Operation;

/// Refuses a plugin's JSON that would break the frame it is put in. It is not parsed: that is the cost
/// that passing it on raw avoids.
pub fn check_payload(json: &[u8], limit: usize) -> Result<(), Error> {
    if json.len() > limit {
        let problem = format!(
            "the plugin's answer of {} bytes does not fit in a frame of {limit} (limits.frame)",
            json.len()
        );
        return Err(Error::new(ErrorCode::TooLarge, problem));
    }
    if json.is_empty() || memchr::memchr(FORM_FEED, json).is_some() {
        return Err(Error::new(ErrorCode::Failed, "the plugin's answer is not JSON"));
    }
    Ok(())
}

impl State {
    /// Fails if the generation has broken the protocol, and so cannot be trusted to answer.
    pub(super) fn receive_messages(&mut self, from: u64, mut bytes: &[u8]) -> Result<(), Error> {
        self.in_batch(|state| {
            while let Some(message) = Message::take(&mut bytes)? {
                state.receive_message(from, &message)?;
            }
            Ok::<(), Error>(())
        })?;
        self.enforce_client_budget();
        Ok(())
    }

    fn receive_message(&mut self, from: u64, message: &Message<'_>) -> Result<(), Error> {
        let Some(generation) = self.plugins.generations.get_mut(&from) else { return Ok(()) };
        let Message { kind, id, body, .. } = *message;
        if matches!(kind, Kind::Call | Kind::Request | Kind::Publish | Kind::Log)
            && let Some(credit) = generation.sends_consumed.add(Lane::Sends, message.size())
        {
            generation.outbox.push(|out| link::write(out, Kind::Credit, 0, &credit, b""));
        }
        match kind {
            Kind::Reply | Kind::Failure if self.calls.is_served_by(id, from) => {
                if let Some(slot) =
                    self.plugins.slots.get_mut(&generation.plugin).filter(|slot| slot.current == Some(from))
                {
                    slot.has_answered = true;
                }
                let limit =
                    if self.calls.request_id(id).is_some() { self.limits().frame } else { usize::MAX };
                let outcome =
                    message.outcome().and_then(|result| check_payload(result, limit).map(|()| result));
                self.finish_call(id, outcome.as_deref());
            }
            Kind::Progress if self.calls.is_served_by(id, from) => self.forward_progress(message),
            Kind::Call => {
                let head: CallHead = message.parse_head()?;
                let parent = head.parent.filter(|&parent| self.calls.is_served_by(parent, from));
                let call = self.open_call(Origin::Plugin { generation: from, id }, &head.command, parent);
                if head.relayed {
                    self.calls.mark_relayed(call);
                }
                self.start_call(call, &head.caller, body);
            }
            Kind::Request => {
                // A request that this host cannot read comes from a newer SDK.
                if let Err(error) =
                    self.run_request(from, id, message.parse_head().unwrap_or(Request::Unknown), body)
                {
                    self.answer(from, id, Err(&error));
                }
            }
            Kind::Cancel => {
                generation.children.remove(&id);
                generation.feeds.remove(&id);
                if let Some(&call) = generation.calls_made.get(&id) {
                    self.abort_call(call, &Error::new(ErrorCode::Cancelled, "the call was cancelled"));
                }
            }
            Kind::Credit => self.receive_credit(from, id, &message.parse_head()?),
            Kind::Publish => {
                let manifest = generation.manifest.clone();
                self.publish_for(&manifest, message.parse_head()?, body);
            }
            Kind::MailRead => self.mail_read(from, id),
            Kind::JobEnd => self.job_returned(from, id),
            Kind::JobLost => drop(generation.losses.pop_front()),
            Kind::Pong => generation.pong(),
            Kind::Retire => {
                generation.awaited_echo.take_if(|awaited| *awaited == id);
                self.close_if_drained(from);
            }
            Kind::Log => {
                let plugin = generation.plugin.clone();
                self.plugin_logged(&plugin, message.parse_head()?);
            }
            _ => {}
        }
        Ok(())
    }

    fn receive_credit(&mut self, from: u64, id: u64, &Credit { lane, bytes }: &Credit) {
        let Some(generation) = self.plugins.generations.get_mut(&from) else { return };
        match lane {
            Lane::Calls => {
                generation.calls_unacknowledged = generation.calls_unacknowledged.saturating_sub(bytes);
                let plugin = generation.plugin.clone();
                self.drain_queue(&plugin);
            }
            Lane::Progress => match (generation.children.get(&id), generation.calls_made.get(&id)) {
                (Some(child), _) => child.credit(bytes),
                (_, Some(&call)) => self.credit_progress(call, bytes),
                _ => {}
            },
            Lane::Events => {
                let slot = self
                    .plugins
                    .slots
                    .get_mut(&generation.plugin)
                    .filter(|slot| id == 0 && slot.current == Some(from));
                if let Some(feed) = slot.and_then(|slot| slot.feed.as_mut()).or(generation.feeds.get_mut(&id))
                {
                    feed.unacknowledged = feed.unacknowledged.saturating_sub(bytes);
                    self.pump_feeds();
                }
            }
            Lane::Sends | Lane::Unknown => {}
        }
    }

    fn run_request(&mut self, from: u64, id: u64, request: Request, body: &[u8]) -> Result<(), Error> {
        let origin = Origin::Plugin { generation: from, id };
        match request {
            Request::Get { space, key } => self.run_storage(from, id, space, Operation::Get(key))?,
            Request::Scan { space, scan } => self.run_storage(from, id, space, Operation::Scan(scan))?,
            Request::Commit { space } => {
                self.run_storage(from, id, space, Operation::Commit(body.to_vec()))?
            }
            Request::Post { kind, key, delivery, answer, caller } => {
                let (name, shared) = self.job_name(from, kind, key)?;
                let call = self.open_call(origin, "mail", None);
                if let Err(error) =
                    self.post(name, shared, delivery, Letter { call, answer, caller, body: body.to_vec() })
                {
                    self.finish_call(call, Err(&error));
                }
            }
            Request::FindJob { kind, key } => {
                let (name, shared) = self.job_name(from, kind, key)?;
                self.find_job(name, shared, move |state, owner| {
                    state.answer(from, id, owner.map(|owner| to_json(&owner)).as_deref())
                });
            }
            Request::Spawn(spawn) => self.spawn_child(from, id, spawn),
            Request::Input { child } => self.act_on_child(from, id, child, Action::Write(body.to_vec()))?,
            Request::Resize { child, size } => self.act_on_child(from, id, child, Action::Resize(size))?,
            Request::Enter { path, caller } => {
                let moved = router::enter(&caller, &path, "")?;
                self.answer(from, id, Ok(&to_json(&moved)));
            }
            Request::Subscribe(subscribe) => {
                let (filter, subscribed) = self.plan_subscription(subscribe, &self.identity.caller)?;
                if let Some(generation) = self.plugins.generations.get_mut(&from) {
                    generation
                        .outbox
                        .push(|out| link::write_bare(out, Kind::Progress, id, &to_json(&subscribed)));
                    generation.feeds.insert(id, Feed { filter, cursor: subscribed.seq, unacknowledged: 0 });
                }
                self.pump_feeds();
            }
            Request::Ask { call } => self.forward_question(from, id, call, body)?,
            Request::Unknown => {
                return Err(Error::new(
                    ErrorCode::Unavailable,
                    "this host is too old for that request; upgrade Hotplate",
                ));
            }
        }
        Ok(())
    }

    /// The full name of one of a generation's jobs, and whether its kind is shared among hosts.
    fn job_name(&self, generation: u64, kind: String, key: String) -> Result<(JobName, bool), Error> {
        let generation = self.plugins.generations.get(&generation);
        let declared = generation.and_then(|generation| {
            Some((generation, generation.manifest.jobs.iter().find(|job| job.name == kind)?))
        });
        match declared {
            Some((generation, job)) => {
                Ok((JobName { plugin: generation.plugin.clone(), kind, key }, job.shared))
            }
            None => Err(Error::new(
                ErrorCode::Failed,
                format_args!("the job `{kind}` is not declared; add it with `Plugin::job`"),
            )),
        }
    }
}
