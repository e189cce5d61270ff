//! A request mapping joined to its URL, and checked against it.

use std::collections::HashSet;

use http::HeaderName;
use percent_encoding::percent_decode_str;

use super::taken_names::TakenNames;
use crate::base::json::{self, FieldError, Kind, quoted};
use crate::infra::egress::ToolUrl;
use crate::model::tool::headers::{self, MAX_HEADERS, Sending};
use crate::model::tool::request_map::{Method, RequestMap, Source};

const MAX_MAPPINGS: usize = 200;

pub struct Template {
    pub(super) map: RequestMap,
    pub(super) path: Vec<PathPart>,
    /// The URL's own query, kept byte for byte.
    pub(super) query: String,
    pub(super) headers: Vec<(HeaderName, Source)>,
    pub(super) placed_arguments: HashSet<String>,
    pub(super) placed_variables: HashSet<String>,
    pub(super) taken_names: TakenNames,
    /// At most how many times one argument or variable is placed.
    pub(super) fan_out: usize,
}

pub(super) enum PathPart {
    Literal(String),
    /// The position of its source in the mapping's `path`. A URL can repeat a placeholder whose source is long.
    Value(usize),
}

impl Template {
    /// `written` is the URL as the tenant wrote it. Errors are relative to the mapping.
    pub fn new(map: &RequestMap, url: &ToolUrl, written: &str) -> Result<Self, FieldError> {
        if map.mappings().count() > MAX_MAPPINGS || map.headers.len() > MAX_HEADERS {
            return Err(FieldError::new(
                "",
                format!("must map at most {MAX_MAPPINGS} names, {MAX_HEADERS} of them headers"),
            ));
        }
        if map.method == Method::Get && !map.body.is_empty() {
            return Err(FieldError::new("body", "cannot be sent with GET"));
        }
        let query = url.target.query().unwrap_or_default();
        let in_url: HashSet<_> =
            url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name.into_owned()).collect();
        for (place, name, source) in map.mappings() {
            let problem = match (place, source) {
                _ if name.is_empty() => "holds an empty name".to_owned(),
                ("query", _) if in_url.contains(name) => {
                    format!("maps {}, which the URL's query already has", quoted(name))
                }
                ("headers", Source::Constant(_)) => {
                    "takes no constants; put them in the tool's sealed headers".to_owned()
                }
                (_, Source::Constant(value)) if !fits(place, value.document().root()) => {
                    format!("gives {} a constant that cannot be placed there", quoted(name))
                }
                _ => continue,
            };
            return Err(FieldError::new(place, problem));
        }
        let (mut placed_arguments, mut placed_variables) = (HashSet::new(), HashSet::new());
        let mut fan_out = 1;
        for (_, _, source) in map.mappings() {
            let is_first_use = match source {
                Source::Argument(name) => placed_arguments.insert(name.clone()),
                Source::Variable(name) => placed_variables.insert(name.clone()),
                Source::Constant(_) => true,
            };
            fan_out += usize::from(!is_first_use);
        }
        let names = map.mappings().map(|(_, name, _)| name).chain(&in_url);
        Ok(Self {
            path: path_parts(map, url.target.path(), written)?,
            query: query.to_owned(),
            fan_out,
            headers: header_sources(map)?,
            placed_arguments,
            placed_variables,
            taken_names: TakenNames::new(names),
            map: map.clone(),
        })
    }
}

fn fits(place: &str, constant: json::Node) -> bool {
    let is_segment = || match constant.kind() {
        Kind::String => constant.as_str().is_some_and(|text| !matches!(&*text, "" | "." | "..")),
        kind => matches!(kind, Kind::Number | Kind::Boolean),
    };
    json::check_unambiguous(constant).is_ok() && (place != "path" || is_segment())
}

/// The names between braces in `text`, which make it a template.
pub fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.filter(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)))
}

/// Works on the parsed path, where braces are percent-encoded, so that the URL is parsed only once.
fn path_parts(map: &RequestMap, path: &str, written: &str) -> Result<Vec<PathPart>, FieldError> {
    let names: Vec<_> = placeholders(written).collect();
    let (mut parts, mut found) = (Vec::new(), Vec::new());
    let mut pieces = path.split("%7B");
    parts.extend(pieces.next().map(|first| PathPart::Literal(first.to_owned())));
    for piece in pieces {
        let named = piece.split_once("%7D").map(|(name, rest)| (percent_decode_str(name).decode_utf8_lossy(), rest));
        let Some((name, rest)) = named.filter(|(name, _)| names.contains(&name.as_ref())) else {
            parts.push(PathPart::Literal(format!("%7B{piece}")));
            continue;
        };
        let unsourced = || FieldError::new("path", format!("has no source for the placeholder {{{name}}} in the URL"));
        // A value must not complete an escape, such as `%2` to a slash or a dot.
        if matches!(parts.last(), Some(PathPart::Literal(before)) if before.bytes().rev().take(2).any(|byte| byte == b'%'))
        {
            return Err(FieldError::new(
                "path",
                format!("cannot fill {{{name}}}, which follows an unfinished % escape"),
            ));
        }
        parts.push(PathPart::Value(map.path.get_index_of(name.as_ref()).ok_or_else(unsourced)?));
        parts.push(PathPart::Literal(rest.to_owned()));
        found.push(name);
    }
    let before_query = written.split(['?', '#']).next().unwrap_or(written);
    if found.len() != names.len() || placeholders(before_query).count() != names.len() {
        return Err(FieldError::new(
            "path",
            "fills placeholders in the URL's path only, and the URL has one elsewhere",
        ));
    }
    match map.path.keys().find(|name| !names.contains(&name.as_str())) {
        Some(unused) => {
            Err(FieldError::new("path", format!("maps {}, which is no placeholder in the URL", quoted(unused))))
        }
        None => Ok(parts),
    }
}

fn header_sources(map: &RequestMap) -> Result<Vec<(HeaderName, Source)>, FieldError> {
    let mut sources: Vec<(HeaderName, Source)> = Vec::new();
    for (given, source) in &map.headers {
        let name =
            headers::parse_name(given, Sending::Mapped).map_err(|problem| FieldError::new("headers", problem))?;
        if sources.iter().any(|(other, _)| *other == name) {
            return Err(FieldError::new("headers", format!("names {} twice", quoted(given))));
        }
        sources.push((name, source.clone()));
    }
    Ok(sources)
}
