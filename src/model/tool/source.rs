//! Where a value in a mapped request comes from.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::base::json::{Raw, present};
use crate::base::named::named_enum;

/// Names, each with the source of its value.
pub type Placed = IndexMap<String, Source>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "SourceFields", into = "SourceFields")]
pub struct Source {
    pub kind: SourceKind,
    /// A call may lack this variable or id.
    pub optional: bool,
    pub style: Option<Style>,
}

#[derive(Clone)]
pub enum SourceKind {
    Argument(String),
    Variable(String),
    Constant(Raw),
    Call(CallField),
    /// `members` are laid over the object that `over` gives, which can never replace them.
    Object {
        members: Box<Placed>,
        over: Option<Box<Source>>,
    },
    Array(Vec<Source>),
}

named_enum! {
    pub enum CallField {
        EndUser = "end_user_id",
        Session = "session_id",
        Agent = "agent_id",
        Call = "call_id",
    }
}

named_enum! {
    /// How a list or an object is written in a query or a form.
    #[derive(Default)]
    pub enum Style {
        #[default]
        Repeat = "repeat",
        Comma = "comma",
        Space = "space",
        Pipe = "pipe",
        Brackets = "brackets",
    }
}

/// Exactly one of the first six fields names where the value comes from.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(no_recursion)]
struct SourceFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    argument: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variable: Option<String>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value)]
    constant: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<CallField>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::HashMap<String, Source>>)]
    object: Option<Box<Placed>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    array: Option<Vec<Source>>,
    /// Beside `object`: an object whose other members are sent too.
    #[serde(skip_serializing_if = "Option::is_none")]
    over: Option<Box<Source>>,
    /// Beside `variable` or `call`: it is left out when the call lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    optional: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    style: Option<Style>,
}

impl Source {
    /// This source, the one that it is laid `over`, and so on.
    pub fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |source| match &source.kind {
            SourceKind::Object { over, .. } => over.as_deref(),
            _ => None,
        })
    }

    pub fn members(&self) -> Option<&Placed> {
        if let SourceKind::Object { members, .. } = &self.kind { Some(members) } else { None }
    }

    /// This source and every one inside it.
    pub fn and_inner(&self) -> impl Iterator<Item = &Self> {
        let mut unvisited = vec![self];
        std::iter::from_fn(move || {
            let source = unvisited.pop()?;
            match &source.kind {
                SourceKind::Object { members, over } => unvisited.extend(members.values().chain(over.as_deref())),
                SourceKind::Array(items) => unvisited.extend(items),
                SourceKind::Argument(_) | SourceKind::Variable(_) | SourceKind::Constant(_) | SourceKind::Call(_) => {}
            }
            Some(source)
        })
    }
}

impl From<SourceKind> for Source {
    fn from(kind: SourceKind) -> Self {
        Self { kind, optional: false, style: None }
    }
}

impl TryFrom<SourceFields> for Source {
    type Error = String;

    fn try_from(fields: SourceFields) -> Result<Self, String> {
        let SourceFields { argument, variable, constant, call, object, array, over, optional, style } = fields;
        let misplaced = |field, beside| format!("has {field}, which belongs only beside {beside}");
        if over.is_some() && object.is_none() {
            return Err(misplaced("over", "object"));
        }
        let kinds = [
            argument.map(SourceKind::Argument),
            variable.map(SourceKind::Variable),
            constant.map(SourceKind::Constant),
            call.map(SourceKind::Call),
            object.map(|members| SourceKind::Object { members, over }),
            array.map(SourceKind::Array),
        ];
        let mut given = kinds.into_iter().flatten();
        let (Some(kind), None) = (given.next(), given.next()) else {
            return Err("must name one of argument, variable, constant, call, object, array".into());
        };
        let optional = optional.unwrap_or_default();
        if optional && !matches!(kind, SourceKind::Variable(_) | SourceKind::Call(_)) {
            return Err(misplaced("optional", "variable or call"));
        }
        Ok(Self { kind, optional, style })
    }
}

impl From<Source> for SourceFields {
    fn from(Source { kind, optional, style }: Source) -> Self {
        let rest = Self { optional: optional.then_some(true), style, ..Self::default() };
        match kind {
            SourceKind::Argument(name) => Self { argument: Some(name), ..rest },
            SourceKind::Variable(name) => Self { variable: Some(name), ..rest },
            SourceKind::Constant(value) => Self { constant: Some(value), ..rest },
            SourceKind::Call(field) => Self { call: Some(field), ..rest },
            SourceKind::Object { members, over } => Self { object: Some(members), over, ..rest },
            SourceKind::Array(items) => Self { array: Some(items), ..rest },
        }
    }
}

impl PartialSchema for Source {
    fn schema() -> RefOr<Schema> {
        SourceFields::schema()
    }
}

impl ToSchema for Source {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.extend([("CallField".into(), CallField::schema()), ("Style".into(), Style::schema())]);
    }
}
