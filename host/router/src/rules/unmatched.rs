//! Hooks and subscriptions that match nothing. That is usually a misspelling, but what they name may be added later.

use hotplate_protocol::did_you_mean;
use hotplate_protocol::link::{Level, Log, Manifest};

use super::events::own_event_names;
use super::host_commands::{host_command_names, skips_hooks};
use super::router::{HostPhase, Router};
use crate::base::Glob;
use crate::boundary::HookSettings;

/// If `pattern` matches none of `names`: a hint at the one that was meant, which may be empty.
fn hint_if_unmatched(pattern: &str, names: &[String]) -> Option<String> {
    let glob = Glob::new(pattern);
    (!names.iter().any(|name| glob.matches(name)))
        .then(|| did_you_mean(pattern, names.iter().map(String::as_str)))
}

/// A line for each pattern of `hooks` that guards none of the commands of the host and of `plugins`.
pub fn unmatched_hooks(hooks: &[HookSettings], plugins: &[&Manifest]) -> Vec<String> {
    let of_plugins = plugins.iter().flat_map(|plugin| &plugin.commands).map(|command| command.name.clone());
    let names: Vec<_> =
        host_command_names().filter(|name| !skips_hooks(name)).map(str::to_owned).chain(of_plugins).collect();
    let mut lines = Vec::new();
    for (index, hook) in hooks.iter().enumerate() {
        lines.extend(hook.commands.iter().filter_map(|pattern| {
            let hint = hint_if_unmatched(pattern, &names)?;
            Some(if skips_hooks(pattern) {
                format!("hooks[{index}].commands: `{pattern}` is never hooked")
            } else {
                format!("hooks[{index}].commands: `{pattern}` matches no command, so it guards nothing{hint}")
            })
        }));
    }
    lines
}

/// A line for each subscription of `plugin` that gets none of the events of the host and of `plugins`. Each comes with
/// whether it is close to the name of one.
pub fn unmatched_subscriptions(plugin: &Manifest, plugins: &[&Manifest]) -> Vec<(String, bool)> {
    let of_plugins = plugins.iter().flat_map(|plugin| &plugin.events).map(|event| event.name.clone());
    let names: Vec<_> = own_event_names().map(str::to_owned).chain(of_plugins).collect();
    let line = |pattern: &String| {
        let hint = hint_if_unmatched(pattern, &names)?;
        Some((
            format!("`.on({pattern:?})` matches no event, so its handler never runs{hint}"),
            !hint.is_empty(),
        ))
    };
    plugin.subscriptions.iter().filter_map(line).collect()
}

impl Router {
    fn manifests(&self) -> Vec<&Manifest> {
        self.plugins.iter().filter_map(|plugin| Some(&**plugin.manifest()?)).collect()
    }

    pub(super) fn warn_of_unmatched_hooks(&self) {
        if self.phase == HostPhase::Serving && !self.identity.private {
            unmatched_hooks(&self.settings.hooks, &self.manifests())
                .iter()
                .for_each(|line| tracing::warn!("{line}"));
        }
    }

    /// For a plugin that has just loaded, or with `None` for all that the host has started with.
    pub(super) fn warn_of_unmatched(&mut self, only: Option<&str>) {
        if self.phase != HostPhase::Serving {
            return;
        }
        if only.is_none() {
            self.warn_of_unmatched_hooks();
        }
        let plugins = self.manifests();
        let mut warnings = Vec::new();
        for plugin in plugins.iter().filter(|plugin| only.is_none_or(|only| plugin.name == only)) {
            // An installed plugin may well listen to another that this host does without.
            let is_on_trial = self.trials.call_for(&plugin.name).is_some();
            let lines = unmatched_subscriptions(plugin, &plugins)
                .into_iter()
                .filter(|(_, is_near)| *is_near || is_on_trial);
            warnings
                .extend(lines.map(|(message, _)| (plugin.name.clone(), Log { level: Level::Warn, message })));
        }
        warnings.into_iter().for_each(|(plugin, log)| self.plugin_logged(&plugin, log));
    }
}
