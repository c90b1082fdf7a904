//! Automation that survives restarts, edits and days of waiting. This declares the command `Release`:
//!
//! ```
//! use hotplate_sdk::prelude::*;
//! use hotplate_workflow::{Run, Shell, Workflows};
//!
//! /// Ships a version, once someone agrees.
//! #[derive(Deserialize, JsonSchema)]
//! struct Release { version: String }
//!
//! async fn release(run: Run, Release { version }: Release) -> Result<String> {
//!     run.shell("test", Shell::new("make test").check()).await?;
//!     run.approve("ship", format!("Ship {version}?")).await?;
//!     run.step("announce", || async { Ok(format!("Shipped {version}")) }).await
//! }
//!
//! hotplate_sdk::export!(|plugin| plugin.workflow("Release", release));
//! ```
//!
//! The function runs again from its top whenever its run can go on, and a step that has finished returns its stored
//! result. So **everything that has an effect, or whose value can change, belongs in a step**. At a step that must wait, the
//! function is dropped. Steps can be joined, as with `try_join!`.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod declare;
mod options;
mod pass;
mod run;
#[doc(hidden)]
pub mod wire;

pub use declare::{Workflow, Workflows};
pub use hotplate_standard::workflow::{REJECTED, StepAnswer};
pub use hotplate_webhook::Delivery;
pub use options::{Agent, AgentResult, Approval, Shell, ShellResult, Step};
pub use run::Run;
