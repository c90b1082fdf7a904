//! The forms in which a bundle is shipped.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// A folder and its tar.gz, which run wherever they are put
    Archive,
    /// For pip or uv, with the Python SDK and client
    Wheel,
    /// An entry package, and one for this platform
    Npm,
}
