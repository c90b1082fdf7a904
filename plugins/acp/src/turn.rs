//! One turn of a task: finding or starting its agent, setting it up, and prompting it.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use hotplate_runner::{Brief, DEFAULT_MODE, Mode, Outcome, Turn, Update, Verdict};
use hotplate_sdk::prelude::*;
use tokio_util::sync::CancellationToken;

use crate::agent::{Agent, Agents};
use crate::conversation::Conversation;
use crate::gemini::Trust;
use crate::launch::Launch;
use crate::mcp_servers::ToolNames;
use crate::options::Setting;
use crate::report::{Reporter, Token};
use crate::settings::Profile;
use crate::toolbox::{Remark, Toolbox};
use crate::usage::Totals;
use crate::{claude, project, result_tool};

/// An agent that is told why a tool was refused may try another way, but not for ever.
const MOST_AUTOMATIC_FOLLOW_UPS: usize = 5;

pub async fn run(context: Context, profile: Arc<Profile>, turn: Turn) -> Result<Outcome> {
    let stop = hotplate_runner::stop_signal(&context).await;
    // A cancelled handler is dropped, and the agent must still be told, so the work is a task of its own.
    let cancelled = CancellationToken::new();
    let _on_drop = cancelled.clone().drop_guard();
    let mut work = tokio::spawn(run_until(cancelled.clone(), context, profile, turn));
    let outcome = tokio::select! {
        outcome = &mut work => outcome,
        () = stop => {
            cancelled.cancel();
            work.await
        }
    };
    outcome
        .map_err(|_| Error::failed("the acp plugin failed during this turn; the host's log has the cause"))?
}

/// Returns once nothing of the turn is running.
async fn run_until(
    cancelled: CancellationToken,
    context: Context,
    profile: Arc<Profile>,
    turn: Turn,
) -> Result<Outcome> {
    let stopped = || Error::new(ErrorCode::Cancelled, "the turn was stopped");
    let pool = context.state::<Agents>()?;
    let _seat = pool.seat(&turn.task_id).await;
    let Prepared { mut agent, token, text, is_capped } =
        cancelled.run_until_cancelled(prepare(&context, &profile, &turn)).await.ok_or_else(stopped)??;
    let servers = agent.servers().0.iter().map(|server| server.name.clone()).collect();
    let tool_names = ToolNames { servers, trusts_titles: !profile.is("gemini") };
    let reporter = Reporter::new(&context, agent.connection.secrets.clone(), token, tool_names);
    let mut conversation = Conversation::new(&context, &mut agent, reporter, is_capped);
    let outcome =
        cancelled.run_until_cancelled(converse(&context, &mut conversation, text, turn.images)).await;
    if !conversation.wind_down().await {
        agent.connection.end().await;
    } else if turn.depth == 0 {
        pool.park(&context, &turn.task_id, agent);
    }
    outcome.ok_or_else(stopped)?
}

struct Prepared {
    agent: Agent,
    token: Token,
    /// Of the turn's first prompt.
    text: String,
    is_capped: bool,
}

