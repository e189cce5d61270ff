//! A list with an item for each tool, which is made only while it is written out.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::model::tool::ToolRecord;

/// A library can hold over 100 MiB, and a copy of it would exist before the answer's size could be counted.
pub struct PerTool<T> {
    tools: Vec<Arc<ToolRecord>>,
    show: Box<dyn Fn(&ToolRecord) -> T + Send>,
}

impl<T> PerTool<T> {
    pub fn new(tools: Vec<Arc<ToolRecord>>, show: impl Fn(&ToolRecord) -> T + Send + 'static) -> Self {
        Self { tools, show: Box::new(show) }
    }
}

impl<T: Serialize> Serialize for PerTool<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.tools.iter().map(|tool| (self.show)(tool)))
    }
}
