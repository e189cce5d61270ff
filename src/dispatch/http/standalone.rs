//! An exchange that belongs to no attempt, such as the refresh of a grant or the listing of a server's tools.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::time::Instant;

use super::read::ReadLimits;
use super::{Exchange, KeptHeaders, Peer};
use crate::base::budget::Share;
use crate::dispatch::own_delay::OwnDelay;
use crate::dispatch::redact::Secrets;
use crate::infra::egress::Client;
use crate::infra::tenant::Tenant;
use crate::model::tool::Delivery;

/// An answer of up to this size is never refused for lack of memory.
pub const RESERVED_BYTES: usize = 64 << 10;

/// What an attempt would otherwise lend to its exchange.
pub struct Standalone<'a> {
    client: &'a Arc<Client>,
    tenant: &'a Tenant,
    memory: Share,
    own_delay: OwnDelay,
    in_doubt: AtomicBool,
}

impl<'a> Standalone<'a> {
    pub fn new(client: &'a Arc<Client>, tenant: &'a Tenant) -> Self {
        let memory = tenant.memory.overdraw(RESERVED_BYTES);
        Self { client, tenant, memory, own_delay: OwnDelay::default(), in_doubt: AtomicBool::new(false) }
    }

    /// It reads at most `max_bytes` of each answer.
    pub fn exchange(&mut self, peer: Peer, deadline: Instant, max_bytes: usize) -> Exchange<'_> {
        Exchange {
            client: self.client,
            tenant: self.tenant,
            peer,
            call: None,
            delivery: Delivery::Standard,
            in_doubt: &self.in_doubt,
            deadline,
            limits: ReadLimits {
                text_bytes: max_bytes,
                body_bytes: max_bytes,
                reserved: RESERVED_BYTES,
                memory: &mut self.memory,
                lane: &self.tenant.lane,
                own_delay: &mut self.own_delay,
            },
            kept_headers: KeptHeaders::None,
            secrets: Secrets::default(),
        }
    }
}
