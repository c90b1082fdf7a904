//! The sandbox that a turn runs in.

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Network, SandboxMode};
use hotplate_standard::task::AGENT_SANDBOX;

use super::stored::Stored;
use crate::configuration::{ALLOWED_HOSTS, NETWORK, SANDBOX};
use crate::settings::Settings;
use crate::{events, runners};

pub async fn confine(task: &mut Stored, context: &Context, runner: &str) -> Result<Context> {
    let floor = context.state::<Settings>()?.sandbox;
    let (asked, mut wanted, for_agent, network) = task.with_settings(|settings| {
        let network = Network {
            mode: settings.parsed(NETWORK),
            hosts: settings.parsed(ALLOWED_HOSTS).unwrap_or_default(),
        };
        let for_agent = settings.parsed::<SandboxMode>(AGENT_SANDBOX);
        (settings.task.get(SANDBOX).is_some(), settings.parsed(SANDBOX), for_agent, network)
    })?;
    if wanted.is_none() && for_agent.is_some() && runners::is_agent(context, runner).await? {
        wanted = for_agent;
    }
    let mut context = context.sandboxed(floor.max(wanted.unwrap_or_default()))?;
    let (sandbox, lifecycle) = (context.caller().sandbox(), task.lifecycle());
    if !sandbox.is_off() {
        context = context.as_caller(context.caller().with_network(network));
    }
    if std::mem::replace(&mut lifecycle.record.sandbox, sandbox) != sandbox {
        if asked && wanted < Some(floor) {
            lifecycle.notice(&format!(
                "The sandbox is `{floor}`, the least that this host allows (plugins.tasks.sandbox)."
            ));
        }
        // What a runner has kept warm is confined as the last turn was.
        if lifecycle.record.turns > 1 {
            lifecycle.signal(&[events::RELEASED]);
        }
        task.commit().await?;
    }
    Ok(context)
}
