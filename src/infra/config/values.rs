//! The kinds of value that settings take.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

/// A length of time, written as a number of units of `UNIT_SECS` seconds. Fractions are allowed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Period<const UNIT_SECS: u32>(pub f64);

pub type Seconds = Period<1>;
pub type Minutes = Period<60>;
pub type Hours = Period<3600>;

impl<const UNIT_SECS: u32> Period<UNIT_SECS> {
    const TEN_YEARS: f64 = 3650.0 * 86400.0;

    pub fn get(self) -> Duration {
        Duration::from_secs_f64(self.0 * f64::from(UNIT_SECS))
    }
}

impl<const UNIT_SECS: u32> TryFrom<f64> for Period<UNIT_SECS> {
    type Error = String;

    fn try_from(units: f64) -> Result<Self, String> {
        let fits = (0.0..=Self::TEN_YEARS).contains(&(units * f64::from(UNIT_SECS)));
        fits.then_some(Self(units)).ok_or_else(|| format!("{units} is not between zero and ten years"))
    }
}

impl<const UNIT_SECS: u32> From<Period<UNIT_SECS>> for f64 {
    fn from(period: Period<UNIT_SECS>) -> Self {
        period.0
    }
}

/// A range of addresses, or one address. An IPv4-mapped range is held as IPv4.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cidr(pub IpNet);

impl TryFrom<String> for Cidr {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let Ok(range) = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) else {
            return Err(format!("{text:?} is not a CIDR such as \"10.0.0.0/8\""));
        };
        if range != range.trunc() {
            let (network, address) = (range.trunc(), range.addr());
            return Err(format!("{text:?} has host bits set; write \"{network}\" or \"{address}\""));
        }
        let mapped = match range {
            IpNet::V6(range) => range.addr().to_ipv4_mapped().zip(range.prefix_len().checked_sub(96)),
            IpNet::V4(_) => None,
        };
        Ok(Self(mapped.map_or(range, |(address, bits)| Ipv4Net::new_assert(address, bits).into())))
    }
}

impl From<Cidr> for String {
    fn from(cidr: Cidr) -> Self {
        cidr.0.to_string()
    }
}

/// A page's origin, as a browser writes it: in lower case, and without its scheme's own port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct WebOrigin(String);

impl WebOrigin {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for WebOrigin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_only_an_origin = |url: &Url| {
            url.host_str().is_some_and(|host| !host.contains('*'))
                && url[Position::BeforeUsername..Position::BeforeHost].is_empty()
                && matches!(&url[Position::BeforePath..], "" | "/")
        };
        // `Url::origin` would have none for the schemes of browser extensions and desktop apps.
        let url = Url::parse(&text).ok().filter(is_only_an_origin);
        url.map(|url| Self(url[..Position::AfterPort].to_ascii_lowercase()))
            .ok_or_else(|| format!("{text:?} is not an origin such as \"https://app.example.com\""))
    }
}
