//! A request mapping joined to its URL, and checked against it.

use std::collections::HashSet;

use http::{HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use super::base_url::BaseUrl;
use super::mapping_rules;
use super::taken_names::TakenNames;
use crate::base::json::{FieldError, quoted};
use crate::infra::egress::ToolUrl;
use crate::model::tool::headers::{self, Sending};
use crate::model::tool::request_map::{Encoding, RequestMap};
use crate::model::tool::source::{Source, SourceKind};

pub const CALLER_NUMBER: &str = "caller_number";
pub const CALLED_NUMBER: &str = "called_number";

pub struct Template {
    pub(super) map: RequestMap,
    pub(super) path: Vec<PathPart>,
    /// The URL's own query, kept byte for byte.
    pub(super) query: String,
    pub(super) headers: Vec<(HeaderName, Source)>,
    pub(super) content_type: Option<HeaderValue>,
    pub(super) placed_arguments: HashSet<String>,
    placed_variables: HashSet<String>,
    taken_names: TakenNames,
    /// The names in the URL whose values the model does not choose.
    trusted_in_url: TakenNames,
    /// The name of the API key, which some APIs take in any place.
    key_name: Option<TakenNames>,
    /// How much of the path is its integration's, which no value may lead out of.
    pub(super) base_path_bytes: usize,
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
        mapping_rules::check(map)?;
        let query = url.target.query().unwrap_or_default();
        let in_url: HashSet<_> =
            url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name.into_owned()).collect();
        if let Some(name) = map.query.keys().find(|name| in_url.contains(*name)) {
            return Err(FieldError::new("query", format!("maps {}, which the URL's query already has", quoted(name))));
        }
        mapping_rules::check_brackets(map, &in_url)?;
        let (mut placed_arguments, mut placed_variables) = (HashSet::new(), HashSet::new());
        let mut fan_out = 1;
        for (_, source) in map.sources() {
            let is_first_use = match &source.kind {
                SourceKind::Argument(name) => placed_arguments.insert(name.clone()),
                SourceKind::Variable(name) => placed_variables.insert(name.clone()),
                SourceKind::Constant(_) | SourceKind::Call(_) | SourceKind::Object { .. } | SourceKind::Array(_) => {
                    true
                }
            };
            fan_out += usize::from(!is_first_use);
        }
        // Many frameworks merge the query and the body, so the body's own names are taken in both.
        let names = map.mappings().map(|(_, name, _)| name).chain(map.whole_body_members().map(|(name, _)| name));
        let is_trusted = |(_, source): &(_, &Source)| !matches!(source.kind, SourceKind::Argument(_));
        let trusted = map.path.iter().chain(&map.query).filter(is_trusted).map(|(name, _)| name);
        Ok(Self {
            path: path_parts(map, url.target.path(), written)?,
            query: query.to_owned(),
            fan_out,
            headers: header_sources(map)?,
            content_type: content_type(map)?,
            placed_arguments,
            placed_variables,
            taken_names: TakenNames::new(names.chain(&in_url)),
            trusted_in_url: TakenNames::new(trusted.chain(&in_url)),
            key_name: None,
            base_path_bytes: 0,
            map: map.clone(),
        })
    }

    /// Keeps its requests below `base`, and its arguments off the name of its API key.
    pub(super) fn confined(self, base: Option<&BaseUrl>, key_name: Option<&String>) -> Self {
        let key_name = key_name.map(|name| TakenNames::new([name]));
        Self { base_path_bytes: base.map_or(0, |base| base.path().len()), key_name, ..self }
    }

    pub(super) fn sends_variable(&self, name: &str) -> bool {
        (name == CALLER_NUMBER && self.map.sends_caller_headers()) || self.placed_variables.contains(name)
    }

    /// Whether an argument is sent under its own name, for lack of a mapping.
    pub(super) fn lets_through(&self, argument: &str) -> bool {
        !self.placed_arguments.contains(argument)
            && !self.taken_names.collide_with(argument)
            && !self.is_key_name(argument)
    }

    pub(super) fn is_trusted_outside_body(&self, name: &str) -> bool {
        self.trusted_in_url.collide_with(name) || self.is_key_name(name)
    }

    fn is_key_name(&self, name: &str) -> bool {
        self.key_name.as_ref().is_some_and(|key_name| key_name.collide_with(name))
    }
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

fn content_type(map: &RequestMap) -> Result<Option<HeaderValue>, FieldError> {
    let Some(given) = map.content_type.as_deref().map(str::trim) else { return Ok(None) };
    let problem = match headers::parse_value(given).filter(|_| given.parse::<mime::Mime>().is_ok()) {
        _ if map.encoding == Encoding::Multipart => "cannot be set for multipart, whose type names its boundary",
        None => "must be a media type, such as application/merge-patch+json",
        value => return Ok(value),
    };
    Err(FieldError::new("content_type", problem))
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
