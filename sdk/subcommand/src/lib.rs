//! What a verb of the `hotplate` command gets, whichever crate it is in. It may change with any release.

#![forbid(unsafe_code)]

mod finding;
mod global;
pub mod output;
pub mod paths;
mod session;
mod signals;
pub mod terminal;

pub use finding::{Finding, Health};
pub use global::Global;
pub use session::{Purpose, Session};
pub use signals::Interrupts;
