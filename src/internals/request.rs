//! No value changes the shape of a mapped request, and no loose argument stands in for a fixed value.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;

use crate::base::json::{self, Document, Raw};
use crate::dispatch::webhook::{Endpoint, Template};
use crate::infra::egress::{Outbound, ToolUrl};
use crate::model::call::Invocation;
use crate::model::tool::request_map::{Encoding, RequestMap, Source};

/// Four lines: the URL, the mapping, the arguments and the variables.
pub fn check(input: &[u8]) -> bool {
    checked(input).is_some()
}

fn checked(input: &[u8]) -> Option<()> {
    let [written, map, arguments, variables] = super::lines(input)?;
    let (url, map) = (ToolUrl::parse(written).ok()?, json::decode::<RequestMap>(map.as_bytes()).ok()?);
    let endpoint =
        Endpoint::unsigned(url.clone(), &Default::default(), Some(Template::new(&map, &url, written).ok()?)).ok()?;
    let build =
        |call: &Invocation| endpoint.build(call, call.key("tenant")).map(|built| endpoint.address("tenant", built));
    let call = super::call(arguments, variables)?.invocation;
    let request = build(&call).ok()?;

    assert_eq!(*request.origin, url.origin);
    check_path(&request, &url, &map, &call);
    assert!(request.target.query().unwrap_or_default().starts_with(url.target.query().unwrap_or_default()));

    let arguments = call.arguments.document();
    let is_placed =
        |name: &str| map.mappings().any(|(_, _, source)| matches!(source, Source::Argument(placed) if placed == name));
    let (placed, loose): (Vec<_>, Vec<_>) = arguments.root().entries().partition(|(name, _)| is_placed(name));
    let placed: indexmap::IndexMap<_, _> = placed.into_iter().map(|(name, value)| (name, Raw::from(value))).collect();
    let without_loose = build(&Invocation { arguments: Raw::of(&placed), ..call.clone() }).expect("it is only smaller");
    assert_eq!((request.target.path(), &request.headers), (without_loose.target.path(), &without_loose.headers));

    let saved = pairs(url.target.query().unwrap_or_default().as_bytes());
    let fixed: HashSet<_> = map.mappings().map(|(_, name, _)| name).chain(saved.iter().map(|(name, _)| name)).collect();
    let (sent_fixed, sent_loose): (Vec<_>, Vec<_>) =
        fields(&request, &map).into_iter().partition(|(name, _)| fixed.contains(name));
    assert_eq!(sent_fixed, fields(&without_loose, &map));
    assert!(sent_loose.iter().all(|(sent, _)| loose.iter().any(|(name, _)| name == sent)), "a value made a key");
    Some(())
}

fn check_path(request: &Outbound, url: &ToolUrl, map: &RequestMap, call: &Invocation) {
    let path = request.target.path();
    assert_eq!(path.split('/').count(), url.target.path().split('/').count(), "a value made a segment");
    let normalised = url::Url::parse(&format!("https://shop.example{}", request.target)).expect("it is a URL");
    assert_eq!((normalised.path(), normalised.fragment()), (path, None), "a value moved the path");

    let arguments = call.arguments.document();
    for source in map.path.values() {
        if let Source::Argument(name) = source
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
        (None, _) => {}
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

fn pairs(encoded: &[u8]) -> Vec<(String, String)> {
    url::form_urlencoded::parse(encoded).into_owned().collect()
}
