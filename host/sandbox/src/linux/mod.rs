//! Landlock lets the child read, and write nowhere. A seccomp filter hands each change to a file and each connection to a
//! supervisor in the keeper, which makes it on the child's behalf if it is allowed.

mod confinement;
mod filter;
mod landlock_rules;
mod network;
mod places;
mod reporter;
mod sandbox;
mod supervisor;

pub use confinement::Confinement;
pub use network::Gate;
pub use sandbox::{Sandbox, check_support};
