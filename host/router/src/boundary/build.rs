//! The builds that a plugin could run, and how trying one went.

use std::any::Any;
use std::sync::Arc;

use hotplate_protocol::Error;
use hotplate_protocol::host::{PluginInfo, SettingDigests};
use hotplate_protocol::link::Manifest;

use crate::base::OfferId;

/// Equal for two builds that would give the same generation.
pub type Fingerprint = [u8; 32];

/// A plugin's code with its settings. The router chooses among builds, and does not know what they are made of.
#[derive(Clone)]
pub struct Build {
    pub fingerprint: Fingerprint,
    /// A library's path, or `built-in`.
    pub source: String,
    /// What a refusal of it begins with, such as "cannot load <path>: ".
    pub refusal_prefix: String,
    /// It came from `TryPlugin`.
    pub is_on_trial: bool,
    /// The other plugin whose file this one has overwritten.
    pub displaces: Option<String>,
    /// Of its table of the configuration.
    pub settings: Arc<SettingDigests>,
    /// Whatever the shell needs in order to launch it.
    pub recipe: Arc<dyn Any + Send + Sync>,
}

/// Where builds come from. A newer one from the same place replaces the code, and none removes it.
#[derive(Clone, Default, PartialEq)]
pub enum Place {
    #[default]
    Trial,
    /// That of the library, or empty for a built-in.
    Directory(String),
}

impl Build {
    pub fn place(&self) -> Place {
        let directory = self.source.rsplit_once('/').map_or("", |(directory, _)| directory);
        if self.is_on_trial { Place::Trial } else { Place::Directory(directory.to_owned()) }
    }

    /// `cause`, as one line that names this build.
    pub fn refusal(&self, cause: &Error) -> Error {
        let one_line = cause.message.split_whitespace().collect::<Vec<_>>().join(" ");
        Error::new(cause.code, format_args!("{}{one_line}", self.refusal_prefix))
    }
}

/// All that one plugin could run now.
pub struct Offer {
    /// For the [`Report`].
    pub id: OfferId,
    pub plugin: String,
    /// Best first. Empty if the plugin has been removed.
    pub builds: Vec<Build>,
    /// The best build gets a new generation even if it is serving already, and the report waits for its `on_start`.
    pub is_forced: bool,
}

/// When a generation's worker may be ended for being idle.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum MaySleep {
    #[default]
    Never,
    /// From then on it may have state.
    UntilUsed,
    /// It keeps nothing between calls.
    Always,
}

/// What a launched generation said of itself.
#[derive(Default)]
pub struct Handshake {
    pub manifest: Manifest,
    pub pid: Option<u32>,
    /// It has only said what it is, and has no worker yet.
    pub is_asleep: bool,
    /// Its manifest is the one that its build had before, and its code has not run.
    pub is_remembered: bool,
    pub lacks_schemas: bool,
    pub may_sleep: MaySleep,
    /// Whatever it starts for a caller is in that caller's sandbox.
    pub keeps_to_sandbox: bool,
}

/// What came of an [`Offer`].
#[derive(Clone, Default)]
pub struct Report {
    /// The best build is the one that is serving.
    pub is_up_to_date: bool,
    /// Why it is not.
    pub refusal: Option<Error>,
    pub info: Option<PluginInfo>,
}
