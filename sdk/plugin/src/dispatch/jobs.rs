//! Running jobs, and saying how each ended.

use std::sync::Arc;

use hotplate_protocol::link::{self, JobFailure, JobHead, Kind, LostJob, SCHEDULED};
use hotplate_protocol::{Caller, ErrorCode};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Dispatcher;
use super::line::Place;
use crate::context::{Context, InJob};
use crate::error::{Error, Result};
use crate::job::Inbox;
use crate::streaming::FailedJob;

/// The host drops a cancelled job after its grace, and after as long again ends the generation with all its other work.
/// This cancels `out_of_time` shortly before that. It never returns.
async fn time_the_cancel(inbox: &Inbox, out_of_time: &CancellationToken) {
    inbox.cancelled.cancelled().await;
    let cancelled_at = Instant::now();
    inbox.doomed.cancelled().await;
    sleep(cancelled_at.elapsed() * 3 / 4).await;
    out_of_time.cancel();
    std::future::pending().await
}

impl Dispatcher {
    pub(super) fn with_job(&self, id: u64, action: impl FnOnce(&Inbox)) {
        if let Some(job) = self.jobs.lock().get(&id) {
            action(job);
        }
    }

    pub(super) fn start_job(self: &Arc<Self>, id: u64, JobHead { kind, key, caller }: JobHead) {
        let (this, inbox) = (self.clone(), Arc::new(Inbox::new(id, key)));
        self.jobs.lock().insert(id, inbox.clone());
        let place = self.job_starts.lock().join();
        tokio::spawn(async move {
            let out_of_time = CancellationToken::new();
            tokio::select! {
                biased;
                () = time_the_cancel(&inbox, &out_of_time) => {}
                () = this.run_and_report(place, kind, caller, &inbox, &out_of_time) => {}
            }
            this.jobs.lock().remove(&id);
        });
    }

    async fn run_and_report(
        &self,
        place: Place,
        kind: String,
        caller: Caller,
        inbox: &Arc<Inbox>,
        out_of_time: &CancellationToken,
    ) {
        let context = Context::root(&self.host, caller);
        let in_its_place = async {
            self.started.wait().await;
            place.reached().await;
            self.run_job(&kind, context.clone(), inbox).await
        };
        let outcome = inbox.doomed.run_until_cancelled(in_its_place).await;
        inbox.close();
        let was_dropped = outcome.is_none();
        let ignored =
            || Err(Error::new(ErrorCode::Cancelled, "the job was ended, because it ignored a cancel"));
        match outcome.unwrap_or_else(ignored) {
            Ok(result) => self.host.send(|out| link::write_bare(out, Kind::JobEnd, inbox.id, &result)),
            // Whatever it was waiting for is being ended too, so its error says nothing of the job.
            Err(error) if self.host.stopping.is_cancelled() && !inbox.cancelled.is_cancelled() => {
                tracing::info!(kind, key = inbox.key, "a job has ended with the host: {error}");
                let stopped = Error::new(
                    ErrorCode::Unavailable,
                    format_args!("the host stopped during the job ({error})"),
                );
                let failure = JobFailure { error: stopped.0, lost: false };
                self.host.send(|out| link::write(out, Kind::JobEnd, inbox.id, &failure, b""))
            }
            Err(error) => {
                let failed = FailedJob { kind, key: inbox.key.clone(), error: error.clone() };
                let handling = out_of_time.run_until_cancelled(self.job_failed(context, failed));
                let is_handled = handling.await.unwrap_or_else(|| {
                    tracing::error!(
                        key = inbox.key,
                        "on_job_failed was dropped, because it took too long (limits.job_grace)"
                    );
                    true
                });
                let failure = JobFailure { error: error.0, lost: was_dropped && !is_handled };
                self.host.send(|out| link::write(out, Kind::JobEnd, inbox.id, &failure, b""))
            }
        };
    }

    async fn run_job(&self, kind: &str, mut context: Context, inbox: &Arc<Inbox>) -> Result<Vec<u8>> {
        context.job = Some(InJob { cancelled: inbox.cancelled.clone(), is_interruptible: false });
        if let Some(handler) = self.handlers.jobs.get(kind) {
            return self.run(handler, context, inbox.clone()).await;
        }
        if let Some(handler) = self.handlers.schedules.get(&inbox.key) {
            // The host keeps the next run waiting for as long as this letter is unread.
            inbox.next(&self.host).await;
            self.run(handler, context.interruptible(), ()).await?;
        }
        Ok(Vec::new())
    }

    /// Returns whether nothing more need be said of it.
    async fn job_failed(&self, context: Context, job: FailedJob) -> bool {
        let FailedJob { kind, key, error } = &job;
        if error.code() == ErrorCode::Cancelled {
            tracing::info!(kind, key, "{error}");
        } else {
            tracing::error!(kind, key, "a job failed: {error}");
        }
        if kind == SCHEDULED && !self.handlers.schedules.is_empty() {
            return true;
        }
        self.tell_of_failure(context, job).await
    }

    /// Returns whether the plugin has a handler for it.
    async fn tell_of_failure(&self, context: Context, job: FailedJob) -> bool {
        let Some(handler) = &self.handlers.on_job_failed else { return false };
        if let Err(error) = self.run(handler, context, job).await {
            tracing::error!("on_job_failed failed: {error}");
        }
        true
    }

    pub(super) async fn job_lost(&self, context: Context, lost: LostJob) -> Result<()> {
        let error = Error::new(ErrorCode::PluginCrashed, &lost.reason);
        self.tell_of_failure(
            context.clone(),
            FailedJob { kind: lost.kind.clone(), key: lost.key.clone(), error },
        )
        .await;
        let Some(handler) = &self.handlers.on_job_lost else { return Ok(()) };
        self.run(handler, context, lost).await
    }
}
