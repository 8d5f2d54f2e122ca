//! Which addresses a webhook may reach. Pure.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
};

use ipnet::IpNet;
use url::{Host, Url};

/// What IANA's registries mark as not globally reachable, and multicast.
const INTERNAL: &[&str] = &[
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    // Public, but Azure answers its own machines there.
    "168.63.129.16/32",
    // Everything outside 2000::/3.
    "::/3",
    "4000::/2",
    "8000::/1",
    "2001::/23",
    "2001:db8::/32",
    "3fff::/20",
];

static NETWORKS: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let parse = |text: &&str| text.parse().expect("a literal");
    INTERNAL.iter().map(parse).collect()
});

#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("{0}")]
    Malformed(#[from] url::ParseError),
    #[error(
        "the address is private, loopback or link-local, and --webhook-allow-network does not list it"
    )]
    Internal,
}

pub struct Guard {
    pub allowed: Vec<IpNet>,
}

impl Guard {
    pub fn check(&self, address: IpAddr) -> Result<(), AddressError> {
        let target = embedded(address).map_or(address, IpAddr::V4);
        let holds = |network: &IpNet| network.contains(&target);
        if NETWORKS.iter().any(holds) && !self.allowed.iter().any(holds) {
            return Err(AddressError::Internal);
        }
        Ok(())
    }

    pub fn check_host(&self, url: &Url) -> Result<(), AddressError> {
        match url.host() {
            Some(Host::Ipv4(address)) => self.check(address.into()),
            Some(Host::Ipv6(address)) => self.check(address.into()),
            Some(Host::Domain(_)) | None => Ok(()),
        }
    }
}

/// The IPv4 address that an IPv6 one leads to: mapped, by NAT64, or by 6to4.
fn embedded(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else {
        return None;
    };
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(allowed: &[&str], host: &str) -> bool {
        let guard = Guard {
            allowed: allowed.iter().map(|text| text.parse().unwrap()).collect(),
        };
        guard
            .check_host(&format!("http://{host}/").parse().unwrap())
            .is_ok()
    }

    #[test]
    fn internal_addresses_are_refused_in_every_spelling() {
        let refused = "127.0.0.1 127.1 2130706433 0x7f.1 017700000001 0 10.1.2.3 172.16.0.0 172.31.255.255 \
            192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255 [::] [::1] \
            [::ffff:127.0.0.1] [::10.0.0.1] [64:ff9b::a00:1] [64:ff9b:1::1] [2002:c0a8:101::] [2001::1] \
            [fe80::1] [fd00:ec2::254] [ff02::1]";
        for host in refused.split_whitespace() {
            assert!(!passes(&[], host), "{host}");
        }
        let public = "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.128.0.0 [2600::1] \
            [::ffff:11.0.0.1] [64:ff9b::b00:1]";
        for host in public.split_whitespace() {
            assert!(passes(&[], host), "{host}");
        }
    }

    #[test]
    fn the_flag_opens_only_its_own_networks() {
        for (host, expected) in [
            ("10.1.2.3", true),
            ("[::ffff:10.1.2.3]", true),
            ("10.2.0.0", false),
            ("[::1]", true),
            ("127.0.0.1", false),
        ] {
            assert_eq!(
                passes(&["10.1.0.0/16", "::1/128"], host),
                expected,
                "{host}"
            );
        }
    }
}
