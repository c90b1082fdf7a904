//! The `[listeners.<name>]` tables, and the combinations that are refused as unsafe.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use hotplate_protocol::Error;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listener {
    /// The tables `tcp` and `http` need none.
    pub protocol: Option<Protocol>,
    /// With none the listener is off, and its other settings wait for a flag.
    #[serde(deserialize_with = "addresses")]
    pub address: Vec<SocketAddr>,
    pub port_fallback: bool,
    pub allow: Option<Vec<Network>>,
    pub auth: Auth,
    /// What the clients of a listener without authentication may do.
    pub grants: Vec<String>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub tls_client_ca: Option<PathBuf>,
    pub allow_plaintext: bool,
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Http,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Auth {
    #[default]
    Token,
    None,
}

/// A block of addresses in CIDR form, or one address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Network(pub ipnet::IpNet);

impl Serialize for Network {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(Into::into));
        network.map(Self).map_err(|_| {
            D::Error::custom(format_args!("`{text}` is not an address or a block such as 10.0.0.0/8"))
        })
    }
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<SocketAddr>, D::Error> {
    let given = match Value::deserialize(deserializer)? {
        Value::Array(items) => items,
        one => vec![one],
    };
    let parse = |value: &Value| parse_address(&hotplate_protocol::json::as_text(value));
    given.iter().map(parse).collect::<Result<_, _>>().map_err(D::Error::custom)
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    const FORMS: &str = "write it as 7800, 127.0.0.1:7800 or [::1]:7800";
    if text.parse::<IpAddr>().is_ok() || text == "localhost" || text.ends_with(']') {
        return Err(format!("`{text}` has no port; {FORMS}"));
    }
    let (host, port) = text.rsplit_once(':').unwrap_or(("localhost", text));
    let port = port.parse().map_err(|_| {
        format!("`{port}` is not a port, which is from 1 to 65535, or 0 to have one picked; {FORMS}")
    })?;
    match host {
        "localhost" => Ok((Ipv4Addr::LOCALHOST, port).into()),
        host => format!("{host}:{port}")
            .parse()
            .map_err(|_| format!("`{host}` is not an IP address or localhost; {FORMS}")),
    }
}

impl Listener {
    pub fn protocol(&self, name: &str) -> Option<Protocol> {
        self.protocol.or(match name {
            "tcp" => Some(Protocol::Tcp),
            "http" => Some(Protocol::Http),
            _ => None,
        })
    }

    pub(super) fn check(&self, name: &str) -> Result<(), Error> {
        let table = format!("listeners.{name}");
        let refuse = |key: &str, problem: &str| Err(Error::invalid(format!("{table}.{key}"), problem));
        let Some(protocol) = self.protocol(name) else {
            return refuse(
                "protocol",
                r#"a listener that is not named tcp or http needs "tcp" or "http" here"#,
            );
        };
        let outside = self.address.iter().find(|address| !address.ip().to_canonical().is_loopback());
        let is_origin = |origin: &String| {
            origin.split_once("://").is_some_and(|(_, host)| !host.is_empty() && !host.contains('/'))
        };
        match (protocol, self.auth, outside) {
            (Protocol::Http, Auth::None, _) => {
                refuse("auth", r#""none" is only for TCP, since any web page can reach an HTTP port"#)
            }
            (_, Auth::None, Some(address)) => {
                refuse("auth", &format!(r#""none" is only allowed on loopback, and {address} is not"#))
            }
            (_, Auth::Token, _) if !self.grants.is_empty() => {
                refuse("grants", r#"these are for auth = "none"; a token has its own"#)
            }
            (Protocol::Tcp, ..) if !self.hosts.is_empty() => refuse("hosts", "this is only for HTTP"),
            (Protocol::Tcp, ..) if !self.origins.is_empty() => refuse("origins", "this is only for HTTP"),
            _ if !self.origins.iter().all(is_origin) => refuse(
                "origins",
                "an origin is a scheme and a host with no path, such as https://example.org",
            ),
            _ if self.tls_cert.is_none() && (self.tls_key.is_some() || self.tls_client_ca.is_some()) => {
                refuse("tls_cert", "TLS needs a certificate")
            }
            _ if self.tls_cert.is_some() && self.tls_key.is_none() => {
                refuse("tls_key", "TLS needs the certificate's key")
            }
            (_, _, Some(address)) if self.tls_cert.is_none() && !self.allow_plaintext => refuse(
                "address",
                &format!(
                    "{address} can be reached from other machines, and tokens and prompts would travel unencrypted; \
                     set {table}.tls_cert and tls_key, or {table}.allow_plaintext = true"
                ),
            ),
            _ => Ok(()),
        }
    }
}
