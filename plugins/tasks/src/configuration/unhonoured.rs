//! The keys of a `configuration` that have no effect here, and how its sender is told.

use std::sync::atomic::{AtomicBool, Ordering};

use hotplate_sdk::prelude::*;
use hotplate_standard::task::Configuration;

use super::keys::{
    CAPS, COMMAND_TIMEOUT, MAX_COST, MAX_REQUESTS, SANDBOX, TURN_TIMEOUT, known_keys, simplified,
};

/// Roo Code's, which would change what an agent does. A list, because only keys that are known to be no secret are logged.
const KEYS: [&str; 10] = [
    "alwaysAllowFollowupQuestions",
    "alwaysAllowModeSwitch",
    "anthropicUseAuthToken",
    "autoCondenseContext",
    "customModePrompts",
    "language",
    "modelTemperature",
    "openAiUseAzure",
    "requestDelaySeconds",
    "writeDelayMs",
];
/// Roo Code's, which would restrict a task.
const RESTRICTIONS: [&str; 7] = [
    "consecutiveMistakeLimit",
    "disabledTools",
    "modelMaxThinkingTokens",
    "modelMaxTokens",
    "openRouterSpecificProvider",
    "preventCompletionWithOpenTodos",
    "rateLimitSeconds",
];
/// Ours, which a task does not keep among its settings.
const FOR_STARTING: [&str; 3] = ["runner", "workingDirectory", "worktree"];
/// What people write for a cap, going by the flags of `run`.
const GUESSES: [(&str, &str); 4] = [
    (MAX_COST, "maxCost"),
    (MAX_REQUESTS, "maxRequests"),
    (COMMAND_TIMEOUT, "commandTimeout"),
    (TURN_TIMEOUT, "timeout"),
];
const MOST_NOTICES: usize = 16;
const LONGEST_KEY: usize = 64;

fn is_set(configuration: &Configuration, key: &str) -> bool {
    let does_nothing = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    configuration.get(key).is_some_and(|value| !does_nothing.contains(value))
}

/// What its task's transcript is to say. A misspelt sandbox or cap is an error, since nobody may be there to read.
pub fn notices_on(configuration: &Configuration) -> Result<Vec<String>> {
    let ours = known_keys().map(|(key, _)| key).chain(FOR_STARTING).map(|key| (key, key));
    let ours: Vec<_> = ours.chain(GUESSES).map(|(key, spelling)| (key, simplified(spelling))).collect();
    let is_unknown = |key: &&String| key.len() <= LONGEST_KEY && ours.iter().all(|(known, _)| known != key);
    let mut notices = Vec::new();
    for key in configuration.keys().filter(is_unknown).filter(|key| is_set(configuration, key)) {
        let given = simplified(key);
        let near = ours.iter().filter_map(|(known, simple)| {
            let edits = strsim::osa_distance(&given, simple);
            let is_near = edits <= 1 + usize::from(simple.len() >= 7)
                || (*known == SANDBOX && given.starts_with(SANDBOX));
            is_near.then_some((edits, *known))
        });
        match near.min() {
            Some((_, meant)) if meant == SANDBOX || CAPS.contains(&meant) => {
                let problem = format!("there is no such setting; did you mean `{meant}`?");
                return Err(Error::invalid(format!("configuration.{key}"), problem));
            }
            Some((_, meant)) => {
                notices.push(format!("`{key}` is no setting, and is ignored; did you mean `{meant}`?"))
            }
            None => {}
        }
    }
    notices.truncate(MOST_NOTICES);
    let unenforced: Vec<_> = RESTRICTIONS.into_iter().filter(|key| is_set(configuration, key)).collect();
    if !unenforced.is_empty() {
        notices.push(format!("These settings of Roo Code's are not enforced: {}.", unenforced.join(", ")));
    }
    Ok(notices)
}

/// Which of `KEYS` have been logged.
#[derive(Default)]
pub struct Unhonoured([AtomicBool; KEYS.len()]);

impl Unhonoured {
    pub fn log_once(&self, configuration: &Configuration) {
        let fresh = KEYS
            .iter()
            .zip(&self.0)
            .filter(|(key, logged)| is_set(configuration, key) && !logged.swap(true, Ordering::Relaxed));
        let fresh: Vec<&str> = fresh.map(|(key, _)| *key).collect();
        if !fresh.is_empty() {
            warn!("these settings in `configuration` have no effect: {}", fresh.join(", "));
        }
    }
}
