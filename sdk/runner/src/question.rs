use hotplate_sdk::{Child, Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::mode::Brief;
use crate::tool::Tool;

/// What a runner asks of `tasks` during a turn. Use [`brief`], [`history`], [`approve`], [`may_request`],
/// [`ask_for_host`], [`checkpoint`], [`submit`], [`review_answer`] and [`stop_signal`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Question {
    /// Answered with a [`Brief`].
    Brief,
    /// Answered with text.
    History,
    /// Answered with a [`Verdict`].
    Approve(Tool),
    /// Answered with nothing.
    MayRequest,
    /// Likewise.
    Checkpoint,
    /// Likewise. The runner will ask [`Question::Stop`] next.
    WillStop,
    /// Answered with nothing, once the turn is to stop.
    Stop,
    /// Answered with nothing, or with an error that says what is wrong with the value.
    Submit(Value),
    /// Answered with text, or with nothing.
    ReviewAnswer(String),
    /// Answered with whether this host and port may be reached.
    AllowHost(String),
}

/// The answer to [`approve`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verdict {
    /// The tool may run.
    pub approved: bool,
    /// A setting or the mode decided, not a person.
    pub automatic: bool,
    /// A reason or a remark, which the agent should get.
    pub text: Option<String>,
    /// Pictures that came with it, as data URIs.
    pub images: Vec<String>,
}

/// This turn's prompt with its slash commands expanded, its mode, and its model and keys. The first two
/// draw on files in the task's directory, so never give them to a shell.
pub async fn brief(context: &Context) -> Result<Brief> {
    context.ask(&Question::Brief).await
}

/// The turns before this one, as text for an agent that has not seen them.
pub async fn history(context: &Context) -> Result<String> {
    context.ask(&Question::History).await
}

/// Asks leave to use a tool. Unless the task's settings decide, this waits for a client.
pub async fn approve(context: &Context, tool: Tool) -> Result<Verdict> {
    context.ask(&Question::Approve(tool)).await
}

/// Takes an [`Output::WantsHost`](hotplate_sdk::Output::WantsHost), and in the background asks a client and answers the child.
pub fn ask_for_host(context: &Context, child: &Child, host: String) {
    let (context, child) = (context.clone(), child.input());
    tokio::spawn(async move {
        let is_allowed = context.ask(&Question::AllowHost(host.clone())).await.unwrap_or(false);
        // It may have ended meanwhile.
        let _ = child.answer_for_host(host, is_allowed).await;
    });
}

/// Returns once the task's caps allow one more request to the model, which may wait for a client. Ask only if the [`Brief`]
/// has a cap. A turn that goes past one without asking is ended.
pub async fn may_request(context: &Context) -> Result<()> {
    context.ask(&Question::MayRequest).await
}

/// Offers the result that the [`Brief`]'s `output_schema` asks for. Pass an error on to the agent: it says what is wrong. After
/// too many, the turn is ended.
pub async fn submit(context: &Context, result: Value) -> Result<()> {
    context.ask(&Question::Submit(result)).await
}

/// Before a turn with an `output_schema` ends with `answer`: what to tell the agent, if there is no result yet.
pub async fn review_answer(context: &Context, answer: &str) -> Result<Option<String>> {
    context.ask(&Question::ReviewAnswer(answer.to_owned())).await
}

/// Has the task's directory recorded, unless its settings say otherwise, so that the turn can be undone. A runner of an agent
/// calls this just before its first prompt. If none can be made, `tasks` says so and the turn goes on.
pub async fn checkpoint(context: &Context) {
    // An earlier `tasks` gives no answer.
    let _ = context.ask::<()>(&Question::Checkpoint).await;
}

/// Returns a future that is ready when the turn is cancelled or reaches a cap. The runner then has five seconds to
/// [end](hotplate_sdk::Child::end) its processes and return, before the turn's end is recorded and told. Call this before starting any.
///
/// Without it, the runner's handler is dropped, and its processes end unwatched.
pub async fn stop_signal(context: &Context) -> impl Future<Output = ()> + use<> {
    let context = context.clone();
    let is_offered = context.ask::<()>(&Question::WillStop).await.is_ok();
    async move {
        if !is_offered || context.ask::<()>(&Question::Stop).await.is_err() {
            std::future::pending().await
        }
    }
}
