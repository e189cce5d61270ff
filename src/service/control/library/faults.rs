//! Collects every fault of a library file, so that one refusal can list them all.

use crate::base::json::quoted;
use crate::model::refusal::{Cause, Code, Refusal};

/// Past this many they are only counted.
const MAX_LISTED: usize = 2000;

#[derive(Default)]
pub struct Faults {
    listed: Vec<Refusal>,
    count: usize,
}

/// Where in the file a fault is.
#[derive(Clone)]
pub struct Place {
    /// Such as `tools[3]`.
    path: String,
    name: Option<String>,
}

impl Place {
    pub fn new(path: impl Into<String>, name: Option<&str>) -> Self {
        Self { path: path.into(), name: name.map(quoted) }
    }
}

impl Faults {
    /// Gives the refusal back if no edit of the file could mend it, as when the store is down.
    pub fn add(&mut self, place: &Place, refusal: Refusal) -> Result<(), Refusal> {
        let is_the_items = match refusal.code {
            Code::SecretUnreadable | Code::ToolUnreadable => true,
            Code::Forbidden => false,
            code => matches!(code.cause(), Cause::Request),
        };
        if !is_the_items {
            return Err(refusal);
        }
        let Place { path, name } = place;
        let field = refusal.field.as_ref().map_or_else(|| path.clone(), |field| format!("{path}.{field}"));
        // Two checks can find one field at fault.
        if refusal.field.is_some() && self.listed.iter().any(|listed| listed.field.as_ref() == Some(&field)) {
            return Ok(());
        }
        let name = name.as_ref().map(|name| format!(", {name}")).unwrap_or_default();
        let message = format!("In {path}{name}: {}", refusal.message);
        self.push(Refusal { message, field: Some(field), ..refusal });
        Ok(())
    }

    /// For a refusal that already names its place.
    pub fn push(&mut self, refusal: Refusal) {
        self.count += 1;
        if self.listed.len() < MAX_LISTED {
            self.listed.push(refusal);
        }
    }

    /// The value, if there was no fault.
    pub fn note<T>(&mut self, place: &Place, checked: Result<T, Refusal>) -> Result<Option<T>, Refusal> {
        checked.map(Some).or_else(|refusal| self.add(place, refusal).map(|()| None))
    }

    /// It is a conflict only if the file is right in itself.
    pub fn refuse_if_any(&self) -> Result<(), Refusal> {
        let is_conflict = |code| matches!(code, Code::Conflict | Code::SecretUnreadable | Code::ToolUnreadable);
        let Some(first) = self.listed.iter().min_by_key(|fault| is_conflict(fault.code)) else { return Ok(()) };
        let message = match self.count {
            1 => format!("Nothing was changed. {}", first.message),
            count => {
                format!("Nothing was changed: the library has {count} faults, which faults lists. {}", first.message)
            }
        };
        Err(Refusal { message, faults: self.listed.as_slice().into(), ..first.clone() })
    }
}
