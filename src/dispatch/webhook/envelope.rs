//! The envelope, and the variables that it carries.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;

use crate::base::json::{self, Raw};
use crate::model::call::Invocation;

/// The variables that some tool of an organisation takes from its answers, each with how many tools do. They are often
/// one endpoint's tokens, so no envelope carries them unless its tool names them.
#[derive(Clone, Default)]
pub struct Withheld(Option<Arc<HashMap<String, usize>>>);

pub struct Envelope {
    pub send_variables: Option<Box<[String]>>,
}

impl Withheld {
    pub fn add(&mut self, name: &str) {
        *Arc::make_mut(self.0.get_or_insert_default()).entry(name.to_owned()).or_default() += 1;
    }

    pub fn remove(&mut self, name: &str) {
        let Some(counts) = self.0.as_mut().map(Arc::make_mut) else { return };
        if let Some((name, count)) = counts.remove_entry(name).filter(|(_, count)| *count > 1) {
            counts.insert(name, count - 1);
        }
        self.0.take_if(|counts| counts.is_empty());
    }
}

impl Envelope {
    pub fn carries(&self, variable: &str, withheld: &Withheld) -> bool {
        match &self.send_variables {
            Some(names) => names.iter().any(|name| name == variable),
            None => withheld.0.as_ref().is_none_or(|counts| !counts.contains_key(variable)),
        }
    }

    pub fn encode(&self, invocation: &Invocation, withheld: &Withheld) -> Bytes {
        let capacity = invocation.size() + 256;
        if self.send_variables.is_none() && withheld.0.is_none() {
            return json::to_bytes(invocation, capacity);
        }
        let document = invocation.variables.document();
        let carried = document.root().entries().filter(|(name, _)| self.carries(name, withheld));
        let variables: IndexMap<_, _> = carried.map(|(name, value)| (name, Raw::from(value))).collect();
        json::to_bytes(&Invocation { variables: Raw::of(&variables), ..invocation.clone() }, capacity)
    }
}
