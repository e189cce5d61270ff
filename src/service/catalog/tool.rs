//! A tool made ready to run: secrets opened, schema compiled, headers built.

use std::sync::Arc;

use super::Catalog;
use crate::dispatch::shape::Shaping;
use crate::dispatch::webhook::Endpoint;
use crate::model::refusal::Refusal;
use crate::model::tool::{Parameters, ToolKind, ToolRecord};

pub struct Tool {
    pub record: ToolRecord,
    /// A tool that cannot be made ready stays listed and editable, and its calls get this refusal.
    pub ready: Result<Arc<Ready>, Refusal>,
}

pub struct Ready {
    pub parameters: Parameters,
    pub target: Target,
    pub shaping: Shaping,
}

#[expect(clippy::large_enum_variant, reason = "nearly every tool is a webhook")]
pub enum Target {
    Webhook(Endpoint),
    App,
}

impl Tool {
    /// `known` is this tool as last loaded. If only its failure count moved, its state is kept.
    pub(super) fn new(record: ToolRecord, known: Option<&Tool>, catalog: &Catalog) -> Self {
        let unchanged = known
            .filter(|known| (known.record.version, known.record.updated_at) == (record.version, record.updated_at));
        let ready = match unchanged.map(|known| &known.ready) {
            Some(Ok(ready)) => Ok(Arc::clone(ready)),
            _ => Ready::new(&record, catalog).map(Arc::new),
        };
        Self { record, ready }
    }
}

impl Ready {
    fn new(record: &ToolRecord, Catalog { keyring, origins, config, .. }: &Catalog) -> Result<Self, Refusal> {
        let target = match record.definition.kind {
            ToolKind::Webhook => Target::Webhook(Endpoint::new(record, keyring)?.sharing_origin(origins)),
            ToolKind::App => Target::App,
        };
        Ok(Self {
            parameters: Parameters::compile(&record.definition.parameters, record.definition.parameters_dialect)?,
            target,
            shaping: Shaping::new(&record.definition, config.limits.result_max_bytes),
        })
    }
}
