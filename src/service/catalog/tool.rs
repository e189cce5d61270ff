//! A tool as the catalog holds it.

use std::sync::Arc;

use crate::dispatch::prepared::PreparedTool;
use crate::model::refusal::Refusal;
use crate::model::tool::{ToolRecord, UnreadableTool};

pub struct Tool {
    pub record: ToolRecord,
    /// A tool that cannot be prepared stays listed and editable, and its calls get this refusal.
    pub prepared: Result<Arc<PreparedTool>, Refusal>,
}

/// An unreadable tool keeps its name and its agents, so that its calls are refused for the true reason.
#[derive(Clone)]
pub enum ToolEntry {
    Readable(Arc<Tool>),
    Unreadable(Arc<UnreadableTool>),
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
