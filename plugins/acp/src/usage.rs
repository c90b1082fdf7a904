//! Counting a prompt's model requests, tokens and cost, at its agent's relay. An agent with its own login has none, so its
//! meter serves if it has one, and else what it says.

use hotplate_runner::Usage;
use hotplate_sdk::prelude::*;

use crate::meter::Reading;
use crate::relay::Used;
use crate::wire;

/// What has been counted of a session, whose totals agents report.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    cost: f64,
    /// In and out. `None` in a session from before they were kept.
    tokens: Option<(u64, u64)>,
    /// The relay has counted the cost of the latest request, so what the agent says of that is no news.
    pub is_priced: bool,
}

impl Totals {
    pub fn of_new_session() -> Self {
        Self { tokens: Some((0, 0)), ..Self::default() }
    }

    /// The agent's own totals are then no news either, up to these.
    pub fn take_relayed(&mut self, used: Used) -> Usage {
        let mut usage = Usage::default();
        (usage.tokens_in, usage.tokens_out, usage.cost) =
            (used.tokens_in, used.tokens_out, used.cost.unwrap_or_default());
        self.is_priced = used.cost.is_some();
        self.add_tokens(&usage);
        usage
    }

    /// Whether a reading has all that has been counted.
    pub fn is_level_with(&self, reading: &Reading) -> bool {
        reading.tokens() >= self.tokens
    }

    pub fn take_update(&mut self, used: Option<u64>, cost: Option<&wire::Cost>) -> Usage {
        let mut usage = Usage::default();
        usage.context_tokens = used.filter(|&used| used > 0);
        if let Some(cost) = cost {
            let total = cost.amount;
            // An agent that has been restarted may count from zero again.
            usage.cost = if total >= self.cost { total - self.cost } else { total };
            usage.currency = cost.currency.as_deref().map(str::to_uppercase).filter(|code| code != "USD");
            self.cost = total;
        }
        if self.is_priced {
            (usage.cost, usage.currency) = (0.0, None);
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
        if !self.is_priced {
            usage.cost = (reading.cost.unwrap_or_default() - self.cost).max(0.0);
        }
        self.cost = self.cost.max(reading.cost.unwrap_or_default());
        (usage.tokens_in > 0 || usage.tokens_out > 0 || usage.cost > 0.0).then_some(usage)
    }

    /// From the `usage` of a prompt's result.
    pub fn take_result(&mut self, counts: Option<&wire::Usage>) -> Usage {
        let sum =
            |first, others: &[Option<u64>]| others.iter().flatten().copied().fold(first, u64::saturating_add);
        let mut usage = Usage::default();
        if let Some(counts) = counts {
            usage.tokens_in =
                sum(counts.input_tokens, &[counts.cached_read_tokens, counts.cached_write_tokens]);
            usage.tokens_out = sum(counts.output_tokens, &[counts.thought_tokens]);
        }
        self.add_tokens(&usage);
        usage
    }

    fn add_tokens(&mut self, usage: &Usage) {
        if let Some((tokens_in, tokens_out)) = &mut self.tokens {
            (*tokens_in, *tokens_out) =
                (tokens_in.saturating_add(usage.tokens_in), tokens_out.saturating_add(usage.tokens_out));
        }
    }
}

/// What is known of the requests of the prompt that is under way. Its first is counted as the prompt is sent.
#[derive(Default)]
pub struct Requests {
    /// How many of them the relay has passed on, leaving out retries, and how many have said what they used.
    pub relayed: usize,
    pub relayed_with_usage: usize,
    /// Why the latest has failed at the relay.
    pub failure: Option<String>,
    pub is_metered: bool,
    /// The meter's next request is the last one again.
    pub is_retrying: bool,
    /// The meter has not yet said what the latest used.
    pub is_owed_reading: bool,
    /// Without a relay or a meter: every tool has ended, so what the model says next is from a further request.
    pub is_between: bool,
    pub has_answer: bool,
    pub has_made_several: bool,
    pub has_cost: bool,
}

impl Requests {
    /// Whether each is seen before it goes out.
    pub fn are_seen(&self) -> bool {
        self.is_metered || self.relayed > 0
    }
}
