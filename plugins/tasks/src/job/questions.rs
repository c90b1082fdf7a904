//! What a runner asks during a turn, and the approvals and questions that wait for a client.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use hotplate_approval::{Action, Decision, ignored_path};
use hotplate_runner::{BRIEF, Brief, BriefRequest, DEFAULT_MODE, Mode, Question, Tool, ToolKind, Verdict};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Answer, Caller, HostPattern, grant};
use hotplate_standard::task::{AskOutcome, AskQuestion, MessageKind};
use tokio::time::Instant;

use super::stored::Stored;
use super::typed_result::TypedResult;
use crate::configuration::choose_model;
use crate::job::approval::{Disk, policy_of};
use crate::job::history;
use crate::lifecycle::allowance::{Allowance, Reached};
use crate::settings::Settings;

const MOST_NOTICES: usize = 16;
const DEFAULT_HOST_TIMEOUT: Duration = Duration::from_secs(60);
/// A turn that names more is refused the rest unasked.
const MOST_HOSTS: usize = 64;

enum Ask {
    /// Answered with a [`Verdict`].
    Leave(Tool),
    /// Answered with text.
    Question(AskQuestion),
    /// For one more request, with the cap that it would pass once that is known. Answered with nothing, unless the turn ends.
    Request(Option<Reached>),
    /// For a connection to this host and port, with the time at which it is refused once it is shown. Answered with a boolean.
    Host(String, Option<Instant>),
}

fn answer_in_words(AskQuestion { suggestions, .. }: AskQuestion, verdict: Verdict) -> String {
    verdict.text.unwrap_or_else(|| match verdict.approved {
        true => suggestions.into_iter().next().unwrap_or_else(|| "Yes.".to_owned()),
        false => "The user gave no answer. Use your own judgement.".to_owned(),
    })
}

pub struct Questions {
    /// As the turn's sender, in the task's directory.
    pub context: Context,
    prompt: String,
    /// Fetched when first needed, so that a plain runner does not depend on `catalog`.
    brief: Option<Brief>,
    /// What clients are being asked.
    asked: Option<(Ask, Answer)>,
    /// Those that wait their turn, because a task shows one ask at a time.
    unseen: VecDeque<(Ask, Answer)>,
    /// What has been answered for each host in this turn.
    hosts: HashMap<String, bool>,
    /// A cap past which a client has chosen not to go.
    pub declined: Option<Reached>,
    /// The task's news that has gone into a brief.
    pub told: Vec<String>,
    pub typed_result: Option<TypedResult>,
}

