//! Any string, placed anywhere, arrives as that value and changes nothing else.

use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::{argument, call, mapped_tool, pairs, variable};
use crate::support::{Gateway, Origin, Protocol, Seen};

const CASES: usize = 120;
const SYNTAX: &[&str] = &[
    "", ".", "..", "/", "\\", "?", "#", "&", "=", ";", "+", "%", "%2F", "%2e", "@", ":", " ", "\t", "\r\n", "\n", "\0",
    "\u{7f}", "\u{85}", "\u{2028}", "\"", "{v}", "[", ",", "null", "é", "😀",
];

/// The same on every run: each piece of syntax alone, then mixtures.
fn strings() -> Vec<String> {
    let piece = prop_oneof![
        2 => prop::sample::select(SYNTAX).prop_map(str::to_owned),
        1 => any::<char>().prop_map(String::from),
        1 => "[a-z0-9]{1,4}",
    ];
    let (mixture, mut runner) = (prop::collection::vec(piece, 1..7), TestRunner::deterministic());
    let mixtures = (0..CASES).map(|_| mixture.new_tree(&mut runner).unwrap().current().concat());
    SYNTAX.iter().map(ToString::to_string).chain(mixtures).collect()
}

/// All that a receiver reads, decoded, but for the headers that differ between any two calls.
fn decoded(seen: &Seen) -> Value {
    let segments = seen.head.uri.path().split('/').map(|segment| percent_decode_str(segment).decode_utf8().unwrap());
    let varying = ["content-length", "idempotency-key", "x-tool-signature", "x-tool-request-signature"];
    let mut headers: Vec<_> = (seen.head.headers.iter())
        .map(|(name, value)| (name.as_str(), str::from_utf8(value.as_bytes()).unwrap()))
        .map(|(name, value)| (name, if varying.contains(&name) { "" } else { value }))
        .collect();
    headers.sort_unstable();
    let is_json = seen.header("content-type") == Some("application/json");
    json!({
        "host": seen.head.uri.host(),
        "path": segments.collect::<Vec<_>>(),
        "query": pairs(seen.head.uri.query().unwrap_or_default()),
        "headers": headers,
        "body": if is_json { seen.json() } else { json!(pairs(seen.text())) },
    })
}

/// What the sentence of a refusal must say, if `text` has no way to arrive in this place.
fn reason_to_refuse(place: &str, text: &str) -> Option<&'static str> {
    let has_control = text.contains(|symbol: char| symbol.is_ascii_control() && symbol != '\t');
    match place {
        "path" if matches!(text, "" | "." | "..") => Some("part of the address"),
        "headers" if has_control || text.trim_matches([' ', '\t']) != text => Some("goes in a header"),
        _ => None,
    }
}

async fn arrives_or_is_refused(place: &str, encoding: &str) {
    let gateway = Gateway::start().await;
    for (protocol, source, field) in
        [(Protocol::Http1, argument("v"), "arguments"), (Protocol::Http2, variable("v"), "variables")]
    {
        let origin = Origin::on(protocol).start().await;
        let request = json!({"method": "POST", "encoding": encoding, place: {"v": source}});
        let rest = if place == "path" { "/{v}/end?key=1" } else { "?key=1" };
        let tool = mapped_tool(&gateway, &origin, rest, request, &["v"]).await;
        tool.call_with(json!({field: {"v": "marker"}})).await.outcome("ok");
        let pattern = decoded(&origin.last_request()).to_string();
        assert_eq!(pattern.matches(r#""marker""#).count(), 1, "{pattern}");

        let mut sent = 1;
        for text in strings() {
            let reply = tool.call_with(json!({field: {"v": text}})).await;
            if let Some(reason) = reason_to_refuse(place, &text) {
                assert!(reply.failure("invalid_arguments", false).contains(reason), "{text:?}");
                continue;
            }
            assert_eq!(reply.json["outcome"], "ok", "{text:?}: {}", reply.text);
            let seen = origin.last_request();
            assert_eq!(decoded(&seen).to_string(), pattern.replace(r#""marker""#, &json!(text).to_string()));
            assert!(seen.request_is_signed_with(&tool.secret), "{text:?}");
            sent += 1;
        }
        assert_eq!(origin.requests().len(), sent);
    }
}

#[tokio::test]
async fn in_the_path() {
    arrives_or_is_refused("path", "json").await;
}

#[tokio::test]
async fn in_the_query() {
    arrives_or_is_refused("query", "json").await;
}

#[tokio::test]
async fn in_a_header() {
    arrives_or_is_refused("headers", "json").await;
}

#[tokio::test]
async fn in_a_json_body() {
    arrives_or_is_refused("body", "json").await;
}

#[tokio::test]
async fn in_a_form() {
    arrives_or_is_refused("body", "form").await;
}

#[tokio::test]
async fn as_the_name_of_a_loose_argument() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = mapped_tool(&gateway, &origin, "", json!({"method": "GET"}), &[]).await;
    for name in strings() {
        call(&tool, json!({&name: "1"})).await.outcome("ok");
        let uri = origin.last_request().head.uri;
        assert_eq!((uri.path(), pairs(uri.query().unwrap())), ("/hook", vec![(name, "1".to_owned())]));
    }
}
