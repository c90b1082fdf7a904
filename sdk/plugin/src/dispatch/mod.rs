//! Handing the host's messages to the plugin's handlers.

mod calls;
mod intake;
mod jobs;
mod line;

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::ErrorCode;
use hotplate_protocol::link::{self, Consumed, Credit, Kind, Lane, MailHead, Message, Request};
use intake::Calls;
use line::Line;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{SetOnce, mpsc};

use crate::context::Context;
use crate::error::{Error, Result};
use crate::events::parse_event;
use crate::host_link::HostLink;
use crate::incoming::Incoming;
use crate::job::Inbox;
use crate::panics;
use crate::plugin::{Handler, Handlers};

pub(crate) struct Dispatcher {
    host: Arc<HostLink>,
    handlers: Handlers,
    /// The outcome of `on_start`, for which every other handler waits.
    started: SetOnce<Result<()>>,
    calls: Calls,
    jobs: Mutex<FxHashMap<u64, Arc<Inbox>>>,
    job_starts: Mutex<Line>,
    /// Messages that are handled one at a time, in order.
    notices: mpsc::UnboundedSender<Incoming>,
}

impl Dispatcher {
    pub fn start(host: &Arc<HostLink>, handlers: Handlers) -> Arc<Self> {
        let (notices, queued) = mpsc::unbounded_channel();
        let dispatcher = Arc::new(Self {
            host: host.clone(),
            handlers,
            started: SetOnce::new(),
            calls: Calls::default(),
            jobs: Mutex::default(),
            job_starts: Mutex::default(),
            notices,
        });
        tokio::spawn(dispatcher.clone().handle_notices(queued));
        dispatcher
    }

    /// With `inline`, calls begin here and now for as long as that lets none overtake anything. Returns whether
    /// anything has been left for the runtime to do.
    pub fn receive(self: &Arc<Self>, mut bytes: &[u8], inline: bool) -> bool {
        let mut left_work = !inline || !matches!(self.started.get(), Some(Ok(())));
        let mut intake = self.calls.intake();
        while let Ok(Some(message)) = Message::take(&mut bytes) {
            if message.kind == Kind::Call {
                left_work |= self.serve(&message, &mut intake, !left_work);
                continue;
            }
            left_work |= match message.kind {
                Kind::Ping => false,
                Kind::Credit => message.id != 0 || !self.host.sends.is_open(),
                _ => true,
            };
            if let Err(error) = self.handle(&message) {
                tracing::error!("a message from the host could not be read: {error}");
            }
        }
        left_work
    }

    /// Releases blocking handlers, which the runtime cannot drop.
    pub fn close(&self) {
        self.calls.cancel_all();
        self.jobs.lock().values().for_each(|job| job.cancelled.cancel());
        self.host.exchanges.close_all();
    }

    fn handle(self: &Arc<Self>, message: &Message<'_>) -> Result<()> {
        match message.kind {
            // The host numbers its calls and jobs from one counter.
            Kind::Cancel => {
                self.calls.with(message.id, |serving| serving.cancelled.cancel());
                self.with_job(message.id, |job| job.cancelled.cancel());
            }
            Kind::JobDrop => self.with_job(message.id, |job| job.doomed.cancel()),
            Kind::Ping => self.host.signal(Kind::Pong, message.id),
            Kind::Clock => _ = self.host.clock_ahead.send_replace(Duration::from_millis(message.id)),
            Kind::Credit => match message.parse_head()? {
                Credit { lane: Lane::Sends, bytes } => self.host.sends.credit(bytes),
                Credit { lane: Lane::Progress, bytes } => {
                    self.calls.with(message.id, |serving| serving.progress.credit(bytes));
                    self.with_job(message.id, |job| job.window.credit(bytes));
                }
                _ => {}
            },
            Kind::Request => {
                let taken = match message.parse_head() {
                    Ok(Request::Ask { call }) => self.host.exchanges.deliver(call, message),
                    _ => false,
                };
                if !taken {
                    self.host.reply(
                        message.id,
                        Err(Error::new(ErrorCode::Unavailable, "nothing here answers that")),
                    );
                }
            }
            Kind::JobStart => self.start_job(message.id, message.parse_head()?),
            Kind::Mail => {
                let head: MailHead = message.parse_head()?;
                self.with_job(head.job, |job| job.push(message.id, head, message.body));
            }
            Kind::Retire | Kind::Stop => {
                self.host.retiring.cancel();
                if message.kind == Kind::Stop {
                    self.host.stopping.cancel();
                }
                self.queue_notice(message);
            }
            Kind::Activate | Kind::JobLost => self.queue_notice(message),
            Kind::Event | Kind::Gap if message.id == 0 => self.queue_notice(message),
            Kind::Reply
            | Kind::Failure
            | Kind::Progress
            | Kind::ErrorOutput
            | Kind::ChildWaiting
            | Kind::ChildAdmitted
            | Kind::ChildStarted
            | Kind::ChildSandbox
            | Kind::Event
            | Kind::Gap => {
                self.host.exchanges.deliver(message.id, message);
            }
            _ => {}
        }
        Ok(())
    }

