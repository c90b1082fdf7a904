//! The checked result of a turn whose task has an `outputSchema`.

use hotplate_sdk::prelude::*;

use crate::configuration::output_schema::check;

/// A result that does not fit is a try, and so is ending without one.
const MOST_TRIES: u32 = 3;
const LONGEST_RESULT: usize = 512 * 1024;

pub struct TypedResult {
    pub schema: Value,
    accepted: Option<Value>,
    failed_tries: u32,
}

impl TypedResult {
    pub fn new(schema: Value) -> Self {
        Self { schema, accepted: None, failed_tries: 0 }
    }

    /// An error says what is wrong. A later result replaces an earlier one, even if it does not fit.
    pub async fn submit(&mut self, value: Value) -> Result<(), String> {
        let checked = match value.to_string().len() {
            _ if let Err(problem) = hotplate_standard::refuse_deep(&value) => Err(format!("it {problem}")),
            ..=LONGEST_RESULT => check(&self.schema, &value).await,
            _ => Err(format!("it may have {} KiB", LONGEST_RESULT / 1024)),
        };
        self.accepted = checked.is_ok().then_some(value);
        self.failed_tries += u32::from(checked.is_err());
        checked.map_err(|problem| format!("the result does not fit its schema: {problem}"))
    }

    /// The result as JSON. Without one that was submitted, the turn's `answer` must be that.
    pub async fn conclude(&mut self, answer: &str) -> Result<String, String> {
        if self.accepted.is_none() {
            let Ok(value) = hotplate_protocol::decode(answer.trim_start_matches('\u{feff}').as_bytes())
            else {
                self.failed_tries += 1;
                return Err("no result was submitted, and the answer is not JSON".to_owned());
            };
            self.submit(value).await?;
        }
        Ok(json!(self.accepted).to_string())
    }

    /// Why the turn fails, if `problem` was with its last try.
    pub fn give_up_on(&self, problem: &str) -> Option<String> {
        (self.failed_tries >= MOST_TRIES)
            .then(|| format!("after {MOST_TRIES} tries, {problem} (outputSchema)"))
    }
}
