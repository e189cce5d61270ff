//! Tells a server that nobody waits for a request any more.
//!
//! Since 2026-07-28 it is enough to drop the request, which closes its stream. Earlier revisions say that a closed stream
//! is no cancel, and need a notification.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use super::message::{Params, Request, Session};
use super::server::Server;
use crate::dispatch::http::standalone::Standalone;
use crate::dispatch::http::{Exchange, Peer};
use crate::infra::egress::Client;
use crate::infra::tenant::Tenant;
use crate::model::call::Invocation;

const TIMEOUT: Duration = Duration::from_secs(2);

/// Sends the notification when it is dropped, so that an aborted attempt sends it too.
pub struct CancelGuard<'a> {
    server: &'a Arc<Server>,
    tenant: &'a Arc<Tenant>,
    client: &'a Arc<Client>,
    call: Option<&'a Invocation>,
    in_doubt: &'a AtomicBool,
    /// `None` if there is nothing to tell.
    request: Option<(&'a Session, u32)>,
}

impl<'a> CancelGuard<'a> {
    pub fn new(
        server: &'a Arc<Server>,
        tenant: &'a Arc<Tenant>,
        exchange: &Exchange<'a>,
        session: &'a Session,
        id: u32,
    ) -> Self {
        let Exchange { client, call, in_doubt, .. } = *exchange;
        // The handshake itself must never be cancelled.
        let can_be_told = !session.is_stateless() && session.revision.is_some();
        Self { server, tenant, client, call, in_doubt, request: can_be_told.then_some((session, id)) }
    }

    pub fn disarm(mut self) {
        self.request = None;
    }
}

impl Drop for CancelGuard<'_> {
    fn drop(&mut self) {
        let Some((session, id)) = self.request.filter(|_| self.in_doubt.load(Relaxed)) else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        // It takes the place that its call is about to give up, so these are bounded as calls are.
        let in_flight = self.tenant.in_flight.overdraw(1);
        let (server, tenant, client) = (Arc::clone(self.server), Arc::clone(self.tenant), Arc::clone(self.client));
        let (session, call) = (session.clone(), self.call.map(Invocation::without_content));
        runtime.spawn(async move {
            let mut standalone = Standalone::new(&client, &tenant);
            let exchange = standalone.exchange(Peer::McpServer, Instant::now() + TIMEOUT, 0);
            let request = Request::new("notifications/cancelled", Params { request_id: Some(id), ..Params::default() });
            let request = server.post(&tenant.id, &session, &request, None);
            let _ = server.send(&mut Exchange { call: call.as_ref(), ..exchange }, request).await;
            drop(in_flight);
        });
    }
}
