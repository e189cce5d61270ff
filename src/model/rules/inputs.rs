//! What a rule can read of a call. Only the parts that it does read are turned into the crate's values.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cel::common::types::{CelBool, CelList, CelMap, CelMapKey, CelNull, CelString};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;

use super::unevaluable::Unevaluable;
use super::{meter, number};
use crate::base::json::{Document, Kind, Node, Raw};
use crate::base::named::named_enum;

/// An operand stands in a tree as a variable named by this and its index. No rule can spell such a name.
pub const OPERAND_PREFIX: char = '#';

named_enum! {
    pub enum Root {
        Arguments = "arguments",
        Variables = "variables",
        Tool = "tool",
        AgentId = "agent_id",
        SessionId = "session_id",
        EndUserId = "end_user_id",
    }
}

pub enum Operand {
    /// The value at the end of these keys.
    Read(Root, Vec<String>),
    /// Whether the object at the end of these keys has that one.
    Has(Root, Vec<String>, String),
    Constant(Box<dyn Val>),
}

#[derive(Clone, Copy)]
pub struct CallFacts<'a> {
    /// An unambiguous object, like the next.
    pub arguments: &'a Raw,
    pub variables: &'a Raw,
    /// The tool's name.
    pub tool: &'a str,
    pub agent_id: Option<&'a str>,
    pub session_id: Option<&'a str>,
    pub end_user_id: Option<&'a str>,
}

pub struct Inputs<'a> {
    call: CallFacts<'a>,
    arguments: Document<'a>,
    variables: OnceLock<Document<'a>>,
}

/// One rule's operands, for one call.
pub struct Operands<'a, 'call> {
    operands: &'a [Operand],
    inputs: &'a Inputs<'call>,
    /// The crate lets a resolver say only that it has no value.
    last_was_unsuitable: AtomicBool,
}

impl Root {
    pub fn is_object(self) -> bool {
        matches!(self, Self::Arguments | Self::Variables)
    }
}

impl<'a> Inputs<'a> {
    pub fn of(call: CallFacts<'a>) -> Self {
        Self { call, arguments: call.arguments.document(), variables: OnceLock::new() }
    }

    pub fn argument_names(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.arguments.root().entries().map(|(name, _)| name)
    }

    /// For a root that is an object.
    pub fn object(&self, root: Root) -> Node<'_> {
        match root {
            Root::Arguments => self.arguments.root(),
            _ => self.variables.get_or_init(|| self.call.variables.document()).root(),
        }
    }

    /// For any other root.
    pub fn text(&self, root: Root) -> Option<&str> {
        match root {
            Root::Tool => Some(self.call.tool),
            Root::AgentId => self.call.agent_id,
            Root::SessionId => self.call.session_id,
            Root::EndUserId => self.call.end_user_id,
            Root::Arguments | Root::Variables => None,
        }
    }

    fn read(&self, root: Root, keys: &[String]) -> Result<Box<dyn Val + '_>, Unevaluable> {
        if root.is_object() {
            return convert(self.find(root, keys)?);
        }
        let Some(text) = self.text(root) else { return Ok(Box::new(CelNull)) };
        charge(meter::text_steps(text.len()))?;
        Ok(Box::new(CelString::from(text)))
    }

    fn find(&self, root: Root, keys: &[String]) -> Result<Node<'_>, Unevaluable> {
        keys.iter().try_fold(self.object(root), |object, key| member(object, key)?.ok_or(Unevaluable::Missing))
    }
}

impl<'a, 'call> Operands<'a, 'call> {
    pub fn new(operands: &'a [Operand], inputs: &'a Inputs<'call>) -> Self {
        Self { operands, inputs, last_was_unsuitable: AtomicBool::new(false) }
    }

    /// Why an operand last had no value.
    pub fn last_fault(&self) -> Unevaluable {
        if self.last_was_unsuitable.load(Relaxed) { Unevaluable::Unsuitable } else { Unevaluable::Missing }
    }
}

impl VariableResolver for Operands<'_, '_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let value = match self.operands.get(variable.strip_prefix(OPERAND_PREFIX)?.parse::<usize>().ok()?)? {
            Operand::Read(root, keys) => self.inputs.read(*root, keys).map(CowVal::Owned),
            Operand::Has(root, keys, key) => {
                let found = self.inputs.find(*root, keys).and_then(|object| member(object, key));
                found.map(|found| CowVal::owned(CelBool::from(found.is_some())))
            }
            Operand::Constant(value) => Ok(CowVal::Borrowed(&**value)),
        };
        value.inspect_err(|fault| self.last_was_unsuitable.store(*fault != Unevaluable::Missing, Relaxed)).ok()
    }
}

fn member<'a>(object: Node<'a>, wanted: &str) -> Result<Option<Node<'a>>, Unevaluable> {
    if object.kind() != Kind::Object {
        return Err(Unevaluable::Unsuitable);
    }
    for (key, value) in object.members() {
        if text_of(key)? == wanted {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

fn convert<'a>(value: Node<'a>) -> Result<Box<dyn Val + 'a>, Unevaluable> {
    charge(meter::VALUE_STEPS)?;
    Ok(match value.kind() {
        Kind::Null => Box::new(CelNull),
        Kind::Boolean => Box::new(CelBool::from(value.text() == "true")),
        Kind::Number => number::parse(value.text()).map_err(|_| Unevaluable::Unsuitable)?,
        Kind::String => Box::new(CelString::from(text_of(value)?)),
        Kind::Array => Box::new(CelList::from(value.items().map(convert).collect::<Result<Vec<_>, _>>()?)),
        Kind::Object => {
            charge(meter::MAP_STEPS)?;
            let entry = |(key, value)| Ok((CelMapKey::String(text_of(key)?.into()), convert(value)?));
            Box::new(CelMap::from(value.members().map(entry).collect::<Result<HashMap<_, _>, Unevaluable>>()?))
        }
    })
}

fn text_of(string: Node<'_>) -> Result<Cow<'_, str>, Unevaluable> {
    charge(1 + meter::text_steps(string.text().len()))?;
    let text = string.as_str().ok_or(Unevaluable::Unsuitable)?;
    // Decoding escapes is several times slower than reading.
    charge(if let Cow::Owned(_) = text { 2 + meter::text_steps(string.text().len() * 4) } else { 0 }).map(|()| text)
}

fn charge(steps: usize) -> Result<(), Unevaluable> {
    meter::charge(steps).map_err(|_| Unevaluable::TooCostly)
}
