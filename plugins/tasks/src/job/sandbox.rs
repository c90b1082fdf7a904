//! The sandbox that a turn runs in.

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Caller, Network, NetworkMode, SandboxMode, grant};
use hotplate_standard::task::AGENT_SANDBOX;

use super::stored::Stored;
use crate::configuration::{ALLOWED_HOSTS, Effective, Given, NETWORK, SANDBOX};
use crate::settings::Settings;
use crate::{events, runners};

/// A sender without the grant gets no more than the host's defaults, even in a task that another caller has widened.
fn network_for(sender: &Caller, settings: &Effective<'_>) -> Network {
    let of_host = Effective { task: settings.host, ..*settings };
    let granted = if sender.has_grant(grant::NETWORK) { settings } else { &of_host };
    let closed = settings.parsed(NETWORK).filter(|mode| *mode == NetworkMode::Closed);
    Network {
        mode: closed.or(granted.parsed(NETWORK)),
        hosts: granted.parsed(ALLOWED_HOSTS).unwrap_or_default(),
    }
}

pub async fn confine(task: &mut Stored, context: &Context, runner: &str) -> Result<Context> {
    let floor = context.state::<Settings>()?.sandbox;
    let (asked, mut wanted, for_agent, network, is_closed_by_task) = task.with_settings(|settings| {
        let for_agent = |given: &Given| SandboxMode::deserialize(given.get(AGENT_SANDBOX)?).ok();
        (
            settings.task.get(SANDBOX).is_some(),
            settings.parsed(SANDBOX),
            for_agent(settings.task).max(for_agent(settings.host)),
            network_for(context.caller(), settings),
            settings.task.text(NETWORK) == Some("closed"),
        )
    })?;
    if wanted.is_none() && for_agent.is_some() && runners::is_agent(context, runner).await? {
        wanted = for_agent;
    }
    let mut context = context.sandboxed(floor.max(wanted.unwrap_or_default()))?;
    let (sandbox, lifecycle) = (context.caller().sandbox(), task.lifecycle());
    if !sandbox.is_off() {
        context = context.as_caller(context.caller().with_network(network));
    } else if is_closed_by_task {
        return Err(Error::failed(
            "only a sandbox can close the network; also pass --sandbox, or pass --network open",
        ));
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