async fn prepare(context: &Context, profile: &Profile, turn: &Turn) -> Result<Prepared> {
    let brief = hotplate_runner::brief(context).await?;
    let mut launch = Launch::plan(profile, &brief, context.caller())?;
    let notices = match brief.without_mcp_servers {
        true => Vec::new(),
        false => launch.add_servers(profile, brief.mode.as_ref(), context.caller().directory())?,
    };
    let mut token: Token =
        turn.resume.clone().and_then(|token| serde_json::from_value(token).ok()).unwrap_or_default();
    // One that missed a turn, which another host may have run, no longer knows the conversation.
    let is_current = |agent: &Agent| {
        agent.launch == launch
            && agent.connection.session == token.session
            && agent.last_turn + 1 == turn.number
    };
    let warm = context
        .state::<Agents>()?
        .take(&turn.task_id)
        .filter(is_current)
        .and_then(|mut agent| agent.is_alive().then_some(agent));
    let mut sections = Vec::new();
    let mut agent = match warm {
        Some(mut agent) => hand_over_tools(context, &mut agent, turn).await.map(|()| agent)?,
        None => {
            let mut agent =
                Agent::start(context, &profile.name, launch, &brief.model, Some(turn.depth)).await?;
            note_missing_servers(context, &agent, notices).await?;
            hand_over_tools(context, &mut agent, turn).await?;
            if token.session.is_empty() || !agent.reopen_session(context, &token.session).await? {
                agent.new_session(context).await?;
                token = Token {
                    session: agent.connection.session.clone(),
                    first_mode: agent.options.get(Setting::Mode).current.clone(),
                    totals: Totals::of_new_session(),
                    ..Token::default()
                };
                sections.extend(history_for(context, profile, turn).await?);
            }
            if agent.launch.trust.as_ref().is_some_and(|trust| *trust != Trust::Given) {
                sections.extend(project::guide(context.caller().directory(), "GEMINI.md"));
            }
            if agent.launch.resets_model {
                agent.choose(context, Setting::Model, claude::DEFAULT_MODEL).await?;
            }
            agent
        }
    };
    agent.last_turn = turn.number;
    choose_mode(context, &mut agent, profile, brief.mode.as_ref(), &token).await?;
    choose_model(context, &mut agent, profile, &brief).await?;

    // With every prompt, because an agent may summarise the earlier ones away.
    let role = brief.mode.as_ref().map_or("", |mode| role_in(mode, profile));
    let instructions = [role, &brief.instructions].join("\n\n");
    let was_instructed = std::mem::replace(&mut token.was_instructed, !instructions.trim().is_empty());
    if token.was_instructed {
        sections.push(format!("<instructions>\n{}\n</instructions>", instructions.trim()));
    } else if was_instructed {
        sections.push("<instructions>\nThe role and instructions that came with earlier messages no longer apply.\n</instructions>".to_owned());
    }
    sections.extend(brief.news.iter().map(|news| format!("<notice>\n{news}\n</notice>")));
    sections
        .extend(brief.output_schema.map(|_| format!("<notice>\n{}\n</notice>", result_tool::INSTRUCTION)));
    sections.push(brief.prompt);
    if profile.preset.is_some() {
        context.progress(&Update::ReportsAllTools).await?;
    }
    if brief.max_requests.is_some() && agent.relay.is_none() && agent.meter.is_none() {
        let notice = format!(
            "{} reaches its model by itself, so it may pass allowedMaxRequests by one, after a tool that it does not ask about.",
            profile.name
        );
        context.progress(&Update::Notice(notice)).await?;
    }
    hotplate_runner::checkpoint(context).await;
    let is_capped = brief.max_requests.or(brief.max_cost).is_some();
    Ok(Prepared { agent, token, text: sections.join("\n\n"), is_capped })
}

fn role_in<'a>(mode: &'a Mode, profile: &Profile) -> &'a str {
    let has_no_such_mode =
        profile.modes.get(&mode.slug).is_some_and(|own| Some(own) == profile.modes.get(DEFAULT_MODE));
    if mode.slug == "architect" && !mode.custom && has_no_such_mode {
        return "Plan the work, and do not carry it out. You may read files, and write only Markdown.";
    }
    &mode.instructions
}

async fn note_missing_servers(context: &Context, agent: &Agent, mut notices: Vec<String>) -> Result<()> {
    let name = &agent.connection.name;
    notices.extend(agent.servers().1.iter().map(|server| {
        format!("The MCP server `{}` is left out: {name} takes none over {}.", server.name, server.transport)
    }));
    for notice in notices {
        context.progress(&Update::Notice(notice)).await?;
    }
    Ok(())
}

async fn hand_over_tools(context: &Context, agent: &mut Agent, turn: &Turn) -> Result<()> {
    let Some(link) = &mut agent.tool_link else { return Ok(()) };
    let toolbox = Toolbox::new(
        context,
        &turn.task_id,
        agent.launch.tools.clone(),
        agent.launch.output_schema.clone(),
        agent.connection.secrets.clone(),
    );
    toolbox.note_unmatched().await?;
    link.begin_turn(context, toolbox).await
}

async fn history_for(context: &Context, profile: &Profile, turn: &Turn) -> Result<Option<String>> {
    if turn.number <= 1 {
        return Ok(None);
    }
    let history = hotplate_runner::history(context).await?;
    let notice = format!(
        "{} has no conversation of its own to go back to, so it starts afresh with this task's transcript.",
        profile.name
    );
    context.progress(&Update::Notice(notice)).await?;
    Ok(Some(format!(
        "This task has been worked on before. This is its transcript so far.\n<transcript>\n{history}\n</transcript>"
    )))
}

