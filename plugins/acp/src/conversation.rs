//! One prompt to an agent, from sending it to its end, with the permission requests in between.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use hotplate_runner::{ToolKind, Update, Verdict, approve, may_request};
use hotplate_sdk::HostPattern;
use hotplate_sdk::prelude::*;
use tokio::time::{Instant, sleep_until, timeout};

use crate::agent::{Agent, Agents};
use crate::connection::Incoming;
use crate::meter::{HeldRequest, Meter, Reading};
use crate::permission::Permission;
use crate::relay::{Admission, News};
use crate::report::Reporter;
use crate::shell_gate::HeldLine;
use crate::tool_link::ToolLink;
use crate::toolbox::Toolbox;
use crate::tools::ToolCall;
use crate::usage::Requests;
use crate::wire::{self, ContentBlock, StopReason};

const BETWEEN_WITHDRAWALS: Duration = Duration::from_millis(100);
/// An agent that has not stopped this long after a cancel is ended.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

/// The meter's news and the agent's come by different ways. This is how long one waits for the other.
const CROSSING: Duration = Duration::from_secs(1);
/// A prompt that has had no sign of an answer for this long gets a notice.
const BEFORE_NOTICE: Duration = Duration::from_secs(10);

pub struct Conversation<'a> {
    context: &'a Context,
    pub agent: &'a mut Agent,
    pub reporter: Reporter,
    /// The request id of the prompt that the agent is working on.
    prompt: Option<u64>,
    /// Put to `tasks` one at a time.
    permissions: VecDeque<Permission>,
    /// The command lines that the agent has had approved, and that have not yet reached its shell.
    approved_lines: Vec<String>,
    has_rejected: bool,
    /// Its task has a cap on requests or cost.
    is_capped: bool,
    /// A request that the meter holds, and until when it may wait for the end of the last one's tools to be shown.
    held: Option<(HeldRequest, Instant)>,
    /// Verdicts with something to tell the agent, for which the protocol has no place but a further prompt.
    pub remarks: Vec<Verdict>,
}

impl<'a> Conversation<'a> {
    pub fn new(context: &'a Context, agent: &'a mut Agent, reporter: Reporter, is_capped: bool) -> Self {
        Self {
            context,
            agent,
            reporter,
            prompt: None,
            permissions: VecDeque::new(),
            approved_lines: Vec::new(),
            has_rejected: false,
            is_capped,
            held: None,
            remarks: Vec::new(),
        }
    }

    pub fn toolbox(&self) -> Option<Arc<Toolbox>> {
        self.agent.tool_link.as_ref()?.toolbox()
    }

    pub async fn prompt(&mut self, text: &str, images: &[String]) -> Result<()> {
        let blocks = self.blocks(text, images).await?;
        // What is still held is from a prompt that has ended.
        self.agent.meter.iter_mut().for_each(Meter::clear);
        self.agent.shell_gate.iter_mut().for_each(|gate| gate.socket.clear());
        self.reporter.requests = Requests::default();
        self.agent.connection.last_refusal = None;
        self.count_request().await?;
        let admission = if self.is_capped { Admission::Held } else { Admission::AtOnce };
        self.agent.relay.iter_mut().for_each(|relay| relay.admit(admission));
        self.reporter.token.totals.is_priced &= !self.agent.launch.may_use_own_login;
        let sent = self.agent.connection.request(
            "session/prompt",
            wire::PromptRequest::new(self.agent.connection.session.clone(), blocks),
        );
        self.prompt = Some(sent);
        // Not earlier: a session that never got its first prompt, with the history, is not worth going back to.
        self.reporter.save_token().await?;
        let outcome = self.follow(sent).await;
        self.reporter.end_stream().await?;
        self.reporter.note_running(false).await?;
        let result = outcome?.map_err(|error| self.agent.explain(&error))?;
        // Each by itself, since a new reason to stop is no reason to lose the count.
        self.count_the_rest(wire::read(&result["usage"]).as_ref()).await?;
        let why = match wire::read(&result["stopReason"]) {
            Some(StopReason::MaxTokens) => "the model reached its limit of tokens",
            Some(StopReason::MaxTurnRequests) => "it reached its limit of requests for one turn",
            Some(StopReason::Refusal) => "the model refused to go on",
            // Some agents report a rejected tool so.
            Some(StopReason::Cancelled) if !self.has_rejected => "it cancelled the turn by itself",
            _ => return Ok(()),
        };
        Err(Error::failed(format_args!("{} stopped early: {why}", self.agent.connection.name)))
    }

