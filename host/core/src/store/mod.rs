//! The store: plugins' ordered keys and the owners of shared jobs, in SQLite.

mod files;
mod sqlite;
mod thread;

pub use thread::Store;
