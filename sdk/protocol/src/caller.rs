use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::access::grant;
use crate::{Error, ErrorCode};

/// What a caller from the network may do.
#[doc(hidden)]
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// Of a stored token, by which the host knows whether it has been revoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The plugin that let the caller in, where no listener did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    pub grants: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directories: Option<Vec<String>>,
}

impl Access {
    pub fn has_grant(&self, wanted: &str) -> bool {
        self.grants.iter().any(|held| held == wanted || held == grant::ADMIN)
    }

    pub fn may_enter(&self, directory: &Path) -> bool {
        self.directories.as_ref().is_none_or(|roots| roots.iter().any(|root| directory.starts_with(root)))
    }
}

/// On whose behalf, and where, a call runs. It can be stored, so that queued work runs as its sender.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client: Option<Arc<str>>,
    directory: Arc<str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    accidental: bool,
    /// `None` for the host's own user, who may do everything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    access: Option<Arc<Access>>,
}

impl Caller {
    #[doc(hidden)]
    pub fn new(client: Option<Arc<str>>, directory: Arc<str>, accidental: bool) -> Self {
        Self { client, directory, accidental, access: None }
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

    #[doc(hidden)]
    pub fn with_access(&self, access: Arc<Access>) -> Self {
        Self { access: Some(access), ..self.clone() }
    }

    #[doc(hidden)]
    pub fn access(&self) -> Option<&Access> {
        self.access.as_deref()
    }

    /// The name of the token that the caller presented, if it came over the network with one.
    pub fn token(&self) -> Option<&str> {
        self.access()?.token.as_deref()
    }

    /// Whether the caller has this [grant](crate::access::grant). One on the Unix socket has them all.
    pub fn has_grant(&self, grant: &str) -> bool {
        self.access().is_none_or(|access| access.has_grant(grant))
    }

    /// Fails with `forbidden`, saying that `what` needs the grant and how to get it, unless the caller has it.
    pub fn require(&self, grant: &str, what: impl std::fmt::Display) -> Result<(), Error> {
        if self.has_grant(grant) {
            return Ok(());
        }
        let remedy = match (self.token(), self.access().and_then(|access| access.plugin.as_ref())) {
            (Some(token), _) => format!(
                "the token `{token}` lacks; make one with `hotplate token create NAME --grant {grant}`"
            ),
            (None, Some(plugin)) => format!("the `{plugin}` plugin of this host is not set to give"),
            (None, None) => "is not among this listener's `grants`".to_owned(),
        };
        Err(Error::new(
            ErrorCode::Forbidden,
            format_args!("{what} needs the grant `{grant}`, which {remedy}"),
        ))
    }

    /// The directories that the caller is limited to, with what is below them. `None` if it is not limited.
    pub fn directories(&self) -> Option<&[String]> {
        self.access()?.directories.as_deref()
    }

    /// Whether the caller may work in `directory`, which must be absolute and have its symlinks resolved. The host
    /// checks a call's own directory; check that of anything that a call addresses by an id.
    pub fn may_enter(&self, directory: &Path) -> bool {
        self.access().is_none_or(|access| access.may_enter(directory))
    }

    /// The id of the connection that made the call; `None` for an HTTP request, and for work that a plugin began by
    /// itself.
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