    async fn run<Input, Output>(
        &self,
        handler: &Handler<Input, Output>,
        context: Context,
        input: Input,
    ) -> Result<Output> {
        self.started.wait().await.clone()?;
        panics::catch_async(async { handler(context, input).await }).await
    }

    fn queue_notice(&self, message: &Message<'_>) {
        let _ = self.notices.send(Incoming::copy(message));
    }

    async fn handle_notices(self: Arc<Self>, mut queued: mpsc::UnboundedReceiver<Incoming>) {
        let mut consumed = Consumed::default();
        while let Some(notice) = queued.recv().await {
            let message = notice.message();
            if let Err(error) = self.handle_notice(&message).await {
                let handler = match message.kind {
                    Kind::Activate => "on_start",
                    Kind::Gap => "on_gap",
                    Kind::JobLost => "on_job_lost",
                    _ => "a handler of an event",
                };
                tracing::error!("{handler} failed: {error}");
            }
            if message.kind == Kind::JobLost {
                self.host.signal(Kind::JobLost, message.id);
            }
            if message.kind == Kind::Event {
                // Once it has been replaced, the host wants a sign that it is not stuck.
                let sign =
                    self.host.retiring.is_cancelled().then_some(Credit { lane: Lane::Events, bytes: 0 });
                if let Some(credit) = consumed.add(Lane::Events, message.size()).or(sign) {
                    self.host.send(|out| link::write(out, Kind::Credit, 0, &credit, b""));
                }
            }
        }
    }

    async fn handle_notice(&self, message: &Message<'_>) -> Result<()> {
        let context = Context::root(&self.host, self.host.hello.caller.clone());
        match (message.kind, &self.handlers) {
            (Kind::Activate, Handlers { on_start, .. }) => {
                let outcome = match on_start {
                    Some(handler) => panics::catch_async(async { handler(context, ()).await }).await,
                    None => Ok(()),
                };
                // Before any other handler can answer.
                match &outcome {
                    Ok(()) => self.host.signal(Kind::Started, 0),
                    Err(error) => _ = self.host.send(|out| link::write(out, Kind::Started, 0, &error.0, b"")),
                }
                let name = &self.host.hello.name;
                let refusal = |error| {
                    Error::new(
                        ErrorCode::Unavailable,
                        format_args!("the plugin `{name}` failed to start: {error}"),
                    )
                };
                let _ = self.started.set(outcome.clone().map_err(refusal));
                outcome?;
            }
            (Kind::Event, Handlers { events, .. }) => {
                let event = parse_event(message)?;
                let context = match &event.directory {
                    Some(directory) => context.as_caller(context.caller.moved_to(directory.as_str().into())),
                    None => context,
                };
                for (_, handler) in events.iter().filter(|(glob, _)| glob.matches(&event.name)) {
                    if let Err(error) = self.run(handler, context.clone(), event.clone()).await {
                        tracing::error!(event = event.name, "an event handler failed: {error}");
                    }
                }
            }
            (Kind::Gap, Handlers { on_gap: Some(handler), .. }) => self.run(handler, context, ()).await?,
            (Kind::Gap, _) => {
                tracing::warn!("this plugin may have missed events; `Plugin::on_gap` can handle that")
            }
            (Kind::JobLost, _) => self.job_lost(context, message.parse_head()?).await?,
            // Everything that was queued before it has now been handled, so the host may close the link.
            (Kind::Retire | Kind::Stop, _) => self.host.signal(Kind::Retire, message.id),
            _ => {}
        }
        Ok(())
    }
}