async fn choose_mode(
    context: &Context,
    agent: &mut Agent,
    profile: &Profile,
    mode: Option<&Mode>,
    token: &Token,
) -> Result<()> {
    let choices = agent.options.get(Setting::Mode);
    // A custom mode's limits are kept by `tasks`, so the agent works in its ordinary mode.
    let slug = mode.filter(|mode| !mode.custom).map_or(DEFAULT_MODE, |mode| &mode.slug);
    let own = profile.modes.get(slug).map_or(slug, String::as_str);
    if !profile.modes.contains_key(slug) && !Mode::is_built_in(slug) {
        // Some of an agent's own modes stop it from asking.
        context
            .caller()
            .require(hotplate_sdk::grant::AUTO_APPROVE, format_args!("the agent's own mode `{own:.64}`"))?;
    }
    let wanted = match &token.first_mode {
        _ if choices.offers(own) => own.to_owned(),
        Some(ordinary) if slug == DEFAULT_MODE => ordinary.clone(),
        None if slug == DEFAULT_MODE => return Ok(()),
        _ => {
            let advice = if Mode::is_built_in(slug) {
                format!(". Map it in plugins.acp.agents.{}.modes", profile.name)
            } else {
                ". GetModes lists Roo Code's and the custom ones".to_owned()
            };
            return Err(Error::failed(format_args!(
                "{} has no mode `{own:.64}`; {}{advice}",
                profile.name,
                choices.listing(own, "")
            )));
        }
    };
    agent.choose(context, Setting::Mode, &wanted).await
}

async fn choose_model(context: &Context, agent: &mut Agent, profile: &Profile, brief: &Brief) -> Result<()> {
    let (choices, prefix) = (agent.options.get(Setting::Model), agent.launch.model_prefix.clone());
    if let Some(model) = &brief.model.model {
        let own = choices.qualify(&format!("{prefix}{model}"));
        if !choices.offers(&own) {
            let advice = if choices.offered.is_empty() && brief.model.keys.is_empty() {
                ". It may need the provider's key, or a login"
            } else {
                ""
            };
            return Err(Error::failed(format_args!(
                "{} has no model `{model:.200}`; {}{advice}",
                profile.name,
                choices.listing(model, &prefix)
            )));
        }
        agent.choose(context, Setting::Model, &own).await?;
    }
    let (pool, levels): (&Agents, _) = (context.state()?, agent.options.get(Setting::Effort));
    if !brief.model.headers.is_empty() && prefix.is_empty() {
        pool.log_once(&profile.name, "openAiHeaders", "there is no way to pass them");
    }
    match brief
        .model
        .reasoning_effort
        .as_deref()
        .map(|effort| if effort == "disable" { "none" } else { effort })
    {
        Some(effort) if levels.offers(effort) => agent.choose(context, Setting::Effort, effort).await?,
        Some(effort) => pool.log_once(
            &profile.name,
            "reasoningEffort",
            &format!("of levels for this model, {}", levels.listing(effort, "")),
        ),
        None => {}
    }
    Ok(())
}

/// Prompts the agent, and again for as long as verdicts on its tools or its result leave something to tell it.
async fn converse(
    context: &Context,
    conversation: &mut Conversation<'_>,
    mut text: String,
    mut images: Vec<String>,
) -> Result<Outcome> {
    let mut automatic_follow_ups = 0;
    loop {
        conversation.prompt(&text, &images).await?;
        let (mut remarks, mut late) = (std::mem::take(&mut conversation.remarks), Vec::new());
        for remark in OptionFuture::from(conversation.toolbox().as_deref().map(Toolbox::settle))
            .await
            .unwrap_or_default()
        {
            match remark {
                Remark::OnApproval(verdict) => remarks.push(verdict),
                Remark::Late(outcome) => late.push(outcome),
            }
        }
        if remarks.is_empty() && late.is_empty() && conversation.agent.launch.output_schema.is_some() {
            let problem = hotplate_runner::review_answer(context, &conversation.reporter.answer).await?;
            late.extend(
                problem
                    .map(|problem| format!("You have not finished: {problem}. {}", result_tool::INSTRUCTION)),
            );
        }
        if remarks.is_empty() && late.is_empty() {
            if conversation.reporter.has_background_work {
                let notice = "What the agent has left running in the background ends with this turn.";
                conversation.reporter.send(Update::Notice(notice.to_owned())).await?;
            }
            return Ok(Outcome::new(std::mem::take(&mut conversation.reporter.answer)));
        }
        automatic_follow_ups += usize::from(late.is_empty() && remarks.iter().all(|remark| remark.automatic));
        if automatic_follow_ups > MOST_AUTOMATIC_FOLLOW_UPS {
            let last = remarks.last().and_then(|remark| remark.text.as_deref()).unwrap_or_default();
            return Err(Error::failed(format_args!(
                "{} kept asking for what it may not do: {last}",
                conversation.agent.connection.name
            )));
        }
        text = remarks.iter().map(wording).chain(late).collect::<Vec<_>>().join("\n\n");
        images = remarks.into_iter().flat_map(|remark| remark.images).collect();
    }
}

fn wording(remark: &Verdict) -> String {
    let lead = match remark {
        Verdict { automatic: true, .. } => "A tool call was refused, because",
        Verdict { approved: true, .. } => "The user approved a tool call, and added:",
        _ => "The user rejected a tool call, and said:",
    };
    format!("{lead} {}", remark.text.as_deref().unwrap_or_default())
}
