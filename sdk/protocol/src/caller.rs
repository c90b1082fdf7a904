use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// On whose behalf, and where, a call runs. It can be stored, so that queued work runs as its sender.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client: Option<Arc<str>>,
    directory: Arc<str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    accidental: bool,
}

impl Caller {
    #[doc(hidden)]
    pub fn new(client: Option<Arc<str>>, directory: Arc<str>, accidental: bool) -> Self {
        Self { client, directory, accidental }
    }

    /// The same caller in another directory, which the host must already have resolved.
    #[doc(hidden)]
    pub fn moved_to(&self, directory: Arc<str>) -> Self {
        Self { directory, accidental: false, ..self.clone() }
    }

    /// The same place, on behalf of a connection.
    #[doc(hidden)]
    pub fn for_client(&self, client: Arc<str>) -> Self {
        Self { client: Some(client), ..self.clone() }
    }

    /// The id of the connection that made the call; `None` for work that a plugin began by itself.
    pub fn client(&self) -> Option<&str> {
        self.client.as_deref()
    }

    /// The directory of this call: absolute, with symlinks resolved.
    pub fn directory(&self) -> &Path {
        Path::new(&*self.directory)
    }

    /// [`Caller::directory`] as text.
    pub fn directory_str(&self) -> &str {
        &self.directory
    }

    /// True when nobody chose the directory: the call named none, and the host's workspace merely
    /// defaulted to the home or root directory. Commands that change files should refuse to run there.
    pub fn directory_is_accidental(&self) -> bool {
        self.accidental
    }
}