impl Questions {
    pub fn new(context: Context, prompt: String, output_schema: Option<Value>) -> Self {
        Self {
            context,
            prompt,
            brief: None,
            asked: None,
            unseen: VecDeque::new(),
            hosts: HashMap::new(),
            declined: None,
            told: Vec::new(),
            typed_result: output_schema.map(TypedResult::new),
        }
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
                answer.send(history::before_this_turn(&self.context, &task.lifecycle().record.id).await)
            }
            Ok(Question::Approve(tool)) => self.unseen.push_back((Ask::Leave(tool), answer)),
            Ok(Question::MayRequest) => self.unseen.push_back((Ask::Request(None), answer)),
            Ok(Question::AllowHost(host)) => self.unseen.push_back((Ask::Host(host, None), answer)),
            Ok(Question::Submit(value)) if let Some(typed) = &mut self.typed_result => {
                let outcome = typed.submit(value).await;
                self.end_if_last_try(task, outcome.as_ref().err());
                answer.send(outcome.map_err(|problem| Error::new(ErrorCode::InvalidData, problem)));
            }
            Ok(Question::ReviewAnswer(text)) if let Some(typed) = &mut self.typed_result => {
                let problem = typed.conclude(&text).await.err();
                self.end_if_last_try(task, problem.as_ref());
                // Without an answer the runner fails, and does not prompt its agent again.
                if task.lifecycle().record.turn_open {
                    answer.send(Ok(problem));
                }
            }
            // From a newer runner. Dropping the answer tells it so.
            _ => {}
        }
        self.settle(task).await
    }

    fn end_if_last_try(&self, task: &mut Stored, problem: Option<&String>) {
        let Some((typed, problem)) = self.typed_result.as_ref().zip(problem) else { return };
        match typed.give_up_on(problem) {
            Some(cause) => task.lifecycle().fail(&cause),
            None => task.lifecycle().notice(&format!("The agent is told that {problem}.")),
        }
    }

    pub fn add_question(&mut self, question: AskQuestion, answer: Answer) {
        self.unseen.push_back((Ask::Question(question), answer));
    }

    pub fn host_deadline(&self) -> Option<Instant> {
        if let Some((Ask::Host(_, deadline), _)) = self.asked { deadline } else { None }
    }

    pub async fn give_up_on_host(&mut self, task: &mut Stored) -> Result<()> {
        if let Some((Ask::Host(host, _), answer)) =
            self.asked.take_if(|(ask, _)| matches!(ask, Ask::Host(..)))
        {
            task.lifecycle().withdraw_ask();
            self.answer_for_host(task, host, false, answer).await?;
        }
        self.settle(task).await
    }

    async fn answer_for_host(
        &mut self,
        task: &mut Stored,
        host: String,
        is_allowed: bool,
        answer: Answer,
    ) -> Result<()> {
        if !is_allowed {
            task.lifecycle().notice(&HostPattern::refusal_of(&host));
            task.commit().await?;
        }
        self.hosts.insert(host, is_allowed);
        answer.send(Ok(is_allowed));
        Ok(())
    }

    /// Passes on a verdict that has been stored, and then decides or shows the next asks.
    pub async fn settle(&mut self, task: &mut Stored) -> Result<()> {
        if let Some((verdict, (ask, answer))) =
            task.lifecycle().verdict.take().and_then(|verdict| Some((verdict, self.asked.take()?)))
        {
            let tool = if let Ask::Leave(tool) = &ask { Some(tool) } else { None };
            task.before_answer(tool.filter(|_| verdict.approved)).await;
            match ask {
                Ask::Leave(_) => answer.send(Ok(verdict)),
                Ask::Question(question) => answer.send(Ok(answer_in_words(question, verdict))),
                Ask::Host(host, _) => self.answer_for_host(task, host, verdict.approved, answer).await?,
                Ask::Request(_) if verdict.approved => {
                    task.lifecycle().renew_allowance();
                    answer.send(Ok(()));
                }
                Ask::Request(reached) => {
                    // Dropping the answer would fail the runner's call before the turn's end cancels it.
                    (self.declined, self.asked) = (reached, Some((Ask::Request(None), answer)));
                }
            }
        }
        while self.asked.is_none()
            && task.lifecycle().record.turn_open
            && let Some((ask, answer)) = self.unseen.pop_front()
        {
            let tool = match &ask {
                Ask::Leave(tool) => tool,
                Ask::Question(question) => {
                    task.lifecycle().ask_question(question);
                    self.asked = Some((ask, answer));
                    return task.commit().await;
                }
                Ask::Host(host, _) if self.hosts.contains_key(host) || self.hosts.len() >= MOST_HOSTS => {
                    answer.send(Ok(self.hosts.get(host) == Some(&true)));
                    continue;
                }
                Ask::Host(host, _) => {
                    let timeout =
                        self.context.state::<Settings>()?.host_timeout.unwrap_or(DEFAULT_HOST_TIMEOUT);
                    task.lifecycle().ask_about_host(host);
                    self.asked = Some((Ask::Host(host.clone(), Instant::now().checked_add(timeout)), answer));
                    return task.commit().await;
                }
                Ask::Request(_) => {
                    match task.with_settings(Allowance::of)?.passed_by(1, &task.lifecycle().record) {
                        Some((reached, text)) => {
                            task.lifecycle().ask_about_cap(&text);
                            self.asked = Some((Ask::Request(Some(reached)), answer));
                            return task.commit().await;
                        }
                        None => {
                            answer.send(Ok(()));
                            continue;
                        }
                    }
                }
            };
            let sender = self.context.caller().clone();
            let brief = match self.brief(task).await {
                Ok(brief) => brief,
                Err(error) => {
                    answer.send::<()>(Err(error));
                    continue;
                }
            };
            let verdict = decide(task, &sender, brief, tool)?;
            task.commit().await?;
            match verdict {
                Some(verdict) => {
                    task.before_answer(verdict.approved.then_some(tool)).await;
                    answer.send(Ok(verdict));
                }
                None => self.asked = Some((ask, answer)),
            }
        }
        Ok(())
    }

    /// Shows a tool that the agent ran without asking, with a notice if it needed approval.
    pub async fn note_unasked(&mut self, task: &mut Stored, tool: &Tool) -> Result<()> {
        let unknown = Brief::default();
        let brief = self.brief(task).await.unwrap_or(&unknown);
        let workspace = task.context.caller().directory().to_owned();
        let action = Action::new(&Disk, &workspace, tool);
        task.lifecycle().show_tool(tool, &action.targets, None);
        if let Some(path) = ignored_path(&brief.ignored, &action) {
            task.lifecycle()
                .notice(&format!("The agent used {path}, which .rooignore names, without asking leave."));
            return Ok(());
        }
        let is_approved =
            task.with_settings(policy_of)?.decide(brief.mode.as_ref(), &action) == Decision::Approve;
        if !is_approved && matches!(tool.kind, ToolKind::Edit | ToolKind::Execute) {
            task.lifecycle().notice("The agent did not ask leave for that tool, and no setting approves it.");
        }
        Ok(())
    }

    /// Ends the asks that the agent no longer waits for: that about the tool of this `number`, or all but its questions.
    pub async fn withdraw(&mut self, task: &mut Stored, number: Option<u64>) -> Result<()> {
        let is_withdrawn = |(ask, _): &(Ask, Answer)| match ask {
            Ask::Leave(tool) => number.is_none() || tool.number == number,
            Ask::Request(_) => number.is_none(),
            Ask::Question(_) | Ask::Host(..) => false,
        };
        let mut withdrawn: VecDeque<_>;
        (withdrawn, self.unseen) = self.unseen.drain(..).partition(is_withdrawn);
        if let Some(asked) = self.asked.take_if(|asked| is_withdrawn(asked)) {
            task.lifecycle().withdraw_ask();
            withdrawn.push_back(asked);
        }
        task.commit().await?;
        for (ask, answer) in withdrawn {
            answer.send(Ok(matches!(ask, Ask::Leave(_)).then(Verdict::default)));
        }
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
        brief.notices.iter().take(MOST_NOTICES).for_each(|notice| task.lifecycle().notice(notice));
        if let Some(mode) =
            brief.mode.as_ref().filter(|mode| request.mode.as_deref().unwrap_or(DEFAULT_MODE) != mode.slug)
        {
            task.lifecycle().switch_mode(&mode.slug);
        }
        Ok(brief)
    }

    async fn full_brief(&mut self, task: &mut Stored) -> Result<Brief> {
        let mut brief = self.brief(task).await?.clone();
        self.told.clone_from(&task.lifecycle().record.news);
        brief.news.clone_from(&self.told);
        brief.output_schema = self.typed_result.as_ref().map(|typed| typed.schema.clone());
        task.with_settings(|settings| {
            let Allowance { requests, cost } = Allowance::of(settings);
            let custom = settings.text("customInstructions").unwrap_or_default();
            [custom, &brief.instructions].join("\n\n").trim().clone_into(&mut brief.instructions);
            (brief.tools, brief.max_requests, brief.max_cost) =
                (settings.parsed("tools").unwrap_or_default(), requests, cost);
            brief.without_mcp_servers = settings.parsed("mcpEnabled") == Some(false);
            choose_model(settings, Settings::key_from_environment).map(|model| brief.model = model)
        })??;
        Ok(brief)
    }
}

