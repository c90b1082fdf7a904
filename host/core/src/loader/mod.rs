//! Finding plugins' libraries, checking them, and launching the builds that the router chooses.

mod check;
mod handshake;
mod install;
mod launch;
mod library;
mod live_settings;
mod queue;
mod recipe;
mod requests;
mod scanning;
mod sources;
mod trust;
mod watcher;

pub use check::{Inspection, check_plugins, inspect_plugin, libraries_of};
pub use install::{add_plugin, conflict_with, remove_plugin};
pub use launch::Launcher;
pub use queue::{LoaderInbox, LoaderQueue, loader_queue, reloaded};
pub use recipe::Recipe;
pub use scanning::Loader;
pub use sources::{Builtin, Opener, Source};
