//! Which hosts a sandboxed process may reach.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// Whether a sandbox limits the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NetworkMode {
    /// Its processes reach their own ports, and allowed hosts through a proxy.
    #[default]
    Closed,
    /// They reach all that the host's user does.
    Open,
}

/// What a caller's sandbox has over the host's `[sandbox]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    /// In the place of the host's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<NetworkMode>,
    /// Besides the host's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostPattern>,
}

impl Network {
    /// Whether it leaves all to the host.
    pub fn is_empty(&self) -> bool {
        self.mode.is_none() && self.hosts.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    All,
    Name(String),
    /// With its leading dot.
    Below(String),
    Localhost,
    Addresses(IpNet),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ports {
    Web,
    One(u16),
    All,
}

/// Such as `example.com`, `*.example.com:8443`, `localhost:5432` or `10.0.0.0/8:*`. With no port, it means 80 and 443.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    hosts: Hosts,
    ports: Ports,
}

impl HostPattern {
    /// Whether `text` is one plain name, with no wildcard or port.
    pub fn is_name(text: &str) -> bool {
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        text.len() <= 253 && text.split('.').all(is_label)
    }

    fn has_port(&self, port: u16) -> bool {
        match self.ports {
            Ports::Web => port == 80 || port == 443,
            Ports::One(own) => own == port,
            Ports::All => true,
        }
    }

    /// Whether it is `*`, at this port.
    pub fn covers_all(&self, port: u16) -> bool {
        self.hosts == Hosts::All && self.has_port(port)
    }

    /// `name` must be in lower case.
    pub fn covers_name(&self, name: &str, port: u16) -> bool {
        self.has_port(port)
            && match &self.hosts {
                Hosts::All => true,
                Hosts::Name(own) => own == name,
                Hosts::Below(ending) => name.ends_with(ending),
                Hosts::Localhost | Hosts::Addresses(_) => false,
            }
    }

    /// Whether it names the address itself, which a wildcard does not.
    pub fn covers_address(&self, address: IpAddr, port: u16) -> bool {
        self.has_port(port)
            && match &self.hosts {
                Hosts::Localhost => address.is_loopback(),
                Hosts::Addresses(range) => range.contains(&address),
                Hosts::All | Hosts::Name(_) | Hosts::Below(_) => false,
            }
    }

    /// What to tell a person about a host that was not allowed, which is given with its port.
    pub fn refusal_of(host: &str) -> String {
        let flag = host.strip_suffix(":443").or(host.strip_suffix(":80")).unwrap_or(host);
        format!(
            "The sandbox refused a connection to {host}. To allow it, pass --allow-host {flag}, or add that to sandbox.hosts."
        )
    }
}

fn addresses(text: &str) -> Option<Hosts> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let one = || bare.parse::<IpAddr>().ok().map(|address| address.to_canonical().into());
    bare.parse().ok().or_else(one).map(Hosts::Addresses)
}

fn names(text: &str) -> Option<Hosts> {
    match text.strip_suffix('.').unwrap_or(text) {
        "*" => Some(Hosts::All),
        "localhost" => Some(Hosts::Localhost),
        name => match name.strip_prefix("*.") {
            Some(parent) => HostPattern::is_name(parent).then(|| Hosts::Below(format!(".{parent}"))),
            None => HostPattern::is_name(name).then(|| Hosts::Name(name.to_owned())),
        },
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let text = given.trim().to_lowercase();
        let hosts_in = |text: &str| addresses(text).or_else(|| names(text));
        let with_port = || {
            let (hosts, port) = text.rsplit_once(':')?;
            let ports = if port == "*" {
                Ports::All
            } else {
                Ports::One(port.parse().ok().filter(|port| *port > 0)?)
            };
            Some(Self { hosts: hosts_in(hosts)?, ports })
        };
        hosts_in(&text).map(|hosts| Self { hosts, ports: Ports::Web }).or_else(with_port).ok_or_else(|| {
            let form = if text.contains("://") { "a URL, and not a host" } else { "not a host" };
            format!("`{given:.100}` is {form}; write one as in example.com, *.example.com:8443, localhost:5432 or 10.0.0.0/8")
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::All => formatter.write_str("*"),
            Hosts::Name(name) => formatter.write_str(name),
            Hosts::Below(ending) => write!(formatter, "*{ending}"),
            Hosts::Localhost => formatter.write_str("localhost"),
            Hosts::Addresses(range) => {
                let is_one = range.prefix_len() == range.max_prefix_len();
                let text = if is_one { range.addr().to_string() } else { range.to_string() };
                if range.addr().is_ipv6() {
                    write!(formatter, "[{text}]")
                } else {
                    formatter.write_str(&text)
                }
            }
        }?;
        match self.ports {
            Ports::Web => Ok(()),
            Ports::One(port) => write!(formatter, ":{port}"),
            Ports::All => formatter.write_str(":*"),
        }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

#[test]
fn a_pattern_is_read_as_people_type_it_and_a_mistake_is_named() {
    let read = |text: &str| text.parse::<HostPattern>().map(String::from);
    for plain in [
        "*",
        "*:*",
        "a.example",
        "*.a.example:8443",
        "localhost:5432",
        "10.0.0.0/8:*",
        "[::1]:22",
        "[fd00::/8]",
    ] {
        assert_eq!(read(plain).unwrap(), plain);
    }
    assert_eq!([" Example.COM. ", "::1"].map(|typed| read(typed).unwrap()), ["example.com", "[::1]"]);
    for wrong in [
        "",
        "a.example:0",
        "a.example:http",
        "a.*.example",
        "*example",
        "a b",
        "a.example/path",
        ":80",
        "ä.example",
    ] {
        assert!(read(wrong).unwrap_err().contains("is not a host"), "{wrong}");
    }
    assert!(read("https://a.example").unwrap_err().contains("is a URL"));
}