/// `None` if a client must answer.
fn decide(task: &mut Stored, sender: &Caller, brief: &Brief, tool: &Tool) -> Result<Option<Verdict>> {
    let workspace = task.context.caller().directory().to_owned();
    let action = Action::new(&Disk, &workspace, tool);
    let mut verdict = Verdict::default();
    verdict.automatic = true;
    let decision = match ignored_path(&brief.ignored, &action) {
        Some(path) => {
            task.lifecycle().transcript.add(MessageKind::say("rooignore_error"), &path, &[]);
            Decision::Refuse(format!(".rooignore blocks {path}"))
        }
        None => task.with_settings(policy_of)?.decide(brief.mode.as_ref(), &action),
    };
    match decision {
        Decision::Approve if sender.has_grant(grant::AUTO_APPROVE) && !task.lifecycle().record.must_ask => {
            task.lifecycle().show_tool(tool, &action.targets, Some(AskOutcome::Approved));
            verdict.approved = true;
        }
        Decision::Approve | Decision::Ask => {
            task.lifecycle().ask_leave(tool, &action.targets);
            return Ok(None);
        }
        Decision::Refuse(reason) => {
            task.lifecycle().refuse_tool(tool, &action.targets, &reason);
            verdict.text = Some(reason);
        }
    }
    Ok(Some(verdict))
}
