//! An integration as the catalog holds it.

use std::sync::{Arc, OnceLock};

use crate::dispatch::prepared::PreparedIntegration;
use crate::infra::store::integrations::IntegrationRow;
use crate::model::integration::{IntegrationRecord, UnreadableIntegration};
use crate::model::refusal::Refusal;

/// One version of it. An unreadable one keeps its name, so that its tools' calls are refused for the true reason.
pub struct Integration {
    pub row: IntegrationRow,
    /// Set at its first use, and shared by all its tools, which therefore share one token.
    pub(super) prepared: OnceLock<Result<Arc<PreparedIntegration>, Refusal>>,
}

impl Integration {
    pub fn record(&self) -> Result<&IntegrationRecord, Refusal> {
        self.row.as_ref().map_err(UnreadableIntegration::refusal)
    }

    pub fn id(&self) -> &str {
        self.row.as_ref().map_or_else(|unreadable| &unreadable.id, |record| &record.id)
    }

    pub fn org_id(&self) -> &str {
        self.row.as_ref().map_or_else(|unreadable| &unreadable.org_id, |record| &record.org_id)
    }

    pub fn name(&self) -> &str {
        self.row.as_ref().map_or_else(|unreadable| &unreadable.name, |record| &record.definition.name)
    }

    pub(super) fn is_same_version(&self, other: &Self) -> bool {
        let saved = |this: &Self| this.row.as_ref().ok().map(|record| (record.version, record.updated_at));
        saved(self).is_some() && saved(self) == saved(other)
    }
}

impl From<IntegrationRow> for Integration {
    fn from(row: IntegrationRow) -> Self {
        Self { row, prepared: OnceLock::new() }
    }
}
