//! The job that is a run's one writer. It makes the run's passes, follows its tasks, and takes its orders.
//!
//! Each turn of its loop changes the ledger, stores it, and only then answers or starts anything.

mod assignment;
mod fleet;
mod followers;
mod task;

use std::time::Duration;

use assignment::{Assignment, News, failure_of, may_pass};
use followers::Followers;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use hotplate_protocol::{Command as _, decode};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Answer, Batch, Call, Caller, Mail, Step};
use hotplate_standard::task::AnswerAsk;
use hotplate_workflow::wire::{Ending, Finish, PREFIX, Pass, Policy, Question, StepRequest, Verdict, Work};

use crate::dispatch::BETWEEN_LOOKS_MS;
use crate::ledger::{Ledger, Ruling};
use crate::mail::{self, Attended, Order, RUN};
use crate::record::Record;
use crate::{clock, store};

/// A step that takes longer than this is stored as running, for those who look.
const UNSAVED_MS: u64 = 200;
const BETWEEN_SAVES: Duration = Duration::from_secs(1);
/// The dispatcher finds any later timer in time.
const NEAR_TIMER_MS: u64 = 2 * BETWEEN_LOOKS_MS;

pub async fn run(context: Context, mut mailbox: Mailbox<Order>) -> Result<()> {
    let Some(first) = mailbox.recv().await else { return Ok(()) };
    let (id, attended) = (mailbox.key().to_owned(), &context.state::<Attended>()?.0);
    attended.lock().insert(id.clone());
    let (record, input, steps) = match store::load_whole(&context, context.as_host().caller(), &id).await {
        Ok(whole) => whole,
        Err(error) => {
            first.answer.send::<()>(Err(error.clone()));
            // Reading it again would not help.
            if error.code() == ErrorCode::Failed {
                return Err(error);
            }
            attended.lock().remove(&id);
            return Ok(());
        }
    };
    let mut job = Job {
        // A private host would be gone before the run's next step had ended.
        may_work: !context.is_private_host() || record.first_host == context.host_id(),
        context: context.as_caller(record.starter.clone()),
        followers: Followers::new(),
        saved: record.clone(),
        ledger: Ledger::open(record, steps),
        input,
        pass: None,
        held: Vec::new(),
        verdicts: Vec::new(),
        assignments: Vec::new(),
        save_at: None,
        is_leaving: false,
    };
    let outcome = job.attend(first, &mut mailbox).await;
    job.followers.release(&context.as_host()).await;
    attended.lock().remove(&id);
    if job.is_leaving && job.saved.due_at().is_some() && !job.is_stopping() {
        // The next generation goes on with it.
        context.job(RUN, &id).send(&Order::GoOn).await.ok();
    }
    outcome
}

/// Reads a step's request in its parts, which unlike the whole can say which field is wrong.
fn wrong_argument(question: &Value) -> Option<Error> {
    let (request, name) = (question["begin"].to_string(), question["begin"]["name"].as_str()?);
    let error =
        decode::<Policy>(request.as_bytes()).and_then(|_| decode::<Work>(request.as_bytes())).err()?;
    Some(Error::failed(format_args!("the step `{name:.200}` was given a wrong argument: {error}")))
}

struct Job {
    /// In the run's directory, which its events belong to.
    context: Context,
    ledger: Ledger,
    /// What the store holds.
    saved: Record,
    input: Value,
    pass: Option<Call>,
    followers: Followers,
    /// The steps that must wait, while the pass goes on with others.
    held: Vec<(Box<StepRequest>, Answer)>,
    /// To be given and begun once the ledger is stored.
    verdicts: Vec<(Answer, Verdict)>,
    assignments: Vec<Assignment>,
    save_at: Option<u64>,
    may_work: bool,
    /// It begins nothing more, since this generation is retiring.
    is_leaving: bool,
}

impl Job {
    fn now(&self) -> u64 {
        clock::now(&self.context)
    }

    fn is_stopping(&self) -> bool {
        self.context.stopping().now_or_never().is_some()
    }

    fn as_run(&self) -> Context {
        self.context.as_caller(self.ledger.record.caller())
    }