    async fn count_request(&mut self) -> Result<()> {
        if self.is_capped {
            may_request(self.context).await?;
        }
        self.reporter.send(Update::Request).await
    }

    async fn count_the_rest(&mut self, counts: Option<&wire::Usage>) -> Result<()> {
        if !self.reporter.requests.is_metered {
            return self.reporter.take_tokens(counts, self.agent.meter.is_some()).await;
        }
        while self.reporter.requests.is_owed_reading
            && let Some(meter) = &mut self.agent.meter
            && let Ok(Some(reading)) = timeout(CROSSING, meter.messages.recv()).await
        {
            if reading.session == self.agent.connection.session {
                self.reporter.take_reading(&reading).await?;
            }
        }
        Ok(())
    }

    async fn take_from_relay(&mut self, news: News) -> Result<()> {
        let requests = &mut self.reporter.requests;
        match news {
            News::Used(used) => {
                return self.reporter.take_relayed(used, !self.agent.launch.may_use_own_login).await;
            }
            News::Failed(failure) => requests.failure = Some(failure),
            News::Request(leave) => {
                match requests.failure.take() {
                    // A meter tells of that sooner.
                    Some(_) if requests.is_metered => {}
                    Some(failure) => self.reporter.note_retry(&failure).await?,
                    None => {
                        if requests.add_relayed() {
                            self.count_request().await?;
                        }
                    }
                }
                leave.into_iter().for_each(|leave| _ = leave.send(()));
            }
        }
        Ok(())
    }

    /// What the agent or its meter says of a request must come after what the relay has said.
    async fn catch_up_with_relay(&mut self) -> Result<()> {
        while let Some(news) = self.agent.relay.as_mut().and_then(|relay| relay.news.try_recv().ok()) {
            self.take_from_relay(news).await?;
        }
        Ok(())
    }

    async fn take_reading(&mut self, mut reading: Reading) -> Result<()> {
        self.catch_up_with_relay().await?;
        let request = reading.request.take();
        // An agent that cannot say what it has used is followed as one without a meter.
        if reading.session != self.agent.connection.session
            || (request.is_some() && reading.tokens().is_none())
        {
            request.into_iter().for_each(HeldRequest::allow);
            return Ok(());
        }
        self.reporter.take_reading(&reading).await?;
        if let Some(request) = request {
            self.release_request().await?;
            self.held = Some((request, Instant::now() + CROSSING));
        }
        Ok(())
    }

    async fn release_request(&mut self) -> Result<()> {
        let Some((request, _)) = self.held.take() else { return Ok(()) };
        let requests = &mut self.reporter.requests;
        let is_first = !std::mem::replace(&mut requests.is_metered, true);
        if !std::mem::take(&mut requests.is_retrying) && !is_first && requests.add_further() {
            self.count_request().await?;
        }
        self.reporter.requests.is_owed_reading = true;
        request.allow();
        Ok(())
    }

    async fn blocks(&mut self, text: &str, images: &[String]) -> Result<Vec<ContentBlock>> {
        // An agent takes a prompt that starts with a slash for a command of its own, and may drop it unread.
        let lead = if text.trim_start().starts_with('/') { "The request is: " } else { "" };
        let mut blocks = vec![ContentBlock::from(format!("{lead}{text}"))];
        if !images.is_empty() && !self.agent.takes_images() {
            self.reporter
                .send(Update::Notice(format!(
                    "{} takes no pictures, so it got only the text.",
                    self.agent.connection.name
                )))
                .await?;
            return Ok(blocks);
        }
        for (number, image) in (1..).zip(images) {
            let parts = image.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
            let (media_type, data) = parts
                .ok_or_else(|| Error::failed(format_args!("image {number} is not a base64 data URI")))?;
            blocks.push(ContentBlock::Image(wire::ImageContent::new(data, media_type)));
        }
        Ok(blocks)
    }

