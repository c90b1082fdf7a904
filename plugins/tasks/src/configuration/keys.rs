//! The keys that are kept, and which of them are secret.
//!
//! Secrets follow no naming rule, so a key that is not listed here is dropped.

use std::collections::{BTreeMap, BTreeSet};

use hotplate_approval::APPROVAL_SWITCHES;
use hotplate_runner::{ModelInfo, Prices};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{HostPattern, NetworkMode, SandboxMode};
use hotplate_standard::provider::{PROVIDERS, holds_credentials};
use hotplate_standard::task::{AGENT_SANDBOX, Configuration, OUTPUT_SCHEMA};
use serde::de::DeserializeOwned;

pub const SANDBOX: &str = "sandbox";
pub const NETWORK: &str = "network";
pub const ALLOWED_HOSTS: &str = "allowedHosts";
pub const TURN_TIMEOUT: &str = "turnTimeout";
pub const COMMAND_TIMEOUT: &str = "commandExecutionTimeout";
pub const MAX_REQUESTS: &str = "allowedMaxRequests";
pub const MAX_COST: &str = "allowedMaxCost";
pub const CAPS: [&str; 4] = [TURN_TIMEOUT, COMMAND_TIMEOUT, MAX_REQUESTS, MAX_COST];

pub const HEADERS: &str = "openAiHeaders";
pub const PRICES: &str = "modelPrices";
pub const MODEL_INFO: &str = "openAiCustomModelInfo";

/// Checks that a value has a key's type, and returns it without any fields that are not ours.
type Reader = fn(&Value) -> Result<Value, hotplate_protocol::Error>;

fn read<T: DeserializeOwned + Serialize>(value: &Value) -> Result<Value, hotplate_protocol::Error> {
    Ok(json!(hotplate_protocol::decode::<T>(value.to_string().as_bytes())?))
}

fn read_globs(value: &Value) -> Result<Value, hotplate_protocol::Error> {
    // Each is matched against every command, at every call.
    if value.as_array().is_some_and(|globs| globs.len() > 256 || value.to_string().len() > 32 * 1024) {
        return Err(hotplate_protocol::Error::new(
            ErrorCode::InvalidData,
            "it may have 256 entries, and 32 KiB",
        ));
    }
    read::<Vec<String>>(value)
}

fn read_hosts(value: &Value) -> Result<Value, hotplate_protocol::Error> {
    read_globs(value).and_then(|_| read::<Vec<HostPattern>>(value))
}

fn read_prices(value: &Value) -> Result<Value, hotplate_protocol::Error> {
    if value
        .as_object()
        .is_some_and(|prices| prices.values().filter_map(Value::as_f64).any(|price| price < 0.0))
    {
        return Err(hotplate_protocol::Error::new(ErrorCode::InvalidData, "a price cannot be below 0"));
    }
    read::<Prices>(value)
}

fn read_cap(value: &Value) -> Result<Value, hotplate_protocol::Error> {
    let problem = || {
        hotplate_protocol::Error::new(ErrorCode::InvalidData, "expected a number above 0, or 0 for no cap")
    };
    value.as_f64().filter(|&cap| cap >= 0.0).map(|_| value.clone()).ok_or_else(problem)
}

/// Environment variables arrive in lower case, and TOML's habit is underscores.
pub(super) fn simplified(key: &str) -> String {
    key.replace(['_', '-'], "").to_lowercase()
}

pub(super) fn known_keys() -> impl Iterator<Item = (&'static str, Reader)> {
    let texts = ["apiProvider", "model", "mode", "reasoningEffort", "customInstructions"].into_iter();
    let texts = texts.chain(
        PROVIDERS
            .iter()
            .flat_map(|provider| [provider.model, provider.base_url, provider.key, provider.key_variable]),
    );
    let switches =
        APPROVAL_SWITCHES.into_iter().chain(["enableReasoningEffort", "mcpEnabled", "enableCheckpoints"]);
    let others: [(_, Reader); 14] = [
        (OUTPUT_SCHEMA, super::output_schema::read),
        ("checkpointTimeout", read_cap),
        (SANDBOX, read::<SandboxMode>),
        (AGENT_SANDBOX, read::<SandboxMode>),
        (NETWORK, read::<NetworkMode>),
        (ALLOWED_HOSTS, read_hosts),
        (PRICES, read_prices),
        ("commandTimeoutAllowlist", read::<Vec<String>>),
        ("tools", read_globs),
        ("allowedCommands", read::<Vec<String>>),
        ("deniedCommands", read::<Vec<String>>),
        ("customModes", read::<Vec<Value>>),
        (HEADERS, read::<BTreeMap<String, String>>),
        (MODEL_INFO, read::<ModelInfo>),
    ];
    texts
        .map(|key| (key, read::<String> as Reader))
        .chain(switches.map(|key| (key, read::<bool> as Reader)))
        .chain(CAPS.map(|key| (key, read_cap as Reader)))
        .chain(others)
}

fn is_secret(key: &str, value: &Value) -> bool {
    key == HEADERS
        || PROVIDERS.iter().any(|provider| {
            key == provider.key
                || key == provider.key_variable
                || (key == provider.base_url && value.as_str().is_some_and(holds_credentials))
        })
}

