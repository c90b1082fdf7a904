//! Links between the hosts on one data directory. The router says what they carry.

mod descriptors;
mod link;
mod reaching;

pub use descriptors::{Descriptors, receive, send};
pub use link::Links;
pub use reaching::{Doorway, meet_neighbours};
