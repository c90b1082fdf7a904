//! What a runner asks during a turn, and the approvals that wait for a client.

use std::collections::VecDeque;

use hotplate_runner::{BRIEF, Brief, BriefRequest, DEFAULT_MODE, Mode, Question, Tool, ToolKind, Verdict};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Answer, Caller, grant};

use super::stored::Stored;
use crate::approval::{self, Decision, Policy, Target};
use crate::configuration::choose_model;
use crate::history;
use crate::settings::Settings;

pub struct Questions {
    /// As the turn's sender, in the task's directory.
    context: Context,
    prompt: String,
    /// Fetched when first needed, so that a plain runner does not depend on `catalog`.
    brief: Option<Brief>,
    /// The approval that clients are being asked for.
    asked: Option<Answer>,
    /// Approvals that wait their turn, because a task shows one ask at a time.
    unseen: VecDeque<(Tool, Answer)>,
}

impl Questions {
    pub fn new(context: Context, prompt: String) -> Self {
        Self { context, prompt, brief: None, asked: None, unseen: VecDeque::new() }
    }

    /// Fails only if the store does.
    pub async fn receive(
        &mut self,
        task: &mut Stored,
        question: Result<Question>,
        answer: Answer,
    ) -> Result<()> {
        match question {
            Ok(Question::Brief) => answer.send(self.full_brief(task).await),
            Ok(Question::History) => {
                answer.send(history::before_this_turn(&self.context, &task.life().record.id).await)
            }
            Ok(Question::Approve(tool)) => self.unseen.push_back((tool, answer)),
            // From a newer runner. Dropping the answer tells it so.
            _ => {}
        }
        self.settle(task).await
    }

    /// Passes on a verdict that has been stored, and then decides or shows the next approvals.
    pub async fn settle(&mut self, task: &mut Stored) -> Result<()> {
        if let Some((verdict, answer)) =
            task.life().verdict.take().and_then(|verdict| Some((verdict, self.asked.take()?)))
        {
            answer.send(Ok(verdict));
        }
        while self.asked.is_none()
            && task.life().record.turn_open
            && let Some((tool, answer)) = self.unseen.pop_front()
        {
            let mode = match self.brief(task).await {
                Ok(brief) => brief.mode.clone(),
                Err(error) => {
                    answer.send::<()>(Err(error));
                    continue;
                }
            };
            let verdict = decide(task, self.context.caller(), mode.as_ref(), &tool)?;
            task.commit().await?;
            match verdict {
                Some(verdict) => answer.send(Ok(verdict)),
                None => self.asked = Some(answer),
            }
        }
        Ok(())
    }

    /// Shows a tool that the agent ran without asking, with a notice if it needed approval.
    pub async fn note_unasked(&mut self, task: &mut Stored, tool: &Tool) -> Result<()> {
        let mode = self.brief(task).await.ok().and_then(|brief| brief.mode.clone());
        let targets = targets_of(task, tool);
        task.life().show_tool(tool, &targets);
        let is_approved =
            task.with_settings(Policy::of)?.decide(mode.as_ref(), tool, &targets) == Decision::Approve;
        if !is_approved && matches!(tool.kind, ToolKind::Edit | ToolKind::Execute) {
            task.life().notice("The agent did not ask leave for that tool, and no setting approves it.");
        }
        Ok(())
    }

    /// Rejects every pending approval, because the agent no longer waits for any.
    pub async fn withdraw(&mut self, task: &mut Stored) -> Result<()> {
        self.unseen.drain(..).for_each(|(_, answer)| answer.send(Ok(Verdict::default())));
        task.life().withdraw_ask();
        task.commit().await?;
        self.settle(task).await
    }

    async fn brief(&mut self, task: &mut Stored) -> Result<&Brief> {
        let brief = match self.brief.take() {
            Some(brief) => brief,
            None => self.consult_catalog(task).await?,
        };
        Ok(self.brief.insert(brief))
    }

    async fn consult_catalog(&self, task: &mut Stored) -> Result<Brief> {
        let mut request = BriefRequest::default();
        task.with_settings(|settings| {
            (request.mode, request.custom_modes) =
                (settings.parsed("mode"), settings.parsed("customModes").unwrap_or_default());
        })?;
        request.prompt.clone_from(&self.prompt);
        let brief = match self.context.call::<Brief>(BRIEF, &request).await {
            Err(error) if error.code() == ErrorCode::UnknownCommand => {
                let mut brief = Brief::default();
                (brief.prompt, brief.mode) = (request.prompt, request.mode.as_deref().map(Mode::standard));
                return Ok(brief);
            }
            brief => brief?,
        };
        if let Some(mode) =
            brief.mode.as_ref().filter(|mode| request.mode.as_deref().unwrap_or(DEFAULT_MODE) != mode.slug)
        {
            task.life().switch_mode(&mode.slug);
        }
        Ok(brief)
    }

    async fn full_brief(&mut self, task: &mut Stored) -> Result<Brief> {
        let mut brief = self.brief(task).await?.clone();
        (brief.instructions, brief.model) = task.with_settings(|settings| {
            Ok::<_, Error>((
                settings.parsed("customInstructions").unwrap_or_default(),
                choose_model(settings, Settings::key_from_environment)?,
            ))
        })??;
        Ok(brief)
    }
}

fn targets_of(task: &Stored, tool: &Tool) -> Vec<Target> {
    tool.paths.iter().flat_map(|path| approval::targets(task.context.caller().directory(), path)).collect()
}

/// `None` if a client must answer.
fn decide(task: &mut Stored, sender: &Caller, mode: Option<&Mode>, tool: &Tool) -> Result<Option<Verdict>> {
    let targets = targets_of(task, tool);
    let mut verdict = Verdict::default();
    verdict.automatic = true;
    match task.with_settings(Policy::of)?.decide(mode, tool, &targets) {
        Decision::Approve if sender.has_grant(grant::AUTO_APPROVE) && !task.life().record.must_ask => {
            task.life().show_tool(tool, &targets);
            verdict.approved = true;
        }
        Decision::Approve | Decision::Ask => {
            task.life().ask_leave(tool, &targets);
            return Ok(None);
        }
        Decision::Refuse(reason) => {
            task.life().refuse_tool(tool, &targets, &reason);
            verdict.text = Some(reason);
        }
    }
    Ok(Some(verdict))
}
