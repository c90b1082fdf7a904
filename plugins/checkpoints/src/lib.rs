//! Records a task's directory before and after each turn, so that what the turn changed can be shown and taken back.
//!
//! Each directory has a git store of its own among this plugin's files. The user's repository is only asked what it ignores.

#![forbid(unsafe_code)]

mod caveats;
mod commands;
mod excludes;
mod history;
mod moved_in;
mod neighbours;
mod notes;
mod reverting;
mod snapshot;
mod undo;
mod vault;

use std::time::Duration;

use bytesize::ByteSize;
use hotplate_protocol::checkpoint::{DiffTask, FORGET, RECORD, UndoTask};
use hotplate_sdk::prelude::*;

hotplate_sdk::export!(setup);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    max_file_size: Option<ByteSize>,
}

fn setup(plugin: Plugin) -> Result<Plugin> {
    let largest = plugin.config::<Table>()?.max_file_size.unwrap_or(ByteSize::mib(20));
    let patient = |name| Command::new(name).timeout(Duration::from_secs(600));
    Ok(plugin
        .state(snapshot::LargestFile(largest.as_u64()))
        .command(patient(RECORD).internal(), commands::record)
        .command(patient(FORGET).internal(), commands::forget)
        .command(patient("DiffTask"), commands::diff)
        .command(patient("UndoTask"), commands::undo)
        .locate("DiffTask", |context, request: DiffTask| commands::locate(context, request.task_id))
        .locate("UndoTask", |context, request: UndoTask| commands::locate(context, request.task_id))
        .job(commands::UNDO, undo::carry_out)
        .job(commands::SWEEP, commands::sweep))
}
