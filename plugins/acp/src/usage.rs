//! Counting a prompt's model requests, tokens and cost. The relay sees those that use Hotplate's key. An agent tells of all its
//! own, by its meter if it has one, and else as best it can. Of the two counts, the larger holds.

use hotplate_runner::Usage;
use hotplate_sdk::prelude::*;

use crate::meter::Reading;
use crate::relay::Used;
use crate::wire;

/// What has been counted of a session, whose totals agents report.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    /// As the agent has reported it.
    cost: f64,
    /// In and out. `None` in a session from before they were kept.
    tokens: Option<(u64, u64)>,
    /// What the relay has counted, and the agent has not yet reported.
    relayed_cost: f64,
    /// The relay sees every request and knows the prices, so the agent's own figure does not count.
    pub is_priced: bool,
}

impl Totals {
    pub fn of_new_session() -> Self {
        Self { tokens: Some((0, 0)), ..Self::default() }
    }

    pub fn take_relayed(&mut self, used: Used, sees_all: bool) -> Usage {
        let mut usage = Usage::default();
        (usage.tokens_in, usage.tokens_out, usage.cost) =
            (used.tokens_in, used.tokens_out, used.cost.unwrap_or_default());
        self.is_priced = sees_all && used.cost.is_some();
        self.relayed_cost += if self.is_priced { 0.0 } else { usage.cost };
        self.add_tokens(&usage);
        usage
    }

    /// The part of a cost that the agent has just reported which is news.
    fn beyond_relayed(&mut self, cost: f64) -> f64 {
        let known = if self.is_priced { cost } else { cost.min(self.relayed_cost) };
        self.relayed_cost = (self.relayed_cost - known).max(0.0);
        cost - known
    }

    pub fn take_update(&mut self, used: Option<u64>, cost: Option<&wire::Cost>) -> Usage {
        let mut usage = Usage::default();
        usage.context_tokens = used.filter(|&used| used > 0);
        if let Some(cost) = cost {
            let total = cost.amount;
            // An agent that has been restarted may count from zero again.
            usage.cost = self.beyond_relayed(if total >= self.cost { total - self.cost } else { total });
            usage.currency = cost.currency.as_deref().map(str::to_uppercase).filter(|code| code != "USD");
            self.cost = total;
        }
        usage
    }

    /// Whether a reading has all that has been counted.
    pub fn is_level_with(&self, reading: &Reading) -> bool {
        reading.tokens() >= self.tokens
    }

    /// `None` if it has no news. Readings may come out of order.
    pub fn take_reading(&mut self, reading: &Reading) -> Option<Usage> {
        let (now, mut usage) = (reading.tokens()?, Usage::default());
        let counted = self.tokens.get_or_insert(now);
        (usage.tokens_in, usage.tokens_out) =
            (now.0.saturating_sub(counted.0), now.1.saturating_sub(counted.1));
        *counted = (counted.0.max(now.0), counted.1.max(now.1));
        usage.cost = self.beyond_relayed((reading.cost.unwrap_or_default() - self.cost).max(0.0));
        self.cost = self.cost.max(reading.cost.unwrap_or_default());
        (usage.tokens_in > 0 || usage.tokens_out > 0 || usage.cost > 0.0).then_some(usage)
    }

    /// From the `usage` of a prompt's result, less the tokens in and out that were `relayed`.
    pub fn take_result(&mut self, counts: Option<&wire::Usage>, relayed: (u64, u64)) -> Usage {
        let sum =
            |first, others: &[Option<u64>]| others.iter().flatten().copied().fold(first, u64::saturating_add);
        let mut usage = Usage::default();
        if let Some(counts) = counts {
            let tokens_in =
                sum(counts.input_tokens, &[counts.cached_read_tokens, counts.cached_write_tokens]);
            usage.tokens_in = tokens_in.saturating_sub(relayed.0);
            // Agents differ in whether the output has the reasoning in it, which their total shows.
            let has_thoughts = tokens_in.saturating_add(counts.output_tokens) == counts.total_tokens;
            let thoughts = counts.thought_tokens.filter(|_| !has_thoughts);
            usage.tokens_out = sum(counts.output_tokens, &[thoughts]).saturating_sub(relayed.1);
        }
        self.add_tokens(&usage);
        usage
    }

    fn add_tokens(&mut self, usage: &Usage) {
        if let Some(tokens) = &mut self.tokens {
            add_to(tokens, usage);
        }
    }
}

pub fn add_to((tokens_in, tokens_out): &mut (u64, u64), usage: &Usage) {
    *tokens_in = tokens_in.saturating_add(usage.tokens_in);
    *tokens_out = tokens_out.saturating_add(usage.tokens_out);
}

/// What is known of the requests of the prompt that is under way, leaving out retries. Its first is counted as the prompt is sent.
#[derive(Default)]
pub struct Requests {
    relayed: usize,
    /// Those after the first that the agent has told of.
    further: usize,
    /// How many of the relayed have said what they used, and their tokens in and out.
    pub relayed_with_usage: usize,
    pub relayed_tokens: (u64, u64),
    /// Why the latest has failed at the relay.
    pub failure: Option<String>,
    pub is_metered: bool,
    /// The meter's next request is the last one again.
    pub is_retrying: bool,
    /// The meter has not yet said what the latest used.
    pub is_owed_reading: bool,
    /// Without a meter: every tool has ended, so what the model says next is from a further request.
    pub is_between: bool,
    pub has_answer: bool,
    pub has_cost: bool,
}

impl Requests {
    /// Returns whether it is still to be counted.
    pub fn add_relayed(&mut self) -> bool {
        self.relayed += 1;
        self.relayed > 1 + self.further
    }

    /// Likewise for one that the agent has told of.
    pub fn add_further(&mut self) -> bool {
        self.further += 1;
        !self.are_all_relayed()
    }

    pub fn are_all_relayed(&self) -> bool {
        self.relayed > self.further
    }

    pub fn are_all_counted_by_relay(&self) -> bool {
        self.are_all_relayed() && self.relayed_with_usage >= self.relayed
    }

    pub fn are_several(&self) -> bool {
        self.further > 0
    }
}

#[test]
fn a_request_that_is_relayed_is_counted_once_and_hides_none_that_is_not() {
    let (mut totals, mut requests) = (Totals::of_new_session(), Requests::default());
    let report = |totals: &mut Totals, so_far: f64| {
        totals.take_update(None, Some(&wire::Cost { amount: so_far, currency: None })).cost
    };
    assert_eq!(
        [requests.add_relayed(), requests.add_relayed(), requests.add_further()],
        [false, true, false]
    );
    assert_eq!(totals.take_relayed(Used { cost: Some(0.25), ..Used::default() }, false).cost, 0.25);
    assert_eq!(report(&mut totals, 0.25), 0.0);
    // These use the agent's own login.
    assert_eq!(
        [requests.add_further(), requests.add_further(), requests.are_all_relayed()],
        [true, true, false]
    );
    assert_eq!(report(&mut totals, 2.25), 2.0);
}
