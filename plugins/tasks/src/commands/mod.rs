//! The commands that clients call. Those that change a task mail an order to its job, and the others read the store.

pub mod bare_strings;
pub mod changing;
pub mod idempotency;
pub mod import;
pub mod listing;
pub mod locators;
pub mod pruning;
pub mod reading;
pub mod start_response;
pub mod waiting;
