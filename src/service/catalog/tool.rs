//! A tool as the catalog holds it.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::integration::Integration;
use crate::base::budget::Share;
use crate::dispatch::gates::rules::RuleGate;
use crate::dispatch::prepared::PreparedTool;
use crate::model::refusal::Refusal;
use crate::model::rules::CallRule;
use crate::model::schema::Parameters;
use crate::model::tool::{Definition, ToolRecord, UnreadableTool};

pub struct Tool {
    pub record: Arc<ToolRecord>,
    /// The version of its integration that it is prepared with.
    pub integration: Option<Arc<Integration>>,
    /// Set at its first use. A tool that cannot be prepared stays listed and editable, and its calls get this refusal.
    pub(super) prepared: OnceLock<Result<Arc<PreparedTool>, Refusal>>,
    /// The tool's versions share it for as long as its schema stays the same.
    pub(super) schema: Arc<SchemaSlot>,
    /// Its rules and its integration's, compiled. Like its schema, they can have to make room.
    pub(super) rules: ArcSwapOption<RuleGate>,
}

/// Holds a compiled schema, unless that has not been needed yet or had to make room.
#[derive(Default)]
pub(super) struct SchemaSlot {
    pub compiled: ArcSwapOption<Compiled>,
    /// Held while compiling, so that calls which come together cause one compile.
    pub compiling: Mutex<()>,
    /// Whether a call has needed it since the last eviction. The next eviction spares it if it can.
    pub was_used: AtomicBool,
}

pub struct Compiled {
    pub(super) parameters: Parameters,
    pub(super) memory: Mutex<Share>,
}

/// An unreadable tool keeps its name and its agents, so that its calls are refused for the true reason.
#[derive(Clone)]
pub enum ToolEntry {
    Readable(Arc<Tool>),
    Unreadable(Arc<UnreadableTool>),
}

impl Tool {
    /// Keeps what still holds of the tool's `earlier` state. If only its failure count has changed, that includes its
    /// breaker and its token.
    pub(super) fn new(record: ToolRecord, earlier: Option<&Self>) -> Self {
        let saved = |record: &ToolRecord| (record.version, record.updated_at);
        let unchanged = earlier.filter(|earlier| saved(&earlier.record) == saved(&record));
        let prepared = unchanged.and_then(|earlier| earlier.prepared.get()?.clone().ok());
        let schema = earlier.filter(|earlier| earlier.has_schema_of(&record.definition)).map(|earlier| &earlier.schema);
        Self {
            prepared: prepared.map_or_else(OnceLock::new, |prepared| Ok(prepared).into()),
            schema: schema.cloned().unwrap_or_default(),
            rules: unchanged.and_then(|earlier| earlier.rules.load_full()).into(),
            integration: unchanged.and_then(|earlier| earlier.integration.clone()),
            record: Arc::new(record),
        }
    }

    /// A tool that the catalog does not hold, for a test.
    pub fn unsaved(record: ToolRecord, integration: Option<Arc<Integration>>) -> Self {
        Self { integration, ..Self::new(record, None) }
    }

    /// The same tool, to be prepared anew with this version of its integration.
    pub(super) fn joined_to(&self, integration: &Arc<Integration>) -> Self {
        let (record, schema) = (Arc::clone(&self.record), Arc::clone(&self.schema));
        Self {
            record,
            integration: Some(Arc::clone(integration)),
            prepared: OnceLock::new(),
            schema,
            rules: ArcSwapOption::empty(),
        }
    }

    /// `None` before its first use.
    pub fn prepared(&self) -> Option<Result<Arc<PreparedTool>, Refusal>> {
        self.prepared.get().cloned()
    }

    pub fn has_rules(&self) -> bool {
        !(self.record.definition.rules.is_empty() && self.integration_rules().is_empty())
    }

    /// `None` until they are compiled.
    pub fn compiled_rules(&self) -> Option<Arc<RuleGate>> {
        self.rules.load_full()
    }

    /// None for an unreadable integration, whose tools cannot be prepared and so are never called.
    pub(super) fn integration_rules(&self) -> &[CallRule] {
        let record = self.integration.as_ref().and_then(|integration| integration.row.as_ref().ok());
        record.map_or(&[], |record| &record.definition.rules)
    }

    pub(super) fn has_schema_of(&self, other: &Definition) -> bool {
        let own = &self.record.definition;
        own.parameters_dialect == other.parameters_dialect && own.parameters.text() == other.parameters.text()
    }
}

impl ToolEntry {
    pub fn readable(&self) -> Result<&Arc<Tool>, Refusal> {
        match self {
            Self::Readable(tool) => Ok(tool),
            Self::Unreadable(tool) => Err(tool.refusal()),
        }
    }

    pub fn record(&self) -> Option<&ToolRecord> {
        match self {
            Self::Readable(tool) => Some(&tool.record),
            Self::Unreadable(_) => None,
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Readable(tool) => &tool.record.id,
            Self::Unreadable(tool) => &tool.id,
        }
    }

    pub fn org_id(&self) -> &str {
        match self {
            Self::Readable(tool) => &tool.record.org_id,
            Self::Unreadable(tool) => &tool.org_id,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Readable(tool) => &tool.record.definition.name,
            Self::Unreadable(tool) => &tool.name,
        }
    }
}
