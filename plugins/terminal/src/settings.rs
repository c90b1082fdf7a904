//! The `[plugins.terminal]` table.

use std::collections::BTreeMap;

use hotplate_sdk::Process;
use hotplate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub shell: Vec<String>,
    pass_env: Vec<String>,
    env: BTreeMap<String, Secret>,
    pub max_terminals: usize,
}

impl Default for Settings {
    fn default() -> Self {
        let shell = std::env::var("SHELL").ok().filter(|shell| shell.starts_with('/'));
        Self {
            shell: vec![shell.unwrap_or_else(|| "/bin/sh".to_owned())],
            pass_env: Vec::new(),
            env: BTreeMap::new(),
            max_terminals: 64,
        }
    }
}

impl Settings {
    pub fn of(plugin: &Plugin) -> Result<Self> {
        let settings: Self = plugin.config()?;
        Process::check_program(settings.shell.first().map_or("", String::as_str))
            .map_err(|problem| Error::invalid("shell", problem))?;
        if settings.max_terminals == 0 {
            return Err(Error::invalid(
                "max_terminals",
                "it must be at least 1; `enabled = false` turns terminals off",
            ));
        }
        Ok(settings)
    }

    pub fn process(&self, command: &[String]) -> Process {
        Process::new(command.first().map_or("", String::as_str))
            .args(command.iter().skip(1))
            .inherit_basic_envs()
            .inherit_envs(&self.pass_env)
            .envs([("TERM", "xterm-256color"), ("COLORTERM", "truecolor")])
            .envs(self.env.iter().map(|(name, value)| (name, value.expose())))
    }
}
