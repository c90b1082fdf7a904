//! Where a host is, and what it takes to be let in.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::error::Error;

#[derive(Clone, PartialEq)]
pub(crate) enum Address {
    Unix(PathBuf),
    Network(Remote),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Remote {
    pub url: String,
    /// Without the brackets of an IPv6 address.
    pub hostname: String,
    pub port: u16,
    pub is_secure: bool,
    /// The WebSocket's URL, if that is the way in.
    pub websocket: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub token: Option<String>,
    pub authority: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Follows any problem with a certificate.
    pub advice: &'static str,
}

/// A host's address, with the credentials for it. A path converts into one, for its Unix socket.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) address: Address,
    pub(crate) credentials: Credentials,
}

impl Endpoint {
    /// Takes any URL that `hotplate serve` prints: `unix://`, `tcp://`, `tls://`, `http://` or `https://`. The last
    /// two, like `ws://` and `wss://`, lead to the host's WebSocket.
    pub fn parse(url: &str) -> Result<Self, Error> {
        let shown = url.split('?').next().and_then(|url| url.rsplit('@').next()).unwrap_or_default();
        let bad = |problem: &str| Error::Connect { url: shown.to_owned(), problem: problem.to_owned() };
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (is_secure, usual_port) = match scheme {
            "unix" => return Ok(rest.into()),
            "tcp" | "tls" => (scheme == "tls", None),
            "http" | "ws" => (false, Some(80)),
            "https" | "wss" => (true, Some(443)),
            _ => return Err(bad("the URL must start with unix://, tcp://, tls://, http:// or https://")),
        };
        if rest.contains(['@', '?']) {
            return Err(bad("a token does not belong in the URL, where other users could read it"));
        }
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (hostname, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((hostname, port)) => {
                (hostname, port.parse().map_err(|_| bad("its port is not a number from 1 to 65535"))?)
            }
            None => (authority, usual_port.ok_or_else(|| bad("it has no port"))?),
        };
        let below = path.trim_end_matches('/').trim_end_matches("/ws");
        let websocket =
            usual_port.map(|_| format!("{}://{authority}{below}/ws", if is_secure { "wss" } else { "ws" }));
        let remote = Remote {
            url: url.to_owned(),
            hostname: hostname.trim_matches(['[', ']']).to_owned(),
            port,
            is_secure,
            websocket,
        };
        Ok(Self { address: Address::Network(remote), credentials: Credentials::default() })
    }

    /// The token to present to a network listener.
    #[must_use]
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.credentials.token = Some(token.into());
        self
    }

    /// Trusts the certificates in this PEM file, instead of the system's.
    #[must_use]
    pub fn tls_ca(mut self, path: impl Into<PathBuf>) -> Self {
        self.credentials.authority = Some(path.into());
        self
    }

    /// What to add to an error about a certificate, such as where the user names one.
    #[doc(hidden)]
    #[must_use]
    pub fn tls_advice(mut self, advice: &'static str) -> Self {
        self.credentials.advice = advice;
        self
    }

    /// Presents a client certificate, from these PEM files.
    #[must_use]
    pub fn tls_identity(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.credentials.identity = Some((certificate.into(), key.into()));
        self
    }

    /// The path, if this is a Unix socket.
    pub fn socket(&self) -> Option<&Path> {
        if let Address::Unix(path) = &self.address { Some(path) } else { None }
    }

    pub(crate) fn unusable(&self, problem: impl fmt::Display) -> Error {
        Error::Connect { url: self.to_string(), problem: problem.to_string() }
    }

    pub(crate) fn bad_certificate(&self, problem: impl fmt::Display) -> Error {
        self.unusable(format_args!("{problem}{}", self.credentials.advice))
    }

    pub(crate) fn absent(&self, detail: &'static str) -> Error {
        Error::NoHost { url: self.to_string(), detail }
    }
}

impl<P: AsRef<Path>> From<P> for Endpoint {
    fn from(socket: P) -> Self {
        Self { address: Address::Unix(socket.as_ref().to_owned()), credentials: Credentials::default() }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.address {
            Address::Unix(path) => path.display().fmt(formatter),
            Address::Network(remote) => remote.url.fmt(formatter),
        }
    }
}
