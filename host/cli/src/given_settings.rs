//! Whether a running host is of this release, and has the settings that this command was given. Work must never run without them.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hotplate_client::host::{CompareSettings, GetStatus, SettingsComparison};
use hotplate_client::{Client, ErrorCode};
use hotplate_core::config::{DISTRIBUTION_FILE, Provenance, Settings, distribution, real_path};
use hotplate_protocol::server::REVISION;

/// How long after a file has been saved a host that reads it may take to reload its plugins.
const RELOAD_TIME: Duration = Duration::from_secs(3);
const BETWEEN_COMPARISONS: Duration = Duration::from_millis(50);

/// The host may have been running since before an upgrade. It would ignore what it does not know, such as a new limit.
pub fn require_this_release(client: &Client) -> Result<()> {
    let remedy = match client.endpoint().socket() {
        _ if client.ack().revision >= REVISION => return Ok(()),
        Some(_) => "restart it with `hotplate stop` and `hotplate serve`",
        None => "upgrade Hotplate there, and restart it",
    };
    bail!("the host at {} is of an earlier release; {remedy}", client.endpoint())
}

/// Fails unless the host has them.
pub async fn require(client: &Client, settings: &Settings) -> Result<()> {
    match shortfall(client, settings).await? {
        Some(reason) => bail!(
            "the host at {} {reason}; restart it with these settings, or leave them out here",
            client.endpoint()
        ),
        None => Ok(()),
    }
}

/// Completes "the host …", if it lacks any.
pub async fn shortfall(client: &Client, settings: &Settings) -> Result<Option<String>> {
    require_this_release(client)?;
    let is_local = client.endpoint().socket().is_some();
    let is_given = |key: &str| settings.is_set_by(Provenance::Given, key);
    if is_local
        && is_given("data_dir")
        && !is_own_store(&client.call(&GetStatus {}).await?.data_dir, settings)
    {
        return Ok(Some(OTHER_STORE.to_owned()));
    }
    // Each release of a bundle has a lock file of its own.
    let is_bundled =
        |key: &str| is_local && key != "lock_file" && settings.is_set_by(Provenance::Distribution, key);
    let request = CompareSettings { digests: settings.digests(|key| is_given(key) || is_bundled(key)) };
    let Some(first) = request.digests.keys().next() else { return Ok(None) };
    let began = Instant::now();
    loop {
        let SettingsComparison { mut differing, files } = match client.call(&request).await {
            Ok(comparison) => comparison,
            Err(error) if error.code() == Some(ErrorCode::Forbidden) => {
                return Ok(Some(format!(
                    "may not have the settings of {} (without the grant `admin`, it confirms only a file of its own)",
                    settings.origin(first)
                )));
            }
            Err(error) => return Err(error.into()),
        };
        let host_reads = |file: &Path| files.iter().any(|read| Path::new(read) == real_path(file));
        // A host of the same bundle differs only where its user has overridden that.
        if distribution().is_some_and(|prefix| host_reads(&prefix.join(DISTRIBUTION_FILE))) {
            differing.retain(|key| is_given(key));
        }
        let Some(key) = differing.first() else { return Ok(None) };
        let may_catch_up = differing.iter().all(|key| {
            let file = Path::new(settings.origin(key));
            ["plugins.", "hooks", "audit."].iter().any(|live| key.starts_with(live))
                && host_reads(file)
                && was_just_saved(file)
        });
        if !may_catch_up || began.elapsed() > RELOAD_TIME {
            let others = match differing.len() - 1 {
                0 => String::new(),
                more => format!(", and differs in {more} more"),
            };
            return Ok(Some(format!("does not have {key} as {} sets it{others}", settings.origin(key))));
        }
        tokio::time::sleep(BETWEEN_COMPARISONS).await;
    }
}

pub const OTHER_STORE: &str = "has another data directory";

pub fn is_own_store(data_dir: &str, settings: &Settings) -> bool {
    real_path(Path::new(data_dir)) == real_path(&settings.config.data_dir)
}

fn was_just_saved(file: &Path) -> bool {
    let saved = file.metadata().and_then(|found| found.modified());
    saved.is_ok_and(|saved| saved.elapsed().is_ok_and(|age| age < RELOAD_TIME))
}
