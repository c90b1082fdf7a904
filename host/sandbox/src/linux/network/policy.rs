//! Whether a name, a port and an address may be reached. It does no I/O.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hotplate_protocol::HostPattern;

/// Azure's own services, which every machine there reaches as it does a link-local address.
const AZURE_PLATFORM: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);
pub const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub struct Policy(pub Vec<HostPattern>);

impl Policy {
    /// `host` is as a program names it: a name in lower case, or an address.
    pub fn allows_host(&self, host: &str, port: u16) -> bool {
        let has_name = || self.0.iter().any(|pattern| pattern.covers_name(host, port));
        match host.parse() {
            Ok(address) => {
                self.allows_address(address, port)
                    || (is_public(address) && self.0.iter().any(|pattern| pattern.covers_all(port)))
            }
            Err(_) if host == "localhost" => {
                LOCALHOST.iter().any(|address| self.allows_address(*address, port))
            }
            Err(_) => has_name(),
        }
    }

    /// For itself, and not for a name that leads to it.
    pub fn allows_address(&self, address: IpAddr, port: u16) -> bool {
        self.0.iter().any(|pattern| pattern.covers_address(address.to_canonical(), port))
    }

    /// For an address that an allowed host has resolved to.
    pub fn allows_resolved(&self, address: IpAddr, port: u16) -> bool {
        is_public(address) || self.allows_address(address, port)
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            // The machine itself, a provider's shared range, protocols' own, and multicast or reserved.
            let is_special =
                matches!(address.octets(), [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [224..=255, ..]);
            !(is_special
                || address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || address == AZURE_PLATFORM)
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 each lead to the IPv4 address within.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(patterns: &str) -> Policy {
        Policy(patterns.split(' ').map(|pattern| pattern.parse().unwrap()).collect())
    }

    #[test]
    fn a_host_is_allowed_by_its_name_or_address_and_its_port() {
        let policy =
            policy("Example.com *.example.org:8443 db.example.net:* localhost:5432 10.1.0.0/16 [fd00::1]:22");
        let allowed = [
            ("example.com", 80),
            ("example.com", 443),
            ("a.b.example.org", 8443),
            ("db.example.net", 1),
            ("localhost", 5432),
            ("127.0.0.1", 5432),
            ("::1", 5432),
            ("10.1.2.3", 443),
            ("::ffff:10.1.2.3", 443),
            ("fd00::1", 22),
        ];
        let refused = [
            ("example.com", 22),
            ("www.example.com", 443),
            ("notexample.com", 443),
            ("example.com.evil.test", 443),
            ("example.org", 8443),
            ("aexample.org", 8443),
            ("a.example.org", 443),
            ("localhost", 80),
            ("10.2.0.1", 443),
            ("10.1.2.3", 22),
        ];
        let decided =
            allowed.into_iter().chain(refused).filter(|(host, port)| policy.allows_host(host, *port));
        assert_eq!(Vec::from_iter(decided), allowed);
    }

    #[test]
    fn a_name_does_not_open_a_private_address_unless_that_is_allowed_too() {
        let private = "127.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1 \
            255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 2002:a00:1::1 ::10.0.0.1";
        let everything = policy("*:*");
        for address in private.split_whitespace() {
            assert!(!everything.allows_resolved(address.parse().unwrap(), 443), "{address}");
            assert!(!everything.allows_host(address, 443), "{address}");
        }
        assert!(!everything.allows_host("localhost", 443));
        for address in ["203.0.113.7", "2001:db8::7", "64:ff9b::cb00:7107"] {
            assert!(
                everything.allows_resolved(address.parse().unwrap(), 443)
                    && everything.allows_host(address, 443)
            );
        }
        let with_range = policy("registry.example.com 10.0.0.0/8");
        assert!(with_range.allows_resolved([10, 0, 0, 1].into(), 443));
        assert!(!with_range.allows_resolved([10, 0, 0, 1].into(), 22));
    }
}