    /// The outer error is the agent's death or silence, and the inner one its answer.
    async fn follow(&mut self, sent: u64) -> Result<Result<Value, wire::Error>> {
        let silence = self.context.state::<Agents>()?.limits.silence;
        let mut asking: Option<BoxFuture<'a, Result<Verdict>>> = None;
        let mut notice_due = Some(Instant::now() + BEFORE_NOTICE);
        loop {
            if asking.is_none() {
                asking = self.ask_next().await?;
            }
            self.reporter.note_running(!self.permissions.is_empty()).await?;
            if self.reporter.calls.is_empty() {
                self.release_request().await?;
            }
            let details_due =
                self.permissions.front().filter(|_| asking.is_none()).map(|permission| permission.decide_by);
            // A person or a long command may take any time.
            let is_thinking =
                self.permissions.is_empty() && !self.reporter.calls.values().any(|call| call.shown.is_some());
            tokio::select! {
                Some(verdict) = OptionFuture::from(asking.as_mut()) => {
                    asking = None;
                    self.pass_on(verdict?).await?;
                }
                Some(()) = OptionFuture::from(details_due.map(sleep_until)) => {}
                Some(()) = OptionFuture::from(self.held.as_ref().map(|(_, due)| sleep_until(*due))) => self.release_request().await?,
                Some(Some(reading)) = OptionFuture::from(self.agent.meter.as_mut().map(|meter| meter.messages.recv())) => {
                    notice_due = notice_due.filter(|_| reading.failure.is_none());
                    self.take_reading(reading).await?;
                }
                Some(Some(news)) = OptionFuture::from(self.agent.relay.as_mut().map(|relay| relay.news.recv())) => {
                    self.take_from_relay(news).await?;
                }
                Some(Some(line)) = OptionFuture::from(self.agent.shell_gate.as_mut().map(|gate| gate.socket.messages.recv())) => {
                    self.take_line(line);
                }
                Some(()) = OptionFuture::from(self.permissions.front().and_then(Permission::held_line).map(HeldLine::abandoned)) => {
                    self.take_back(0, &mut asking).await?;
                }
                Some(()) = OptionFuture::from(notice_due.map(sleep_until)) => {
                    notice_due = None;
                    let name = &self.agent.connection.name;
                    self.reporter.send(Update::Notice(format!("{name} has had no answer from its model for {BEFORE_NOTICE:?}, and is still waiting."))).await?;
                }
                () = tokio::time::sleep(silence), if is_thinking => {
                    if !self.toolbox().is_some_and(|toolbox| toolbox.was_used_within(silence)) {
                        return Err(self.agent.connection.failure(format_args!("said nothing for {silence:?} (plugins.acp.silence_timeout)")));
                    }
                }
                incoming = self.agent.connection.next() => match incoming? {
                    Incoming::Response { id, outcome } if id == sent => {
                        self.catch_up_with_relay().await?;
                        self.end_prompt();
                        if let Some(asking) = asking {
                            self.withdraw(asking).await?;
                        }
                        return Ok(outcome);
                    }
                    Incoming::Cancel(id) => {
                        if let Some(at) = self.permissions.iter().position(|permission| permission.has_id(&id)) {
                            self.agent.connection.refuse(&id, wire::Error::request_cancelled());
                            self.take_back(at, &mut asking).await?;
                        }
                    }
                    incoming => {
                        self.take(incoming).await?;
                        notice_due = notice_due.filter(|_| !self.reporter.requests.has_answer);
                    }
                },
            }
        }
    }

