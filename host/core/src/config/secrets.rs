//! Which environment variables the configuration names as secrets. Plugins look the values up themselves,
//! because only a plugin knows which of its settings are secrets.

use std::collections::BTreeSet;

use serde_json::Value;

use super::schema::Config;

impl Config {
    /// The `NAME` of each `{ env = "NAME" }` in the tables of the `chosen` plugins.
    pub(crate) fn secret_variables(&self, chosen: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let mut ahead: Vec<&Value> = self
            .plugins
            .iter()
            .filter(|(name, _)| chosen(name))
            .flat_map(|(_, table)| table.rest.values())
            .collect();
        let mut names = BTreeSet::new();
        while let Some(value) = ahead.pop() {
            match value {
                Value::Object(table) => match table.get("env").and_then(Value::as_str) {
                    Some(name) if table.len() == 1 => _ = names.insert(name.to_owned()),
                    _ => ahead.extend(table.values()),
                },
                Value::Array(items) => ahead.extend(items),
                _ => {}
            }
        }
        names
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
