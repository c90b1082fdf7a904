//! `plugin new`, `dev` and `bundle`, and the builds that `plugin add` and `console` need.

#![forbid(unsafe_code)]

mod building;
mod bundle;
mod dev;
mod executable;
mod scaffold;

pub use building::{Builder, Origin, console, encoded, without_password};
pub use bundle::{Format, bundle};
pub use dev::dev;
pub use executable::Executable;
pub use scaffold::{New, new, renew_sdk};
