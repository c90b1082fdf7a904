//! Having the `checkpoints` plugin record a task's directory around a turn and its tools. A turn never fails for want of that.

use std::time::Duration;

use hotplate_runner::Tool;
use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::{DIVIDE, Interval, MISSED, Moment, RECORD};
use hotplate_standard::task::TaskStatus;

use super::activity::Phase;
use super::{Stored, WHILE_STOPPING};

/// Roo Code's.
const USUAL_SECONDS: f64 = 15.0;
const MOST_SECONDS: f64 = 600.0;

impl Stored {
    /// `None` if the task's settings leave it to the runner.
    pub fn wants_checkpoints(&self) -> Option<bool> {
        self.with_settings(|settings| settings.parsed("enableCheckpoints")).ok().flatten()
    }

    /// `context` is as the turn's sender, and in no sandbox.
    pub fn recording_of_start(&self, context: Context) -> impl Future<Output = Result<()>> + use<> {
        self.recording(context, RECORD, self.moment(false, Interval::default()))
    }

    fn moment(&self, is_end: bool, since_last: Interval) -> Moment {
        Moment {
            task_id: self.lifecycle.record.id.clone(),
            turn: self.lifecycle.record.turns,
            is_end,
            since_last,
        }
    }

    fn recording(
        &self,
        context: Context,
        command: &'static str,
        moment: Moment,
    ) -> impl Future<Output = Result<()>> + use<> {
        let seconds =
            self.with_settings(|settings| settings.parsed::<f64>("checkpointTimeout")).ok().flatten();
        let seconds = seconds.map_or(USUAL_SECONDS, |seconds| {
            if seconds > 0.0 { seconds.min(MOST_SECONDS) } else { MOST_SECONDS }
        });
        async move {
            let recorded =
                tokio::time::timeout(Duration::from_secs_f64(seconds), context.call(command, &moment)).await;
            let recorded = recorded.unwrap_or_else(|_| {
                let problem = format!("it took more than {seconds} s (checkpointTimeout)");
                Err(Error::new(ErrorCode::Timeout, problem))
            });
            if recorded.is_err() && (moment.is_end || command == DIVIDE) {
                // Otherwise a wait for a client would seem to go on, and the turn's later work to be its user's.
                context.call::<()>(MISSED, &moment).await.ok();
            }
            recorded
        }
    }

    pub fn note_start(&mut self, context: Context, outcome: Result<()>) {
        let is_absent = outcome.as_ref().is_err_and(|error| error.code() == ErrorCode::UnknownCommand);
        self.lifecycle.record.has_checkpoints |= !is_absent;
        match outcome {
            Ok(()) => self.recorded_as = Some(context),
            Err(_) if is_absent && self.wants_checkpoints().is_none() => {}
            Err(_) if is_absent => {
                self.lifecycle().notice("This turn has no checkpoint: this host has no `checkpoints` plugin.")
            }
            Err(error) => self.lifecycle().notice(&format!("This turn has no checkpoint: {error:.500}.")),
        }
    }

    pub fn is_recording(&self) -> bool {
        self.recorded_as.is_some()
    }

    /// Call it before the runner gets a client's or a setting's answer, with the tool that this lets it run.
    pub async fn before_answer(&mut self, approved: Option<&Tool>) {
        approved.into_iter().for_each(|tool| self.activity.start(tool));
        self.divide_turn().await;
    }

    /// Records the directory if tools have started or stopped running, or a wait for a client has begun or ended.
    pub async fn divide_turn(&mut self) {
        let record = &self.lifecycle.record;
        let Some(context) = self.recorded_as.as_ref().filter(|_| record.turn_open) else { return };
        let Some(phase) = self.activity.new_phase(record.pending_ask.is_some()) else { return };
        let moment = self.moment(false, self.activity.interval(phase));
        let recorded = tokio::select! {
            recorded = self.recording(context.clone(), DIVIDE, moment) => recorded,
            () = context.stopping() => Err(Error::failed("the host is stopping")),
        };
        self.activity.enter(phase, recorded.is_ok());
        if let Err(error) = recorded {
            self.lifecycle().notice(&format!(
                "There is no checkpoint here, so your own changes may count as this turn's: {error:.500}."
            ));
        }
    }

    /// For a turn whose processes may still be running. Its end is then recorded late.
    pub fn leave_end_unrecorded(&mut self) {
        self.recorded_as = None;
    }

    /// Before a turn's end is told, so that what its user does next is not taken for the turn's work.
    pub(super) async fn record_end(&mut self) {
        let Some(context) = self.recorded_as.take_if(|_| !self.lifecycle.record.turn_open) else { return };
        let time_limit = if self.lifecycle.record.status == TaskStatus::Interrupted {
            WHILE_STOPPING
        } else {
            Duration::MAX
        };
        let moment = self.moment(true, self.activity.interval(Phase::Thinking));
        let recorded = tokio::time::timeout(time_limit, self.recording(context, RECORD, moment)).await;
        if let Err(error) = recorded.unwrap_or_else(|_| Err(Error::failed("the host is stopping"))) {
            warn!(task = self.lifecycle.record.id, "the end of its turn will be recorded late: {error}");
        }
    }
}
