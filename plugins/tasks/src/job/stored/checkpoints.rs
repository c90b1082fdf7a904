//! Having the `checkpoints` plugin record a task's directory around a turn. A turn never fails for want of that.

use std::time::Duration;

use hotplate_protocol::checkpoint::{Moment, RECORD};
use hotplate_protocol::task::TaskStatus;
use hotplate_sdk::prelude::*;

use super::Stored;

/// Roo Code's.
const USUAL_SECONDS: f64 = 15.0;
const MOST_SECONDS: f64 = 600.0;
/// The turn's end must still be stored within limits.shutdown.
const WHILE_STOPPING: Duration = Duration::from_secs(2);

impl Stored {
    /// `None` if the task's settings leave it to the runner.
    pub fn wants_checkpoints(&self) -> Option<bool> {
        self.with_settings(|settings| settings.parsed("enableCheckpoints")).ok().flatten()
    }

    /// `context` is as the turn's sender, and in no sandbox.
    pub fn recording(&self, context: Context, is_end: bool) -> impl Future<Output = Result<()>> + use<> {
        let moment = Moment { task_id: self.life.record.id.clone(), turn: self.life.record.turns, is_end };
        let seconds =
            self.with_settings(|settings| settings.parsed::<f64>("checkpointTimeout")).ok().flatten();
        let seconds = seconds.map_or(USUAL_SECONDS, |seconds| {
            if seconds > 0.0 { seconds.min(MOST_SECONDS) } else { MOST_SECONDS }
        });
        async move {
            let recorded =
                tokio::time::timeout(Duration::from_secs_f64(seconds), context.call(RECORD, &moment)).await;
            recorded.map_err(|_| {
                Error::new(
                    ErrorCode::Timeout,
                    format_args!("it took more than {seconds} s (checkpointTimeout)"),
                )
            })?
        }
    }

    pub fn note_start(&mut self, context: Context, outcome: Result<()>) {
        let is_absent = outcome.as_ref().is_err_and(|error| error.code() == ErrorCode::UnknownCommand);
        self.life.record.has_checkpoints |= !is_absent;
        match outcome {
            Ok(()) => self.recorded_as = Some(context),
            Err(_) if is_absent && self.wants_checkpoints().is_none() => {}
            Err(_) if is_absent => {
                self.life().notice("This turn has no checkpoint: this host has no `checkpoints` plugin.")
            }
            Err(error) => self.life().notice(&format!("This turn has no checkpoint: {error:.500}.")),
        }
    }

    /// Before a turn's end is told, so that what its user does next is not taken for the turn's work.
    pub(super) async fn record_end(&mut self) {
        let Some(context) = self.recorded_as.take_if(|_| !self.life.record.turn_open) else { return };
        let patience =
            if self.life.record.status == TaskStatus::Interrupted { WHILE_STOPPING } else { Duration::MAX };
        let recorded = tokio::time::timeout(patience, self.recording(context, true)).await;
        if let Err(error) = recorded.unwrap_or_else(|_| Err(Error::failed("the host is stopping"))) {
            warn!(task = self.life.record.id, "the end of its turn will be recorded late: {error}");
        }
    }
}
