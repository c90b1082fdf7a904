//! The host's settings. config/default.toml documents each one.

mod digests;
mod layer;
mod listeners;
mod paths;
mod schema;
mod secrets;
mod settings;

pub use hotplate_protocol::link::Level;
pub use hotplate_router::{HookSettings, Limits};
pub use hotplate_sandbox::real_path;
pub use layer::{ConfigError, Provenance};
pub use listeners::{Auth, Listener, Protocol};
pub use paths::{
    DISTRIBUTION_FILE, DISTRIBUTION_LIBRARIES, DISTRIBUTION_LOCK_FILE, cache_dir, create_private_dir,
    distribution, is_superseded, runtime_dir, runtime_dir_is_named,
};
pub use schema::{ClientTls, Config, Log, LogFormat, PluginTable};
pub use secrets::{is_reference, sounds_secret};
pub use settings::{Flags, Settings};
