//! Sends a live call: past the breaker, again if that is safe, and until it is aborted.

use std::time::Duration;

use tokio::time::Instant;

use super::pipeline::{Checked, Pipeline};
use super::running::Running;
use crate::dispatch::app::{self, AppCall};
use crate::dispatch::webhook::Endpoint;
use crate::model::outcome::Report;
use crate::model::tool::Delivery;
use crate::service::catalog::Target;

/// Before the second, third and fourth send, each with jitter.
const BACKOFF_MS: [u64; 3] = [50, 150, 450];

impl Pipeline {
    pub async fn send(&mut self, checked: &Checked, running: &Running) -> Report {
        let idempotent = checked.tool.record.definition.delivery == Delivery::Idempotent;
        let sending = std::pin::pin!(async {
            match &checked.ready.target {
                Target::Webhook(endpoint) => self.send_to_endpoint(endpoint, checked, running).await,
                Target::App => Box::pin(self.send_to_app(checked, running)).await,
            }
        });
        let report = tokio::select! {
            biased;
            () = running.aborted(idempotent) => None,
            report = sending => Some(report),
        };
        report.unwrap_or_else(|| Report::cancelled(running.is_in_doubt()))
    }

    async fn send_to_endpoint(&mut self, endpoint: &Endpoint, checked: &Checked, running: &Running) -> Report {
        let settings = &self.worker.gateway.config.breaker;
        if let Err(open) = endpoint.breaker.admit(settings) {
            return open;
        }
        let idempotent = checked.tool.record.definition.delivery == Delivery::Idempotent;
        let mut pauses = BACKOFF_MS.into_iter().filter(|_| idempotent);
        let mut exchange =
            self.admission.exchange(&self.worker, &self.call.invocation, checked.timeout, &running.in_doubt);
        let mut earlier = None;
        loop {
            let latest = exchange.call(endpoint, &self.org.id, self.key, &checked.ready.shaping).await;
            let worth_repeating = latest.transport_fault || matches!(latest.status, Some(429 | 502..=504));
            let pause = pauses
                .next()
                .filter(|_| worth_repeating)
                .map(|ms| Duration::from_millis(rand::random_range(ms / 2..=ms)));
            let pause = pause.map(|pause| pause.max(latest.retry_after.unwrap_or_default()));
            let report = match earlier.take() {
                Some(earlier) => latest.after(earlier),
                None => latest,
            };
            let Some(pause) = pause.filter(|pause| *pause < exchange.deadline - Instant::now()) else {
                endpoint.breaker.observe(settings, &report, checked.timeout);
                return report;
            };
            earlier = Some(report);
            Box::pin(tokio::time::sleep(pause)).await;
        }
    }

    async fn send_to_app(&self, checked: &Checked, running: &Running) -> Report {
        let (gateway, invocation) = (&self.worker.gateway, &self.call.invocation);
        let call = AppCall {
            invocation,
            action_only: checked.tool.record.definition.action_only,
            shaping: &checked.ready.shaping,
            deadline: self.admission.at + checked.timeout,
            in_doubt: &running.in_doubt,
        };
        let link = invocation.session_id.as_ref().and_then(|session| gateway.sockets.link(&self.org, session));
        match (link, &gateway.relay) {
            (Some(link), _) => link.call(call).await,
            (None, Some(relay)) => relay.call(gateway, &self.org.id, &checked.tool.record.definition, call).await,
            (None, None) => app::not_connected(),
        }
    }
}
