//! Roo Code's `configuration`: which keys are kept, where, and what a task's settings come to.

mod keys;
mod model;
pub mod output_schema;
mod unhonoured;

#[cfg(test)]
pub use keys::tests::given;
pub use keys::{
    ALLOWED_HOSTS, COMMAND_TIMEOUT, Effective, Given, MAX_COST, MAX_REQUESTS, NETWORK, SANDBOX, TURN_TIMEOUT,
};
pub use model::choose_model;
pub use unhonoured::{Unhonoured, notices_on};
