//! Roo Code's settings that would change what an agent does, and that have no effect here.

use std::sync::atomic::{AtomicBool, Ordering};

use hotplate_protocol::task::Configuration;
use hotplate_sdk::prelude::*;

/// A list, rather than every unknown key, because only keys that are known to be no secret are logged.
const KEYS: [&str; 22] = [
    "allowedMaxCost",
    "allowedMaxRequests",
    "alwaysAllowFollowupQuestions",
    "alwaysAllowModeSwitch",
    "alwaysAllowSubtasks",
    "anthropicUseAuthToken",
    "autoCondenseContext",
    "commandExecutionTimeout",
    "commandTimeoutAllowlist",
    "consecutiveMistakeLimit",
    "customModePrompts",
    "disabledTools",
    "enableCheckpoints",
    "language",
    "modelMaxThinkingTokens",
    "modelMaxTokens",
    "modelTemperature",
    "openAiUseAzure",
    "openRouterSpecificProvider",
    "rateLimitSeconds",
    "requestDelaySeconds",
    "writeDelayMs",
];

/// Which of `KEYS` have been logged.
#[derive(Default)]
pub struct Unhonoured([AtomicBool; KEYS.len()]);

impl Unhonoured {
    pub fn log_once(&self, configuration: &Configuration) {
        let does_nothing = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
        let is_set = |key: &str| configuration.get(key).is_some_and(|value| !does_nothing.contains(value));
        let fresh = KEYS
            .iter()
            .zip(&self.0)
            .filter(|(key, logged)| is_set(key) && !logged.swap(true, Ordering::Relaxed));
        let fresh: Vec<&str> = fresh.map(|(key, _)| *key).collect();
        if !fresh.is_empty() {
            warn!("these settings in `configuration` have no effect: {}", fresh.join(", "));
        }
    }
}
