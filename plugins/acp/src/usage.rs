//! Counting a prompt's model requests, tokens and cost, from a meter if the agent has one, and else from what it says.

use hotplate_runner::Usage;
use hotplate_sdk::prelude::*;

use crate::meter::Reading;

/// What has been counted of a session, whose totals agents report.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    cost: f64,
    /// In and out. `None` in a session from before they were kept.
    tokens: Option<(u64, u64)>,
}

impl Totals {
    pub fn of_new_session() -> Self {
        Self { cost: 0.0, tokens: Some((0, 0)) }
    }

    /// From a `usage_update`.
    pub fn take_update(&mut self, update: &Value) -> Usage {
        let mut usage = Usage::default();
        usage.context_tokens = update["used"].as_u64().filter(|&used| used > 0);
        if let Some(total) = update["cost"]["amount"].as_f64() {
            // An agent that has been restarted may count from zero again.
            usage.cost = if total >= self.cost { total - self.cost } else { total };
            usage.currency =
                update["cost"]["currency"].as_str().map(str::to_uppercase).filter(|code| code != "USD");
            self.cost = total;
        }
        usage
    }

    /// `None` if it has no news. Readings may come out of order.
    pub fn take_reading(&mut self, reading: &Reading) -> Option<Usage> {
        let (now, mut usage) = (reading.tokens()?, Usage::default());
        let counted = self.tokens.get_or_insert(now);
        (usage.tokens_in, usage.tokens_out) =
            (now.0.saturating_sub(counted.0), now.1.saturating_sub(counted.1));
        *counted = (counted.0.max(now.0), counted.1.max(now.1));
        usage.cost = (reading.cost.unwrap_or_default() - self.cost).max(0.0);
        self.cost = self.cost.max(reading.cost.unwrap_or_default());
        (usage.tokens_in > 0 || usage.tokens_out > 0 || usage.cost > 0.0).then_some(usage)
    }

    /// From the `usage` of a prompt's result.
    pub fn take_result(&mut self, counts: &Value) -> Usage {
        let sum =
            |keys: &[&str]| keys.iter().filter_map(|key| counts[key].as_u64()).fold(0, u64::saturating_add);
        let mut usage = Usage::default();
        usage.tokens_in = sum(&["inputTokens", "cachedReadTokens", "cachedWriteTokens"]);
        usage.tokens_out = sum(&["outputTokens", "thoughtTokens"]);
        if let Some((tokens_in, tokens_out)) = &mut self.tokens {
            (*tokens_in, *tokens_out) =
                (tokens_in.saturating_add(usage.tokens_in), tokens_out.saturating_add(usage.tokens_out));
        }
        usage
    }
}

/// What is known of the requests of the prompt that is under way. Its first is counted as the prompt is sent.
#[derive(Default)]
pub struct Requests {
    pub is_metered: bool,
    /// The meter's next request is the last one again.
    pub is_retrying: bool,
    /// The meter has not yet said what the latest used.
    pub is_owed_reading: bool,
    /// Without a meter: every tool has ended, so what the model says next is from a further request.
    pub is_between: bool,
    pub has_answer: bool,
    pub has_made_several: bool,
    pub has_cost: bool,
}
