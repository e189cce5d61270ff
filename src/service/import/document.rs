//! Reads a document's objects and follows its references, at a counted cost.
//!
//! References let a small document name one large value many times. So every look at an object or a list is charged, to
//! the operation and to the document.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;

use crate::base::json::{Kind, Node, quoted};
use crate::model::refusal::{Code, Refusal};

/// A step is one member or item, or [`BYTES_PER_STEP`] of its text.
const OPERATION_STEPS: usize = 1_000_000;
const DOCUMENT_STEPS: usize = 10_000_000;
/// Microsoft Graph's document, with 11,422 operations in 20 MB, needs over two.
const DOCUMENT_STEPS_PER_BYTE: usize = 4;
const BYTES_PER_STEP: usize = 64;
const MAX_MEMBERS: usize = 200_000;
/// Of references that lead only to the next.
const MAX_CHAIN: usize = 100;

pub struct Api<'a> {
    root: Node<'a>,
    pub top: Object<'a>,
    /// The members of each object that a reference has passed through, by its position.
    indexes: RefCell<HashMap<usize, Object<'a>>>,
    steps: Cell<usize>,
    /// The count at which the current operation has taken too many.
    operation_limit: Cell<usize>,
}

/// Why an operation cannot become a tool, as a sentence about it.
#[derive(Clone)]
pub struct Skip(pub String);

/// Anything that is not an object is read as an empty one.
#[derive(Default)]
pub struct Object<'a>(pub IndexMap<Cow<'a, str>, Node<'a>>);

impl<'a> Api<'a> {
    pub fn new(root: Node<'a>) -> Result<Self, Refusal> {
        let refuse = |problem: &str| Refusal::new(Code::Validation, format!("The document is not OpenAPI: {problem}."));
        let mut api = Self::within(root, usize::MAX);
        api.top = api.object(Some(root)).map_err(|_| refuse("it has far too many fields at its top"))?;
        let major = |version: &str| version.trim().split('.').next().map(str::to_owned);
        match (api.top.text("openapi"), api.top.text("swagger")) {
            (Some(version), _) if major(&version).as_deref() == Some("3") => Ok(api),
            (None, Some(version)) if major(&version).as_deref() == Some("2") => Ok(api),
            (Some(version), _) => {
                Err(refuse(&format!("its field openapi is {}, and not 3.0 or 3.1", quoted(&version))))
            }
            (None, Some(version)) => Err(refuse(&format!("its field swagger is {}, and not 2.0", quoted(&version)))),
            (None, None) => Err(refuse("it has no field openapi or swagger at its top")),
        }
    }

    /// For a document that is only a schema. It gets the steps of one operation.
    pub fn of_schema(root: Node<'a>) -> Self {
        Self::within(root, OPERATION_STEPS)
    }

    fn within(root: Node<'a>, limit: usize) -> Self {
        let (steps, operation_limit) = (Cell::new(0), Cell::new(limit));
        Self { root, top: Object::default(), indexes: RefCell::default(), steps, operation_limit }
    }

    /// Starts the count for another operation, unless the document has used up its own.
    pub fn begin(&self, place: &str) -> Result<(), Refusal> {
        let limit = DOCUMENT_STEPS + DOCUMENT_STEPS_PER_BYTE * self.root.text().len();
        if self.steps.get() > limit {
            let message =
                format!("The document's references expand too far: by {place}, reading it took over {limit} steps.");
            return Err(Refusal::new(Code::Validation, message));
        }
        self.operation_limit.set(self.steps.get() + OPERATION_STEPS);
        Ok(())
    }

    pub fn charge(&self, steps: usize) -> Result<(), Skip> {
        self.steps.set(self.steps.get() + steps);
        if self.steps.get() > self.operation_limit.get() {
            return Err(Skip(format!("It expands too far: reading it takes over {OPERATION_STEPS} steps.")));
        }
        Ok(())
    }

