//! `plugin inspect`.

use std::path::Path;

use anyhow::{Result, bail};
use hotplate_client::host::{AddPlugin, Describe};
use hotplate_client::{Client, Error, ErrorCode};
use hotplate_core::Inspection;
use hotplate_subcommand::{Global, output};
use serde_json::json;

use crate::session;

async fn inspect_here(global: &Global, file: &Path) -> Result<Inspection> {
    let settings = session::load_settings(global)?;
    let socket = settings.config.socket.clone();
    let mut inspection = hotplate_core::inspect_plugin(settings, &std::path::absolute(file)?, file).await?;
    // Whether its commands are free depends on what a running host has loaded.
    if let (Some(manifest), Ok(client)) = (&inspection.manifest, Client::connect(socket).await)
        && let Ok(loaded) = client.call(&Describe {}).await
    {
        inspection.problem = hotplate_core::conflict_with(&loaded, manifest);
    }
    Ok(inspection)
}

async fn inspect_there(global: &Global, file: &Path) -> Result<Inspection> {
    let request = AddPlugin { library: hotplate_authoring::encoded(file)?, dry_run: true };
    match session::running_host(global).await?.call(&request).await {
        Ok(checked) => Ok(Inspection { manifest: Some(checked.manifest), ..Inspection::default() }),
        Err(Error::Call(error)) if matches!(error.code, ErrorCode::InvalidData | ErrorCode::Conflict) => {
            Ok(Inspection { problem: Some(error.message), ..Inspection::default() })
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn inspect(global: &Global, file: &Path) -> Result<()> {
    let Inspection { manifest, problem, .. } = if global.connect.is_some() {
        inspect_there(global, file).await?
    } else {
        inspect_here(global, file).await?
    };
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
