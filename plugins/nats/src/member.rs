//! The job that is this host's part in the fleet.
//!
//! It is shared, so of the hosts on one data directory only one has that part, and another takes over when it goes.

use std::time::Duration;

use hotplate_sdk::JobOwner;
use hotplate_sdk::prelude::*;
use hotplate_standard::fleet::FleetHost;
use sha2::{Digest, Sha256};

use crate::events::host_status;
use crate::layout::PRESENCE;
use crate::link::Link;
use crate::settings::{Settings, is_name_character};
use crate::work::Workshop;
use crate::{calls, events};

pub const KIND: &str = "member";

const KEY: &str = "fleet";
const BETWEEN_APPLICATIONS: Duration = Duration::from_secs(2);
/// For what is said to NATS while the host stops.
const PARTING: Duration = Duration::from_secs(2);

/// Mails the job. A running one reads only its first mail, so this starts a successor once that has retired.
pub async fn apply(context: Context) -> Result<()> {
    let is_leaving = context.state::<Settings>()?.url().is_err();
    // A private host stops with its command line, and would take tasks down with it.
    if host_status(&context).await?.private
        || (is_leaving && context.job(KIND, KEY).owner().await? != JobOwner::ThisHost)
    {
        return events::forget(&context).await;
    }
    tokio::spawn(async move {
        let applying = async {
            while let Err(error) = context.job(KIND, KEY).send(&()).await {
                debug!("this host is standing by: {error}");
                tokio::time::sleep(BETWEEN_APPLICATIONS).await;
            }
        };
        tokio::select! {
            () = applying => {}
            () = context.retiring() => {}
        }
    });
    Ok(())
}

/// The machine's name, and a mark that tells its data directories apart.
fn default_name(data_dir: &str) -> String {
    let system = rustix::system::uname();
    let machine: String =
        system.nodename().to_string_lossy().chars().take_while(|&c| is_name_character(c)).take(50).collect();
    let hash = Sha256::digest(data_dir);
    format!("{machine}-{:02x}{:02x}{:02x}", hash[0], hash[1], hash[2])
}

pub async fn run(context: Context, mut mailbox: Mailbox<()>) -> Result<()> {
    mailbox.recv().await;
    let settings: &Settings = context.state()?;
    if settings.url().is_err() {
        return events::forget(&context).await;
    }
    loop {
        let Err(error) = take_part(&context, settings).await else { return Ok(()) };
        error!("this host's part in the fleet failed, and starts again: {error}");
        tokio::select! {
            () = tokio::time::sleep(BETWEEN_APPLICATIONS) => {}
            () = context.retiring() => return Ok(()),
        }
    }
}

async fn take_part(context: &Context, settings: &Settings) -> Result<()> {
    let status = host_status(context).await?;
    if settings.capacity > 0 && context.caller().directory_is_accidental() {
        warn!(
            "this host has no workspace, so a task that names no directory will fail; start it with --workspace"
        );
    }
    let name = settings.name.clone().unwrap_or_else(|| default_name(&status.data_dir));
    let (mut forwarder, workshop) =
        (events::Forwarder::start(context, &name, &status).await?, Workshop::new(context, &name));
    let listing =
        || FleetHost { name: name.clone(), capacity: settings.capacity, running: workshop.running() };
    let is_stopping = tokio::select! {
        outcome = workshop.run() => outcome?,
        outcome = forwarder.run() => return outcome,
        outcome = be_reachable(context, &name, listing) => return outcome,
    };
    if !is_stopping {
        return forwarder.hand_over().await;
    }
    let unlist = Link::once(context, async |link| Ok(link.layout.hosts.delete(&name).await?));
    let _ = tokio::time::timeout(PARTING, async { tokio::join!(unlist, forwarder.flush()) }).await;
    Ok(())
}

/// A host is listed only once it answers calls.
async fn be_reachable(context: &Context, name: &str, listing: impl Fn() -> FleetHost) -> Result<()> {
    let requests = calls::listen(context, name).await;
    info!("in the fleet `{}` as `{name}`", context.state::<Settings>()?.fleet);
    let stay_listed = async {
        loop {
            let renew = |link: Link| {
                let listing = serde_json::to_vec(&listing());
                async move { Ok(link.layout.hosts.put(name, listing?.into()).await?) }
            };
            Link::persist(context, renew).await;
            tokio::time::sleep(PRESENCE / 10).await;
        }
    };
    tokio::select! {
        outcome = calls::pass_on(context, requests) => outcome,
        never = stay_listed => never,
    }
}
