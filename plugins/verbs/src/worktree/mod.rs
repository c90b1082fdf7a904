//! `worktree create`, `list`, `diff`, `apply` and `remove`.

mod args;

use std::io::Write;

use anyhow::Result;
use args::WorktreeVerb;
pub use args::Worktrees;
use hotplate_client::{Client, Command, Step};
use hotplate_standard::worktree::*;
use hotplate_subcommand::{Global, Purpose, Session, output, paths};

pub async fn run<S: Session>(global: &Global, Worktrees { workspace, verb }: Worktrees) -> Result<()> {
    let session = S::open(global, Purpose::Manage).await?;
    let outcome =
        async { carry_out(global, &paths::working_in(session.client(), workspace.as_deref())?, verb).await }
            .await;
    session.close().await;
    outcome
}

/// Makes a call that may run a worktree's setup script, whose output goes to standard error.
pub async fn call_showing_setup<C: Command>(client: &Client, command: &C) -> Result<C::Output> {
    let mut call = client.begin(C::NAME, command)?;
    loop {
        match call.next().await? {
            Step::Progress(progress) => {
                let said =
                    serde_json::from_value(progress).map(|SetupOutput { output }| output).unwrap_or_default();
                let _ = write!(std::io::stderr(), "{}", output::plain(&said));
            }
            Step::Done(result) => return Ok(serde_json::from_value(result)?),
            _ => {}
        }
    }
}

async fn carry_out(global: &Global, client: &Client, verb: WorktreeVerb) -> Result<()> {
    match verb {
        WorktreeVerb::Create { name, base } => {
            let worktree = call_showing_setup(client, &CreateWorktree { name, base, reuse: false }).await?;
            if global.json { output::json(&worktree) } else { Ok(output::line(worktree.path)?) }
        }
        WorktreeVerb::List { all } => list(global, client.call(&ListWorktrees { all }).await?),
        WorktreeVerb::Diff { name } => {
            let diff = client.call(&DiffWorktree { name }).await?;
            if global.json { output::json(&diff) } else { print_patch(&diff) }
        }
        WorktreeVerb::Apply { name, check } => {
            applied(global, &client.call(&ApplyWorktree { name, check, tree: None }).await?, check)
        }
        WorktreeVerb::Remove { name, force } => {
            let mut removal = RemoveWorktree { name: name.clone(), force, mark: None };
            if !force {
                let checked = client.call(&CheckWorktreeRemoval { name: name.clone() }).await?;
                // Otherwise the refusal names it all.
                if !checked.needs_force {
                    checked.losses.into_iter().for_each(|loss| note_loss(&name, loss));
                    removal.mark = Some(checked.mark);
                }
            }
            client.call(&removal).await?;
            output::note(format_args!("removed the worktree `{name}`"));
            Ok(())
        }
    }
}

fn note_loss(name: &str, Loss { what, mut items, omitted }: Loss) {
    items.extend((omitted > 0).then(|| format!("and {omitted} more")));
    let colon = if items.is_empty() { "" } else { ": " };
    output::note(format_args!("the worktree `{name}` {what}{colon}{}", items.join(", ")));
}

fn list(global: &Global, worktrees: Vec<Worktree>) -> Result<()> {
    if global.json {
        return output::json(&worktrees);
    }
    if worktrees.is_empty() {
        output::note("there are no worktrees; `hotplate run --worktree` gives a task one");
        return Ok(());
    }
    let row = |Worktree { name, ready, created_at, path, .. }| {
        [name, if ready { "ready" } else { "not set up" }.to_owned(), output::time(created_at), path]
    };
    Ok(output::headed_table(["WORKTREE", "STATE", "CREATED", "PATH"], worktrees.into_iter().map(row))?)
}

pub fn print_patch(diff: &WorktreeDiff) -> Result<()> {
    write!(std::io::stdout(), "{}", output::for_stdout(&diff.patch))?;
    anyhow::ensure!(
        !diff.truncated,
        "the patch is too long (limits.frame) and lacks its last files; --json lists them all"
    );
    if diff.patch.contains(char::REPLACEMENT_CHARACTER) {
        output::note("warning: bytes that are not UTF-8 are shown as U+FFFD; the files themselves keep them");
    }
    if diff.files.is_empty() {
        output::note("it has no changes");
    }
    Ok(())
}

fn applied(global: &Global, applied: &Applied, was_a_check: bool) -> Result<()> {
    if global.json {
        return output::json(applied);
    }
    applied.files.iter().try_for_each(output::line)?;
    if !applied.edited.is_empty() {
        let files = applied.edited.join(", ");
        output::note(format_args!(
            "you have edited what was applied before, and that stays as you have it, in {files}"
        ));
    }
    output::note(match (applied.files.is_empty(), was_a_check) {
        (true, _) if !applied.edited.is_empty() => "there is nothing new to apply",
        (true, _) => "the repository has all of this work already",
        (false, true) => "it would apply cleanly, and change these files",
        (false, false) => "applied; these files have changed, and nothing is committed",
    });
    Ok(())
}
