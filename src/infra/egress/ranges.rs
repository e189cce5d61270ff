//! The destinations refused by default: IANA's special-purpose registries and cloud services.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;

use super::Rule::{self, LinkLocal, Loopback, Metadata, Multicast, Private, Reserved};

const REFUSED: &[(&str, Rule)] = &[
    ("0.0.0.0/8", Reserved),
    ("10.0.0.0/8", Private),
    ("100.64.0.0/10", Private), // shared address space
    ("127.0.0.0/8", Loopback),
    ("169.254.0.0/16", LinkLocal),
    ("172.16.0.0/12", Private),
    ("192.0.0.0/24", Reserved),
    ("192.0.2.0/24", Reserved),    // documentation
    ("192.31.196.0/24", Reserved), // AS112
    ("192.52.193.0/24", Reserved), // AMT
    ("192.88.99.0/24", Reserved),  // 6to4 relay
    ("192.168.0.0/16", Private),
    ("192.175.48.0/24", Reserved), // AS112
    ("198.18.0.0/15", Reserved),   // benchmarking
    ("198.51.100.0/24", Reserved), // documentation
    ("203.0.113.0/24", Reserved),  // documentation
    ("224.0.0.0/4", Multicast),
    ("240.0.0.0/4", Reserved),
    ("161.26.0.0/16", Private),           // IBM Cloud service network
    ("166.8.0.0/14", Private),            // IBM Cloud service endpoints
    ("169.254.169.254/32", Metadata),     // cloud instance metadata
    ("169.254.170.2/32", Metadata),       // AWS ECS task metadata
    ("100.100.100.200/32", Metadata),     // Alibaba Cloud metadata
    ("168.63.129.16/32", Metadata),       // Azure platform address
    ("fd00:ec2::254/128", Metadata),      // AWS instance metadata
    ("169.254.170.23/32", Metadata),      // AWS EKS pod identity
    ("fd00:ec2::23/128", Metadata),       // AWS EKS pod identity
    ("fd20:ce::254/128", Metadata),       // Google Cloud metadata
    ("192.0.0.192/32", Metadata),         // Oracle Cloud metadata
    ("fd00:c1::a9fe:a9fe/128", Metadata), // Oracle Cloud metadata
    ("169.254.42.42/32", Metadata),       // Scaleway metadata
    ("fd00:42::42/128", Metadata),        // Scaleway metadata
    ("fd00:a9fe:a9fe::1/128", Metadata),  // Akamai Cloud metadata
    ("169.254.0.23/32", Metadata),        // Tencent Cloud metadata
    ("100.96.0.96/32", Metadata),         // Volcano Engine metadata
    ("169.254.169.252/32", Metadata),     // Google Kubernetes Engine metadata
    ("fe80::a9fe:a9fe/128", Metadata),    // OpenStack metadata
    ("::1/128", Loopback),
    ("::/96", Reserved),             // unspecified and IPv4-compatible
    ("64:ff9b:1::/48", Private),     // local-use NAT64
    ("2001::/23", Reserved),         // with Teredo
    ("2001:db8::/32", Reserved),     // documentation
    ("2002::/16", Reserved),         // 6to4
    ("2620:4f:8000::/48", Reserved), // AS112
    ("3fff::/20", Reserved),         // documentation
    ("fc00::/7", Private),
    ("fe80::/10", LinkLocal),
    ("fec0::/10", Private), // site-local, deprecated
    ("ff00::/8", Multicast),
    // Everything outside 2000::/3, the global unicast space.
    ("::/3", Reserved),
    ("4000::/2", Reserved),
    ("8000::/1", Reserved),
];

/// Masks are worked out once, since a pooled connection is judged again for every call.
struct Range {
    network: u128,
    mask: u128,
    rule: Rule,
}

/// For IPv4 and for IPv6, each with the most specific first.
static RANGES: LazyLock<[Vec<Range>; 2]> = LazyLock::new(|| {
    let mut families: [Vec<Range>; 2] = Default::default();
    for &(range, rule) in REFUSED {
        let range: IpNet = range.parse().expect("a valid CIDR");
        let ((family, network), (_, mask)) = (family_and_bits(range.network()), family_and_bits(range.netmask()));
        families[family].push(Range { network, mask, rule });
    }
    families.iter_mut().for_each(|ranges| ranges.sort_by_key(|range| Reverse(range.mask)));
    families
});

pub fn refusing(address: IpAddr) -> Option<Rule> {
    let (family, bits) = family_and_bits(address);
    RANGES[family].iter().find(|range| bits & range.mask == range.network).map(|range| range.rule)
}

fn family_and_bits(address: IpAddr) -> (usize, u128) {
    match address {
        IpAddr::V4(address) => (0, address.to_bits().into()),
        IpAddr::V6(address) => (1, address.to_bits()),
    }
}
