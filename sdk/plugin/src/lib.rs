//! Write hot-reloadable commands for Hotplate. This is a whole plugin, built as a `cdylib`:
//!
//! ```
//! use hotplate_sdk::prelude::*;
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Greet { name: String }
//!
//! async fn greet(_: Context, Greet { name }: Greet) -> Result<String> {
//!     Ok(format!("Hello, {name}!"))
//! }
//!
//! hotplate_sdk::export!(|plugin| plugin.command("Greet", greet));
//! ```
//!
//! A plugin's async code runs one piece at a time, on a single-threaded tokio runtime. Work that blocks belongs in
//! [`Plugin::blocking_command`]: a host takes a plugin whose thread stays busy for a spin, and restarts it.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod call;
mod child;
mod clock;
mod command;
mod context;
mod decoder;
mod dispatch;
mod entry;
mod error;
mod events;
mod exchange;
mod forms;
mod host_link;
mod incoming;
mod job;
mod lines;
mod logging;
mod panics;
mod plugin;
mod schedule;
mod secret;
mod shortcut;
mod store;
mod streaming;
mod watchdog;

pub use call::{Answer, Call, Json, Step};
pub use child::{Child, ChildInput, Output, Process};
pub use command::Command;
pub use context::Context;
pub use decoder::Decoder;
pub use error::{Error, Result};
pub use events::{Publication, Subscription};
pub use hotplate_protocol::access::grant;
pub use hotplate_protocol::link::{Attempt, Entry, Exit, JobOwner, LostJob, Page, Ruling};
pub use hotplate_protocol::media::{Bytes, Media};
pub use hotplate_protocol::server::Event;
pub use hotplate_protocol::{
    Caller, Effect, ErrorCode, HostPattern, Network, NetworkMode, SandboxMode, reason,
};
pub use job::{Job, Mail, Mailbox};
pub use plugin::{IntoPlugin, Plugin};
pub use schedule::{Cron, Every};
pub use secret::Secret;
pub use store::{Batch, Scan, Store};
pub use streaming::{FailedJob, JobKind, Reporter};

/// What nearly every plugin needs.
pub mod prelude {
    pub use schemars::{self, JsonSchema};
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};
    pub use tracing::{debug, error, info, warn};

    pub use crate::{
        Command, Context, Effect, Error, ErrorCode, Event, Mailbox, Media, Plugin, Publication, Result,
        Secret,
    };
}

#[doc(hidden)]
pub mod __export {
    pub use hotplate_abi::{Entry, LibHeader, Linked, Open, Port, header};

    pub use crate::entry::open;
}

/// Makes this crate a plugin. Takes a function from [`Plugin`] to `Plugin`, or to `Result<Plugin>`.
///
/// That function runs before the host has decided to use this generation, so it must have no side
/// effects; those belong in [`Plugin::on_start`]. The plugin's name is its crate's, less any leading
/// `hotplate_`.
///
/// It also defines `pub const PLUGIN`, which `hotplate-testing` takes.
#[macro_export]
macro_rules! export {
    ($setup:expr) => {
        /// This plugin, for a test or a host that links it in.
        pub const PLUGIN: $crate::__export::Linked = {
            extern "C" fn hotplate_open(sink: $crate::__export::Port) -> $crate::__export::Port {
                $crate::__export::open(sink, ::core::env!("CARGO_PKG_VERSION"), $setup)
            }

            struct HotplateEntry;

            impl $crate::__export::Entry for HotplateEntry {
                const OPEN: $crate::__export::Open = hotplate_open;
            }

            #[unsafe(export_name = ::core::concat!("hotplate_entry_", ::core::env!("CARGO_CRATE_NAME")))]
            static HOTPLATE_ENTRY: $crate::__export::LibHeader = $crate::__export::header::<HotplateEntry>();

            $crate::__export::Linked::new(::core::env!("CARGO_CRATE_NAME"), hotplate_open)
        };
    };
}
