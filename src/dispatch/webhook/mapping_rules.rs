//! What a request mapping must be, whatever its URL. Each error's path is relative to the mapping.

use std::collections::HashSet;

use super::taken_names::nested_reading;
use crate::base::json::{self, FieldError, Kind, Node, quoted};
use crate::model::tool::headers::MAX_HEADERS;
use crate::model::tool::request_map::{Encoding, Method, RequestMap};
use crate::model::tool::source::{Source, SourceKind, Style};

const MAX_SOURCES: usize = 200;
const MAX_DEPTH: usize = 16;
/// Multipart has no escape in a name that all parsers read alike, and some of them take these for one.
pub const NOT_IN_A_PART_NAME: &str = "a quote, a backslash, a control character or any of ; % =";

pub fn check(map: &RequestMap) -> Result<(), FieldError> {
    if map.sources().count() > MAX_SOURCES || map.headers.len() > MAX_HEADERS {
        let problem = format!("must map at most {MAX_SOURCES} names, {MAX_HEADERS} of them headers");
        return Err(FieldError::new("", problem));
    }
    check_body(map)?;
    let is_form = matches!(map.encoding, Encoding::Form | Encoding::Multipart);
    for (place, name, source) in map.mappings() {
        check_name(name, place == "body" && map.encoding == Encoding::Multipart).map_err(|error| error.under(place))?;
        check_fits(place, name, source).map_err(|problem| FieldError::new(place, problem))?;
        let styled_levels = usize::from(place == "query" || (place == "body" && is_form));
        check_source(source, 1, styled_levels).map_err(|error| error.under(name).under(place))?;
    }
    let Some(whole) = &map.whole_body else { return Ok(()) };
    // In a form, the members of its object are the form's fields.
    check_source(whole, 1, if is_form { 2 } else { 0 }).map_err(|error| error.under("whole_body"))
}

/// A value in the style `brackets` makes names of its own, such as `filter[owner]`, which must not be another value's.
pub fn check_brackets(map: &RequestMap, in_url: &HashSet<String>) -> Result<(), FieldError> {
    let whole_style = map.whole_body.as_ref().and_then(|whole| whole.style);
    let placed = map.mappings().map(|(place, name, source)| (place, name, source.style));
    let members = map.whole_body_members().map(|(name, source)| ("whole_body", name, source.style.or(whole_style)));
    let all: Vec<_> = placed.chain(members).collect();
    let nested: Vec<_> = all.iter().map(|(_, name, _)| *name).chain(in_url).map(|name| nested_reading(name)).collect();
    let is_ambiguous = |name: &String| {
        let outer = nested_reading(name);
        nested.iter().any(|other| other.len() > outer.len() && other.starts_with(&outer))
    };
    match all.iter().find(|(_, name, style)| *style == Some(Style::Brackets) && is_ambiguous(name)) {
        Some((place, name, _)) => Err(FieldError::new(
            *place,
            format!("writes {} in brackets, which could make another of its names; use object with over", quoted(name)),
        )),
        None => Ok(()),
    }
}

pub fn is_part_name(name: &str) -> bool {
    !name.contains(|symbol: char| symbol.is_control() || "\"\\;%=".contains(symbol))
}

fn check_body(map: &RequestMap) -> Result<(), FieldError> {
    let (field, problem) = match (map.whole_body.as_deref(), map.encoding) {
        _ if map.method == Method::Get && !map.body.is_empty() => ("body", "cannot be sent with GET"),
        (Some(_), _) if map.method == Method::Get => ("whole_body", "cannot be sent with GET"),
        (Some(_), _) if !map.body.is_empty() => ("whole_body", "takes the place of body, so give only one of them"),
        (None, Encoding::Text) => ("encoding", "can be text only beside whole_body"),
        (Some(whole), Encoding::Text) if !may_be_scalar(whole) => {
            ("whole_body", "must not be an object or a list to be text")
        }
        (Some(whole), Encoding::Form | Encoding::Multipart) if !may_be_object(whole) => {
            ("whole_body", "must be an object to be a form")
        }
        _ => return Ok(()),
    };
    Err(FieldError::new(field, problem))
}

