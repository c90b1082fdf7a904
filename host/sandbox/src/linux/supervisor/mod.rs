//! Answering the system calls that the filter stops.
//!
//! A call's arguments are copied once, and the supervisor acts on that copy, since another thread can change the child's
//! memory meanwhile. It lets a call go on only where the kernel will refuse whatever should not happen.

mod attributes;
mod calls;
mod descriptors;
mod entries;
mod family;
mod notifications;
mod reply;
mod requests;
mod sockets;
mod special_files;
mod start;
mod thread;
#[cfg(target_arch = "x86_64")]
mod tracing;
#[cfg(not(target_arch = "x86_64"))]
mod untraceable;

pub use calls::Supervisor;
pub use descriptors::send_descriptor;
pub use sockets::Sockets;
pub use start::{Tracer, check_support};
