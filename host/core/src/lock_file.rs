//! A bundle's record of what it holds, by which a host can refuse every other build.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Serialize, Deserialize)]
pub struct LockFile {
    pub format: u32,
    pub name: String,
    pub version: String,
    /// The version of the host.
    pub hotplate: String,
    pub target: String,
    /// The SHA-256 of each file that is not a plugin by itself, by its path in the bundle.
    pub files: BTreeMap<String, String>,
    pub plugins: BTreeMap<String, LockedPlugin>,
}

#[derive(Serialize, Deserialize)]
pub struct LockedPlugin {
    pub version: String,
    pub source: String,
    pub file: String,
    pub sha256: String,
}

impl LockFile {
    pub const FORMAT: u32 = 1;
    /// The `source` of a plugin that is in the bundle's executable.
    pub const BUILT_IN: &str = "built-in";

    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
        match toml::from_str(&text) {
            Ok(Versioned { format }) if format > Self::FORMAT => {
                Err(format!("it has format {format}, from a newer Hotplate"))
            }
            _ => toml::from_str(&text).map_err(|error| error.message().to_owned()),
        }
    }

    pub(crate) fn admits_builtin(&self, plugin: &str) -> bool {
        self.plugins.get(plugin).is_some_and(|locked| locked.source == Self::BUILT_IN)
    }

    /// The error completes "cannot load <path>: …".
    pub(crate) fn admit(&self, plugin: &str, hash: &[u8]) -> Result<(), String> {
        let bundle = format!("{} {}", self.name, self.version);
        match self.plugins.get(plugin) {
            Some(locked) if locked.sha256 == hex(hash) => Ok(()),
            Some(_) => Err(format!(
                "it is not the build of `{plugin}` that the locked bundle {bundle} lists: its SHA-256 differs"
            )),
            None => Err(format!("the locked bundle {bundle} does not list the plugin `{plugin}`")),
        }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns the SHA-256 of what was copied.
pub fn copy_and_hash(mut from: impl Read, mut to: impl Write) -> io::Result<[u8; 32]> {
    let (mut hash, mut piece) = (Sha256::new(), [0; 32 * 1024]);
    while let length @ 1.. = from.read(&mut piece)? {
        hash.update(&piece[..length]);
        to.write_all(&piece[..length])?;
    }
    Ok(hash.finalize().into())
}
