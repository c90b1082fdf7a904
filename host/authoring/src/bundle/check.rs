//! Finding out before it ships whether a bundle would start.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use hotplate_client::did_you_mean;
use hotplate_core::config::{Flags, Settings, is_reference, sounds_secret};
use hotplate_core::{Builtin, Inspection, builds_in, inspect_builtin, inspect_plugin};
use hotplate_subcommand::output;
use serde_json::Value;
use toml::Table;

pub struct Checker {
    settings: Settings,
    /// The plugin that has each command.
    owners: BTreeMap<String, String>,
}

/// The values in `table` at any depth, each with its key. A reference is one value.
fn values(table: &serde_json::Map<String, Value>) -> Vec<(&str, &Value)> {
    let (mut found, mut ahead) =
        (Vec::new(), table.iter().map(|(key, value)| (&**key, value)).collect::<Vec<_>>());
    while let Some((key, value)) = ahead.pop() {
        match value {
            Value::Object(table) if !is_reference(value) => {
                ahead.extend(table.iter().map(|(key, value)| (&**key, value)))
            }
            Value::Array(items) => ahead.extend(items.iter().map(|item| (key, item))),
            _ => found.push((key, value)),
        }
    }
    found
}

impl Checker {
    /// `scratch` stands in for the directories that the configuration names, which are another machine's.
    pub fn new(profile: &Path, config: &Table, scratch: &Path) -> Result<Self> {
        let here = Some(scratch.to_owned());
        let flags = Flags {
            data_dir: here.clone(),
            workspace: here,
            plugin_dirs: vec![scratch.to_owned()],
            ..Flags::default()
        };
        let settings = Settings::from_text(
            &format!("{}, under [config]", profile.display()),
            &config.to_string(),
            &flags,
        )?;
        for (plugin, table) in &settings.config.plugins {
            for (key, _) in
                values(&table.rest).into_iter().filter(|(key, value)| sounds_secret(key) && value.is_string())
            {
                output::note(format_args!(
                    "warning: `{key}` in plugins.{plugin} is shipped as it is written; if it is a secret, write {{ env = … }}, {{ file = … }} or {{ command = […] }}"
                ));
            }
        }
        Ok(Self { settings, owners: BTreeMap::new() })
    }

    /// Starts the one build in `directory` as far as its handshake, and returns its name and version.
    pub async fn admit(&mut self, directory: &Path, shown_as: &Path) -> Result<(String, String)> {
        let Some((plugin, path)) = builds_in(directory).next() else {
            bail!("{} has gone", shown_as.display())
        };
        self.judge(plugin, inspect_plugin(self.settings.clone(), &path, shown_as).await?)
    }

    pub async fn admit_builtin(&mut self, builtin: Builtin) -> Result<(String, String)> {
        self.judge(builtin.name.to_owned(), inspect_builtin(self.settings.clone(), builtin).await?)
    }

    fn judge(&mut self, plugin: String, inspection: Inspection) -> Result<(String, String)> {
        match inspection {
            Inspection { manifest: Some(manifest), .. } => {
                if !manifest.hook && self.settings.config.hooks.iter().any(|hook| hook.plugin == plugin) {
                    bail!("[config] names `{plugin}` as a hook, and it has none");
                }
                for command in manifest.commands {
                    if let Some(other) = self
                        .owners
                        .insert(command.name.clone(), plugin.clone())
                        .filter(|other| *other != plugin)
                    {
                        bail!(
                            "the plugins `{other}` and `{plugin}` both have the command `{}`",
                            command.name
                        );
                    }
                }
                Ok((plugin, manifest.version))
            }
            // Its users may be meant to configure it.
            Inspection { bad_settings: true, problem, .. }
                if !self.settings.config.plugins.contains_key(&plugin) =>
            {
                output::note(format_args!(
                    "warning: the bundle starts only once `{plugin}` is configured: {}",
                    problem.unwrap_or_default()
                ));
                Ok((plugin, String::new()))
            }
            Inspection { problem, .. } => bail!("{}", problem.unwrap_or_default()),
        }
    }

    pub fn check_names<'a>(&self, included: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        let config = &self.settings.config;
        let mut named = config.plugins.keys().chain(config.hooks.iter().map(|hook| &hook.plugin));
        match named.find(|name| !included.clone().any(|plugin| plugin == *name)) {
            Some(name) => bail!(
                "[config] names the plugin `{name}`, which is not in the bundle{}",
                did_you_mean(name, included)
            ),
            None => Ok(()),
        }
    }
}
