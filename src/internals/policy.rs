//! The address policy agrees with the oracle, and permits the very address that it judged.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use ipnet::IpNet;

use super::oracle;
use crate::infra::config::{self, Cidr};
use crate::infra::egress::{Origin, OwnServices, Policy, ToolUrl};

const PORT: u16 = 8443;
/// A byte of flags, a prefix length and an address.
const RECORD: usize = 18;

/// The policy and the oracle under the same settings.
struct Judges {
    policy: Policy,
    oracle: oracle::Settings,
    origin: Arc<Origin>,
}

/// The first record is the address and the switches; each further one is a range in one of the three lists.
pub fn check(input: &[u8]) -> bool {
    let Some((first, ranges)) = input.as_chunks::<RECORD>().0.split_first() else { return false };
    let switch = |bit: u8| first[0] & (1 << bit) != 0;
    let mut settings = config::Egress { allow_http: switch(1), ..Default::default() };
    for record in ranges {
        let address = address_in(record);
        let (list, bits) = match (record[0] >> 1) % 3 {
            2 if address.is_ipv6() => (&mut settings.nat64_prefixes, 96),
            1 => (&mut settings.deny, record[1]),
            _ => (&mut settings.allow, record[1]),
        };
        list.extend(IpNet::new(address, bits).ok().and_then(|range| Cidr::try_from(range.trunc().to_string()).ok()));
    }
    // The configuration refuses one that became an IPv4 range.
    settings.nat64_prefixes.retain(|prefix| prefix.0.prefix_len() == 96);
    Judges::new(settings, switch(2), !switch(3)).agree_on(address_in(first));
    true
}

/// Checks each of these IPv4 addresses under the default policy, and returns how many are allowed.
pub fn check_ipv4(addresses: impl Iterator<Item = u32>) -> usize {
    let judges = Judges::new(config::Egress::default(), true, true);
    addresses.filter(|bits| judges.agree_on(Ipv4Addr::from_bits(*bits).into())).count()
}

fn address_in(record: &[u8; RECORD]) -> IpAddr {
    let bits = u128::from_be_bytes(*record.last_chunk().expect("a record is longer"));
    if record[0] & 1 == 0 { Ipv4Addr::from_bits(bits as u32).into() } else { Ipv6Addr::from_bits(bits).into() }
}

impl Judges {
    fn new(mut settings: config::Egress, allow_applies: bool, https: bool) -> Self {
        settings.allow_orgs = vec![if allow_applies { "tenant" } else { "another" }.into()];
        let ranges = |list: &[Cidr]| {
            list.iter().map(|Cidr(range)| oracle::Range { first: range.network(), last: range.broadcast() }).collect()
        };
        let oracle = oracle::Settings {
            allow: ranges(&settings.allow),
            deny: ranges(&settings.deny),
            nat64_prefixes: ranges(&settings.nat64_prefixes),
            allow_applies,
            allow_http: settings.allow_http,
        };
        let url = format!("{}://shop.example:{PORT}/", if https { "https" } else { "http" });
        let origin = ToolUrl::parse(&url).expect("a plain URL").origin;
        Self { policy: Policy::new(settings, OwnServices::default()), oracle, origin }
    }

    /// Whether both allow it.
    fn agree_on(&self, address: IpAddr) -> bool {
        let verdict = self.policy.permit(&self.origin, address, Some("tenant"));
        assert_eq!(
            verdict.is_ok(),
            oracle::allows(&self.oracle, address, self.origin.secure),
            "{address}: {verdict:?}"
        );
        verdict.inspect(|permit| assert_eq!(permit.address(), SocketAddr::new(address.to_canonical(), PORT))).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, TestRng, TestRunner};

    use super::*;

    const OWN_NAT64: &str = "2a00:64::/96";

    fn runner() -> TestRunner {
        let config = Config { cases: 20_000, failure_persistence: None, ..Config::default() };
        TestRunner::new_with_rng(config.clone(), TestRng::deterministic_rng(config.rng_algorithm))
    }

