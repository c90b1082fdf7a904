//! The bridge between a worker and a script. To the host it is a plugin like any other, written with the Rust SDK, so
//! credit, framing and reloading are written once. To the script's SDK it speaks [`lines`].

mod declaration;
mod environment;
mod interpreter;
mod lines;
mod loading;
mod processes;
mod requests;
mod sdks;
mod session;
mod stand_ins;
mod tap;

use std::path::{Path, PathBuf};

use hotplate_abi::Port;
pub use sdks::Language;
pub use stand_ins::STAND_INS;

/// Starts a generation. `entry` is in the host's private copy of the script, beside which its SDK may be written.
/// Python's environments are remembered in `cache`.
pub fn open(entry: &Path, cache: Option<PathBuf>, sink: Port) -> Port {
    let entry = entry.to_owned();
    tap::Tap::around(sink, |tap, sink| {
        hotplate_sdk::__export::open(sink, "", move |plugin| loading::load(plugin, tap, &entry, cache))
    })
}
