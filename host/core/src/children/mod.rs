//! Processes that plugins spawn. Each runs under a keeper, which ends it and all its descendants when
//! its lifeline to the host closes.

mod descendants;
mod keeper;
mod pool;
mod relay;
mod spawn;
mod streams;

pub use keeper::run_keeper;
pub use relay::Relays;
