//! `task diff`, `turns`, `undo` and `redo`.

use anyhow::Result;
use hotplate_client::{Client, Command};
use hotplate_standard::checkpoint::{Caveats, DiffTask, ListTurns, TurnStatus, Undone};
use hotplate_subcommand::{Global, output};

use crate::worktree::print_patch;

const MOST_NAMED: usize = 8;

fn tell(Caveats { left_out, warnings }: &Caveats) {
    if !left_out.is_empty() {
        let named: Vec<_> = left_out
            .iter()
            .take(MOST_NAMED)
            .map(|one| format!("{} ({})", one.path, output::word(&one.reason)))
            .collect();
        output::note(format_args!(
            "not recorded: {}{}",
            named.join(", "),
            if left_out.len() > MOST_NAMED { " and more" } else { "" }
        ));
    }
    warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
}

pub async fn diff(global: &Global, client: &Client, request: DiffTask) -> Result<()> {
    let answer = client.call(&request).await?;
    if global.json {
        return output::json(&answer);
    }
    print_patch(&answer.diff).map(|()| tell(&answer.caveats))
}

pub async fn turns(global: &Global, client: &Client, request: ListTurns) -> Result<()> {
    let list = client.call(&request).await?;
    if global.json {
        return output::json(&list);
    }
    let row = |&TurnStatus { turn, recorded, undone }: &TurnStatus| {
        let changes = match (recorded, undone) {
            (false, _) => "not recorded",
            (true, true) => "undone",
            (true, false) => "in place",
        };
        [turn.to_string(), changes.to_owned()]
    };
    Ok(output::headed_table(["TURN", "CHANGES"], list.turns.iter().map(row))?)
}

pub async fn change(global: &Global, client: &Client, request: impl Command<Output = Undone>) -> Result<()> {
    let undone = &client.call(&request).await?;
    if global.json {
        return output::json(undone);
    }
    undone.files.iter().try_for_each(output::line)?;
    tell(&undone.caveats);
    let turns = Vec::from_iter(undone.turns.iter().map(u64::to_string)).join(", ");
    output::note(match (undone.files.is_empty(), undone.restored) {
        (true, true) => format!("took back the undo of turn {turns}, which changed no file"),
        (true, false) => "there was nothing to take back; --turn N goes further back".to_owned(),
        (false, true) => format!("took back the undo, so these files have the work of turn {turns} again"),
        (false, false) => format!("took back turn {turns} in these files; a second undo brings that back"),
    });
    Ok(())
}
