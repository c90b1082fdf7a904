//! The settings that may change while a host runs, and the form in which a command line's are compared with its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use bytesize::ByteSize;
use hotplate_protocol::host::SettingDigests;
use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct HostSettings {
    /// Those that need a restart as it started with them, and the others as they were last read.
    pub digests: SettingDigests,
    /// Which of them each configuration file sets, by its real path.
    pub files: BTreeMap<String, BTreeSet<String>>,
    /// Those that the plugins' tables now name, and configuration files that have been included since the start.
    pub secret_files: Vec<PathBuf>,
    pub hooks: Vec<HookSettings>,
    pub audit: AuditSettings,
}

/// One `[[hooks]]` table of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookSettings {
    pub plugin: String,
    /// Globs.
    pub commands: Vec<String>,
}

/// The table `[audit]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditSettings {
    /// Globs of further commands to record.
    pub commands: Vec<String>,
    /// Globs of those to leave out.
    pub except: Vec<String>,
    pub max_size: ByteSize,
}

impl Default for AuditSettings {
    fn default() -> Self {
        Self { commands: Vec::new(), except: Vec::new(), max_size: ByteSize::mib(32) }
    }
}
