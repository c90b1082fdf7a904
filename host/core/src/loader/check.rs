//! Trying plugins against the configuration, without starting a host.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hotplate_protocol::host::Isolation;
use hotplate_protocol::link::Manifest;
use hotplate_router::Handshake;

use super::handshake::{Purpose, launch};
use super::library::plugin_in;
use super::live_settings::{is_enabled, stray_names};
use super::recipe::Recipe;
use super::sources::{Builtin, Candidates, Scanner, Source, library_paths};
use crate::config::Settings;
use crate::error::StartError;
use crate::identity::identify;

/// Shakes hands with each plugin, which has no side effects, and returns a line for each problem.
pub async fn check_plugins(settings: Settings, builtins: &[Builtin]) -> Result<Vec<String>, StartError> {
    let scratch = scratch_dir()?;
    let mut scanner = Scanner::new(&settings, builtins, scratch.path())?;
    scanner.scan();
    let found = scanner.candidates();
    let mut problems = stray_names(&settings, &found);
    let (identity, settings) = (identify(&settings.config, Vec::new(), false)?, Arc::new(settings));
    for Candidates { plugin, sources } in found.iter().filter(|found| is_enabled(&settings, &found.plugin)) {
        let Some(source) = sources.first() else { continue };
        let recipe = Recipe::new(plugin, source.clone(), settings.clone());
        match launch(&identity, Purpose::Check, &recipe, Isolation::Worker).await {
            Ok((link, Handshake { manifest, .. })) => {
                link.close().await;
                let mut hooks = settings.config.hooks.iter();
                if let Some(index) = hooks.position(|hook| hook.plugin == *plugin && !manifest.hook) {
                    problems.push(format!(
                        "{}: hooks[{index}].plugin: the plugin `{plugin}` has no hook",
                        settings.origin("hooks")
                    ));
                }
            }
            Err(cause) if recipe.rejected_settings.get().is_some() => problems.push(cause.message),
            Err(cause) => problems.push(recipe.build().refusal(&cause).message),
        }
    }
    Ok(problems)
}

fn scratch_dir() -> Result<tempfile::TempDir, StartError> {
    tempfile::tempdir().map_err(StartError::about("the temporary directory", &std::env::temp_dir()))
}

/// What a library is, and why this host would not load it.
#[derive(Default)]
pub struct Inspection {
    pub manifest: Option<Manifest>,
    pub problem: Option<String>,
    /// The problem is with its table of the configuration, and not with its code.
    pub bad_settings: bool,
}

/// Starts the library at `path` in a worker, as far as its handshake. Problems call it `shown_as`.
pub async fn inspect_plugin(
    settings: Settings,
    path: &Path,
    shown_as: &Path,
) -> Result<Inspection, StartError> {
    let scratch = scratch_dir()?;
    let library = match Scanner::new(&settings, &[], scratch.path())?.admit(path) {
        Ok(library) => Arc::new(library),
        Err(problem) => {
            let problem = Some(format!("cannot load {}: {problem}", shown_as.display()));
            return Ok(Inspection { problem, ..Inspection::default() });
        }
    };
    let identity = identify(&settings.config, Vec::new(), false)?;
    let plugin = library.plugin.clone();
    let source = Source::Library { path: shown_as.to_owned(), library, displaces: None, on_trial: false };
    let recipe = Recipe::new(&plugin, source, Arc::new(settings));
    let mut inspection = Inspection::default();
    match launch(&identity, Purpose::Inspect, &recipe, Isolation::Worker).await {
        Ok((link, Handshake { manifest, .. })) => {
            link.close().await;
            inspection.manifest = Some(manifest);
        }
        Err(cause) => {
            inspection.bad_settings = recipe.rejected_settings.get().is_some();
            inspection.problem = Some(recipe.build().refusal(&cause).message);
        }
    }
    Ok(inspection)
}

/// The libraries in `directory`, each with the plugin that it holds. None of their code runs.
pub fn libraries_of(directory: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    library_paths(directory).map(|path| (plugin_in(&path), path))
}
