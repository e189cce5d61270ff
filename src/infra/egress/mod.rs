//! The only way out. [`Client::send`] takes a pooled connection, or else resolves, judges, dials and shakes hands.

mod client;
mod connection;
mod dial;
mod dns;
mod error;
pub mod framing;
mod head_meter;
mod header_case;
mod host_lists;
mod http1_only;
mod identity;
mod outbound;
mod own;
mod policy;
mod pool;
mod pools;
mod proxy;
mod ranges;
mod read_ahead;
mod rule;
mod tls;
mod url;
mod verifier;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::StreamExt;

pub use self::client::{AnswerBody, Client};
pub use self::dns::Dns;
pub use self::error::{ProxyError, SendError};
pub use self::header_case::HeaderCase;
pub use self::host_lists::HostVerdict;
use self::http1_only::Http1Only;
pub use self::identity::Identity;
pub use self::outbound::{ConnectTo, Outbound};
pub use self::own::{OwnServices, own_services};
pub use self::policy::{Permit, Policy};
pub use self::pool::{Destination, Priority};
pub use self::pools::Pools;
pub use self::rule::Rule;
pub use self::tls::Tls;
pub use self::url::{MAX_URL_CHARS, Origin, ToolUrl, UrlError};

/// A name that takes longer than this to resolve counts as not resolving yet.
const PREVIEW_TIMEOUT: Duration = Duration::from_secs(2);

/// What all workers share of the way out.
pub struct Egress {
    policy: ArcSwap<Policy>,
    tls: ArcSwap<Tls>,
    dns: Dns,
    http1_only: Http1Only,
}

impl Egress {
    pub fn new(policy: Policy, tls: Tls, dns: Dns) -> Self {
        Self {
            policy: ArcSwap::from_pointee(policy),
            tls: ArcSwap::from_pointee(tls),
            dns,
            http1_only: Http1Only::default(),
        }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.load_full()
    }

    pub fn change_tls(&self, tls: Tls) {
        self.tls.store(Arc::new(tls.following(&self.tls.load())));
    }

    pub fn set_policy(&self, policy: Policy) {
        self.policy.store(Arc::new(policy));
    }

    pub fn set_own_services(&self, own: &OwnServices) {
        self.policy.rcu(|policy| policy.with_own_services(own.clone()));
    }

    pub async fn preview(&self, origin: &Origin, org: &str) -> Result<(), Rule> {
        preview(&self.policy(), Some(&self.dns), origin, org).await
    }
}

/// What dialling would decide now, without connecting: refused only if every address is.
/// A name without addresses passes, as every ordinary name does without `dns`.
pub async fn preview(policy: &Policy, dns: Option<&Dns>, origin: &Origin, org: &str) -> Result<(), Rule> {
    policy.check_origin(origin, Some(org))?;
    let addresses = match (own::fixed_addresses(&origin.host), dns) {
        (None, Some(dns)) => {
            let answers = dns.lookups(&origin.host).take_until(tokio::time::sleep(PREVIEW_TIMEOUT));
            answers.map(Result::unwrap_or_default).concat().await
        }
        (fixed, _) => fixed.unwrap_or_default(),
    };
    let verdicts = addresses.into_iter().map(|address| policy.permit(origin, address, Some(org)).map(drop));
    verdicts.reduce(|first, next| if next.is_ok() { next } else { first }).unwrap_or(Ok(()))
}
