//! No value changes the shape of a mapped request, and no loose argument stands in for a fixed value. With an integration,
//! its credential stays where it belongs too.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;

use super::{integration, pairs};
use crate::base::json::{self, Document, Node, Raw};
use crate::dispatch::credentials::Credential;
use crate::infra::egress::{Outbound, ToolUrl};
use crate::model::call::Invocation;
use crate::model::tool::request_map::{Encoding, RequestMap};
use crate::model::tool::source::{Source, SourceKind, Style};

/// Four lines: the URL, the mapping, the arguments and the variables. Three more make the URL a path: the body that
/// creates its integration, a patch of that, and two end users' ids with a space between them.
pub fn check(input: &[u8]) -> bool {
    checked(input).is_some()
}

fn checked(input: &[u8]) -> Option<()> {
    let [written, map, arguments, variables, created, patch, end_users] = super::lines(input)?;
    let (tool, call) = (super::webhook(written, map)?, super::call(arguments, variables)?.invocation);
    if !created.is_empty() {
        return integration::check(&tool, &call, [created, patch], end_users);
    }
    let (url, map) = (ToolUrl::parse(written.trim()).ok()?, tool.request.as_deref()?.clone());
    let endpoint = super::endpoint(&tool, None, &Default::default(), &Credential::None)?;
    let build = |call: &Invocation| super::build(&endpoint, call).map(|built| endpoint.address("tenant", built));
    let request = build(&call).ok()?;

    assert_eq!(*request.origin, url.origin);
    check_path(&request, &url, &map, &call);
    assert!(request.target.query().unwrap_or_default().starts_with(url.target.query().unwrap_or_default()));

    let arguments = call.arguments.document();
    let is_placed = |name: &str| {
        map.sources().any(|(_, source)| matches!(&source.kind, SourceKind::Argument(placed) if placed == name))
    };
    let (placed, loose): (Vec<_>, Vec<_>) = arguments.root().entries().partition(|(name, _)| is_placed(name));
    let placed: indexmap::IndexMap<_, _> = placed.into_iter().map(|(name, value)| (name, Raw::from(value))).collect();
    let without_loose = build(&Invocation { arguments: Raw::of(&placed), ..call.clone() }).expect("it is only smaller");
    // A multipart body's type names its boundary, which follows from all its fields.
    let headers = |request: &Outbound| {
        let is_fixed = |name: &http::HeaderName| map.encoding != Encoding::Multipart || name != "content-type";
        request
            .headers
            .iter()
            .filter(|(name, _)| is_fixed(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect::<Vec<_>>()
    };
    assert_eq!((request.target.path(), headers(&request)), (without_loose.target.path(), headers(&without_loose)));

    let saved = pairs(url.target.query().unwrap_or_default().as_bytes());
    let mapped = map.mappings().map(|(_, name, _)| name).chain(map.whole_body_members().map(|(name, _)| name));
    let fixed: HashSet<_> = mapped.chain(saved.iter().map(|(name, _)| name)).collect();
    let (mut sent, sent_without) = (fields(&request, &map), fields(&without_loose, &map));
    for field in &sent_without {
        sent.remove(sent.iter().position(|other| other == field).expect("a loose argument changed a fixed value"));
    }
    for (name, _) in &sent {
        assert!(loose.iter().any(|(loose, _)| loose == name), "a value made a key");
        assert!(!fixed.contains(name), "a loose argument took a fixed name");
        let is_nested_in = |(_, outer, source): (_, &String, &Source)| {
            source.style == Some(Style::Brackets) && name.strip_prefix(outer).is_some_and(|rest| rest.starts_with('['))
        };
        assert!(!map.mappings().any(is_nested_in), "a loose argument reached into a fixed value");
    }
    if let (Some(body), Encoding::Json) = (&request.body, map.encoding) {
        let body = Document::index(str::from_utf8(body).expect("JSON is UTF-8"));
        map.whole_body.iter().for_each(|source| check_trusted(source, Some(body.root()), &call));
        map.body.iter().for_each(|(name, source)| check_trusted(source, body.root().get(name), &call));
    }
    Some(())
}

/// At any depth, a variable's place holds that variable or nothing, whatever `over` brings.
fn check_trusted(source: &Source, sent: Option<Node>, call: &Invocation) {
    match &source.kind {
        SourceKind::Variable(name) => {
            let variables = call.variables.document();
            let given = variables.root().get(name).map(Node::text).filter(|text| *text != "null");
            assert_eq!(sent.map(Node::text), given);
        }
        SourceKind::Object { members, .. } => {
            members
                .iter()
                .for_each(|(name, member)| check_trusted(member, sent.expect("an object is sent").get(name), call));
        }
        SourceKind::Argument(_) | SourceKind::Constant(_) | SourceKind::Call(_) | SourceKind::Array(_) => {}
    }
}

fn check_path(request: &Outbound, url: &ToolUrl, map: &RequestMap, call: &Invocation) {
    let path = request.target.path();
    assert_eq!(path.split('/').count(), url.target.path().split('/').count(), "a value made a segment");
    let normalised = url::Url::parse(&format!("https://shop.example{}", request.target)).expect("it is a URL");
    assert_eq!((normalised.path(), normalised.fragment()), (path, None), "a value moved the path");

    let arguments = call.arguments.document();
    for source in map.path.values() {
        if let SourceKind::Argument(name) = &source.kind
            && let Some(value) = arguments.root().get(name).and_then(|value| value.as_str())
        {
            assert!(path.split('/').any(|segment| percent_decode_str(segment).decode_utf8_lossy().contains(&*value)));
        }
    }
}

/// The query and the body, as a receiver reads them.
fn fields(request: &Outbound, map: &RequestMap) -> Vec<(String, String)> {
    let mut fields = pairs(request.target.query().unwrap_or_default().as_bytes());
    match (&request.body, map.encoding) {
        (None, _) | (_, Encoding::Text) => {}
        (Some(body), Encoding::Multipart) => fields.extend(parts(str::from_utf8(body).expect("its parts are text"))),
        (Some(body), Encoding::Form) => fields.extend(pairs(body)),
        (Some(body), Encoding::Json) => {
            let body: &serde_json::value::RawValue = serde_json::from_slice(body).expect("the body is JSON");
            let body = Document::index(body.get());
            json::check_unambiguous(body.root()).expect("no key is repeated");
            fields.extend(body.root().entries().map(|(name, value)| (name.into_owned(), value.text().to_owned())));
        }
    }
    fields
}

fn parts(body: &str) -> Vec<(String, String)> {
    let boundary = body.lines().next_back().and_then(|line| line.strip_suffix("--")).expect("the body is closed");
    let part = |part: &str| {
        let part = part.strip_prefix("\r\nContent-Disposition: form-data; name=\"")?.strip_suffix("\r\n")?;
        let (name, value) = part.split_once('"')?;
        Some((name.to_owned(), value.strip_prefix("\r\n\r\n")?.to_owned()))
    };
    let pieces: Vec<_> = body.split(boundary).collect();
    pieces[1..pieces.len() - 1].iter().map(|piece| part(piece).expect("a value made a part")).collect()
}
