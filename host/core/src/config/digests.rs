//! The settings that decide how work is done, each as a digest, so that two processes can compare theirs without
//! sending each other the values.

use std::collections::{BTreeMap, BTreeSet};

use hotplate_protocol::host::SettingDigests;
use hotplate_router::to_json;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use hotplate_sandbox::real_path;

use super::schema::{Config, Sandbox};
use crate::lock_file::hex;

/// These say where a host is, and how it is reached and observed.
const NOT_COMPARED: [&str; 7] =
    ["socket", "data_dir", "workspace", "poll_interval", "listeners", "client", "log"];

/// Each value that is not a table, by its dotted key.
fn flatten(table: impl Serialize) -> BTreeMap<String, Value> {
    let mut leaves = BTreeMap::new();
    let mut ahead = vec![(Vec::<String>::new(), serde_json::to_value(table).unwrap_or_default())];
    while let Some((path, value)) = ahead.pop() {
        match value {
            Value::Object(table) => ahead.extend(table.into_iter().map(|(key, value)| {
                let key = if key.contains('.') { format!("{key:?}") } else { key };
                ([&path[..], &[key]].concat(), value)
            })),
            value => _ = leaves.insert(path.join("."), value),
        }
    }
    leaves
}

pub(super) fn keys_of(table: impl Serialize) -> BTreeSet<String> {
    flatten(table).into_keys().collect()
}

pub(super) fn is_compared(key: &str) -> bool {
    !NOT_COMPARED.contains(&key.split('.').next().unwrap_or(key))
}

fn digests_of(table: impl Serialize) -> SettingDigests {
    let digest = |(key, mut value): (String, Value)| {
        value.sort_all_objects();
        let digest = hex(&Sha256::digest(to_json(&(&key, value))));
        (key, digest)
    };
    flatten(table).into_iter().filter(|(key, _)| is_compared(key)).map(digest).collect()
}

impl Config {
    pub(crate) fn digests(&self) -> SettingDigests {
        let mut config = self.clone();
        let paths = config.plugin_dirs.iter_mut().chain(&mut config.lock_file);
        let Sandbox { writable, unreadable, readable, .. } = &mut config.sandbox;
        paths.chain(writable).chain(unreadable).chain(readable).for_each(|path| *path = real_path(path));
        digests_of(config)
    }

    pub(crate) fn digests_of_plugin(&self, name: &str) -> SettingDigests {
        digests_of(json!({ "plugins": { name: self.plugins.get(name).cloned().unwrap_or_default() } }))
    }
}