    async fn attend(&mut self, first: Mail<Order>, mailbox: &mut Mailbox<Order>) -> Result<()> {
        let mut mail = Some(first);
        loop {
            if let Some(mail) = mail.take()
                && !self.obey(mail).await
            {
                return Ok(());
            }
            self.move_on().await?;
            let (now, wake_at) = (self.now(), self.saved.wake_at);
            if self.pass.is_none() && !self.has_more_to_wait_for(now) {
                return Ok(());
            }
            tokio::select! {
                biased;
                () = self.context.retiring(), if !self.is_leaving => self.is_leaving = true,
                next = mailbox.recv(), if !self.is_stopping() => match next {
                    Some(next) => mail = Some(next),
                    // Someone has cancelled the job itself.
                    None if self.context.is_cancelled() => {
                        self.ledger.cancel(now, self.context.as_host().caller()).ok();
                        return self.move_on().await;
                    }
                    None => self.is_leaving = true,
                },
                Some(step) = OptionFuture::from(self.pass.as_mut().map(Call::next)) => self.hear_pass(step).await,
                (number, news) = self.followers.next(), if !self.is_leaving => self.hear_follower(number, news),
                () = clock::until(&self.context, wake_at.into_iter().chain(self.save_at).min()) => {}
            }
        }
    }

    fn has_more_to_wait_for(&self, now: u64) -> bool {
        // A workflow that has gone would keep a job for each of its runs.
        let is_near = |time: u64| time <= now + NEAR_TIMER_MS && self.saved.setback.is_none();
        let keeps_timer =
            self.saved.wake_at.is_some_and(|time| is_near(time) || self.context.is_private_host());
        self.may_work && !self.is_leaving && (keeps_timer || !self.followers.is_empty())
    }

