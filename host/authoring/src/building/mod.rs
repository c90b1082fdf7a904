//! Turning sources into builds of plugins, and into the console.

pub mod cargo;
mod collection;
pub mod console;
mod git;
mod npm;
mod origin;
pub mod seed;

pub use git::without_password;
pub use origin::{Builder, Built, Origin, encoded};
