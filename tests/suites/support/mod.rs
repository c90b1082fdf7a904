mod agent;
mod mcp;
mod nats;
mod network;
mod peer;
mod sandbox;
mod shortage;
mod terminal;

use std::time::{Duration, Instant};

pub use agent::*;
pub use mcp::*;
pub use nats::*;
pub use network::*;
pub use peer::*;
pub use rustix::process::Signal;
pub use sandbox::*;
pub use serde_json::{Value, json};
pub use shortage::*;
pub use terminal::*;

/// Only reached by a test that is failing.
pub const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, look)
}

#[track_caller]
pub fn wait_within<T>(patience: Duration, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < patience, "gave up waiting until {what}");
        // Ever more slowly, since looking takes processor time from what is awaited.
        std::thread::sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(100)),
        );
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{:?} does not contain {part:?}", text.as_ref());
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

/// Only for processes of the test's own sandbox.
pub fn signal(pid: u32, signal: Signal) {
    let _ = rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal);
}

/// A shell command that waits until the file `name` exists.
pub fn until_exists(name: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.05; done")
}

/// The text under `key` in each of `list`.
pub fn column(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| text(&item[key])).collect()
}
