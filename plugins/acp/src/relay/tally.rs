//! Reading what a request has used from its answer as that passes, in OpenAI's two formats, Anthropic's and Gemini's.

use hotplate_runner::Prices;
use hotplate_sdk::prelude::*;

/// Of an event, or of an answer that is not a stream. A longer one is not counted.
const LONGEST: usize = 16 * 1024 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Used {
    /// With those from the cache.
    pub tokens_in: u64,
    pub tokens_out: u64,
    pub cost: Option<f64>,
}

/// The answer's so far.
#[derive(Default)]
struct Counts {
    fresh: u64,
    cache_read: u64,
    cache_write: u64,
    output: u64,
    /// As OpenRouter states it.
    cost: Option<f64>,
}

impl Counts {
    fn take(&mut self, usage: &Value) {
        let count = |path: &str| usage.pointer(path).and_then(Value::as_u64);
        let first = |paths: &[&str]| paths.iter().find_map(|path| count(path)).unwrap_or_default();
        // Only Anthropic leaves the cache's tokens out of the input.
        let within_input = first(&[
            "/prompt_tokens_details/cached_tokens",
            "/input_tokens_details/cached_tokens",
            "/cachedContentTokenCount",
        ]);
        let input = first(&["/prompt_tokens", "/input_tokens", "/promptTokenCount"]);
        let output = first(&["/completion_tokens", "/output_tokens", "/candidatesTokenCount"]);
        if input > 0 {
            self.fresh = input.saturating_sub(within_input);
        }
        self.cache_read = self.cache_read.max(within_input).max(first(&["/cache_read_input_tokens"]));
        self.cache_write = self.cache_write.max(first(&["/cache_creation_input_tokens"]));
        // Only Gemini leaves thinking out of the output.
        self.output = self.output.max(output.saturating_add(first(&["/thoughtsTokenCount"])));
        self.cost = usage["cost"].as_f64().or(self.cost);
    }

    fn used(&self, prices: Option<Prices>) -> Used {
        let priced = prices.map(|Prices { input, output, cache_read, cache_write }| {
            let of_cache = self.cache_read as f64 * cache_read.unwrap_or(input)
                + self.cache_write as f64 * cache_write.unwrap_or(input);
            (self.fresh as f64 * input + of_cache + self.output as f64 * output) / 1e6
        });
        let tokens_in = self.fresh.saturating_add(self.cache_read).saturating_add(self.cache_write);
        Used { tokens_in, tokens_out: self.output, cost: priced.or(self.cost) }
    }
}

pub struct Tally {
    is_stream: bool,
    prices: Option<Prices>,
    unread: Vec<u8>,
    counts: Counts,
    reported: Used,
}

impl Tally {
    pub fn new(is_stream: bool, prices: Option<Prices>) -> Self {
        Self { is_stream, prices, unread: Vec::new(), counts: Counts::default(), reported: Used::default() }
    }

    /// Returns what has been used once the answer has said it all, and so before the agent can act on that.
    pub fn add(&mut self, piece: &[u8]) -> Option<Used> {
        let mut is_final = false;
        for part in piece.split_inclusive(|byte| self.is_stream && *byte == b'\n').collect::<Vec<_>>() {
            if self.unread.len() < LONGEST {
                self.unread.extend_from_slice(part);
            }
            if self.is_stream && part.ends_with(b"\n") {
                is_final |= self.read();
            }
        }
        is_final.then(|| self.unreported()).flatten()
    }

    /// At the answer's end, or where it was cut short.
    pub fn finish(&mut self) -> Option<Used> {
        self.read();
        self.unreported()
    }

    /// Returns whether no further counts are to come.
    fn read(&mut self) -> bool {
        let text = std::mem::take(&mut self.unread);
        let json = text.strip_prefix(b"data:").unwrap_or(&text);
        let has_usage = memchr::memmem::find(json, b"\"usage").is_some();
        let Some(event) = has_usage.then(|| serde_json::from_slice::<Value>(json).ok()).flatten() else {
            return false;
        };
        let event = event.as_array().and_then(|events| events.last()).unwrap_or(&event);
        let places = ["/usage", "/message/usage", "/response/usage", "/usageMetadata"];
        places.iter().filter_map(|place| event.pointer(place)).for_each(|usage| self.counts.take(usage));
        let is_unfinished =
            event["candidates"].is_array() && event["candidates"][0]["finishReason"].is_null();
        event["type"] != "message_start" && !is_unfinished
    }

    fn unreported(&mut self) -> Option<Used> {
        let now = self.counts.used(self.prices);
        let before = std::mem::replace(&mut self.reported, now);
        let fresh = Used {
            tokens_in: now.tokens_in.saturating_sub(before.tokens_in),
            tokens_out: now.tokens_out.saturating_sub(before.tokens_out),
            cost: now.cost.map(|cost| (cost - before.cost.unwrap_or_default()).max(0.0)),
        };
        (fresh.tokens_in > 0 || fresh.tokens_out > 0 || fresh.cost > Some(0.0)).then_some(fresh)
    }
}

#[test]
fn each_format_is_counted_once_wherever_its_answer_is_cut() {
    let streams = [
        vec![
            json!({ "choices": [{}], "usage": null }),
            json!({ "usage": { "prompt_tokens": 30, "prompt_tokens_details": { "cached_tokens": 20 }, "completion_tokens": 7 } }),
        ],
        vec![
            json!({ "response": { "usage": { "input_tokens": 30, "input_tokens_details": { "cached_tokens": 20 }, "output_tokens": 7 } } }),
        ],
        vec![
            json!({ "type": "message_start", "message": { "usage": { "input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 1 } } }),
            json!({ "type": "message_delta", "usage": { "output_tokens": 7 } }),
        ],
        vec![
            json!({ "candidates": [{}], "usageMetadata": { "promptTokenCount": 30 } }),
            json!({ "candidates": [{ "finishReason": "STOP" }], "usageMetadata":
                { "promptTokenCount": 30, "cachedContentTokenCount": 20, "candidatesTokenCount": 3, "thoughtsTokenCount": 4 } }),
        ],
    ];
    let prices = Some(Prices { input: 1e6, output: 100e6, cache_read: Some(0.5e6), cache_write: None });
    let expected = Used { tokens_in: 30, tokens_out: 7, cost: Some(720.0) };
    for events in &streams {
        let text: String = events.iter().map(|event| format!("event: x\r\ndata: {event}\r\n\r\n")).collect();
        for size in 1..text.len() {
            let mut tally = Tally::new(true, prices);
            let reports = Vec::from_iter(text.as_bytes().chunks(size).filter_map(|piece| tally.add(piece)));
            assert_eq!((reports, tally.finish()), (vec![expected], None), "{text}");
        }
    }
    let mut whole = Tally::new(false, None);
    assert_eq!(
        whole.add(b"{\n\"usage\": {\n\"prompt_tokens\": 30, \"completion_tokens\": 7, \"cost\": 720}}"),
        None
    );
    assert_eq!(whole.finish(), Some(expected));
}
