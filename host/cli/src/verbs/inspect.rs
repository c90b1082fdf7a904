//! `plugin inspect`.

use std::path::Path;

use anyhow::{Result, bail};
use hotplate_client::Client;
use hotplate_client::host::Describe;
use hotplate_core::Inspection;
use hotplate_core::config::Settings;
use serde_json::json;

use crate::args::Global;
use crate::{output, session};

/// Whether a library's commands are free depends on what a running host has loaded.
pub async fn for_running_host(settings: Settings, file: &Path, shown_as: &Path) -> Result<Inspection> {
    let socket = settings.config.socket.clone();
    let mut inspection = hotplate_core::inspect_plugin(settings, file, shown_as).await?;
    // A hook that is down refuses `Describe`, and this library may be what repairs it.
    if let (Some(manifest), Ok(client)) = (&inspection.manifest, Client::connect(socket).await)
        && let Ok(all) = client.call(&Describe {}).await
    {
        let mut others =
            all.commands.into_iter().filter(|command| command.plugin.as_ref() != Some(&manifest.name));
        let claimed =
            others.find(|other| manifest.commands.iter().any(|command| command.name == other.info.name));
        inspection.problem = claimed.map(|other| {
            format!(
                "in the running host, the command `{}` belongs to the plugin `{}`",
                other.info.name,
                other.plugin.unwrap_or_default()
            )
        });
    }
    Ok(inspection)
}

pub async fn inspect(global: &Global, file: &Path) -> Result<()> {
    let Inspection { manifest, problem, .. } =
        for_running_host(session::load_settings(global)?, &std::path::absolute(file)?, file).await?;
    if global.json {
        output::json(&json!({ "loadable": problem.is_none(), "problem": problem, "manifest": manifest }))?;
    } else if let Some(manifest) = manifest {
        let row = |kind: &str, name: &str, about: &str| [kind, name, about].map(String::from);
        let mut rows = vec![row("plugin", &manifest.name, &manifest.version)];
        rows.extend(manifest.commands.iter().map(|command| {
            row(if command.internal { "internal" } else { "command" }, &command.name, &command.description)
        }));
        rows.extend(manifest.events.iter().map(|event| row("event", &event.name, &event.description)));
        rows.extend(manifest.subscriptions.iter().map(|glob| row("handles", glob, "")));
        rows.extend(
            manifest
                .jobs
                .iter()
                .map(|job| row("job", &job.name, if job.shared { "shared among hosts" } else { "" })),
        );
        rows.extend(manifest.hook.then(|| row("hook", "", "")));
        output::table(rows)?;
    }
    if let Some(problem) = problem {
        bail!(problem);
    }
    output::note("this host can load it");
    Ok(())
}