    /// Of a key that appears twice, the last counts, as it does for most readers.
    pub fn object(&self, node: Option<Node<'a>>) -> Result<Object<'a>, Skip> {
        let object = node.filter(|node| node.kind() == Kind::Object);
        self.charge_for_inside(object)?;
        Ok(Object(object.into_iter().flat_map(Node::entries).collect()))
    }

    /// Anything that is not a list is read as an empty one.
    pub fn list(&self, node: Option<Node<'a>>) -> Result<Vec<Node<'a>>, Skip> {
        let list = node.filter(|node| node.kind() == Kind::Array);
        self.charge_for_inside(list)?;
        Ok(list.into_iter().flat_map(Node::items).collect())
    }

    /// The strings of a list.
    pub fn texts(&self, node: Option<Node<'a>>) -> Result<Vec<Cow<'a, str>>, Skip> {
        Ok(self.list(node)?.into_iter().filter_map(text_of).collect())
    }

    /// The object that `node` is or refers to. What stands beside a reference wins over what it leads to.
    pub fn resolved(&self, node: Option<Node<'a>>) -> Result<Object<'a>, Skip> {
        let mut object = self.object(node)?;
        for _ in 0..MAX_CHAIN {
            let Some(reference) = object.0.swap_remove("$ref").and_then(Node::as_str) else { return Ok(object) };
            let mut target = self.object(Some(self.target(&reference)?))?;
            self.charge(object.0.len())?;
            target.0.extend(object.0);
            object = target;
        }
        let reference = quoted(&object.text("$ref").unwrap_or_default());
        Err(Skip(format!("Its reference {reference} leads only to other references, without end.")))
    }

    pub fn target(&self, reference: &str) -> Result<Node<'a>, Skip> {
        let Some(fragment) = reference.trim().strip_prefix('#') else {
            return Err(Skip(format!("It refers to {}, and nothing outside the document is read.", quoted(reference))));
        };
        let missing = || Skip(format!("It refers to {}, which the document does not have.", quoted(reference)));
        let pointer = percent_decode_str(fragment).decode_utf8_lossy();
        let mut node = self.root;
        for step in pointer.strip_prefix('/').ok_or_else(missing)?.split('/') {
            self.charge(1)?;
            node = self.member(node, &step.replace("~1", "/").replace("~0", "~"))?.ok_or_else(missing)?;
        }
        Ok(node)
    }

    fn member(&self, container: Node<'a>, key: &str) -> Result<Option<Node<'a>>, Skip> {
        if container.kind() == Kind::Array {
            let items = self.list(Some(container))?;
            return Ok(key.parse().ok().and_then(|index: usize| items.get(index).copied()));
        }
        Ok(match self.indexes.borrow_mut().entry(container.position()) {
            Entry::Occupied(known) => known.get().get(key),
            Entry::Vacant(unknown) => unknown.insert(self.object(Some(container))?).get(key),
        })
    }

    fn charge_for_inside(&self, container: Option<Node>) -> Result<(), Skip> {
        let (mut count, mut bytes) = (0, 0);
        for inner in container.into_iter().flat_map(Node::items).take(2 * MAX_MEMBERS + 1) {
            count += 1;
            bytes += if matches!(inner.kind(), Kind::Array | Kind::Object) { 0 } else { inner.text().len() };
        }
        self.charge(1 + count / 2 + bytes / BYTES_PER_STEP)?;
        match count > 2 * MAX_MEMBERS {
            true => Err(Skip(format!("It has an object or a list of over {MAX_MEMBERS} members."))),
            false => Ok(()),
        }
    }
}

impl<'a> Object<'a> {
    /// Null counts as absent.
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.0.get(key).copied().filter(|value| value.kind() != Kind::Null)
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        text_of(self.get(key)?)
    }

    /// For a name from a closed set.
    pub fn word(&self, key: &str) -> String {
        self.text(key).unwrap_or_default().trim().to_ascii_lowercase()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.word(key).parse().ok()
    }
}

/// YAML makes a number or a boolean of a name such as `404`, so those count as text too.
pub fn text_of(node: Node<'_>) -> Option<Cow<'_, str>> {
    match node.kind() {
        Kind::Number | Kind::Boolean => Some(node.text().into()),
        _ => node.as_str(),
    }
}

/// At most `max_chars`, which is at least 1. A text that is cut ends in an ellipsis.
pub fn shortened(text: &str, max_chars: usize) -> String {
    let text = text.trim();
    match text.char_indices().nth(max_chars - 1).filter(|_| text.chars().nth(max_chars).is_some()) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}
