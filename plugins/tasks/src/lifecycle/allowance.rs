//! A task's caps on time, requests and cost, and when a turn has reached one.

use std::time::Duration;

use hotplate_sdk::prelude::*;
use tokio::time::Instant;

use crate::configuration::{COMMAND_TIMEOUT, Effective, MAX_COST, MAX_REQUESTS, TURN_TIMEOUT};
use crate::store::record::Record;

/// Keeps arithmetic on instants far from overflow.
const MOST_SECONDS: f64 = 1e9;
/// Sums of prices are not exact.
const ROUNDING: f64 = 1e-9;

/// A cap at which a turn ends.
#[derive(Clone)]
pub struct Reached {
    pub key: &'static str,
    pub cause: String,
}

/// The caps on requests and cost. They count over all turns, from when a client last chose to go on.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub requests: Option<f64>,
    pub cost: Option<f64>,
}

fn cap(settings: &Effective<'_>, key: &str) -> Option<f64> {
    settings.parsed(key).filter(|&cap| cap > 0.0)
}

impl Allowance {
    pub fn of(settings: &Effective<'_>) -> Self {
        Self { requests: cap(settings, MAX_REQUESTS), cost: cap(settings, MAX_COST) }
    }

    /// The cap that `further` more requests would pass, with the text of Roo Code's ask about it.
    pub fn passed_by(self, further: u64, record: &Record) -> Option<(Reached, Value)> {
        let ((earlier_requests, earlier_cost), used) = (record.counted_from, &record.token_usage);
        let (requests, cost) =
            (used.requests.saturating_sub(earlier_requests), used.total_cost - earlier_cost);
        if let Some(most) = self.requests.filter(|&most| (requests + further) as f64 > most) {
            let cause = format!("the task has made {requests} of its {most} requests ({MAX_REQUESTS})");
            return Some((
                Reached { key: MAX_REQUESTS, cause },
                json!({ "count": most as u64, "type": "requests" }),
            ));
        }
        let most = self.cost.filter(|&most| cost > most + ROUNDING)?;
        let cause = format!("the task has cost ${cost:.4}, and {MAX_COST} is {most}");
        Some((Reached { key: MAX_COST, cause }, json!({ "count": format!("{most:.2}"), "type": "cost" })))
    }

    /// After a request has begun: the cap that it should have waited for. `at_start` is the requests and cost before the turn.
    pub fn overrun(self, record: &Record, at_start: (u64, f64)) -> Option<Reached> {
        let used = &record.token_usage;
        let is_unpriced = used.requests > at_start.0 + 1 && used.total_cost <= at_start.1;
        if self.cost.is_some() && is_unpriced {
            let cause = format!(
                "{MAX_COST} cannot be kept, because the agent reports no cost in US dollars as it works"
            );
            return Some(Reached { key: MAX_COST, cause });
        }
        self.passed_by(0, record).map(|(reached, _)| reached)
    }
}

/// The caps on the time of one turn, and of each command in it.
pub struct Clocks {
    turn: Option<f64>,
    command: Option<f64>,
    exempt_commands: Vec<String>,
    /// `None` while the turn is held.
    began: Option<Instant>,
    running: Vec<(String, Instant)>,
}

impl Clocks {
    pub fn of(settings: &Effective<'_>) -> Self {
        Self {
            turn: cap(settings, TURN_TIMEOUT),
            command: cap(settings, COMMAND_TIMEOUT),
            exempt_commands: settings.parsed("commandTimeoutAllowlist").unwrap_or_default(),
            began: Some(Instant::now()),
            running: Vec::new(),
        }
    }

    pub fn hold(&mut self, is_held: bool) {
        self.began = (!is_held).then(Instant::now);
    }

    pub fn set_running(&mut self, mut lines: Vec<String>) {
        lines.retain(|line| !self.exempt_commands.iter().any(|prefix| line.starts_with(prefix.trim())));
        let since =
            |line: &String| self.running.iter().find(|(known, _)| known == line).map(|(_, since)| *since);
        self.running = lines
            .into_iter()
            .map(|line| (since(&line), line))
            .map(|(since, line)| (line, since.unwrap_or_else(Instant::now)))
            .collect();
    }

    /// When the next cap is reached, with the command if it is one's.
    fn next(&self) -> Option<(Instant, Option<&str>)> {
        let after = |start: Instant, seconds: f64| start + Duration::from_secs_f64(seconds.min(MOST_SECONDS));
        let of_commands = self
            .running
            .iter()
            .filter_map(|(line, since)| Some((after(*since, self.command?), Some(&**line))));
        of_commands
            .chain(self.began.zip(self.turn).map(|(began, seconds)| (after(began, seconds), None)))
            .min()
    }

    pub async fn run_out(&self) -> Reached {
        let Some((deadline, command)) = self.next() else { return std::future::pending().await };
        tokio::time::sleep_until(deadline).await;
        let (key, what, seconds) = match command {
            Some(line) => (COMMAND_TIMEOUT, format!("`{line:.200}`"), self.command),
            None => (TURN_TIMEOUT, "the turn".to_owned(), self.turn),
        };
        Reached { key, cause: format!("{what} was ended after {} s ({key})", seconds.unwrap_or_default()) }
    }
}
