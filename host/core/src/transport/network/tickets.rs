//! Tickets: a browser can put no header on an EventSource or a WebSocket, and a token must not be in a URL.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Permit, hash_token};
use parking_lot::Mutex;

use crate::files::random_hex;

pub const LIFETIME: Duration = Duration::from_secs(60);
/// For each token, so that one cannot use up the others'.
const MOST_UNUSED: usize = 1000;

struct Ticket {
    permit: Arc<Permit>,
    route: &'static str,
    expires: Instant,
}

/// By hash, so that the time a lookup takes says nothing about any ticket.
#[derive(Default)]
pub struct Tickets(Mutex<HashMap<[u8; 32], Ticket>>);

impl Tickets {
    pub fn add(&self, permit: Arc<Permit>, route: &'static str, now: Instant) -> Result<String, Error> {
        let mut unused = self.0.lock();
        unused.retain(|_, ticket| ticket.expires > now);
        if unused.values().filter(|ticket| ticket.permit.access.id == permit.access.id).count() >= MOST_UNUSED
        {
            return Err(Error::new(
                ErrorCode::Overloaded,
                format_args!("this token has {MOST_UNUSED} unused tickets"),
            ));
        }
        let secret = random_hex::<24>()?;
        unused.insert(hash_token(&secret), Ticket { permit, route, expires: now + LIFETIME });
        Ok(secret)
    }

    /// Any attempt uses the ticket up.
    pub fn take(&self, secret: &str, route: &str, now: Instant) -> Result<Arc<Permit>, Error> {
        let ticket = self.0.lock().remove(&hash_token(secret));
        let problem = match ticket.filter(|ticket| ticket.expires > now) {
            Some(ticket) if ticket.route == route => return Ok(ticket.permit),
            Some(ticket) => format!("that ticket was only for {}", ticket.route),
            None => "that ticket is unknown, used or expired; POST /tickets for another".to_owned(),
        };
        Err(Error::new(ErrorCode::Unauthenticated, problem))
    }
}

#[test]
fn a_ticket_lasts_a_minute_and_only_so_many_are_kept() {
    let (tickets, start) = (Tickets::default(), Instant::now());
    let add = |now| tickets.add(Permit::anonymous(Vec::new()), "/ws", now);
    let is_good_after =
        |seconds| tickets.take(&add(start).unwrap(), "/ws", start + Duration::from_secs(seconds)).is_ok();
    assert!(is_good_after(59) && !is_good_after(60));
    assert_eq!((0..=MOST_UNUSED).filter(|_| add(start).is_ok()).count(), MOST_UNUSED);
    assert!(add(start + LIFETIME).is_ok());
}
