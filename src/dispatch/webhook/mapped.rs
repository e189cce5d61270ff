//! Fills a [`Template`] with one call's values, each of which stays the one value that it is.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName};
use percent_encoding::utf8_percent_encode;

use super::template::{PathPart, Template};
use crate::base::json::{self, Document, Kind, Node, quoted};
use crate::dispatch::http::{ESCAPED, FORM, JSON};
use crate::model::call::Invocation;
use crate::model::tool::headers::{self, MAX_VALUE_BYTES};
use crate::model::tool::request_map::{Encoding, Placed, Source};

pub const CALLER_NUMBER: &str = "caller_number";
pub const CALLED_NUMBER: &str = "called_number";
const MAX_TARGET_BYTES: usize = 16 << 10;
const BODY_ALLOWANCE: usize = 1 << 20;
const CONVERSATION_ID: HeaderName = HeaderName::from_static("x-conversation-id");
const CALLER_ID: HeaderName = HeaderName::from_static("x-caller-id");

pub struct Filled {
    pub method: http::Method,
    pub target: PathAndQuery,
    pub body: Option<Bytes>,
}

/// A name and its value as JSON text.
type Pair<'a> = (Cow<'a, str>, &'a str);

/// The members that the template names. They are found in one pass, however many places they go to.
struct Values<'a> {
    arguments: HashMap<Cow<'a, str>, Node<'a>>,
    variables: HashMap<Cow<'a, str>, Node<'a>>,
}

pub fn is_sent(template: &Template, variable: &str) -> bool {
    variable == CALLER_NUMBER || template.placed_variables.contains(variable)
}

/// Adds to `headers`. The error is a clause for the model.
pub fn fill(template: &Template, invocation: &Invocation, headers: &mut HeaderMap) -> Result<Filled, String> {
    let (arguments, variables) = (invocation.arguments.document(), invocation.variables.document());
    let values = Values {
        arguments: arguments.root().entries().filter(|(name, _)| template.placed_arguments.contains(&**name)).collect(),
        variables: variables.root().entries().filter(|(name, _)| is_sent(template, name)).collect(),
    };
    let (mut query, mut body) = (values.fields(&template.map.query)?, values.fields(&template.map.body)?);
    let in_query = template.map.method.takes_arguments_in_query();
    let loose = arguments.root().entries().filter(|(name, _)| {
        !template.placed_arguments.contains(name.as_ref()) && !template.taken_names.collide_with(name)
    });
    if in_query { &mut query } else { &mut body }.extend(loose.map(|(name, value)| (name, value.text())));

    // One argument under many names, or a long name before many items, could be far larger than the call.
    let max_bytes = invocation.size() * 3 + BODY_ALLOWANCE;
    let has_body = !in_query || !template.map.body.is_empty();
    let body = has_body.then(|| encode_body(template, &body, max_bytes, headers)).transpose()?;
    fill_headers(template, &values, headers)?;
    headers.extend(invocation.session_id.iter().map(|id| (CONVERSATION_ID, id.parse().expect("visible ASCII"))));
    let method = template.map.method.name().parse().expect("one of five methods");
    Ok(Filled { method, target: target(template, &values, &query, max_bytes)?, body })
}

fn target(template: &Template, values: &Values, query: &[Pair], max_read: usize) -> Result<PathAndQuery, String> {
    let too_long = || format!("The arguments make an address longer than {MAX_TARGET_BYTES} bytes; send less");
    // Nulls write nothing, so the address's own limit would not stop one long list of them from being read many times.
    if query.iter().map(|(_, value)| value.len()).sum::<usize>() > max_read {
        return Err(too_long());
    }
    let mut target = String::new();
    for part in &template.path {
        if target.len() > MAX_TARGET_BYTES {
            break;
        }
        match part {
            PathPart::Literal(text) => target.push_str(text),
            &PathPart::Value(index) => match values.scalar(&template.map.path[index])? {
                Some(text) if !matches!(text.as_str(), "" | "." | "..") => {
                    target.extend(utf8_percent_encode(&text, ESCAPED))
                }
                _ => {
                    return Err(format!(
                        "{} is part of the address, so it must be given, and not be empty, . or ..",
                        subject(&template.map.path[index])
                    ));
                }
            },
        }
    }
    let query = form_encode(template.query.clone(), query, MAX_TARGET_BYTES);
    if !query.is_empty() {
        target.extend(["?", &query]);
    }
    let fitting = target.parse().ok().filter(|_| target.len() <= MAX_TARGET_BYTES);
    fitting.ok_or_else(too_long)
}

