//! Calls that come as ptrace stops, where notifications cannot be had. The registers are those of x86-64.

mod handover;
mod ptrace;
mod tracer;

pub use tracer::Tracer;