fn check_name(name: &str, is_of_a_part: bool) -> Result<(), FieldError> {
    match name {
        "" => Err(FieldError::new("", "holds an empty name")),
        _ if is_of_a_part && !is_part_name(name) => Err(FieldError::new(
            "",
            format!("maps {}, but a part's name cannot hold {NOT_IN_A_PART_NAME}", quoted(name)),
        )),
        _ => Ok(()),
    }
}

/// The error continues a sentence about the place.
fn check_fits(place: &str, name: &str, source: &Source) -> Result<(), String> {
    let is_segment = |value: Node| match value.kind() {
        Kind::String => value.as_str().is_some_and(|text| !matches!(&*text, "" | "." | "..")),
        kind => matches!(kind, Kind::Number | Kind::Boolean),
    };
    let fits = |value: Node| json::check_unambiguous(value).is_ok() && (place != "path" || is_segment(value));
    match (place, &source.kind) {
        ("headers", SourceKind::Constant(_)) => Err("takes no constants; put them in the tool's sealed headers".into()),
        (_, SourceKind::Constant(value)) if !fits(value.document().root()) => {
            Err(format!("gives {} a constant that cannot be placed there", quoted(name)))
        }
        ("path" | "headers", _) if !may_be_scalar(source) => {
            Err(format!("gives {} an object or a list, which cannot be placed there", quoted(name)))
        }
        ("path", _) if source.optional => Err(format!("makes {} optional, but a path needs every value", quoted(name))),
        _ => Ok(()),
    }
}

/// A source may have a style if its `level` is at most `styled_levels`.
fn check_source(source: &Source, level: usize, styled_levels: usize) -> Result<(), FieldError> {
    if level > MAX_DEPTH {
        return Err(FieldError::new("", format!("is nested more than {MAX_DEPTH} levels deep")));
    }
    if source.style.is_some() && level > styled_levels {
        return Err(FieldError::new("style", "applies only to a name of the query or of a form"));
    }
    match &source.kind {
        SourceKind::Constant(value) => json::check_unambiguous(value.document().root())
            .map_err(|fault| FieldError::new("constant", format!("must be unambiguous, but {fault}"))),
        SourceKind::Array(items) => items.iter().enumerate().try_for_each(|(index, item)| {
            check_source(item, level + 1, 0).map_err(|error| error.under(&format!("array[{index}]")))
        }),
        SourceKind::Object { members, over } => {
            for (name, member) in members.iter() {
                let checked = check_source(member, level + 1, styled_levels).map_err(|error| error.under(name));
                check_name(name, false).and(checked).map_err(|error| error.under("object"))?;
            }
            match over.as_deref() {
                Some(over) if !may_be_object(over) => Err(FieldError::new("over", "must give an object")),
                Some(over) => check_source(over, level + 1, 0).map_err(|error| error.under("over")),
                None => Ok(()),
            }
        }
        SourceKind::Argument(_) | SourceKind::Variable(_) | SourceKind::Call(_) => Ok(()),
    }
}

fn may_be_object(source: &Source) -> bool {
    match &source.kind {
        SourceKind::Argument(_) | SourceKind::Variable(_) | SourceKind::Object { .. } => true,
        SourceKind::Constant(value) => value.text().starts_with('{'),
        SourceKind::Call(_) | SourceKind::Array(_) => false,
    }
}

fn may_be_scalar(source: &Source) -> bool {
    match &source.kind {
        SourceKind::Argument(_) | SourceKind::Variable(_) | SourceKind::Call(_) => true,
        SourceKind::Constant(value) => !value.text().starts_with(['{', '[']),
        SourceKind::Object { .. } | SourceKind::Array(_) => false,
    }
}
