//! Every decision of a Hotplate host. [`Input`]s go into the [`Router`] with the time, and [`Effect`]s come out for
//! `hotplate-core` to perform. It has no socket, file, process or clock, so a test can drive it through any order of
//! events, and tests/simulation does.
//!
//! Each folder stands only on those below it:
//!
//! | Folder | Holds |
//! |---|---|
//! | `rules` | What happens on each input. Only these join one table to another |
//! | `tables` | The state. A table has private fields, keeps its own rules and knows no other table |
//! | `boundary` | What crosses to and from the shell |
//! | `base` | Ids, time, limits and byte budgets |

#![forbid(unsafe_code)]

mod base;
mod boundary;
mod rules;
mod tables;

pub use base::{
    CallId, Charge, ClientId, ExchangeId, GenerationId, Glob, IPC_TARGET, Limits, OfferId, PLUGIN_TARGET,
    PeerId, PluginRequest, StoreId, Time, to_json, write_plugin_log,
};
pub use boundary::*;
pub use rules::host_commands::{is_for_connections, is_host_command};
pub use rules::manifests::check_manifest;
pub use rules::router::Router;
pub use rules::unmatched::{unmatched_hooks, unmatched_subscriptions};
