//! What a caller from the network may do with tasks, beyond what the host has checked.

use hotplate_approval::{APPROVAL_LISTS, APPROVAL_SWITCHES};
use hotplate_protocol::host::{Describe, Description};
use hotplate_runner::PREFIX;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Caller, grant};
use hotplate_standard::provider::PROVIDERS;

use crate::configuration::{ALLOWED_HOSTS, Given, NETWORK};
use crate::mail::Order;
use crate::settings::Settings;
use crate::store::record::{self, Record};

/// A task outside the caller's directories is `not_found`, so that the caller cannot learn that it exists.
pub fn check_task(caller: &Caller, record: &Record) -> Result<()> {
    if caller.may_enter(record.creator.directory()) { Ok(()) } else { Err(record::not_found(&record.id)) }
}

pub async fn load_task(context: &Context, id: &str) -> Result<Record> {
    let record = Record::load(context, id).await?.ok_or_else(|| record::not_found(id))?;
    check_task(context.caller(), &record).map(|()| record)
}

fn asks_for_auto_approval(given: &Given) -> bool {
    given.get("autoApprovalEnabled") == Some(&Value::Bool(true))
}

/// Where a sandbox is required, a base URL widens it too, since the task can send requests there. Clients send those of
/// providers that they do not use, so these are dropped instead.
fn check_network(context: &Context, given: &mut Given) -> Result<()> {
    let (caller, settings) = (context.caller(), context.state::<Settings>()?);
    if caller.has_grant(grant::NETWORK) {
        return Ok(());
    }
    let chosen = given.text("apiProvider").or(settings.defaults.text("apiProvider")).map(str::to_owned);
    let mut widening = vec![ALLOWED_HOSTS];
    widening.extend((given.text(NETWORK) == Some("open")).then_some(NETWORK));
    for provider in PROVIDERS.iter().filter(|_| !settings.sandbox.is_off()) {
        if chosen.as_deref().is_none_or(|chosen| chosen == provider.name) {
            widening.push(provider.base_url);
        } else {
            given.plain.remove(provider.base_url);
            given.secrets.remove(provider.base_url);
        }
    }
    let is_own = |key: &&str| {
        given.get(key).is_some_and(|value| *value != json!([]) && Some(value) != settings.defaults.get(key))
    };
    let first = widening.into_iter().find(is_own);
    Ok(first.map_or(Ok(()), |key| caller.require(grant::NETWORK, format_args!("`configuration.{key}`")))?)
}

/// Refuses a caller that asks for auto-approval without the grant. Clients always send the other approval settings,
/// so those are dropped instead: they would apply to other callers' turns.
pub fn check_settings(context: &Context, given: &mut Given) -> Result<()> {
    check_network(context, given)?;
    let caller = context.caller();
    if asks_for_auto_approval(given) {
        caller.require(grant::AUTO_APPROVE, "`configuration.autoApprovalEnabled`")?;
    }
    if !caller.has_grant(grant::AUTO_APPROVE) {
        given.plain.retain(|key, _| {
            !APPROVAL_SWITCHES.contains(&key.as_str()) && !APPROVAL_LISTS.contains(&key.as_str())
        });
    }
    Ok(())
}

/// However it has come to send the order, even through a command of another plugin.
pub fn check_agent(caller: &Caller, order: &Order, record: &Record) -> Result<()> {
    let would_answer = match order {
        Order::Answer { .. } => true,
        Order::Send(_) | Order::Resume { prompt: Some(_), .. } => record.pending_ask.is_some(),
        _ => false,
    };
    if would_answer && caller.agent_of().is_some() {
        return Err(Error::new(ErrorCode::Forbidden, "an agent may not answer what a task is waiting for"));
    }
    Ok(())
}

/// Whatever a caller tells an agent can steer it for the rest of the task, also in the turns of others.
pub fn note_influence(caller: &Caller, order: &Order, record: &mut Record) {
    let has_a_say = match order {
        Order::Send(_) | Order::Queue(_) | Order::Answer { text: Some(_), .. } => true,
        Order::Resume { prompt, choices, .. } => {
            prompt.is_some() || choices.runner.is_some() || !choices.given.is_empty()
        }
        _ => false,
    };
    if !caller.has_grant(grant::AUTO_APPROVE) {
        record.must_ask |= has_a_say;
    } else if matches!(order, Order::Resume { choices, .. } if asks_for_auto_approval(&choices.given)) {
        record.must_ask = false;
    }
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