/// Resolves references to secrets in one of the host's settings. Never use it on a client's value: a reference
/// reads files and runs commands.
fn looked_up(key: &str, value: &Value) -> Result<Value, serde_json::Error> {
    let expose = |secret: &Secret| Value::from(secret.expose());
    Ok(match key {
        HEADERS => BTreeMap::<String, Secret>::deserialize(value)?
            .iter()
            .map(|(name, secret)| (name.clone(), expose(secret)))
            .collect(),
        _ if is_secret(key, value) => expose(&Secret::deserialize(value)?),
        _ => value.clone(),
    })
}

/// The keys of a `configuration` that Hotplate acts on.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Given {
    /// Safe to store.
    pub plain: Configuration,
    /// Kept in the host's memory only.
    pub secrets: Configuration,
}

impl Given {
    /// `prefix` leads the path in an error.
    pub fn read(configuration: &Configuration, prefix: &str) -> Result<Self> {
        let mut given = Self::default();
        for (key, reader) in known_keys() {
            // Clients send the fields of their settings form, filled in or not.
            let is_set = |value: &&Value| !value.is_null() && **value != "" && **value != json!({});
            let Some(value) = configuration.get(key).filter(is_set) else { continue };
            let value = reader(value).map_err(|problem| Error::invalid(format!("{prefix}{key}"), problem))?;
            if is_secret(key, &value) { &mut given.secrets } else { &mut given.plain }
                .insert(key.to_owned(), value);
        }
        Ok(given)
    }

    /// The host's `defaults` table. Unlike a client's, its unknown keys are mistakes.
    pub fn read_defaults(table: &Configuration) -> Result<Self> {
        let rename = |(given, value): (&String, &Value)| match known_keys()
            .find(|(key, _)| simplified(key) == simplified(given))
        {
            Some((key, _)) => match looked_up(key, value) {
                Ok(value) => Ok((key.to_owned(), value)),
                Err(problem) => Err(Error::invalid(format!("defaults.{given}"), problem)),
            },
            None => {
                let hint = hotplate_protocol::did_you_mean(given, known_keys().map(|(key, _)| key));
                Err(Error::invalid(
                    format!("defaults.{given}"),
                    format_args!("this is not a setting that Hotplate acts on{hint}"),
                ))
            }
        };
        Self::read(&table.iter().map(rename).collect::<Result<_>>()?, "defaults.")
    }

    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.secrets.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.plain.get(key).or_else(|| self.secrets.get(key))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// Overrides these keys with those of `newer`.
    pub fn update(&mut self, newer: Self) {
        for provider in PROVIDERS {
            // A new base URL drops the secrets that were given for the old one.
            if newer.get(provider.base_url).is_some_and(|url| self.get(provider.base_url) != Some(url)) {
                self.secrets.retain(|key, _| {
                    ![provider.key, provider.key_variable, provider.base_url, HEADERS].contains(&key.as_str())
                });
                self.plain.remove(provider.base_url);
            }
            if newer.get(provider.model).is_some() {
                self.plain.remove("model");
            }
        }
        self.plain.extend(newer.plain);
        self.secrets.extend(newer.secrets);
    }
}

/// A task's own settings over the host's defaults.
pub struct Effective<'a> {
    pub task: &'a Given,
    pub host: &'a Given,
    /// The secrets that the task was given, which a restart or an eviction may since have lost.
    pub expected_secrets: &'a BTreeSet<String>,
}

impl Effective<'_> {
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.task.get(key).or_else(|| self.host.get(key))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn output_schema(&self) -> Option<Value> {
        self.get(OUTPUT_SCHEMA).filter(|schema| **schema != false).cloned()
    }

    pub fn parsed<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.get(key)?).ok()
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn given(configuration: Value) -> Given {
        Given::read(configuration.as_object().unwrap(), "").unwrap()
    }

    #[test]
    fn only_listed_keys_are_kept_and_secrets_are_apart() {
        let read = given(json!({
            "mode": "ask", "apiKey": "k", "awsSessionToken": "t", "openAiHeaders": { "a": "b" }, "ollamaBaseUrl": "", "apiModelId": null,
            "openAiBaseUrl": "https://user:password@example.com", "anthropicBaseUrl": "https://example.com",
        }));
        assert_eq!(read.plain.keys().collect::<Vec<_>>(), ["anthropicBaseUrl", "mode"]);
        assert_eq!(read.secrets.keys().collect::<Vec<_>>(), ["apiKey", "openAiBaseUrl", "openAiHeaders"]);
    }

    #[test]
    fn a_key_does_not_follow_a_task_to_another_server() {
        let mut task = given(json!({ "openAiBaseUrl": "https://one.example", "openAiApiKey": "k" }));
        task.update(given(json!({ "openAiBaseUrl": "https://one.example" })));
        assert_eq!(task.text("openAiApiKey"), Some("k"));
        task.update(given(json!({ "openAiBaseUrl": "https://two.example" })));
        assert_eq!(task.text("openAiApiKey"), None);
    }
}
