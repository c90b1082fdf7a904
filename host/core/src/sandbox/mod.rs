//! Confining a child and all its descendants. docs/security.md says what that does and does not stop.

#[cfg(target_os = "linux")]
mod confinement;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod fence;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
pub mod mark;
#[cfg(not(target_os = "linux"))]
mod unsupported;

#[cfg(target_os = "linux")]
pub use confinement::Confinement;
pub use fence::{Fence, WrittenWith};
#[cfg(not(target_os = "linux"))]
pub use unsupported::{Confinement, mark};
