//! Slowing down an address that keeps presenting wrong tokens, or posting to webhooks.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Fault, Limits, Permit};
use parking_lot::Mutex;

use crate::shared_router::SharedRouter;

const PERIOD: Duration = Duration::from_secs(60);
/// Past this, addresses that are not yet known share one allowance.
const MOST_ADDRESSES: usize = 10_000;

/// For each address, the moment at which its failures will all have been forgiven.
#[derive(Default)]
pub struct Gate(Mutex<HashMap<Option<IpAddr>, Instant>>);

/// One IPv6 host usually has a whole /64 to choose from.
fn owner_of(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !u128::from(u64::MAX)).into(),
        address => address,
    }
}

impl Gate {
    /// An address that is over its limit is refused even with a good token, or guessing could simply go on.
    pub fn admit(&self, router: &SharedRouter, address: IpAddr, token: &str) -> Result<Arc<Permit>, Fault> {
        let check = || router.read(|router| router.find_token(token));
        let permit = self.attempt(address, router.limits().auth_failures, Instant::now(), check).map_err(|wait| {
            let problem = format!(
                "{address} has presented too many wrong tokens (limits.auth_failures); try again in {wait} s"
            );
            ("rate_limited", Error::new(ErrorCode::Overloaded, problem))
        })?;
        permit.ok_or_else(|| {
            let problem = format!("the token from {address} is not valid; `hotplate token create` makes one");
            ("bad_token", Error::new(ErrorCode::Unauthenticated, problem))
        })
    }

    pub fn count_delivery(&self, limits: &Limits, address: IpAddr) -> Result<(), Error> {
        self.attempt(address, limits.webhook_rate, Instant::now(), || None::<()>).map(drop).map_err(|wait| {
            let problem =
                format!("{address} has posted too often (limits.webhook_rate); try again in {wait} s");
            Error::new(ErrorCode::Overloaded, problem)
        })
    }

    /// Counts against the address unless `check` gives something. Past `allowed` a minute, it gives the seconds to wait.
    fn attempt<T>(
        &self,
        address: IpAddr,
        allowed: NonZeroUsize,
        now: Instant,
        check: impl FnOnce() -> Option<T>,
    ) -> Result<Option<T>, u64> {
        let (mut debts, cost) = (self.0.lock(), PERIOD / u32::try_from(allowed.get()).unwrap_or(u32::MAX));
        if debts.len() >= MOST_ADDRESSES {
            debts.retain(|_, forgiven| *forgiven > now);
        }
        let key = Some(owner_of(address))
            .filter(|owner| debts.len() < MOST_ADDRESSES || debts.contains_key(&Some(*owner)));
        let debt = debts.get(&key).map_or(Duration::ZERO, |forgiven| forgiven.saturating_duration_since(now));
        if debt + cost > PERIOD {
            return Err((debt + cost - PERIOD).as_secs() + 1);
        }
        let found = check();
        if found.is_none() {
            debts.insert(key, now + debt + cost);
        }
        Ok(found)
    }
}

#[test]
fn failures_use_up_an_allowance_that_comes_back_with_time() {
    let (gate, start) = (Gate::default(), Instant::now());
    let attempt = |address: &str, seconds, is_right: bool| {
        let now = start + Duration::from_secs(seconds);
        let outcome =
            gate.attempt(address.parse().unwrap(), 3.try_into().unwrap(), now, || is_right.then_some(()));
        outcome.map_err(|_| "rate_limited")?.ok_or("bad_token")
    };
    (0..3).for_each(|_| assert_eq!(attempt("2001:db8::1", 0, false), Err("bad_token")));
    assert_eq!(attempt("2001:db8::2", 19, true), Err("rate_limited"));
    assert_eq!(attempt("2001:db8:1::1", 19, true), Ok(()));
    assert_eq!(attempt("2001:db8::1", 20, true), Ok(()));
    assert_eq!(attempt("2001:db8::1", 20, false), Err("bad_token"));
    assert_eq!(attempt("2001:db8::1", 21, true), Err("rate_limited"));
}
