//! Counts each tool's failed calls in its window, and decides when its admins hear of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::mail;
use crate::base::clock::{self, Millis};
use crate::infra::config;
use crate::infra::store::changes::Entity;
use crate::infra::store::{self, tools};
use crate::model::tool::{Failures, ToolRecord};
use crate::service::gateway::Gateway;

/// So that a platform-wide outage does not hold the catalog's lock for long.
const TOOLS_PER_WRITE: usize = 100;

/// By tool id, so bounded by the number of tools.
#[derive(Default)]
pub struct Pending(HashMap<String, Unreported>);

struct Unreported {
    org_id: String,
    count: u64,
    first_at: Millis,
    last_at: Millis,
    last_error: String,
}

impl Pending {
    pub fn add(&mut self, tool: &ToolRecord, error: &str) {
        let now = clock::now();
        let one = Unreported {
            org_id: tool.org_id.clone(),
            count: 1,
            first_at: now,
            last_at: now,
            last_error: error.to_owned(),
        };
        self.merge(tool.id.clone(), one);
    }

    fn merge(&mut self, tool_id: String, mut more: Unreported) {
        if let Some(known) = self.0.remove(&tool_id) {
            let (count, first_at) = (known.count + more.count, known.first_at.min(more.first_at));
            more = Unreported { count, first_at, ..if known.last_at > more.last_at { known } else { more } };
        }
        self.0.insert(tool_id, more);
    }
}

/// Twice per promised interval, which leaves time for the write and for other replicas to see it.
pub fn flush_interval(settings: &config::Failures) -> Duration {
    (settings.report_every_minutes.get() / 2).min(Duration::from_secs(5))
}

/// What cannot be written waits for the next flush.
pub async fn flush(gateway: &Arc<Gateway>) {
    let mut pending: Vec<_> = gateway.history.failures.lock().0.drain().collect();
    while !pending.is_empty() {
        let start = pending.len().saturating_sub(TOOLS_PER_WRITE);
        let Ok(to_mail) = store::within_timeout(report(gateway, &pending[start..])).await else { break };
        pending.truncate(start);
        for tool in to_mail {
            tokio::spawn(mail_or_release(Arc::clone(gateway), tool));
        }
    }
    let mut unreported = gateway.history.failures.lock();
    pending.into_iter().for_each(|(tool_id, failures)| unreported.merge(tool_id, failures));
}

/// Returns the tools whose mail this replica has claimed.
async fn report(gateway: &Gateway, batch: &[(String, Unreported)]) -> store::Result<Vec<ToolRecord>> {
    let settings = &gateway.config.failures;
    let mut write = gateway.catalog.write().await?;
    let mut to_mail = Vec::new();
    for (tool_id, new) in batch {
        let Some(mut tool) = tools::tool(&mut write.db, &new.org_id, tool_id).await? else { continue };
        tool.failures.add(new, settings);
        if tool.failures.mail_is_due(settings) && !mail::recipients(gateway, &tool.org_id).is_empty() {
            tool.failures.mailed_at = Some(clock::now());
            to_mail.push(tool.clone());
        }
        tools::save(&mut write.db, &tool).await?;
        write.touch(Entity::Tool, &tool.org_id, tool_id).await?;
    }
    write.commit().await?;
    Ok(to_mail)
}

/// A mail that could not be sent gives its claim back, so that the next failure tries again.
async fn mail_or_release(gateway: Arc<Gateway>, claimed: ToolRecord) -> store::Result<()> {
    if mail::send(&gateway, &claimed).await {
        return Ok(());
    }
    let mut write = gateway.catalog.write().await?;
    let Some(mut tool) = tools::tool(&mut write.db, &claimed.org_id, &claimed.id).await? else { return Ok(()) };
    tool.failures.mailed_at = None;
    tools::save(&mut write.db, &tool).await?;
    write.commit().await
}

impl Failures {
    pub fn recent(&self, settings: &config::Failures) -> u64 {
        let window = clock::millis(settings.failure_window_minutes.get());
        if self.last_at.is_some_and(|at| clock::now() - at < window) { self.in_window } else { 0 }
    }

    fn add(&mut self, new: &Unreported, settings: &config::Failures) {
        if new.first_at - self.window_started_at >= clock::millis(settings.failure_window_minutes.get()) {
            (self.window_started_at, self.in_window) = (new.first_at, 0);
        }
        self.in_window += new.count;
        if self.last_at <= Some(new.last_at) {
            (self.last_at, self.last_error) = (Some(new.last_at), Some(new.last_error.clone()));
        }
    }

    fn mail_is_due(&self, settings: &config::Failures) -> bool {
        let pause = clock::millis(settings.mail_every_hours.get());
        self.in_window >= settings.failures_to_mail as u64 && self.mailed_at.is_none_or(|at| clock::now() - at >= pause)
    }
}
