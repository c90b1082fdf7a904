//! Counting the bytes that queues hold.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hotplate_protocol::{Error, ErrorCode};

/// What an entry of a queue costs besides its data, so that empty ones cannot pile up for ever.
pub const ENTRY_COST: usize = 256;

#[derive(Default)]
struct Account {
    used: AtomicUsize,
    parent: Option<Budget>,
}

/// The sum of its live [`Charge`]s.
#[derive(Clone, Default)]
pub struct Budget(Arc<Account>);

impl Budget {
    /// A budget whose charges also count against this one.
    pub fn part(&self) -> Self {
        Self(Arc::new(Account { used: AtomicUsize::new(0), parent: Some(self.clone()) }))
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Ordering::Relaxed)
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { budget: self.clone(), bytes: 0 };
        charge.set(bytes);
        charge
    }

    /// Charges one entry of a queue, unless `limit` has been reached. So a queue passes it by at most one entry.
    pub fn admit(&self, bytes: usize, limit: usize, problem: impl Display) -> Result<Charge, Error> {
        let overloaded =
            || Error::new(ErrorCode::Overloaded, format_args!("{problem} (limits.plugin_queue)"));
        (self.used() < limit).then(|| self.charge(bytes + ENTRY_COST)).ok_or_else(overloaded)
    }
}

/// Bytes that count against a budget until this is dropped.
pub struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Charge {
    pub(crate) fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            for budget in std::iter::successors(Some(&self.budget), |budget| budget.0.parent.as_ref()) {
                budget.0.used.fetch_add(bytes.wrapping_sub(self.bytes), Ordering::Relaxed);
            }
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[test]
fn a_part_counts_against_the_whole_until_its_charge_is_dropped() {
    let whole = Budget::default();
    let part = whole.part();
    let (own, mut shared) = (whole.charge(1), part.charge(10));
    shared.set(4);
    assert_eq!((whole.used(), part.used()), (5, 4));
    assert!(part.admit(0, 4, "").is_err() && part.admit(1000, 5, "").is_ok());
    drop((own, shared));
    assert_eq!((whole.used(), part.used()), (0, 0));
}
