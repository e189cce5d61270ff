//! Counts each tool's failed calls in its window, and decides when its admins hear of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::mail::Mailer;
use crate::base::clock;
use crate::infra::config;
use crate::infra::store::changes::Entity;
use crate::infra::store::tools;
use crate::model::refusal::Refusal;
use crate::model::tool::{FailureStats, NewFailures, ToolRecord};
use crate::service::catalog::{Catalog, CatalogWrite};

/// So that a platform-wide outage does not hold the catalog's lock for long.
const TOOLS_PER_WRITE: usize = 100;

/// An organisation's id and a tool's.
type ToolKey = (String, String);

pub struct FailureLog {
    catalog: Arc<Catalog>,
    settings: config::Failures,
    mailer: Mailer,
    /// It has one entry for a tool at most, which bounds it.
    pending: Mutex<HashMap<ToolKey, NewFailures>>,
    /// Held through a flush, so that the last one before an exit waits for one that is still writing.
    flushing: tokio::sync::Mutex<()>,
}

impl FailureLog {
    pub fn new(catalog: Arc<Catalog>, config: &Arc<config::Config>) -> Self {
        let mailer = Mailer { catalog: Arc::clone(&catalog), config: Arc::clone(config) };
        Self {
            catalog,
            settings: config.failures.clone(),
            mailer,
            pending: Mutex::default(),
            flushing: Default::default(),
        }
    }

    pub(super) fn add(&self, tool: &ToolRecord, error: &str) {
        let now = clock::now();
        let one = NewFailures { count: 1, first_at: now, last_at: now, last_error: error.to_owned() };
        self.merge((tool.org_id.clone(), tool.id.clone()), one);
    }

    /// Twice per promised interval, which leaves time for the write and for other replicas to see it.
    pub fn flush_interval(&self) -> Duration {
        (self.settings.report_every_minutes.get() / 2).min(Duration::from_secs(5))
    }

    /// What cannot be written waits for the next flush.
    pub async fn flush(self: &Arc<Self>) {
        let _flushing = self.flushing.lock().await;
        let mut pending: Vec<_> = self.pending.lock().drain().collect();
        while !pending.is_empty() {
            let start = pending.len().saturating_sub(TOOLS_PER_WRITE);
            let batch = &pending[start..];
            let Ok(to_mail) = self.catalog.write(async |write| self.write(write, batch).await).await else { break };
            pending.truncate(start);
            for tool in to_mail {
                tokio::spawn(Arc::clone(self).mail_or_release(tool));
            }
        }
        pending.into_iter().for_each(|(tool, failures)| self.merge(tool, failures));
    }

    fn merge(&self, tool: ToolKey, more: NewFailures) {
        let mut pending = self.pending.lock();
        let merged = pending.remove(&tool).into_iter().fold(more, |more, known| known.merged(more));
        pending.insert(tool, merged);
    }

    /// Returns the tools whose mail this replica has claimed.
    async fn write(
        &self,
        write: &mut CatalogWrite,
        batch: &[(ToolKey, NewFailures)],
    ) -> Result<Vec<ToolRecord>, Refusal> {
        let mut to_mail = Vec::new();
        for ((org_id, tool_id), new) in batch {
            // A tool that has become unreadable is left alone, like one that was deleted.
            let Some(Ok(mut tool)) = tools::tool(&mut write.db, org_id, tool_id).await? else { continue };
            tool.failures.add(new, self.settings.window());
            if self.mail_is_due(&tool.failures) && !self.mailer.recipients(&tool).is_empty() {
                tool.failures.mailed_at = Some(clock::now());
                to_mail.push(tool.clone());
            }
            tools::save_failures(&mut write.db, tool_id, &tool.failures).await?;
            write.touch(Entity::Tool, org_id, tool_id).await?;
        }
        Ok(to_mail)
    }

    fn mail_is_due(&self, failures: &FailureStats) -> bool {
        let pause = clock::millis(self.settings.mail_every_hours.get());
        failures.in_window >= self.settings.failures_to_mail as u64
            && failures.mailed_at.is_none_or(|at| clock::now() - at >= pause)
    }

    /// A mail that could not be sent gives its claim back, so that the next failure tries again.
    async fn mail_or_release(self: Arc<Self>, claimed: ToolRecord) -> Result<(), Refusal> {
        if self.mailer.send(&claimed).await {
            return Ok(());
        }
        let releasing = self.catalog.write(async |write| {
            let Some(Ok(tool)) = tools::tool(&mut write.db, &claimed.org_id, &claimed.id).await? else { return Ok(()) };
            Ok(tools::save_failures(&mut write.db, &tool.id, &FailureStats { mailed_at: None, ..tool.failures })
                .await?)
        });
        releasing.await
    }
}
