//! The store: plugins' ordered keys and the owners of shared jobs, in SQLite.

mod backup;
mod files;
mod format;
mod space;
mod sqlite;
mod thread;
mod words;

pub use backup::back_up;
pub use format::compare_format;
pub use thread::Store;
