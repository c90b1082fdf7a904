//! Giving a new task a git worktree, through the `worktrees` plugin.

use std::path::Path;

use hotplate_protocol::Command as _;
use hotplate_sdk::Step;
use hotplate_sdk::prelude::*;
use hotplate_standard::worktree::{CreateWorktree, ListWorktrees, Worktree};

const FIELD: &str = "configuration.worktree";

pub fn wanted(wish: Option<&Value>, prompt: &str) -> Result<Option<CreateWorktree>> {
    let (name, reuse) = match wish {
        None | Some(Value::Null | Value::Bool(false)) => return Ok(None),
        Some(Value::Bool(true)) => {
            (name_after(prompt, &format!("{:.6}", uuid::Uuid::new_v4().to_string())), false)
        }
        Some(Value::String(name)) => (name.clone(), true),
        Some(_) => return Err(Error::invalid(FIELD, "expected true, false or a worktree's name")),
    };
    Ok(Some(CreateWorktree { name: Some(name), base: None, reuse }))
}

/// The context in which the task runs: in the worktree that `wish` asks for, if it asks for one.
pub async fn enter(context: Context, wish: Option<&Value>, prompt: &str) -> Result<Context> {
    let Some(request) = wanted(wish, prompt)? else { return Ok(context) };
    let worktree = create(&context, request).await.map_err(|error| match error.code() {
        ErrorCode::UnknownCommand => Error::invalid(FIELD, "this host has no `worktrees` plugin"),
        ErrorCode::InvalidData => Error::invalid(FIELD, error),
        _ => error,
    })?;
    // Enter the caller's subdirectory of the repository, if the worktree has it too.
    let (here, container) = (context.caller().directory(), Path::new(&worktree.path).parent());
    let in_another = container
        .and_then(|container| here.strip_prefix(container).ok())
        .map(|path| path.iter().skip(1).collect());
    if let Some(within) =
        in_another.or_else(|| here.strip_prefix(&worktree.repository).ok().map(Path::to_owned))
        && let Ok(entered) = context.enter(&format!("{}/{}", worktree.path, within.display())).await
        && entered.caller().directory().starts_with(&worktree.path)
    {
        return Ok(entered);
    }
    context.enter(&worktree.path).await
}

/// Has the worktree that the context is in repaired, if it has lost its `.git`.
pub async fn repair(context: &Context) {
    let is_a_worktree =
        |path: &&Path| path.parent().is_some_and(|parent| parent.ends_with(".hotplate-worktrees"));
    if context
        .caller()
        .directory()
        .ancestors()
        .find(is_a_worktree)
        .is_some_and(|top| !top.join(".git").exists())
    {
        let listing = async {
            let there = context.as_host().enter(context.caller().directory_str()).await?;
            there.call::<Value>(ListWorktrees::NAME, &json!({})).await
        };
        if let Err(error) = listing.await {
            warn!("a worktree that has lost its .git was not repaired: {error}");
        }
    }
}

async fn create(context: &Context, request: CreateWorktree) -> Result<Worktree> {
    let mut call = context.begin(CreateWorktree::NAME, &request).await?;
    loop {
        match call.next().await? {
            Step::Progress(output) => context.progress(&output.parse::<Value>()?).await?,
            Step::Done(worktree) => return worktree.parse(),
            _ => {}
        }
    }
}

/// Such as `fix-the-login-3fa85f`.
pub fn name_after(prompt: &str, end: &str) -> String {
    let words =
        prompt.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| (1..=12).contains(&word.len()));
    let words: String = words.take(3).map(|word| word.to_ascii_lowercase() + "-").collect();
    words + end
}
