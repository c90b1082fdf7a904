//! Trying plugins against the configuration, without starting a host.

use std::path::Path;
use std::sync::Arc;

use hotplate_protocol::host::Isolation;
use hotplate_protocol::link::Manifest;

use super::launch::{Recipe, Refusal, launch};
use super::library::Library;
use super::loader::{is_enabled, stray_names};
use super::sources::{Builtin, Candidates, Scanner, Source};
use crate::StartError;
use crate::config::Settings;
use crate::state::Identity;

/// Shakes hands with each plugin, which has no side effects, and returns a line for each problem.
pub async fn check_plugins(settings: Settings, builtins: &[Builtin]) -> Result<Vec<String>, StartError> {
    let scratch = scratch_dir()?;
    let mut scanner = Scanner::new(&settings, builtins, scratch.path())?;
    scanner.scan();
    let found = scanner.candidates();
    let mut problems = stray_names(&settings, &found);
    let (identity, settings) = (Identity::new(settings.clone(), false)?, Arc::new(settings));
    for Candidates { plugin, sources } in
        found.iter().filter(|found| is_enabled(&identity.settings, &found.plugin))
    {
        let Some(source) = sources.first() else { continue };
        let recipe = Recipe { plugin: plugin.clone(), source: source.clone(), settings: settings.clone() };
        match launch(&identity, &recipe, Isolation::Worker).await {
            Ok((link, manifest)) => {
                link.close().await;
                let mut hooks = identity.settings.config.hooks.iter();
                if let Some(place) = hooks.position(|hook| hook.plugin == *plugin && !manifest.hook) {
                    problems.push(format!(
                        "{}: hooks[{place}].plugin: the plugin `{plugin}` has no hook",
                        identity.settings.origin("hooks")
                    ));
                }
            }
            Err(Refusal::Settings(problem)) => problems.push(problem.to_string()),
            Err(refusal) => problems.push(refusal.into_error(source).message),
        }
    }
    Ok(problems)
}

fn scratch_dir() -> Result<tempfile::TempDir, StartError> {
    tempfile::tempdir().map_err(StartError::about("the temporary directory", &std::env::temp_dir()))
}

/// What a library is, and why this host would not load it.
pub struct Inspection {
    pub manifest: Option<Manifest>,
    pub problem: Option<String>,
}

/// Starts the library at `path` in a worker, as far as its handshake.
pub async fn inspect_plugin(settings: Settings, path: &Path) -> Result<Inspection, StartError> {
    let scratch = scratch_dir()?;
    let library = match Library::stage(path, scratch.path()) {
        Ok(library) => Arc::new(library),
        Err(problem) => {
            return Ok(Inspection {
                manifest: None,
                problem: Some(format!("cannot load {}: {problem}", path.display())),
            });
        }
    };
    let identity = Identity::new(settings.clone(), false)?;
    let recipe = Recipe {
        plugin: library.plugin.clone(),
        source: Source::Library { path: path.to_owned(), library, displaces: None },
        settings: Arc::new(settings),
    };
    Ok(match launch(&identity, &recipe, Isolation::Worker).await {
        Ok((link, manifest)) => {
            link.close().await;
            Inspection { manifest: Some(manifest), problem: None }
        }
        Err(refusal) => {
            Inspection { manifest: None, problem: Some(refusal.into_error(&recipe.source).message) }
        }
    })
}
