//! What a fleet keeps in JetStream, and the subjects that it uses. All are public: docs/fleet.md lists them.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::kv::Store;
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use hotplate_sdk::prelude::*;

/// How long a host may be silent before its tasks go to another.
const LEASE: Duration = Duration::from_secs(20);
/// How long a host stays listed without renewing that.
pub const PRESENCE: Duration = Duration::from_secs(20);
const EVENTS_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
const CONSUMER: &str = "hosts";
/// Every host has at most one request for work open.
const MOST_HOSTS: i64 = 10_000;

/// Any text as one token of a subject, and as a key. What is special to either is written `=XX`.
pub fn token(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'-' | b'_' | b'/' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("={byte:02X}"),
    };
    text.bytes().map(escape).collect()
}

pub struct Layout {
    pub tasks: Stream,
    pub queue: PullConsumer,
    pub dead_letters: Stream,
    pub events: Stream,
    pub outcomes: Store,
    pub hosts: Store,
}

impl Layout {
    /// Makes what is missing. What exists is left as its operator has tuned it.
    pub async fn provide(jetstream: &async_nats::jetstream::Context, fleet: &str) -> Result<Self> {
        let stream = async |name: &str, subject: &str, config: stream::Config| {
            let (name, subjects) = (format!("{fleet}_{name}"), vec![format!("{fleet}.{subject}.>")]);
            jetstream.get_or_create_stream(stream::Config { name, subjects, ..config }).await
        };
        // As the stream that a bucket is, because the library's own way fails on a server older than 2.10.
        let bucket = async |name: &str, max_age: Duration| {
            let config = stream::Config {
                name: format!("KV_{fleet}_{name}"),
                subjects: vec![format!("$KV.{fleet}_{name}.>")],
                max_messages_per_subject: 1,
                max_age,
                discard: DiscardPolicy::New,
                allow_rollup: true,
                deny_delete: true,
                ..stream::Config::default()
            };
            jetstream.get_or_create_stream(config).await?;
            Ok::<_, Error>(jetstream.get_key_value(format!("{fleet}_{name}")).await?)
        };
        let defaults = stream::Config::default;
        let tasks =
            stream("tasks", "task", stream::Config { retention: RetentionPolicy::WorkQueue, ..defaults() })
                .await?;
        let consumer = pull::Config {
            durable_name: Some(CONSUMER.to_owned()),
            ack_policy: AckPolicy::Explicit,
            ack_wait: LEASE,
            // Hosts count attempts themselves: at its own limit the server would drop a task without an outcome.
            max_deliver: -1,
            max_ack_pending: -1,
            max_waiting: MOST_HOSTS,
            ..pull::Config::default()
        };
        Ok(Self {
            queue: tasks.get_or_create_consumer(CONSUMER, consumer).await?,
            tasks,
            dead_letters: stream("dead", "dead", defaults()).await?,
            events: stream("events", "event", stream::Config { max_age: EVENTS_KEPT, ..defaults() }).await?,
            outcomes: bucket("outcomes", Duration::ZERO).await?,
            hosts: bucket("hosts", PRESENCE).await?,
        })
    }
}

#[test]
fn different_ids_get_different_tokens_with_nothing_special_in_them() {
    assert_eq!(token("django__django-11099"), "django__django-11099");
    assert_eq!(token("py/a.b *>=é\r\n"), "py/a=2Eb=20=2A=3E=3D=C3=A9=0D=0A");
    assert_ne!(token("a.b"), token("a=2Eb"));
}
