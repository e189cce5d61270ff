//! Fills a [`Template`] with one call's values, each of which stays the one value that it is.

use std::sync::LazyLock;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName};
use percent_encoding::utf8_percent_encode;

use super::base_url::climbs_out;
use super::body::{self, WholeBody};
use super::form;
use super::template::{CALLER_NUMBER, PathPart, Template};
use super::values::{Field, Values, subject};
use crate::dispatch::http::ESCAPED;
use crate::model::call::Invocation;
use crate::model::tool::headers::{self, MAX_VALUE_BYTES};
use crate::model::tool::source::{Source, SourceKind, Style};

const MAX_TARGET_BYTES: usize = 16 << 10;
const BODY_ALLOWANCE: usize = 1 << 20;
const CONVERSATION_ID: HeaderName = HeaderName::from_static("x-conversation-id");
const CALLER_ID: HeaderName = HeaderName::from_static("x-caller-id");

pub struct Filled {
    pub method: http::Method,
    pub target: PathAndQuery,
    pub body: Option<Bytes>,
}

/// Adds to `headers`. The error is a clause for the model.
pub fn fill(template: &Template, invocation: &Invocation, headers: &mut HeaderMap) -> Result<Filled, String> {
    let (map, arguments, variables) = (&template.map, invocation.arguments.document(), invocation.variables.document());
    // One argument under many names, or a long name before many items, could be far larger than the call.
    let max_bytes = invocation.size() * 3 + BODY_ALLOWANCE;
    let values = Values::new(template, invocation, (arguments.root(), variables.root()), max_bytes);
    let (mut query, mut fields) = (values.fields(&map.query)?, values.fields(&map.body)?);
    let whole = map.whole_body.as_deref().map(|source| WholeBody::new(source, &values)).transpose()?;
    let in_body = whole.as_ref().and_then(WholeBody::trusted_names);
    let is_loose =
        |name: &str| template.lets_through(name) && !in_body.as_ref().is_some_and(|taken| taken.collide_with(name));
    let loose = arguments.root().entries().filter(|(name, _)| is_loose(name));
    let loose = loose.map(|(name, value)| Field { name, json: value.text().into(), style: Style::default() });
    let in_query = map.has_loose_arguments_in_query();
    if in_query { &mut query } else { &mut fields }.extend(loose);

    let body = match whole {
        Some(whole) => whole.encode(template, max_bytes, headers)?,
        None if in_query && map.body.is_empty() => None,
        None => Some(body::of_fields(map.encoding, &fields, max_bytes, headers)?),
    };
    if body.as_ref().is_some_and(|body| body.len() > max_bytes) {
        return Err(body::too_long(max_bytes));
    }
    if let Some(content_type) = template.content_type.as_ref().filter(|_| body.is_some()) {
        headers.insert(CONTENT_TYPE, content_type.clone());
    }
    fill_headers(template, &values, invocation, headers)?;
    let method = map.method.name().parse().expect("one of five methods");
    Ok(Filled { method, target: target(template, &values, &query, max_bytes)?, body: body.map(Into::into) })
}

fn target<'a>(
    template: &'a Template,
    values: &Values<'a>,
    query: &[Field],
    max_read: usize,
) -> Result<PathAndQuery, String> {
    let too_long = || format!("The arguments make an address longer than {MAX_TARGET_BYTES} bytes; send less");
    // Nulls write nothing, so the address's own limit would not stop one long list of them from being read many times.
    if query.iter().map(|field| field.json.len()).sum::<usize>() > max_read {
        return Err(too_long());
    }
    let mut target = String::new();
    for part in &template.path {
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
        if target.len() > MAX_TARGET_BYTES {
            return Err(too_long());
        }
    }
    if template.base_path_bytes > 0 && !template.map.path.is_empty() && climbs_out(&target[template.base_path_bytes..])
    {
        return Err("A value in the address holds '..', which would lead out of the tool's API".to_owned());
    }
    let query = form::url_encoded(template.query.clone(), query, MAX_TARGET_BYTES)?;
    if !query.is_empty() {
        target.extend(["?", &query]);
    }
    let fitting = target.parse().ok().filter(|_| target.len() <= MAX_TARGET_BYTES);
    fitting.ok_or_else(too_long)
}

fn fill_headers<'a>(
    template: &'a Template,
    values: &Values<'a>,
    invocation: &Invocation,
    headers: &mut HeaderMap,
) -> Result<(), String> {
    static CALLER: LazyLock<(HeaderName, Source)> =
        LazyLock::new(|| (CALLER_ID, Source { optional: true, ..SourceKind::Variable(CALLER_NUMBER.into()).into() }));
    let names_the_caller = template.map.sends_caller_headers();
    for (name, source) in template.headers.iter().chain(names_the_caller.then(|| &*CALLER)) {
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
    let session_id = invocation.session_id.iter().filter(|_| names_the_caller);
    headers.extend(session_id.map(|id| (CONVERSATION_ID, id.parse().expect("visible ASCII"))));
    Ok(())
}
