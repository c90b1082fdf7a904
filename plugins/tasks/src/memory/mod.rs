//! What is kept in the host's memory, where every generation of this plugin finds it.

pub mod keys;
pub mod running_limit;
pub mod unsaved_failure;
