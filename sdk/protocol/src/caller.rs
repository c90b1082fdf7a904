use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::access::grant;
use crate::error::{Error, ErrorCode};
use crate::hosts::Network;
use crate::sandbox::SandboxMode;

/// What `Access::plugin` starts with for a task's agent. It is stored in this form, and compiled plugins read it so.
const AGENT_OF: &str = "agent of ";

/// What a caller from the network may do.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// Its connection has given up its other grants.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub narrowed: bool,
    /// Where its grants are written down, if a plugin has chosen them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Who the caller was before its rights were narrowed, replaced or lent to an agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
}

impl Access {
    pub fn has_grant(&self, wanted: &str) -> bool {
        self.grants.iter().any(|held| held == wanted || held == grant::ADMIN)
            && !(wanted == grant::AUTO_APPROVE && self.agent_of().is_some())
    }

    fn agent_of(&self) -> Option<&str> {
        self.plugin.as_ref()?.strip_prefix(AGENT_OF)
    }

    pub fn may_enter(&self, directory: &Path) -> bool {
        self.directories.as_ref().is_none_or(|roots| roots.iter().any(|root| directory.starts_with(root)))
    }
}

/// On whose behalf, and where, a call runs. It can be stored, so that queued work runs as its sender.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client: Option<Arc<str>>,
    directory: Arc<str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    accidental: bool,
    /// `None` for the host's own user, who may do everything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    access: Option<Arc<Access>>,
    #[serde(default, skip_serializing_if = "SandboxMode::is_off")]
    sandbox: SandboxMode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    network: Option<Arc<Network>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<Arc<str>>,
}

impl Caller {
    #[doc(hidden)]
    pub fn new(client: Option<Arc<str>>, directory: Arc<str>, accidental: bool) -> Self {
        Self {
            client,
            directory,
            accidental,
            access: None,
            sandbox: SandboxMode::Off,
            network: None,
            idempotency_key: None,
        }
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
    pub fn with_sandbox(&self, sandbox: SandboxMode) -> Self {
        Self { sandbox, network: self.network.clone().filter(|_| !sandbox.is_off()), ..self.clone() }
    }

    /// The same caller, whose sandbox has this network in the place of its own.
    #[must_use]
    pub fn with_network(&self, network: Network) -> Self {
        Self { network: (!network.is_empty()).then(|| Arc::new(network)), ..self.clone() }
    }

    /// The same rights and place, for work that has nothing more to do with this call or its connection.
    #[must_use]
    pub fn detached(&self) -> Self {
        Self { client: None, idempotency_key: None, ..self.clone() }
    }

    /// The same caller, with these grants in place of its own. `source` completes
    /// "… needs a grant, which is not among".
    #[must_use]
    pub fn with_grants(&self, grants: &[String], source: &str) -> Self {
        self.with_access(Arc::new(Access {
            grants: grants.to_vec(),
            source: Some(source.to_owned()),
            ..self.access_spelt_out()
        }))
    }

    /// This caller's rights, in the directory and sandbox of `other`.
    #[must_use]
    pub fn in_place_of(&self, other: &Self) -> Self {
        Self { access: self.access.clone(), ..other.clone() }
    }

    /// The same caller, for work that may be interrupted and done again under the same key.
    #[must_use]
    pub fn with_idempotency_key(&self, key: Option<&str>) -> Self {
        Self { idempotency_key: key.map(Into::into), ..self.clone() }
    }

    /// Set if this call may be a repeat, as one from a workflow's step or a webhook's handler may. All the calls of that
    /// step have the same key, each time. Jobs and agents do not inherit it.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.idempotency_key.as_deref()
    }

    /// How the processes that are started for this caller are confined.
    pub fn sandbox(&self) -> SandboxMode {
        self.sandbox
    }

    /// What its sandbox may reach, over what the host allows every one.
    pub fn network(&self) -> Network {
        self.network.as_deref().cloned().unwrap_or_default()
    }

    fn access_spelt_out(&self) -> Access {
        let of_owner = || Access { grants: vec![grant::ADMIN.to_owned()], ..Access::default() };
        Access { principal: Some(self.principal()), ..self.access().cloned().unwrap_or_else(of_owner) }
    }

    #[doc(hidden)]
    pub fn with_only(&self, grants: Vec<String>) -> Self {
        self.with_access(Arc::new(Access { grants, narrowed: true, ..self.access_spelt_out() }))
    }

    #[doc(hidden)]
    pub fn for_agent_of(&self, task: &str) -> Self {
        let access = Access { plugin: Some(format!("{AGENT_OF}{task}")), ..self.access_spelt_out() };
        self.detached().with_access(Arc::new(access)).with_sandbox(SandboxMode::Off)
    }

    /// The id of the task whose agent is calling, through its tools. It has the rights of that task's caller, except the
    /// grant `auto-approve`, and can answer no approval.
    pub fn agent_of(&self) -> Option<&str> {
        self.access()?.agent_of()
    }

    /// Whether a task's agent is calling, or a connection that has given up grants, as `hotplate mcp` does for its agent.
    pub fn is_agent(&self) -> bool {
        self.access().is_some_and(|access| access.narrowed || access.agent_of().is_some())
    }

    /// Who it is, for a record: `token NAME`, `plugin NAME`, `owner` for the host's own user, or else `anonymous`.
    pub fn describe(&self) -> String {
        match self.access() {
            None => "owner".to_owned(),
            Some(Access { token: Some(token), .. }) => format!("token {token}"),
            Some(Access { plugin: Some(plugin), .. }) => format!("plugin {plugin}"),
            Some(Access { source: Some(source), .. }) => source.clone(),
            Some(_) => "anonymous".to_owned(),
        }
    }

    /// [`Caller::describe`] of whoever began the work, also where an agent or a workflow has taken it on.
    #[doc(hidden)]
    pub fn principal(&self) -> String {
        self.access().and_then(|access| access.principal.clone()).unwrap_or_else(|| self.describe())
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
            _ if self.agent_of().is_some() && grant == grant::AUTO_APPROVE => "no agent has".to_owned(),
            _ if let Some(source) = self.access().and_then(|access| access.source.as_ref()) => {
                format!("is not among {source}")
            }
            _ if self.access().is_some_and(|access| access.narrowed) => {
                format!("this connection has given up; `hotplate mcp --grant {grant}` keeps it")
            }
            (Some(token), _) => format!(
                "the token `{token}` lacks; make one with `hotplate token create NAME --grant {grant}`"
            ),
            _ if self.agent_of().is_some() => "the task's caller lacks".to_owned(),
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