fn encode_body(
    template: &Template,
    fields: &[Pair],
    max_bytes: usize,
    headers: &mut HeaderMap,
) -> Result<Bytes, String> {
    let too_long = || format!("The arguments make a body longer than {max_bytes} bytes; send less");
    if fields.iter().map(|(_, value)| value.len()).sum::<usize>() > max_bytes {
        return Err(too_long());
    }
    let (content_type, body) = match template.map.encoding {
        Encoding::Form => (FORM, form_encode(String::new(), fields, max_bytes)),
        Encoding::Json => {
            let mut body = String::new();
            json::write_list(&mut body, Kind::Object, fields.iter(), |out, (name, value)| {
                out.extend([&json::to_string(name), ":", value])
            });
            (JSON, body)
        }
    };
    headers.entry(CONTENT_TYPE).or_insert(content_type);
    if body.len() > max_bytes { Err(too_long()) } else { Ok(body.into()) }
}

fn fill_headers(template: &Template, values: &Values, headers: &mut HeaderMap) -> Result<(), String> {
    let caller = (CALLER_ID, Source::Variable(CALLER_NUMBER.into()));
    let known_caller = values.variables.get(CALLER_NUMBER).is_some_and(|number| number.kind() != Kind::Null);
    for (name, source) in template.headers.iter().chain(known_caller.then_some(&caller)) {
        let Some(text) = values.scalar(source)? else { continue };
        // HTTP strips spaces at either end, so such a value would not arrive as it is.
        let value = headers::parse_value(&text).filter(|_| text.trim_matches([' ', '\t']) == text);
        let unfit = || {
            format!(
                "{} goes in a header, so it must be one line of at most {MAX_VALUE_BYTES} bytes, without spaces at its ends",
                subject(source)
            )
        };
        headers.insert(name, value.ok_or_else(unfit)?);
    }
    Ok(())
}

impl<'a> Values<'a> {
    /// `None` for an argument that the model left out.
    fn json(&self, source: &'a Source) -> Result<Option<&'a str>, String> {
        match source {
            Source::Constant(value) => Ok(Some(value.text())),
            Source::Argument(name) => Ok(self.arguments.get(name.as_str()).map(|value| value.text())),
            Source::Variable(name) => {
                match self.variables.get(name.as_str()).filter(|value| value.kind() != Kind::Null) {
                    Some(value) => Ok(Some(value.text())),
                    None => Err(format!(
                        "{} is missing, and only the runtime can give it, so this tool cannot be used now",
                        subject(source)
                    )),
                }
            }
        }
    }

    fn scalar(&self, source: &'a Source) -> Result<Option<String>, String> {
        match self.json(source)? {
            Some(json) if json.starts_with(['[', '{']) => {
                Err(format!("{} must be a string, a number or a boolean", subject(source)))
            }
            json => Ok(json.and_then(|json| plain_text(Document::index(json).root()).map(Cow::into_owned))),
        }
    }

    fn fields(&self, placed: &'a Placed) -> Result<Vec<Pair<'a>>, String> {
        let field = |(name, source): (&'a String, _)| Ok(self.json(source)?.map(|json| (name.into(), json)));
        placed.iter().map(field).filter_map(Result::transpose).collect()
    }
}

/// An array repeats its name, an object is sent as JSON text, and null is left out.
/// Stops soon after `max_bytes`.
fn form_encode(mut encoded: String, fields: &[Pair], max_bytes: usize) -> String {
    for (name, json) in fields {
        let document = Document::index(json);
        let value = document.root();
        let items: Vec<_> = if value.kind() == Kind::Array { value.items().collect() } else { vec![value] };
        for text in items.into_iter().filter_map(plain_text) {
            if encoded.len() > max_bytes {
                return encoded;
            }
            let separator = if encoded.is_empty() { "" } else { "&" };
            let _ = write!(
                encoded,
                "{separator}{}={}",
                utf8_percent_encode(name, ESCAPED),
                utf8_percent_encode(&text, ESCAPED)
            );
        }
    }
    encoded
}

fn plain_text(value: Node<'_>) -> Option<Cow<'_, str>> {
    match value.kind() {
        Kind::Null => None,
        Kind::String => value.as_str(),
        _ => Some(value.text().into()),
    }
}

fn subject(source: &Source) -> String {
    match source {
        Source::Argument(name) => format!("The argument {}", quoted(name)),
        Source::Variable(name) => format!("The variable {}", quoted(name)),
        Source::Constant(_) => "A constant of the tool".to_owned(),
    }
}
