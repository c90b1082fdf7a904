//! Records a task's directory before and after each turn, so that what the turn changed can be shown and taken back.
//!
//! Each directory has a git store of its own among this plugin's files. The user's repository is only asked what it ignores and tracks.

#![forbid(unsafe_code)]

mod adding;
mod caveats;
mod commands;
mod excludes;
mod forgetting;
mod history;
mod looking;
mod migration;
mod moved_in;
mod neighbours;
mod notes;
mod packing;
mod recording;
mod reverting;
mod snapshot;
mod steps;
mod undo;
mod vault;
mod writing;

use std::time::Duration;

use bytesize::ByteSize;
use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::{
    DIVIDE, DiffTask, FORGET, ListTurns, MISSED, RECORD, RedoTask, UndoTask,
};

hotplate_sdk::export!(|plugin| setup(plugin.on_demand().hidden_from_mcp()));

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
        .state(packing::StopDeadline::default())
        .command(patient(RECORD).internal(), recording::record)
        .command(patient(DIVIDE).internal(), recording::advance)
        .command(Command::new(MISSED).internal(), recording::missed)
        .command(patient(FORGET).internal(), forgetting::forget)
        .command(patient("DiffTask").effect(Effect::Read), commands::diff)
        .command(patient("ListTurns").effect(Effect::Read), commands::list_turns)
        .command(patient("UndoTask"), commands::undo)
        .command(patient("RedoTask"), commands::redo)
        .locate("DiffTask", |context, request: DiffTask| commands::locate(context, request.task_id))
        .locate("ListTurns", |context, request: ListTurns| commands::locate(context, request.task_id))
        .locate("UndoTask", |context, request: UndoTask| commands::locate(context, request.task_id))
        .locate("RedoTask", |context, request: RedoTask| commands::locate(context, request.task_id))
        .job(undo::JOB, undo::carry_out)
        .job(packing::JOB, packing::run)
        .job(forgetting::JOB, forgetting::sweep)
        .on_job_lost(undo::recover))
}
