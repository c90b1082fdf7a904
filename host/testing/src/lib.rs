//! Test a plugin against the real router, bus and store, with no socket and no `hotplate` executable.
//!
//! ```
//! use hotplate_sdk::prelude::*;
//! use hotplate_testing::Host;
//!
//! async fn double(context: Context, (): ()) -> Result<u64> {
//!     let doubled = 2 * context.call::<u64>("Measure", &()).await?;
//!     context.publish("doubled", &doubled).await?;
//!     Ok(doubled)
//! }
//!
//! hotplate_sdk::export!(|plugin| plugin.command("Double", double).event::<u64>("doubled"));
//!
//! # fn main() -> Result<()> {
//! let host = Host::start([PLUGIN])?;
//! host.stand_in("Measure", async |_, (): ()| Ok(21))?;
//! assert_eq!(host.call("Double", ())?, 42);
//! assert_eq!(host.event("doubled").payload, 42);
//! # Ok(())
//! # }
//! ```
//!
//! Methods block, and panic if what they wait for has not happened in a minute. The host and each plugin have
//! threads of their own, and their logs go to the test's output. Plugins share the test's process and its
//! environment, so an abort or a segfault ends the test run.

#![warn(missing_docs)]

mod client;
mod guest;
mod host;
mod keeper;
mod relay;
mod running;
mod standard;

pub use client::Call;
pub use guest::{Guest, Token};
pub use host::Host;
pub use hotplate_sdk::{Error, ErrorCode, Event, Result};
pub use serde_json::{Value, json};
pub use standard::Turn;
