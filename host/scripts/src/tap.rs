//! The few messages of the link that the bridge handles itself, around the Rust SDK.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use hotplate_abi::Port;
use hotplate_protocol::link::{self, Blocked, HostHello, Kind, Level, Log, Message};
use hotplate_protocol::{Error, ErrorCode};
use serde::Serialize;
use tokio::sync::Notify;

pub struct Tap {
    /// Weak, since the link closes when the SDK drops its end.
    sink: Weak<Port>,
    hello: OnceLock<HostHello>,
    /// The host has pinged. The answer must come from the interpreter, or a script that spins would look well.
    pub pinged: Notify,
}

impl Tap {
    pub fn around(sink: Port, open: impl FnOnce(Arc<Self>, Port) -> Port) -> Port {
        let sink = Arc::new(sink);
        let tap =
            Arc::new(Self { sink: Arc::downgrade(&sink), hello: OnceLock::new(), pinged: Notify::new() });
        let listener = tap.clone();
        // The SDK sends one message at a time.
        let outward = Port::new(move |bytes| match Message::take(&mut { bytes }) {
            Ok(Some(Message { kind: Kind::Pong, .. })) => listener.pinged.notify_one(),
            _ => sink.send(bytes),
        });
        let inward = open(tap.clone(), outward);
        Port::new(move |bytes| {
            if tap.hello.get().is_none()
                && let Ok(Some(first)) = Message::take(&mut { bytes })
                && let Ok(hello) = first.parse_head()
            {
                tap.hello.get_or_init(|| hello);
            }
            inward.send(bytes);
        })
    }

    /// No setup runs before it has come.
    pub fn hello(&self) -> &HostHello {
        self.hello.wait()
    }

    pub fn blocked_after(&self) -> Duration {
        self.hello().blocked_after_ms.map_or(Duration::MAX, Duration::from_millis)
    }

    fn send(&self, kind: Kind, head: &impl Serialize) {
        let mut out = Vec::new();
        link::write(&mut out, kind, 0, head, b"");
        self.sink.upgrade().inspect(|sink| sink.send(&out));
    }

    pub fn pong(&self) {
        self.send(Kind::Pong, &());
    }

    /// An empty `message` only says that the work goes on.
    pub fn preparing(&self, message: String) {
        self.send(Kind::Preparing, &Log { level: Level::Info, message });
    }

    pub fn blocked(&self, handler: String, remedy: &str) {
        self.send(Kind::Blocked, &Blocked { handler, remedy: Some(remedy.to_owned()) });
    }

    /// Has the host end this generation. `how` completes "the plugin …".
    pub fn give_up(&self, how: impl std::fmt::Display) {
        self.send(Kind::Crashed, &Error::new(ErrorCode::PluginCrashed, how));
    }
}
