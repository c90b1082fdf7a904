//! The refusal of a command that nobody has, in the same words from the host and the command line.

use crate::decode::did_you_mean;
use crate::error::{Error, ErrorCode};
use crate::host::{PluginInfo, PluginState};

/// It names the plugins whose commands are not known, since the command may be one of theirs.
pub fn unknown_command<'a>(
    command: &str,
    known: impl IntoIterator<Item = &'a str>,
    plugins: &[PluginInfo],
) -> Error {
    let mut problem = format!("there is no command `{command}`{}", did_you_mean(command, known));
    let in_state = |state| plugins.iter().filter(move |plugin| plugin.state == state);
    let broken: Vec<_> =
        in_state(PluginState::Failed).filter_map(|info| Some((&info.name, info.error.as_ref()?))).collect();
    if broken.len() > 2 {
        let names: Vec<_> = broken.iter().map(|(name, _)| name.as_str()).collect();
        problem += &format!(" (these plugins are not loaded, and the log says why: {})", names.join(", "));
    } else {
        problem.extend(
            broken.iter().map(|(name, error)| format!(" (the plugin `{name}` is not loaded: {error})")),
        );
    }
    problem.extend(
        in_state(PluginState::Starting)
            .filter(|info| info.generation == 0)
            .map(|info| format!(" (the plugin `{}` is still loading; see the log)", info.name)),
    );
    Error::new(ErrorCode::UnknownCommand, problem)
}