    /// Does all that the ledger now allows. Fails only if the store does while the host is stopping.
    async fn move_on(&mut self) -> Result<()> {
        let now = self.now();
        self.ledger.tick(now);
        self.review_held(now);
        if self.ledger.record.status.has_ended() {
            (self.pass, self.held) = (None, Vec::new());
        }
        let results =
            (self.may_work && !self.is_leaving && self.ledger.wants_pass()).then(|| self.ledger.begin_pass());
        self.ledger.sum_up(now);
        if self.ledger.must_save
            || self.ledger.record != self.saved
            || self.save_at.is_some_and(|time| time <= now)
        {
            while let Err(error) = self.save().await {
                if self.is_stopping() {
                    return Err(error);
                }
                tokio::time::sleep(BETWEEN_SAVES).await;
            }
        } else if !self.ledger.changed.is_empty() {
            self.save_at.get_or_insert(now + UNSAVED_MS);
        }
        self.verdicts.drain(..).for_each(|(answer, verdict)| answer.send(Ok(verdict)));
        self.followers.acknowledge();
        self.assignments.drain(..).for_each(|assignment| self.followers.add(assignment));
        self.stop_abandoned_tasks().await;
        if let Some(results) = results {
            let Record { id, workflow, rights, .. } = &self.ledger.record;
            let pass = Pass {
                run_id: id.clone(),
                input: self.input.clone(),
                rights: rights.clone(),
                order: self.ledger.order(),
                results,
            };
            self.pass = Some(self.as_run().begin(&format!("{PREFIX}{workflow}"), &pass).await?);
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<()> {
        let (Ledger { record, steps, changed, .. }, mut batch) = (&self.ledger, Batch::new());
        changed
            .iter()
            .try_for_each(|&number| store::put_step(&mut batch, &record.id, number, &steps[number]))?;
        if *record != self.saved {
            store::put(&mut batch, Some(&self.saved), record)?;
        }
        self.context.store().commit(batch).await?;
        self.saved.clone_from(record);
        self.ledger.changed.clear();
        (self.ledger.must_save, self.save_at) = (false, None);
        Ok(())
    }

    async fn stop_abandoned_tasks(&mut self) {
        for number in std::mem::take(&mut self.ledger.abandoned) {
            self.followers.remove(number);
            task::stop(&self.as_run(), &self.ledger.record.id, number, &self.ledger.steps[number]).await;
        }
    }

    /// Answers the held steps that can go on. The others end the pass, once it runs no step of its own.
    fn review_held(&mut self, now: u64) {
        for (request, answer) in std::mem::take(&mut self.held) {
            if self.is_leaving || self.ledger.record.status.has_ended() {
                self.ledger.postpone();
                self.verdicts.push((answer, Verdict::Suspend));
                continue;
            }
            match self.ledger.reach(now, &request) {
                Ruling::Tell(verdict) => {
                    self.verdicts.push((answer, verdict));
                    continue;
                }
                Ruling::Follow(number) => self.assignments.push(Assignment {
                    context: self.as_run(),
                    run_id: self.ledger.record.id.clone(),
                    number,
                    step: self.ledger.steps[number].clone(),
                    request: (*request).clone(),
                }),
                Ruling::Wait => {}
            }
            self.held.push((request, answer));
        }
        if !self.ledger.has_local_work() {
            self.verdicts.extend(self.held.drain(..).map(|(_, answer)| (answer, Verdict::Suspend)));
        }
    }

    async fn hear_pass(&mut self, step: Result<Step>) {
        let ending = match step {
            Ok(Step::Question(question, answer)) => match question.parse() {
                Ok(question) => return self.hear_question(question, answer),
                Err(error) => {
                    return answer.send::<()>(Err(
                        wrong_argument(&question.parse().unwrap_or_default()).unwrap_or(error)
                    ));
                }
            },
            Ok(Step::Done(ending)) => ending.parse(),
            Ok(_) => return,
            Err(error) => Err(error),
        };
        (self.pass, self.held) = (None, Vec::new());
        let now = self.now();
        match ending {
            // Whatever it was using is being ended too, so its error says nothing of the run.
            Ok(Ending::Failed { .. }) | Err(_) if self.is_stopping() => {
                self.ledger.set_back(now, "the host stopped", Some(0))
            }
            Ok(ending) => self.ledger.end_pass(now, ending),
            Err(error) if error.code() == ErrorCode::UnknownCommand => {
                self.ledger.set_back(
                    now,
                    &mail::not_loaded(&self.ledger.record.workflow),
                    Some(BETWEEN_LOOKS_MS),
                );
                mail::look_for_workflows(self.context.clone()).await.ok();
            }
            Err(error) if error.code() == ErrorCode::PluginCrashed => {
                self.ledger.note_crash(now, &error.to_string())
            }
            Err(error) if may_pass(&error) => self.ledger.set_back(now, &error.to_string(), None),
            Err(error) => self.ledger.end_pass(now, Ending::Failed { error: failure_of(&error), step: None }),
        }
    }

    fn hear_question(&mut self, question: Question, answer: Answer) {
        let verdict = match question {
            Question::Declare { rights, secrets } => self.ledger.declare(rights, secrets),
            Question::Begin(request) => return self.held.push((request, answer)),
            Question::Finish(Finish { name, error: Some(_), .. }) if self.is_stopping() => {
                self.ledger.abandon(&name);
                self.ledger.postpone();
                Verdict::Suspend
            }
            Question::Finish(Finish { name, result, error, is_final }) => {
                self.ledger.finish(self.now(), &name, error.map_or(Ok(result), Err), is_final)
            }
            Question::Abandon(name) => {
                self.ledger.abandon(&name);
                Verdict::Suspend
            }
        };
        self.verdicts.push((answer, verdict));
    }

    fn hear_follower(&mut self, number: usize, news: News) {
        match news {
            News::Progress { task_id, progress, cost } => {
                self.ledger.note_task(number, task_id, progress, cost)
            }
            News::Asking(ask) => self.ledger.show_task_ask(number, ask),
            News::Ended(ending) => self.ledger.end_task(self.now(), number, ending),
        }
    }

    /// Returns whether the run still exists. An order that cannot be stored is undone.
    async fn obey(&mut self, Mail { message: order, caller, answer, .. }: Mail<Order>) -> bool {
        if matches!(order, Order::GoOn) {
            return true;
        }
        if let Order::Prune(before) = order {
            let is_old = self.saved.status.has_ended() && self.saved.updated_at < before;
            let deleted = if is_old {
                store::delete(&self.context, &self.saved).await.map(|()| true)
            } else {
                Ok(false)
            };
            let is_gone = matches!(deleted, Ok(true));
            answer.send(deleted);
            return !is_gone;
        }
        let before = self.ledger.clone();
        let outcome = async {
            self.apply(order, &caller).await?;
            self.ledger.sum_up(self.now());
            self.save().await
        };
        let outcome = outcome.await;
        match outcome {
            Ok(()) => self.stop_abandoned_tasks().await,
            Err(_) => self.ledger = before,
        }
        answer.send(outcome);
        true
    }

    async fn apply(&mut self, order: Order, caller: &Caller) -> Result<()> {
        let now = self.now();
        // An approval whose time has run out takes no answer.
        self.ledger.tick(now);
        match order {
            Order::Answer(answer) => {
                let ask = self.ledger.ask_for(caller, &answer)?;
                if let Some((task_id, ask_ts)) = ask.of_task.clone() {
                    let passed_on = AnswerAsk {
                        task_id: Some(task_id),
                        ask_ts,
                        approve: answer.approve,
                        text: answer.text.clone(),
                    };
                    self.context.as_caller(caller.clone()).call::<Value>(AnswerAsk::NAME, &passed_on).await?;
                }
                self.ledger.answer(now, ask, caller, answer);
                Ok(())
            }
            Order::Cancel => self.ledger.cancel(now, caller),
            Order::Retry => self.ledger.retry(now, caller),
            Order::GoOn | Order::Prune(_) => Ok(()),
        }
    }
}
