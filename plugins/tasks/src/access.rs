//! What a caller from the network may do with tasks, beyond what the host has checked.

use hotplate_protocol::host::{Describe, Description};
use hotplate_runner::PREFIX;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Caller, grant};

use crate::Settings;
use crate::configuration::Given;
use crate::record::{self, Record};

/// A task in a directory that is not the caller's is not even known to exist.
pub fn check_task(caller: &Caller, record: &Record) -> Result<()> {
    if caller.may_enter(record.creator.directory()) { Ok(()) } else { Err(record::not_found(&record.id)) }
}

pub async fn load_task(context: &Context, id: &str) -> Result<Record> {
    let record = Record::load(context, id).await?.ok_or_else(|| record::not_found(id))?;
    check_task(context.caller(), &record).map(|()| record)
}

/// Such a caller's turns are never approved by settings, so it is told, and not left waiting for them to be.
pub fn check_settings(caller: &Caller, given: &Given) -> Result<()> {
    if given.get("autoApprovalEnabled") == Some(&Value::Bool(true)) {
        caller.require(grant::AUTO_APPROVE, "`configuration.autoApprovalEnabled`")?;
    }
    Ok(())
}

/// The host would refuse the turn anyway. This refuses the command instead, and leaves no failed task.
pub async fn check_runner(context: &Context, runner: Option<&str>) -> Result<()> {
    let Some(runner) = runner.or(context.state::<Settings>()?.default_runner.as_deref()) else {
        return Ok(());
    };
    if context.caller().has_grant(grant::ADMIN) {
        return Ok(());
    }
    let Ok(all) = context.call::<Description>("Describe", &Describe {}).await else { return Ok(()) };
    let command =
        all.commands.into_iter().find(|command| command.info.name.strip_prefix(PREFIX) == Some(runner));
    let grant = command.and_then(|command| command.info.grant);
    Ok(grant
        .map_or(Ok(()), |grant| context.caller().require(&grant, format_args!("the runner `{runner}`")))?)
}
