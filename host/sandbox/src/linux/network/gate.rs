//! The hosts that a child may reach, and asking its plugin about the others.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use hotplate_protocol::HostPattern;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::policy::Policy;
use crate::linux::reporter::Reporter;

const MOST_UNANSWERED: usize = 16;

pub struct Gate {
    policy: Mutex<Policy>,
    /// Its plugin answers questions.
    asks: bool,
    /// Dropping one wakes the connections that wait for that host.
    unanswered: Mutex<HashMap<String, watch::Sender<()>>>,
    reporter: Arc<Reporter>,
}

impl Gate {
    pub(crate) fn new(hosts: Vec<HostPattern>, asks: bool, reporter: Arc<Reporter>) -> Self {
        Self { policy: Mutex::new(Policy(hosts)), asks, unanswered: Mutex::default(), reporter }
    }

    /// A host that is allowed stays so while the child runs.
    pub fn answer(&self, host: &str, is_allowed: bool) {
        self.policy.lock().0.extend(host.parse().ok().filter(|_| is_allowed));
        self.unanswered.lock().remove(host);
    }

    pub(crate) fn allows_address(&self, address: IpAddr, port: u16) -> bool {
        self.policy.lock().allows_address(address, port)
    }

    /// The error says why not.
    pub(super) async fn admit(&self, host: &str, port: u16) -> Result<(), String> {
        let is_allowed = || self.policy.lock().allows_host(host, port);
        if is_allowed() {
            return Ok(());
        }
        let named = host
            .parse()
            .map_or_else(|_| format!("{host}:{port}"), |ip| SocketAddr::new(ip, port).to_string());
        match self.ask_about(&named) {
            Some(mut answered) => _ = answered.changed().await,
            None => self.reporter.refused(&named, HostPattern::refusal_of(&named)),
        }
        is_allowed().then_some(()).ok_or_else(|| HostPattern::refusal_of(&named))
    }

    fn ask_about(&self, host: &str) -> Option<watch::Receiver<()>> {
        let mut unanswered = self.unanswered.lock();
        if self.asks && !unanswered.contains_key(host) && unanswered.len() < MOST_UNANSWERED {
            unanswered.insert(host.to_owned(), watch::Sender::new(()));
            self.reporter.ask_for(host);
        }
        unanswered.get(host).map(watch::Sender::subscribe)
    }

    /// Those of an allowed host's addresses that may be reached. The error says why there is none.
    pub(super) fn screen(&self, host: &str, resolved: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, String> {
        let policy = self.policy.lock();
        let (allowed, private): (Vec<_>, Vec<_>) =
            resolved.into_iter().partition(|address| policy.allows_resolved(address.ip(), address.port()));
        let Some(address) = private.first().filter(|_| allowed.is_empty()) else { return Ok(allowed) };
        let explanation = format!(
            "The sandbox refused a connection to {host}, because its address is private. To allow it, also pass --allow-host {address}."
        );
        self.reporter.refused(host, explanation.clone());
        Err(explanation)
    }
}
