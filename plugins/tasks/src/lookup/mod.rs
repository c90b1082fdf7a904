//! Which task a caller means, and what it may do with that.

pub mod access;
pub mod current;
pub mod short_ids;
pub mod start_order;
