//! The host's settings, in the form in which a command line's are compared with them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hotplate_protocol::host::SettingDigests;

#[derive(Default)]
pub struct HostSettings {
    /// The host's own as it started with them, and the plugins' as they were last read.
    pub digests: SettingDigests,
    /// Which of them each configuration file sets, by its real path.
    pub files: BTreeMap<String, BTreeSet<String>>,
    /// Those that the plugins' tables now name.
    pub secret_files: Vec<PathBuf>,
}
