//! Trying every plugin against the configuration, without starting a host.

use hotplate_protocol::host::Isolation;

use super::launch::{Refusal, launch};
use super::loader::{is_enabled, stray_names};
use super::sources::{Builtin, Candidates, Scanner};
use crate::StartError;
use crate::config::Settings;
use crate::state::Identity;

/// Shakes hands with each plugin, which has no side effects, and returns a line for each problem.
pub async fn check_plugins(settings: Settings, builtins: &[Builtin]) -> Result<Vec<String>, StartError> {
    let scratch =
        tempfile::tempdir().map_err(StartError::about("the temporary directory", &std::env::temp_dir()))?;
    let mut scanner = Scanner::new(&settings, builtins, scratch.path())?;
    scanner.scan();
    let found = scanner.candidates();
    let mut problems = stray_names(&settings, &found);
    let identity = Identity::new(settings, false)?;
    for Candidates { plugin, sources } in
        found.iter().filter(|found| is_enabled(&identity.settings, &found.plugin))
    {
        let Some(source) = sources.first() else { continue };
        match launch(&identity, plugin, source, Isolation::Worker).await {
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