    async fn take(&mut self, incoming: Incoming) -> Result<()> {
        match incoming {
            Incoming::Permission(id, Some(request)) => {
                self.reporter.note_work_of_model().await?;
                self.take_permission(Permission::of_agent(id, *request)).await?;
            }
            Incoming::Permission(id, None) => {
                self.agent.connection.choose(&id, None);
                let notice =
                    "The agent asked leave for a tool in a form that cannot be read, and was refused.";
                self.reporter.send(Update::Notice(notice.to_owned())).await?;
            }
            // Agents look for updates and the like, and do as well without. But their own login may need a host.
            Incoming::WantsHost(host)
                if self.reporter.calls.is_empty() && self.reporter.requests.are_all_relayed() =>
            {
                self.reporter.send(Update::Notice(HostPattern::refusal_of(&host))).await?;
                self.agent.connection.refuse_host(host);
            }
            Incoming::WantsHost(host) => self.agent.connection.ask_for_host(self.context, host),
            // The agent itself tries to save settings and the like. That is told only if it then fails.
            Incoming::Refused(explanation) if !self.reporter.calls.is_empty() => {
                let explanation = self.agent.connection.secrets.mask(&explanation);
                self.reporter.send(Update::Notice(explanation)).await?;
            }
            incoming => {
                if let Incoming::Update(update) = &incoming {
                    if matches!(
                        **update,
                        wire::Update::Usage { .. }
                            | wire::Update::AgentMessageChunk(_)
                            | wire::Update::AgentThoughtChunk(_)
                            | wire::Update::ToolCall(_)
                    ) {
                        self.catch_up_with_relay().await?;
                    }
                    self.reporter.take(update).await?;
                }
                self.agent.pass_over(incoming);
            }
        }
        Ok(())
    }

    async fn take_permission(&mut self, permission: Permission) -> Result<()> {
        if let Some(name) = self.requested_by(&permission).name_if_ours() {
            // The agent's own configuration may have a server whose name is, or starts like, ours.
            let toolbox = self.toolbox();
            let is_ours = match &toolbox {
                Some(toolbox) => toolbox.has_tool(name).await?,
                None => false,
            };
            let call = self.reporter.calls.entry(permission.call_id()).or_default();
            call.learn(&permission.tool_call);
            call.is_impostor = !is_ours;
            if is_ours {
                permission.answer(self.agent, true);
                return self.reporter.end_stream().await;
            }
        }
        self.permissions.push_back(permission);
        Ok(())
    }

    fn take_line(&mut self, held: HeldLine) {
        let approved = self.approved_lines.iter().position(|line| *line == held.request.line);
        if approved.map(|at| self.approved_lines.remove(at)).is_some() || held.does_nothing() {
            held.answer(self.agent.launch.shell.as_deref());
        } else {
            self.permissions.push_back(Permission::of_shell(held));
        }
    }

    /// The agent no longer wants an answer to the request at this place in the queue.
    async fn take_back(
        &mut self,
        at: usize,
        asking: &mut Option<BoxFuture<'a, Result<Verdict>>>,
    ) -> Result<()> {
        if let Some(permission) = self.permissions.remove(at) {
            let id = permission.call_id();
            if permission.held_line().is_none() {
                self.reporter.calls.entry(id).or_default().was_rejected = true;
            } else if id.is_empty() {
                self.reporter.calls.remove("");
            } else if let Some(call) = self.reporter.calls.get_mut(&id) {
                // Unless the call's end has come first.
                call.was_rejected = true;
            }
        }
        OptionFuture::from(asking.take_if(|_| at == 0).map(|asking| self.withdraw(asking)))
            .await
            .unwrap_or(Ok(()))
    }

    fn requested_by(&self, permission: &Permission) -> ToolCall {
        let (known, request) = (self.reporter.calls.get(&permission.call_id()), &permission.tool_call);
        let mut requested =
            known.map_or_else(|| ToolCall::default().with(request), |call| call.with(request));
        requested.recognise(&self.reporter.tool_names);
        requested
    }

    /// Gives the first request its call's id, if it comes from the shell. Returns false while that call is not known.
    fn find_call_of_held_line(&mut self) -> bool {
        let Some(permission) = self.permissions.front_mut() else { return true };
        let Some(line) = permission.held_line().map(|held| held.request.line.clone()) else { return true };
        let mut unshown = self.reporter.calls.iter().filter(|(_, call)| call.shown.is_none());
        let found = unshown.find(|(_, call)| call.command().as_ref() == Some(&line));
        found.map(|(id, _)| permission.tool_call.call.tool_call_id = id.clone().into()).is_some()
    }

