//! What `worktrees` and `checkpoints` share. It is no part of the SDK's promise, and may change with any release.

#![forbid(unsafe_code)]

mod diff;
mod files;
mod journal;
mod lock;
mod replacing;
mod run;
mod trees;

pub use diff::diff;
pub use files::{has_real_parents, is_file_within, overwritten_by};
pub use journal::{Journal, Rewrite};
pub use lock::Lock;
pub use run::{Git, Ran, fields, joined, listed, path_of, shown};
pub use trees::{Difference, differences, merge, names, own_names, without};
