//! Finding plugins' libraries and scripts, checking them, and launching the builds that the router chooses.

mod adding;
mod check;
mod handshake;
mod held;
mod install;
mod kept;
mod launch;
mod library;
mod live_settings;
mod look;
mod queue;
mod recipe;
mod remembered;
mod requests;
mod saves;
mod scanning;
mod script;
mod settling;
mod shared_object;
mod sources;
mod tree;
mod trust;
mod watcher;

pub use check::{Findings, Inspection, builds_in, check_plugins, inspect_builtin, inspect_plugin};
pub use held::pack;
pub use install::{
    Change, conflict_with, installed_build, installed_name, kept_build, plugin_dir, previous_build,
    remove_plugin, sum_of,
};
pub use kept::SERVED;
pub use launch::Launcher;
pub use library::plugin_in;
pub use queue::{LoaderInbox, LoaderQueue, Reply, reloaded};
pub use recipe::Recipe;
pub use remembered::MANIFESTS;
pub use saves::ScriptSaves;
pub use scanning::Loader;
pub use script::{is_script, is_script_name, plugin_of, scripts_at};
pub use sources::{Builtin, Opener, Source};
pub use tree::{Sums, Tree};
pub use watcher::{poll_interval_for, watch_files};