    async fn ask_next(&mut self) -> Result<Option<BoxFuture<'a, Result<Verdict>>>> {
        let is_announced = self.find_call_of_held_line();
        let Some(permission) = self.permissions.front() else { return Ok(None) };
        let requested = self.requested_by(permission);
        if !(is_announced && requested.is_clear()) && Instant::now() < permission.decide_by {
            return Ok(None);
        }
        let tool = requested.describe(|text| self.agent.connection.secrets.mask(text));
        let call = self.reporter.calls.entry(permission.call_id()).or_default();
        call.learn(&permission.tool_call);
        call.shown = Some(tool.clone());
        self.reporter.end_stream().await?;
        // Without a relay or a meter, this is the last place at which the next request can be held back.
        let requests = &self.reporter.requests;
        let (context, is_last_chance) =
            (self.context, self.is_capped && !requests.is_metered && !requests.are_all_relayed());
        Ok(Some(Box::pin(async move {
            if is_last_chance {
                may_request(context).await?;
            }
            approve(context, tool).await
        })))
    }

    async fn pass_on(&mut self, verdict: Verdict) -> Result<()> {
        let Some(permission) = self.permissions.pop_front() else { return Ok(()) };
        let call = self.reporter.calls.entry(permission.call_id()).or_default();
        // What was shown, and not what a later update of the call may say.
        let input = permission.tool_call.call.fields.raw_input.as_ref();
        let line =
            input.and_then(|input| input["command"].as_str()).map(Into::into).or_else(|| call.command());
        let awaits_shell = self.agent.shell_gate.is_some() && permission.held_line().is_none();
        let is_unannounced = permission.held_line().is_some() && permission.call_id().is_empty();
        call.was_approved = permission.answer(self.agent, verdict.approved);
        self.approved_lines
            .extend(line.filter(|_| awaits_shell && call.was_approved && call.kind() == ToolKind::Execute));
        if !call.was_approved {
            (self.has_rejected, call.was_rejected) = (true, true);
        } else if call.shown.as_ref().is_some_and(|tool| tool.mcp.is_some()) {
            self.reporter.send(Update::McpStarted).await?;
        }
        if is_unannounced {
            // No end will be announced either.
            self.reporter.calls.remove("");
        }
        self.keep_remark(verdict);
        Ok(())
    }

    fn keep_remark(&mut self, verdict: Verdict) {
        if verdict.text.is_some() || !verdict.images.is_empty() {
            self.remarks.push(verdict);
        }
    }

    /// An agent that has one tool rejected drops the rest. The verdict is still awaited, since a client
    /// may just have sent a message with it.
    async fn withdraw(&mut self, mut asking: BoxFuture<'a, Result<Verdict>>) -> Result<()> {
        // More than once only if the question itself had not been sent yet.
        loop {
            self.reporter.send(Update::Withdraw).await?;
            if let Ok(verdict) = timeout(BETWEEN_WITHDRAWALS, &mut asking).await {
                self.keep_remark(verdict?);
                return Ok(());
            }
        }
    }

    fn end_prompt(&mut self) {
        (self.prompt, self.held) = (None, None);
        self.agent.relay.iter_mut().for_each(|relay| relay.admit(Admission::Refused));
        self.reporter.calls.clear();
        self.permissions.drain(..).for_each(|permission| permission.cancel(self.agent));
        self.approved_lines.clear();
    }

    /// Stops what the agent is doing, and says whether it is fit for another turn.
    pub async fn wind_down(mut self) -> bool {
        self.agent.tool_link.iter_mut().for_each(ToolLink::end_turn);
        // A command that is in the background, or that may outlast a cancel, ends with its agent.
        let may_stay = !self.reporter.has_background_work && self.reporter.running.is_empty();
        let Some(sent) = self.prompt else { return may_stay };
        self.agent
            .connection
            .notify("session/cancel", wire::CancelNotification::new(self.agent.connection.session.clone()));
        self.end_prompt();
        let stops = async {
            while let Ok(incoming) = self.agent.connection.next().await {
                match incoming {
                    Incoming::Response { id, .. } if id == sent => return true,
                    incoming => self.agent.pass_over(incoming),
                }
            }
            false
        };
        timeout(CANCEL_TIMEOUT, stops).await.unwrap_or(false) && may_stay
    }
}
