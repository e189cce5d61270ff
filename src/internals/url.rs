//! An accepted URL means one thing, to us and to whoever reads what we send.

use std::net::IpAddr;

use rustls::pki_types::ServerName;

use crate::infra::egress::ToolUrl;
use crate::model::host::Host;

pub fn check(input: &[u8]) -> bool {
    let Some(url) = str::from_utf8(input).ok().and_then(|text| ToolUrl::parse(text).ok()) else { return false };
    let (origin, target) = (&url.origin, url.target.as_str());
    let written = format!("{}://{}{target}", if origin.secure { "https" } else { "http" }, origin.authority);

    // Without the limit on length, which escaping may have passed.
    let again = ToolUrl::from_whatwg(&url::Url::parse(&written).expect("it parses again")).expect("it passes again");
    assert_eq!((&again.origin, again.target.as_str()), (origin, target));

    let by_rfc_3986: http::Uri = written.parse().expect("a second parser takes it");
    assert_eq!(by_rfc_3986.host(), Some(origin.host.to_string().as_str()));
    assert_eq!(by_rfc_3986.port_u16().unwrap_or(if origin.secure { 443 } else { 80 }), origin.port);

    assert!(target.starts_with('/') && target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#'));
    if let Host::Name(name) = &origin.host {
        assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b'_')));
        assert!(name.parse::<IpAddr>().is_err() && !ends_in_a_number(name), "an address passed as a name");
        assert!(matches!(ServerName::try_from(name.as_str()), Ok(ServerName::DnsName(_))));
    }
    true
}

/// As `inet_aton` reads one, in decimal, octal or hex.
fn ends_in_a_number(name: &str) -> bool {
    let label = name.rsplit('.').next().unwrap_or(name);
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}
