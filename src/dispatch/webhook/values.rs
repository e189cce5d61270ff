//! Finds the value of each source in one call.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;

use super::taken_names::TakenNames;
use super::template::Template;
use crate::base::json::{self, Document, Kind, Node, quoted};
use crate::model::call::Invocation;
use crate::model::tool::source::{CallField, Placed, Source, SourceKind, Style};

/// A name in a query or a body, and its value as JSON text.
pub struct Field<'a> {
    pub name: Cow<'a, str>,
    pub json: Cow<'a, str>,
    pub style: Style,
}

/// Each error is a clause for the model.
pub struct Values<'a> {
    invocation: &'a Invocation,
    /// The members that the template names. They are found in one pass, however many places they go to.
    arguments: HashMap<Cow<'a, str>, Node<'a>>,
    variables: HashMap<Cow<'a, str>, Node<'a>>,
    /// How many more bytes may be copied into objects and lists.
    room: Cell<usize>,
}

impl<'a> Values<'a> {
    pub fn new(
        template: &Template,
        invocation: &'a Invocation,
        (arguments, variables): (Node<'a>, Node<'a>),
        max_bytes: usize,
    ) -> Self {
        Self {
            invocation,
            arguments: arguments.entries().filter(|(name, _)| template.placed_arguments.contains(&**name)).collect(),
            variables: variables.entries().filter(|(name, _)| template.sends_variable(name)).collect(),
            room: Cell::new(max_bytes),
        }
    }

    pub fn fields(&self, placed: &'a Placed) -> Result<Vec<Field<'a>>, String> {
        let field = |(name, source): (&'a String, &'a Source)| {
            Ok(self.json(source)?.map(|json| Field {
                name: name.into(),
                json,
                style: source.style.unwrap_or_default(),
            }))
        };
        placed.iter().map(field).filter_map(Result::transpose).collect()
    }

    /// `None` for a value that is absent or null.
    pub fn scalar(&self, source: &'a Source) -> Result<Option<String>, String> {
        self.json(source)?.map_or(Ok(None), |json| scalar_of(source, &json))
    }

    /// `None` for a value that is left out.
    pub fn json(&self, source: &'a Source) -> Result<Option<Cow<'a, str>>, String> {
        let trusted = match &source.kind {
            SourceKind::Constant(value) => return Ok(Some(value.text().into())),
            SourceKind::Argument(name) => {
                return Ok(self.arguments.get(name.as_str()).map(|value| value.text().into()));
            }
            SourceKind::Object { .. } | SourceKind::Array(_) => {
                let mut composed = String::new();
                return self.write(source, &mut composed).map(|_| Some(composed.into()));
            }
            SourceKind::Variable(name) => self
                .variables
                .get(name.as_str())
                .filter(|value| value.kind() != Kind::Null)
                .map(|value| value.text().into()),
            SourceKind::Call(field) => self.id(*field).map(|id| json::to_string(id).into()),
        };
        if trusted.is_none() && !source.optional {
            let subject = subject(source);
            return Err(format!(
                "{subject} is missing, and only the runtime can give it, so this tool cannot be used now"
            ));
        }
        Ok(trusted)
    }

    fn id(&self, field: CallField) -> Option<&str> {
        match field {
            CallField::EndUser => self.invocation.end_user_id.as_deref(),
            CallField::Session => self.invocation.session_id.as_deref(),
            CallField::Agent => self.invocation.agent_id.as_deref(),
            CallField::Call => Some(&self.invocation.call_id),
        }
    }

    /// False, with nothing written, for a value that is left out.
    fn write(&self, source: &'a Source, out: &mut String) -> Result<bool, String> {
        let closing = match &source.kind {
            SourceKind::Array(items) => {
                out.push('[');
                items.iter().try_for_each(|item| self.write_item("", item, out))?;
                ']'
            }
            SourceKind::Object { members, over } => {
                out.push('{');
                over.iter().try_for_each(|over| self.write_others(over, members, out))?;
                members
                    .iter()
                    .try_for_each(|(name, member)| self.write_item(&(json::to_string(name) + ":"), member, out))?;
                '}'
            }
            _ => return Ok(self.counted(source)?.map(|json| out.push_str(&json)).is_some()),
        };
        out.truncate(out.trim_end_matches(',').len());
        out.push(closing);
        Ok(true)
    }

    /// Writes `key`, the value and a comma, or else nothing.
    fn write_item(&self, key: &str, source: &'a Source, out: &mut String) -> Result<(), String> {
        let start = out.len();
        out.push_str(key);
        match self.write(source, out)? {
            true => out.push(','),
            false => out.truncate(start),
        }
        Ok(())
    }

    /// Writes the members of `over` that no framework would take for one of `fixed`, even one that is left out.
    fn write_others(&self, over: &'a Source, fixed: &Placed, out: &mut String) -> Result<(), String> {
        let Some(json) = self.counted(over)?.filter(|json| json != "null") else { return Ok(()) };
        let (document, taken) = (Document::index(&json), TakenNames::new(fixed.keys()));
        if document.root().kind() != Kind::Object {
            return Err(format!("{} must be an object", subject(over)));
        }
        for (name, value) in document.root().entries().filter(|(name, _)| !taken.collide_with(name)) {
            out.extend([&json::to_string(&name), ":", value.text(), ","]);
        }
        Ok(())
    }

    /// One argument in many places could be far larger than the call.
    fn counted(&self, source: &'a Source) -> Result<Option<Cow<'a, str>>, String> {
        let json = self.json(source)?;
        let room = self.room.get().checked_sub(json.as_ref().map_or(0, |json| json.len()));
        self.room.set(room.ok_or("The arguments make too long a request; send less")?);
        Ok(json)
    }
}

/// `json` is the value of `source`. `None` for null.
pub fn scalar_of(source: &Source, json: &str) -> Result<Option<String>, String> {
    if json.starts_with(['[', '{']) {
        return Err(format!("{} must be a string, a number or a boolean", subject(source)));
    }
    Ok(plain_text(Document::index(json).root()).map(Cow::into_owned))
}

/// A string without its quotes, and anything else as JSON. `None` for null.
pub fn plain_text(value: Node<'_>) -> Option<Cow<'_, str>> {
    match value.kind() {
        Kind::Null => None,
        Kind::String => value.as_str(),
        _ => Some(value.text().into()),
    }
}

/// The start of a clause about the source's value.
pub fn subject(source: &Source) -> String {
    match &source.kind {
        SourceKind::Argument(name) => format!("The argument {}", quoted(name)),
        SourceKind::Variable(name) => format!("The variable {}", quoted(name)),
        SourceKind::Call(field) => format!("The call's {}", field.name()),
        SourceKind::Constant(_) => "A constant of the tool".to_owned(),
        SourceKind::Object { .. } | SourceKind::Array(_) => "A value of the tool's request".to_owned(),
    }
}
