//! Declaring jobs and schedules.

use std::any::type_name_of_val;

use hotplate_protocol::host::output_schema;
use hotplate_protocol::link::{self, LostJob, SCHEDULED, Schedule, When};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Plugin;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::host_link::encode;
use crate::job::Mailbox;
use crate::schedule::{Cron, Every};
use crate::streaming::{FailedJob, JobKind, Reporter};

impl Plugin {
    /// Adds a kind of job that does one piece of work, as a command does, and reports its progress as `Progress`. Clients
    /// can list, follow and cancel it. [`Job::run`](crate::Job::run) starts and follows one.
    ///
    /// Each message that is sent to a key is one run, and they take turns. Once a run is cancelled its reports, calls
    /// and children fail with `cancelled`, so `?` ends it. Tidy up in [`Plugin::on_job_failed`].
    pub fn streaming_job<Input, Progress, Output, F>(
        mut self,
        kind: impl Into<JobKind>,
        handler: impl Fn(Context, Input, Reporter<Progress>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        Input: DeserializeOwned + Send + 'static,
        Progress: Serialize + JsonSchema + 'static,
        Output: Serialize,
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        let kind = link::JobKind { progress: Some(output_schema::<Progress>()), ..kind.into().0 };
        let handler = std::sync::Arc::new(handler);
        let run = self.erase(format!("the job `{}`", kind.name), move |context: Context, inbox| {
            let handler = handler.clone();
            async move {
                let (reporter, input, answer) = Reporter::open(&context, inbox).await?;
                let running = input.map(|input| handler(context.interruptible(), input, reporter));
                let outcome = async { encode(&running?.await?) }.await;
                answer.send_encoded(outcome.clone());
                outcome
            }
        });
        self.handlers.jobs.insert(kind.name.clone(), run);
        self.manifest.jobs.push(kind);
        self
    }

    /// Adds a kind of job that reads its own mail. A job runs as whoever sent its first mail, has no deadline, and keeps
    /// its generation alive until it returns.
    pub fn job<M, F>(
        mut self,
        kind: &str,
        handler: impl Fn(Context, Mailbox<M>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: DeserializeOwned,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let run = self.erase(format!("the job `{kind}`"), move |context: Context, inbox| {
            let mailbox = Mailbox::new(context.host.clone(), inbox);
            let running = handler(context, mailbox);
            async { running.await.map(|()| Vec::new()) }
        });
        self.handlers.jobs.insert(kind.to_owned(), run);
        self.manifest.jobs.push(JobKind::new(kind).0);
        self
    }

    /// Like [`Plugin::job`], for keys that each have one owner among all hosts on the data directory.
    pub fn shared_job<M, F>(
        self,
        kind: &str,
        handler: impl Fn(Context, Mailbox<M>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: DeserializeOwned,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut plugin = self.job(kind, handler);
        if let Some(added) = plugin.manifest.jobs.last_mut() {
            added.shared = true;
        }
        plugin
    }

    /// Runs for each job that returns an error, panics, is ended or is lost in a crash, unless the host is
    /// [stopping](Context::stopping).
    ///
    /// Except after a crash it runs as the job's caller, while the job still has its key and before its followers hear.
    /// So what it stores is there when they look, and overwrites nothing of a later run.
    pub fn on_job_failed<F>(
        mut self,
        handler: impl Fn(Context, FailedJob) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.handlers.on_job_failed = Some(self.erase("`on_job_failed`", handler));
        self
    }

    /// Runs for each job that ended because its generation crashed. Without an [`on_job_failed`](Self::on_job_failed), it
    /// also runs for one that was ended for ignoring a cancel.
    pub fn on_job_lost<F>(mut self, handler: impl Fn(Context, LostJob) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.handlers.on_job_lost = Some(self.erase("`on_job_lost`", handler));
        self
    }

    /// Runs `handler` once in each `period`, beginning one period after the plugin has loaded.
    ///
    /// The host keeps the time, so a reload neither doubles nor drops a run, and each is in the newest generation. A run
    /// that falls due during another waits for it. A failure is logged. A run is a job of the kind `every`, whose key is the
    /// name of the handler's function: that name is what carries a schedule across a reload.
    pub fn every<F>(
        self,
        period: impl Into<Every>,
        handler: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.__schedule(type_name_of_val(&handler), period.into().0, handler)
    }

    /// Like [`Plugin::every`], at the times that a cron pattern names, such as `"0 3 * * MON-FRI"`.
    pub fn cron<F>(
        self,
        pattern: impl Into<Cron>,
        handler: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.__schedule(type_name_of_val(&handler), pattern.into().0, handler)
    }

    /// Like [`Plugin::every`], whenever a plugin has loaded that has a command whose name matches `glob`, and when this one
    /// loads after it. So a plugin that runs [on demand](Plugin::on_demand) can start work only where others need it.
    pub fn on_command_loaded<F>(
        self,
        glob: &str,
        handler: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let schedule = Schedule::new("", When::CommandLoaded(glob.to_owned()));
        self.__schedule(type_name_of_val(&handler), schedule, handler)
    }

    /// Public for the host's bridge to scripts, and not part of the SDK.
    #[doc(hidden)]
    pub fn __schedule<F>(
        mut self,
        function: &str,
        schedule: Schedule,
        handler: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let stem = name_of(function);
        let mut names =
            std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-{number}")));
        let name = names.find(|name| !self.handlers.schedules.contains_key(name)).unwrap_or_default();
        let run = self.erase(format!("the schedule `{name}`"), move |context, ()| handler(context));
        if self.manifest.schedules.is_empty() {
            self.manifest.jobs.push(JobKind::new(SCHEDULED).0);
        }
        self.handlers.schedules.insert(name.clone(), run);
        self.manifest.schedules.push(Schedule { name, ..schedule });
        self
    }

    pub(super) fn check_job_kinds(&self) -> Result<()> {
        if self.manifest.schedules.is_empty() || !self.handlers.jobs.contains_key(SCHEDULED) {
            return Ok(());
        }
        Err(Error::failed(format_args!("the kind of job `{SCHEDULED}` is taken by its schedules; rename it")))
    }
}

/// A function's own name, from that of its type. Closures have none, and go by their order.
fn name_of(type_name: &str) -> &str {
    let name = type_name.split('<').next().and_then(|path| path.rsplit("::").next());
    name.filter(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))
        .unwrap_or("closure")
}
