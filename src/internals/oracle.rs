//! A second opinion on the address policy, written from its description and not from its code.
//! Ranges are first and last addresses, so no mistake with a mask can be shared.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Inclusive, and of one family.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub first: IpAddr,
    pub last: IpAddr,
}

#[derive(Debug, Default)]
pub struct Settings {
    pub allow: Vec<Range>,
    pub deny: Vec<Range>,
    pub nat64_prefixes: Vec<Range>,
    /// The organisation is in `allow_orgs`.
    pub allow_applies: bool,
    pub allow_http: bool,
}

const METADATA: [IpAddr; 17] = [
    IpAddr::V4(Ipv4Addr::new(100, 96, 0, 96)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 0, 23)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 169, 252)),
    IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 42, 42)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 169, 254)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 2)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 23)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

const REFUSED_V4: &[Range] = &[
    v4([0, 0, 0, 0], [0, 255, 255, 255]),
    v4([10, 0, 0, 0], [10, 255, 255, 255]),
    v4([100, 64, 0, 0], [100, 127, 255, 255]),
    v4([127, 0, 0, 0], [127, 255, 255, 255]),
    v4([169, 254, 0, 0], [169, 254, 255, 255]),
    v4([172, 16, 0, 0], [172, 31, 255, 255]),
    v4([192, 0, 0, 0], [192, 0, 0, 255]),
    v4([192, 0, 2, 0], [192, 0, 2, 255]),
    v4([192, 31, 196, 0], [192, 31, 196, 255]),
    v4([192, 52, 193, 0], [192, 52, 193, 255]),
    v4([192, 88, 99, 0], [192, 88, 99, 255]),
    v4([192, 168, 0, 0], [192, 168, 255, 255]),
    v4([192, 175, 48, 0], [192, 175, 48, 255]),
    v4([198, 18, 0, 0], [198, 19, 255, 255]),
    v4([198, 51, 100, 0], [198, 51, 100, 255]),
    v4([203, 0, 113, 0], [203, 0, 113, 255]),
    v4([224, 0, 0, 0], [239, 255, 255, 255]),
    v4([240, 0, 0, 0], [255, 255, 255, 255]),
    v4([161, 26, 0, 0], [161, 26, 255, 255]),
    v4([166, 8, 0, 0], [166, 11, 255, 255]),
];

const REFUSED_V6: &[Range] = &[
    slash_96([0, 0, 0, 0, 0, 0]),
    v6([0x64, 0xff9b, 0x1], [0x64, 0xff9b, 0x1]),
    v6([0x2001, 0, 0], [0x2001, 0x1ff, 0xffff]),
    v6([0x2001, 0xdb8, 0], [0x2001, 0xdb8, 0xffff]),
    v6([0x2002, 0, 0], [0x2002, 0xffff, 0xffff]),
    v6([0x2620, 0x4f, 0x8000], [0x2620, 0x4f, 0x8000]),
    v6([0x3fff, 0, 0], [0x3fff, 0xfff, 0xffff]),
    v6([0xfc00, 0, 0], [0xfdff, 0xffff, 0xffff]),
    v6([0xfe80, 0, 0], [0xfebf, 0xffff, 0xffff]),
    v6([0xfec0, 0, 0], [0xfeff, 0xffff, 0xffff]),
    v6([0xff00, 0, 0], [0xffff, 0xffff, 0xffff]),
];

/// IPv6 outside this range is refused whether or not it is listed.
const GLOBAL_V6: Range = v6([0x2000, 0, 0], [0x3fff, 0xffff, 0xffff]);
const MAPPED: Range = slash_96([0, 0, 0, 0, 0, 0xffff]);
const NAT64: Range = slash_96([0x64, 0xff9b, 0, 0, 0, 0]);

/// Whether `address` may be dialled. Host lists and the gateway's own services are out of scope.
pub fn allows(settings: &Settings, address: IpAddr, https: bool) -> bool {
    let judged = ipv4_inside(settings, address).unwrap_or(address);
    let forbidden = |address| METADATA.contains(&address) || within(&settings.deny, address);
    if forbidden(address) || forbidden(judged) {
        return false;
    }
    if settings.allow_applies && within(&settings.allow, judged) {
        return https || settings.allow_http;
    }
    https && is_public(judged)
}

/// The first and last address of every range above.
#[cfg(test)]
pub fn edges() -> Vec<IpAddr> {
    let ranges = [REFUSED_V4, REFUSED_V6, &[GLOBAL_V6, MAPPED, NAT64]].concat();
    let ends = ranges.iter().flat_map(|range| [range.first, range.last]);
    ends.chain(METADATA).chain([Ipv6Addr::LOCALHOST.into()]).collect()
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(_) => !within(REFUSED_V4, address),
        IpAddr::V6(_) => within(&[GLOBAL_V6], address) && !within(REFUSED_V6, address),
    }
}

fn ipv4_inside(settings: &Settings, address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(outer) = address else { return None };
    let [.., a, b, c, d] = outer.octets();
    (within(&[MAPPED, NAT64], address) || within(&settings.nat64_prefixes, address)).then(|| [a, b, c, d].into())
}

fn within(ranges: &[Range], address: IpAddr) -> bool {
    ranges.iter().any(|range| match (range.first, address, range.last) {
        (IpAddr::V4(first), IpAddr::V4(it), IpAddr::V4(last)) => {
            first.to_bits() <= it.to_bits() && it.to_bits() <= last.to_bits()
        }
        (IpAddr::V6(first), IpAddr::V6(it), IpAddr::V6(last)) => {
            first.to_bits() <= it.to_bits() && it.to_bits() <= last.to_bits()
        }
        _ => false,
    })
}

const fn v4(first: [u8; 4], last: [u8; 4]) -> Range {
    Range {
        first: IpAddr::V4(Ipv4Addr::from_bits(u32::from_be_bytes(first))),
        last: IpAddr::V4(Ipv4Addr::from_bits(u32::from_be_bytes(last))),
    }
}

/// Every address whose first three groups lie between these.
const fn v6([a, b, c]: [u16; 3], [x, y, z]: [u16; 3]) -> Range {
    Range {
        first: IpAddr::V6(Ipv6Addr::new(a, b, c, 0, 0, 0, 0, 0)),
        last: IpAddr::V6(Ipv6Addr::new(x, y, z, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff)),
    }
}

/// Every address that begins with these six groups.
const fn slash_96([a, b, c, d, e, f]: [u16; 6]) -> Range {
    Range {
        first: IpAddr::V6(Ipv6Addr::new(a, b, c, d, e, f, 0, 0)),
        last: IpAddr::V6(Ipv6Addr::new(a, b, c, d, e, f, 0xffff, 0xffff)),
    }
}
