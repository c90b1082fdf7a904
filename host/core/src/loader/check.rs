//! Trying plugins against the configuration, without starting a host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use hotplate_protocol::host::{Isolation, PluginInfo};
use hotplate_protocol::link::Manifest;
use hotplate_router::{Handshake, unmatched_hooks, unmatched_subscriptions};

use super::handshake::{Purpose, launch};
use super::library::plugin_in;
use super::live_settings::{is_enabled, stray_names};
use super::recipe::Recipe;
use super::sources::{AtOnce, Builtin, Scanner, Source, build_paths};
use crate::config::Settings;
use crate::error::StartError;
use crate::identity::{self, identify};

/// What is amiss in a configuration, a line each.
#[derive(Default)]
pub struct Findings {
    pub problems: Vec<String>,
    /// These may be meant for plugins that are added later.
    pub warnings: Vec<String>,
}

/// Shakes hands with each plugin, which has no side effects. `running` are those of a host, whose libraries may be in
/// no plugin directory, as under `hotplate dev`.
pub async fn check_plugins(
    settings: Settings,
    builtins: &[Builtin],
    running: &[PluginInfo],
) -> Result<Findings, StartError> {
    let scratch = scratch_dir()?;
    let mut scanner = Scanner::new(&settings, builtins, scratch.path())?;
    scanner.scan(AtOnce::All, Instant::now());
    let mut found: BTreeMap<_, _> =
        scanner.candidates().into_iter().map(|found| (found.plugin, found.sources)).collect();
    let directories = settings.library_dirs();
    for PluginInfo { name, source, .. } in running {
        let path = PathBuf::from(source);
        if path.is_absolute() && !directories.iter().any(|directory| path.parent() == Some(directory)) {
            // One that was sent over the network cannot be read, and is known only by its name.
            let library = scanner.admit(&path).ok().filter(|library| library.plugin == *name).map(Arc::new);
            let source =
                library.map(|library| Source::Library { path, library, displaces: None, on_trial: true });
            found.insert(name.clone(), Vec::from_iter(source));
        }
    }
    let mut problems = stray_names(&settings, &Vec::from_iter(found.keys().map(String::as_str)));
    let mut manifests = Vec::new();
    let (identity, settings) =
        (identify(&settings.config, Vec::new(), identity::Purpose::Serve, None)?, Arc::new(settings));
    for (plugin, sources) in found.iter().filter(|(plugin, _)| is_enabled(&settings, plugin)) {
        let Some(source) = sources.first() else { continue };
        let recipe = Arc::new(Recipe::new(plugin, source.clone(), settings.clone()));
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
                manifests.push((manifest, matches!(source, Source::Builtin(_))));
            }
            Err(cause) if recipe.rejected_settings.get().is_some() => problems.push(cause.message),
            Err(cause) => problems.push(recipe.build().refusal(&cause).message),
        }
    }
    let all: Vec<_> = manifests.iter().map(|(manifest, _)| manifest).collect();
    let hooks = unmatched_hooks(&settings.config.hooks, &all).into_iter();
    let mut warnings: Vec<_> = hooks.map(|line| format!("{}: {line}", settings.origin("hooks"))).collect();
    for (manifest, _) in manifests.iter().filter(|(_, is_built_in)| !is_built_in) {
        let lines = unmatched_subscriptions(manifest, &all).into_iter();
        warnings.extend(lines.map(|(line, _)| format!("the plugin `{}`: {line}", manifest.name)));
    }
    Ok(Findings { problems, warnings })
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

/// Starts the build at `path` in a worker, as far as its handshake. Problems call it `shown_as`.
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
    let plugin = library.plugin.clone();
    let source = Source::Library { path: shown_as.to_owned(), library, displaces: None, on_trial: false };
    inspect(settings, &plugin, source).await
}

async fn inspect(settings: Settings, plugin: &str, source: Source) -> Result<Inspection, StartError> {
    let identity = identify(&settings.config, Vec::new(), identity::Purpose::Serve, None)?;
    let recipe = Arc::new(Recipe::new(plugin, source, Arc::new(settings)));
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

/// As [`inspect_plugin`], for one that is in this executable.
pub async fn inspect_builtin(settings: Settings, builtin: Builtin) -> Result<Inspection, StartError> {
    inspect(settings, builtin.name, Source::Builtin(builtin)).await
}

/// The libraries and scripts in `directory`, each with the plugin that it holds. None of their code runs.
pub fn builds_in(directory: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    build_paths(directory).map(|path| (plugin_in(&path), path))
}
