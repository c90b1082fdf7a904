//! Confining a child and all its descendants. docs/security.md says what that does and does not stop.

mod credentials;
mod fence;
#[cfg(target_os = "linux")]
mod linux;
mod real_path;
mod refused_reads;
#[cfg(not(target_os = "linux"))]
mod unsupported;

pub use credentials::usual_credentials;
pub use fence::Fence;
#[cfg(target_os = "linux")]
pub use linux::{Confinement, Gate, Sandbox, check_support};
pub use real_path::real_path;
pub use refused_reads::RefusedReads;
#[cfg(not(target_os = "linux"))]
pub use unsupported::{Confinement, Gate, Sandbox, check_support};
