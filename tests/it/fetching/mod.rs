//! Tools of the kind `fetch`. Every site here is on loopback, so the lab in `tests/clients` has the public ones.

mod hostile;
mod pages;
mod reach;

use serde_json::{Value, json};

use crate::support::reply::{self, Response};
use crate::support::{Api, Gateway, Origin, Protocol, Reply, Seen, Site, Tool, overlay, tool_body};

/// It may read the test's own origins, by their address.
async fn reader(api: &Api, fields: Value) -> Tool {
    let own = json!({"kind": "fetch", "url": null, "timeout_ms": 30_000, "fetch": {"allow_hosts": ["127.0.0.1"]}});
    api.saved_tool(&api.post("/v1/tools", tool_body("", overlay(own, fields))).await.expect(201).json)
}

async fn read(tool: &Tool, url: &str) -> Reply {
    tool.call_with(json!({"arguments": {"url": url}})).await
}

/// A site without a `robots.txt`.
async fn site(pages: impl Fn(Seen) -> Response + Send + Sync + 'static) -> Origin {
    let answer =
        move |seen: Seen| if seen.target() == "/robots.txt" { reply::bytes(404, &[], "") } else { pages(seen) };
    Origin::on(Protocol::Http1).reply(answer).await
}

fn html(page: impl Into<bytes::Bytes>) -> Response {
    reply::bytes(200, &[("content-type", "text/html; charset=utf-8")], page)
}

fn redirect(to: &str) -> Response {
    reply::bytes(302, &[("location", to)], "")
}

fn at(origin: &Origin, path: &str) -> String {
    origin.url().replace("/hook", path)
}
