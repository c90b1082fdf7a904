//! Keeping the secrets of a workflow's plugin out of what is stored.

use hotplate_sdk::prelude::*;

/// A shorter one would match ordinary text.
const SHORTEST: usize = 8;

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, secrets: Vec<String>) {
        for secret in secrets.into_iter().filter(|secret| secret.len() >= SHORTEST) {
            // As it stands in a text that holds JSON.
            let quoted = json!(secret).to_string();
            self.0.extend([quoted[1..quoted.len() - 1].to_owned(), secret]);
        }
        // One may hold another.
        self.0.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.0.dedup();
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }

    pub fn mask_value(&self, value: Value) -> Value {
        match value {
            _ if self.0.is_empty() => value,
            Value::String(text) => self.mask(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.mask_value(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, value)| (self.mask(&key), self.mask_value(value))).collect()
            }
            other => other,
        }
    }
}
