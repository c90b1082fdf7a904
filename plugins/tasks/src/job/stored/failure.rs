//! Failing a task whose changes the store refuses, or whose last job was lost.

use hotplate_sdk::prelude::*;
use hotplate_standard::task::TaskStatus;

use super::{Stored, last_message, waiting_ask};
use crate::lifecycle::transcript::Transcript;
use crate::memory::unsaved_failure::UnsavedFailure;
use crate::store::record::Record;

impl Stored {
    /// Stores how the task's last job ended, if that job could not.
    pub async fn recover(&mut self) -> Result<()> {
        let failure = UnsavedFailure::load(&self.context, &self.lifecycle.record.id).await?;
        self.has_failure_in_memory = failure.is_some();
        if let Some(failure) =
            failure.filter(|failure| failure.corrects(&self.lifecycle.record, self.context.host_id()))
        {
            self.lifecycle.record.crashed = failure.crashed;
            self.lifecycle().give_up(&failure.cause);
            self.commit_failure().await;
            return Ok(());
        }
        self.lifecycle().recover();
        match self.commit().await {
            Err(error) if self.lifecycle.record.status != TaskStatus::Interrupted => {
                self.give_up(&error).await;
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Whether the task has failed, and the store does not know yet. Any commit that succeeds tells it.
    pub fn has_unsaved_failure(&self) -> bool {
        !self.unsaved_messages.is_empty()
    }

    fn stored_turns(&self) -> u64 {
        self.saved_record.as_ref().map_or(0, |record| record.turns)
    }

    /// Fails the task because a commit has failed with `error`.
    pub async fn give_up(&mut self, error: &Error) {
        // The refused messages are gone, so the one to close is the last that was stored.
        let stored = tokio::try_join!(
            last_message(&self.context, &self.lifecycle.record.id),
            waiting_ask(&self.context, self.saved_record.as_ref())
        );
        match stored {
            Ok((last, waiting)) => self.lifecycle.transcript = Transcript::after(last, waiting),
            Err(_) => drop(self.lifecycle.transcript.take_changes()),
        }
        let stored_turns = self.stored_turns();
        self.lifecycle().give_up_unsaved(error, stored_turns);
        self.commit_failure().await;
    }

    /// If the failure cannot be stored, clients are still told: they would otherwise wait for ever.
    async fn commit_failure(&mut self) {
        let changes = self.lifecycle.transcript.clone().take_changes();
        if self.commit().await.is_ok() {
            return;
        }
        self.lifecycle.transcript.take_changes();
        let Record { id, error, crashed, .. } = &self.lifecycle.record;
        let failure = UnsavedFailure {
            turns: self.stored_turns(),
            cause: error.clone().unwrap_or_default(),
            crashed: *crashed,
        };
        error!(task = id, "{}", failure.cause);
        match failure.keep(&self.context, id).await {
            Ok(()) => self.has_failure_in_memory = true,
            Err(error) => warn!(task = id, "it shows as running until its failure is stored: {error}"),
        }
        for change in changes {
            self.unsaved_messages.extend(change.message().cloned());
            if let Err(error) = self.context.emit(self.publication(change)).await {
                warn!(task = id, "an event of its failure was not sent: {error}");
            }
        }
    }
}
