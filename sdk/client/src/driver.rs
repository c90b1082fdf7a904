//! The task that carries a client's calls, and repeats on a new connection those that a replaced host has not run.

use std::collections::BTreeMap;
use std::sync::Arc;

use hotplate_protocol::request::RequestId;
use hotplate_protocol::server::ServerFrame;
use hotplate_protocol::{Error as CallError, ErrorCode, reason};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::connection;
use crate::endpoint::Endpoint;
use crate::frames::{Frames, Writer};

/// What a [`Call`](crate::Call) does next.
#[derive(Debug)]
#[non_exhaustive]
pub enum Step {
    /// The command reported progress.
    Progress(Value),
    /// The command succeeded.
    Done(Value),
}

pub(crate) type Frame = Arc<[u8]>;

pub(crate) struct Unanswered {
    pub frame: Frame,
    pub steps: mpsc::Sender<Result<Step, CallError>>,
}

pub(crate) struct State {
    /// By id. A frame is queued only while this is locked.
    pub unanswered: BTreeMap<u64, Unanswered>,
    /// What has set the connection up, which another must begin with.
    pub opening: Vec<Frame>,
}

/// `None` once the connection has ended.
pub(crate) type Waiting = Arc<Mutex<Option<State>>>;

pub(crate) struct Driver {
    pub endpoint: Endpoint,
    pub queued: mpsc::UnboundedReceiver<Frame>,
    pub waiting: Waiting,
}

fn has_restarted(error: &CallError) -> bool {
    error.reason.as_deref() == Some(reason::RESTARTED)
}

impl Driver {
    pub async fn run(mut self, frames: Frames, writer: Writer) {
        let mut parting_words = self.converse(frames, writer, Vec::new()).await;
        while parting_words.as_ref().is_some_and(has_restarted)
            && let Ok((_, frames, writer)) = connection::open(&self.endpoint).await
        {
            let repeated = self.frames_to_repeat();
            parting_words = self.converse(frames, writer, repeated).await;
        }
        let abandoned = self.waiting.lock().take().map(|state| state.unanswered).unwrap_or_default();
        if let Some(error) = parting_words {
            abandoned.values().for_each(|call| drop(call.steps.try_send(Err(error.clone()))));
        }
    }

    fn frames_to_repeat(&mut self) -> Vec<Frame> {
        let waiting = self.waiting.lock();
        // These are among the unanswered, or else cancel calls that have not run.
        while self.queued.try_recv().is_ok() {}
        let Some(State { unanswered, opening }) = &*waiting else { return Vec::new() };
        opening.iter().chain(unanswered.values().map(|call| &call.frame)).cloned().collect()
    }

    /// Returns the host's reason for ending the connection, if it gave one.
    async fn converse(
        &mut self,
        mut frames: Frames,
        mut writer: Writer,
        mut batch: Vec<Frame>,
    ) -> Option<CallError> {
        let writing = async {
            while !batch.is_empty() || self.queued.recv_many(&mut batch, usize::MAX).await > 0 {
                writer.write(&std::mem::take(&mut batch)).await;
            }
        };
        let mut parting_words = None;
        let reading = async {
            while let Ok(frame) = frames.next().await {
                let (id, step) = match frame {
                    ServerFrame::Progress { id: RequestId::Number(id), value } => {
                        (id, Ok(Step::Progress(value)))
                    }
                    ServerFrame::Reply { id: Some(RequestId::Number(id)), outcome } => {
                        (id, outcome.map(Step::Done))
                    }
                    ServerFrame::Reply { id: None, outcome: Err(error) }
                        if error.code != ErrorCode::NotFound =>
                    {
                        if has_restarted(parting_words.insert(error)) {
                            return;
                        }
                        continue;
                    }
                    _ => continue,
                };
                let is_last = match &step {
                    Ok(step) => matches!(step, Step::Done(_)),
                    // It may stand for progress that could not be read, so dropping the call must still cancel it.
                    Err(error) => error.code != ErrorCode::TooLarge,
                };
                let steps = self.waiting.lock().as_mut().zip(id.as_u64()).and_then(
                    |(State { unanswered, .. }, id)| {
                        if is_last {
                            Some(unanswered.remove(&id)?.steps)
                        } else {
                            Some(unanswered.get(&id)?.steps.clone())
                        }
                    },
                );
                if let Some(steps) = steps {
                    let _ = steps.send(step).await;
                }
            }
        };
        tokio::select! {
            () = writing => None,
            () = reading => parting_words,
        }
    }
}
