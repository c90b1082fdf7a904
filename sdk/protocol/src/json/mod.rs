//! The numbers that serde_json would silently change. It writes NaN as `null`, and reads an integer of more than 64 bits
//! as a float.

mod finite;
mod integers;
mod scan;

pub use finite::{to_raw, write};
pub(crate) use integers::refuse_rounded;
pub use integers::refuse_wide_integers;
pub use scan::numbers_in;
