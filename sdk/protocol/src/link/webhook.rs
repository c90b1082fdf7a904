//! How the host hands a plugin what was posted to one of its webhooks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The name of the call. No command has a slash, so only a manifest's `webhooks` can take it.
pub fn webhook_command(name: &str) -> String {
    format!("webhook/{name}")
}

/// It comes from anyone at all.
#[derive(Clone, Serialize, Deserialize)]
pub struct WebhookRequest {
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// In base64.
    pub body: String,
}
