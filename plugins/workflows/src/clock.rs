//! The host's time, in milliseconds since 1970.

use std::time::{Duration, UNIX_EPOCH};

use hotplate_sdk::Context;

pub fn now(context: &Context) -> u64 {
    context.now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis().try_into().unwrap_or(u64::MAX))
}

/// Never completes without a time.
pub async fn until(context: &Context, time: Option<u64>) {
    match time.and_then(|time| UNIX_EPOCH.checked_add(Duration::from_millis(time))) {
        Some(time) => context.sleep_until(time).await,
        None => std::future::pending().await,
    }
}
