//! What is kept on disk.

pub mod deleting;
pub mod indexing;
pub mod queue;
pub mod record;
