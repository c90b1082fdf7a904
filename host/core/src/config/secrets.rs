//! Which environment variables and files the configuration names as secrets. Plugins look the values up themselves,
//! because only a plugin knows which of its settings are secrets.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

use super::schema::Config;

impl Config {
    /// The `NAME` of each `{ env = "NAME" }` in the tables of the `chosen` plugins.
    pub(crate) fn secret_variables(&self, chosen: impl Fn(&str) -> bool) -> BTreeSet<String> {
        self.references(chosen).filter_map(|reference| Some(reference["env"].as_str()?.to_owned())).collect()
    }

    /// The path of each `{ file = … }` in the plugins' tables.
    pub(crate) fn secret_files(&self) -> Vec<PathBuf> {
        let named = self.references(|_| true).filter_map(|reference| reference["file"].as_str());
        named
            .map(|path| hotplate_protocol::from_home(path.as_ref()))
            .filter(|path| path.is_absolute())
            .collect()
    }

    /// Whatever has the form of a reference in those tables.
    pub(crate) fn references(&self, chosen: impl Fn(&str) -> bool) -> impl Iterator<Item = &Value> {
        let tables = self.plugins.iter().filter(|(name, _)| chosen(name));
        let mut ahead: Vec<&Value> = tables.flat_map(|(_, table)| table.rest.values()).collect();
        std::iter::from_fn(move || {
            let value = ahead.pop()?;
            ahead.extend(value.as_object().into_iter().flat_map(|table| table.values()));
            ahead.extend(value.as_array().into_iter().flatten());
            Some(value)
        })
        .filter(|value| is_reference(value))
    }
}

/// Whether `value` has the form of a reference to a secret.
pub fn is_reference(value: &Value) -> bool {
    let only_entry = value.as_object().filter(|table| table.len() == 1).and_then(|table| table.iter().next());
    only_entry.is_some_and(|(key, value)| match key.as_str() {
        "env" | "file" => value.is_string(),
        "command" => value.is_array(),
        _ => false,
    })
}

/// Goes by the name, since only a plugin knows what its settings mean.
pub fn sounds_secret(key: &str) -> bool {
    ["key", "token", "secret", "password", "credentials", "headers"]
        .iter()
        .any(|word| key.to_lowercase().ends_with(word))
}
