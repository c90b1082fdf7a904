//! Hearing from `meter.mjs`, inside an agent, of each model request before it goes out.

use hotplate_sdk::prelude::*;
use tokio::net::UnixStream;

use crate::private_socket::PrivateSocket;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reading {
    pub session: String,
    /// The session's, so far.
    pub cost: Option<f64>,
    tokens: Value,
    /// Why a request is to be tried again.
    pub failure: Option<String>,
    is_asking: bool,
    #[serde(skip)]
    pub request: Option<HeldRequest>,
}

/// Dropping it stops the request.
pub struct HeldRequest(UnixStream);

impl HeldRequest {
    pub fn allow(self) {
        let _ = self.0.try_write(b"\n");
    }
}

impl Reading {
    /// The session's so far, in and out.
    pub fn tokens(&self) -> Option<(u64, u64)> {
        let sum = |paths: &[&str]| {
            paths.iter().filter_map(|path| self.tokens.pointer(path)?.as_u64()).fold(0, u64::saturating_add)
        };
        self.tokens
            .is_object()
            .then(|| (sum(&["/input", "/cache/read", "/cache/write"]), sum(&["/output", "/reasoning"])))
    }
}

/// Its directory is the plugin, to the agent.
pub type Meter = PrivateSocket<Reading>;

pub fn open() -> Result<Meter> {
    let hold = |reading: Reading, socket| Reading {
        request: reading.is_asking.then_some(HeldRequest(socket)),
        ..reading
    };
    let meter = Meter::open("hotplate-meter-", "socket", hold)?;
    std::fs::write(meter.directory().join("index.js"), include_str!("meter.mjs"))?;
    Ok(meter)
}
