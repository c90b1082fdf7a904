//! Where a child may read and write.

mod change;
mod checkout;
mod git;
mod layout;
mod private_dirs;
mod removal;
mod writes;

pub use change::{Change, Kind, Refusal};
pub use layout::Places;
pub use private_dirs::PrivateDirs;
pub use writes::Writes;