    /// Under the defaults, and with everything allowed that can be.
    fn judges() -> [Judges; 2] {
        let cidrs = |ranges: &[&str]| ranges.iter().map(|range| Cidr(range.parse().unwrap())).collect();
        let base = config::Egress { nat64_prefixes: cidrs(&[OWN_NAT64]), ..Default::default() };
        let open = config::Egress { allow: cidrs(&["0.0.0.0/0", "::/0"]), ..base.clone() };
        [base, open].map(|settings| Judges::new(settings, true, true))
    }

    /// Every range's first and last address, and those beside them.
    fn near_edges() -> Vec<IpAddr> {
        let step = |edge, by: i32| match edge {
            IpAddr::V4(edge) => Ipv4Addr::from_bits(edge.to_bits().wrapping_add_signed(by)).into(),
            IpAddr::V6(edge) => Ipv6Addr::from_bits(edge.to_bits().wrapping_add_signed(by.into())).into(),
        };
        oracle::edges().into_iter().flat_map(|edge| [-1, 0, 1].map(|by| step(edge, by))).collect()
    }

    #[test]
    fn they_agree_at_every_edge_and_one_flipped_bit_away() {
        for judges in judges() {
            let flips = |address| -> Vec<IpAddr> {
                match address {
                    IpAddr::V4(v4) => (0..32).map(|bit| Ipv4Addr::from_bits(v4.to_bits() ^ 1 << bit).into()).collect(),
                    IpAddr::V6(v6) => (0..128).map(|bit| Ipv6Addr::from_bits(v6.to_bits() ^ 1 << bit).into()).collect(),
                }
            };
            let addresses = near_edges().into_iter().flat_map(|address| flips(address).into_iter().chain([address]));
            let verdicts: Vec<_> = addresses.map(|address| judges.agree_on(address)).collect();
            assert!(verdicts.contains(&true) && verdicts.contains(&false));
        }
    }

    #[test]
    fn every_form_that_embeds_ipv4_is_judged_by_it_or_refused() {
        let edges = near_edges()
            .into_iter()
            .filter_map(|edge| if let IpAddr::V4(v4) = edge { Some(v4.to_bits()) } else { None });
        let (ipv4, [default, open]) =
            (prop_oneof![prop::sample::select(edges.collect::<Vec<_>>()), any::<u32>()], judges());
        let property = |(ipv4, noise): (u32, u32)| {
            let within = |prefix: &str, rest: u128| {
                Ipv6Addr::from_bits(prefix.parse::<Ipv6Addr>().unwrap().to_bits() | rest).into()
            };
            let (inner, noise) = (u128::from(ipv4), u128::from(noise));
            for judges in [&default, &open] {
                for transparent in ["::ffff:0:0", "64:ff9b::", OWN_NAT64.trim_end_matches("/96")] {
                    assert_eq!(
                        judges.agree_on(within(transparent, inner)),
                        judges.agree_on(Ipv4Addr::from_bits(ipv4).into())
                    );
                }
            }
            // IPv4-compatible, translated, local NAT64, 6to4, Teredo and link-local ISATAP.
            let refused_forms = [
                within("::", inner),
                within("::ffff:0:0:0", inner),
                within("64:ff9b:1::", inner),
                within("2002::", inner << 80 | noise),
                within("2001::", noise << 64 | u128::from(!ipv4)),
                within("fe80::5efe:0:0", inner),
            ];
            for address in refused_forms {
                assert!(!default.agree_on(address), "{address}");
            }
            Ok(())
        };
        runner().run(&(ipv4, any::<u32>()), property).unwrap();
    }

    #[test]
    fn they_agree_under_any_settings() {
        // Addresses from one small set, so that ranges often hold the address and each other.
        let record =
            (any::<u8>(), 0..=128_u8, prop::sample::select(near_edges())).prop_map(|(flags, bits, address)| {
                let (flags, bits, address) = match address {
                    IpAddr::V4(v4) if bits % 4 == 0 => (flags | 1, bits, v4.to_ipv6_mapped()),
                    IpAddr::V4(v4) => (flags & !1, bits % 33, v4.to_ipv6_mapped()),
                    IpAddr::V6(v6) => (flags | 1, bits, v6),
                };
                [&[flags, bits][..], &address.octets()].concat()
            });
        let property = |records: Vec<Vec<u8>>| {
            prop_assert!(check(&records.concat()));
            Ok(())
        };
        runner().run(&prop::collection::vec(record, 1..12), property).unwrap();
    }
}
