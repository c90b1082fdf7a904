//! Running the handlers of the host's calls.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hotplate_protocol::ErrorCode;
use hotplate_protocol::link::{self, CallHead, Kind, Lane, Message, WINDOW};

use super::Dispatcher;
use super::intake::Intake;
use super::line::Place;
use crate::call::Answer;
use crate::context::{Context, Serving};
use crate::error::{Error, Result};
use crate::panics;

impl Dispatcher {
    /// Returns whether the call is unfinished.
    pub(super) fn serve(
        self: &Arc<Self>,
        message: &Message<'_>,
        intake: &mut Intake,
        begin_now: bool,
    ) -> bool {
        if let Some(credit) = intake.consumed.add(Lane::Calls, message.size()) {
            self.host.send(|out| link::write(out, Kind::Credit, 0, &credit, b""));
        }
        self.begin(message, intake, begin_now).unwrap_or_else(|error| {
            self.host.reply(message.id, Err(error));
            false
        })
    }

    fn begin(self: &Arc<Self>, message: &Message<'_>, intake: &mut Intake, begin_now: bool) -> Result<bool> {
        if intake.head != message.head || intake.addressee.is_none() {
            let CallHead { command, caller, overlaps, .. } = message.parse_head()?;
            intake.overlaps = overlaps;
            intake.addressee =
                self.handlers.commands.get(&*command).map(|handler| (handler.clone(), caller.into_owned()));
            message.head.clone_into(&mut intake.head);
        }
        let serving = match intake.overlaps {
            true => Arc::new(Serving { overlaps: true, ..Serving::new(message.id) }),
            false => intake.serving(message.id),
        };
        let Some((handler, caller)) = &intake.addressee else {
            return Err(Error::new(ErrorCode::Unavailable, "this generation has no such command"));
        };
        let context = Context { serving: Some(serving.clone()), ..Context::root(&self.host, caller.clone()) };
        if !begin_now || intake.overlaps || intake.answered >= WINDOW {
            let (this, handler, data) = (self.clone(), handler.clone(), message.body.to_vec());
            let whole = async move {
                this.started.wait().await.clone()?;
                let running = handler(context, &data);
                drop(data);
                running.await
            };
            let place = intake.overlaps.then(|| intake.overlapping.join());
            self.finish_later(serving, place, Box::pin(whole));
            return Ok(true);
        }
        let begun = panics::catch(|| {
            let mut running = handler(context, message.body);
            Ok(running.as_mut().now_or_never().transpose()?.ok_or(running))
        });
        let outcome = match begun {
            Ok(Err(rest)) => {
                self.finish_later(serving, None, rest);
                return Ok(true);
            }
            Ok(Ok(result)) => Ok(result),
            Err(error) => Err(error),
        };
        intake.answered += self.host.reply(message.id, outcome);
        if Arc::strong_count(&serving) > 1 {
            serving.cancelled.cancel();
        } else {
            intake.unused = Some(serving);
        }
        Ok(false)
    }

    fn finish_later(
        self: &Arc<Self>,
        serving: Arc<Serving>,
        place: Option<Place>,
        rest: BoxFuture<'static, Result<Vec<u8>>>,
    ) {
        self.calls.unfinished.lock().insert(serving.id, serving.clone());
        let (this, answer) = (self.clone(), Answer::new(&self.host, Some(serving.id)));
        tokio::spawn(async move {
            // Even if it has been cancelled, or the next could pass those before it.
            if let Some(place) = place {
                this.started.wait().await;
                place.reached().await;
            }
            if let Some(outcome) = serving.cancelled.run_until_cancelled(panics::catch_async(rest)).await {
                answer.send_encoded(outcome);
            }
            serving.cancelled.cancel();
            this.calls.unfinished.lock().remove(&serving.id);
        });
    }
}
