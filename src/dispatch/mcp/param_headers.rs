//! The headers in which 2026-07-28 repeats parts of a request, so that a proxy can route it without reading its body.
//!
//! A property of a tool's schema asks for one with `x-mcp-header`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::base::json::{Kind, Node, Raw, quoted};
use crate::model::refusal::{Code, Refusal};
use crate::model::tool::headers::MAX_VALUE_BYTES;

pub const KEYWORD: &str = "x-mcp-header";
const MAX_HEADERS: usize = 32;
const MAX_NAME_BYTES: usize = 100;

pub struct ParamHeaders(Vec<ParamHeader>);

pub struct ParamHeader {
    /// The properties that lead to its argument.
    pub path: Vec<String>,
    /// As the schema gives it.
    pub label: String,
    name: HeaderName,
}

impl ParamHeaders {
    pub fn of(schema: Node) -> Result<Self, Refusal> {
        let mut headers = Self(Vec::new());
        headers.collect(schema, &mut Vec::new())?;
        Ok(headers)
    }

    pub fn iter(&self) -> impl Iterator<Item = &ParamHeader> {
        self.0.iter()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The error is a clause for the model.
    pub(super) fn fill(&self, arguments: &Raw) -> Result<HeaderMap, String> {
        let (document, mut headers) = (arguments.document(), HeaderMap::new());
        for ParamHeader { path, name, .. } in &self.0 {
            let Some(value) = path.iter().try_fold(document.root(), |object, step| object.get(step)) else { continue };
            let text = match value.kind() {
                Kind::String => value.as_str().unwrap_or_default(),
                Kind::Number | Kind::Boolean => value.text().into(),
                Kind::Null | Kind::Array | Kind::Object => continue,
            };
            if text.len() > MAX_VALUE_BYTES {
                let argument = quoted(&path.join("."));
                return Err(format!(
                    "The argument {argument} goes into a header, so it can have at most {MAX_VALUE_BYTES} bytes"
                ));
            }
            headers.insert(name, encoded(&text));
        }
        Ok(headers)
    }

    fn collect(&mut self, schema: Node, path: &mut Vec<String>) -> Result<(), Refusal> {
        for (name, property) in schema.get("properties").into_iter().flat_map(Node::entries) {
            path.push(name.into_owned());
            if let Some(label) = property.get(KEYWORD) {
                self.add(path, property, label).map_err(|problem| {
                    let problem = format!("gives the property {} an {KEYWORD} that {problem}", quoted(&path.join(".")));
                    Refusal::at(Code::InvalidToolParams, "parameters", problem)
                })?;
            }
            self.collect(property, path)?;
            path.pop();
        }
        Ok(())
    }

    fn add(&mut self, path: &[String], property: Node, label: Node) -> Result<(), String> {
        let label = label.as_str().filter(|label| (1..=MAX_NAME_BYTES).contains(&label.len()));
        let named = label.and_then(|label| Some((format!("mcp-param-{label}").parse().ok()?, label.into_owned())));
        let (name, label) = named.ok_or("is not a header's name")?;
        let types = property.get("type").into_iter().flat_map(|types| types.items().chain([types]));
        let mut types = types.filter_map(Node::as_str).filter(|name| name != "null").peekable();
        if types.peek().is_none() || !types.all(|name| matches!(&*name, "string" | "integer" | "boolean")) {
            return Err("is only for a string, an integer or a boolean".into());
        }
        if self.0.iter().any(|earlier| earlier.name == name) {
            return Err("another property has too".into());
        }
        if self.0.len() == MAX_HEADERS {
            return Err(format!("is one more than the {MAX_HEADERS} that a tool may have"));
        }
        self.0.push(ParamHeader { path: path.to_vec(), label, name });
        Ok(())
    }
}

/// Text that a header cannot carry as it is goes in base64, and so does text that looks as if it did.
pub(super) fn encoded(text: &str) -> HeaderValue {
    let is_plain =
        text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text && !text.starts_with("=?");
    let value = if is_plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    value.try_into().expect("it is printable ASCII")
}
