//! Organisation `a` does its worst within the limits, beside the healthy tool of the organisation `default`.

mod memory;
mod rates;
mod work;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::capped::{Capped, PATIENT_MS};
use crate::support::{Api, Origin, Reply, Site, Tool, eventually, tool_body};

const ORG_BUFFERED_BYTES: usize = 16 << 20;

async fn site() -> Site {
    Capped::site()
        .await
        .set("egress.allow_orgs", vec!["*"])
        .set("limits.api_requests_per_minute", 0)
        .set("limits.buffered_bytes", 2 * ORG_BUFFERED_BYTES as i64)
        .set("limits.org_buffered_bytes", ORG_BUFFERED_BYTES as i64)
}

/// The gateway, the API under a key of `a`, and an endpoint for `a`.
async fn start(site: Site) -> (Capped, Api, Origin) {
    let capped = Capped::on(site).await;
    let a = capped.new_org("a").await;
    (capped, a, Origin::start().await)
}

/// The fields of a tool whose one argument, `x`, has this schema.
fn taking(x: Value) -> Value {
    let parameters = json!({"type": "object", "properties": {"x": x}});
    json!({"parameters_dialect": "json_schema", "parameters": parameters, "timeout_ms": PATIENT_MS})
}

/// Asserts that the schema cannot be saved, and gives the reason.
async fn refused_schema(api: &Api, x: Value) -> String {
    let reply = api.post("/v1/tools", tool_body("https://shop.example.test/", taking(x))).await;
    reply.refusal(422, "invalid_tool_params")["message"].as_str().unwrap().to_owned()
}

/// Gives every tool of `a` that takes [`PLACEHOLDER`] this schema instead, as the first release could have stored it.
async fn restart_with_stored(capped: Capped, a: &Api, x: Value) -> (Capped, Api) {
    capped.site.execute(&format!("UPDATE tools SET definition = REPLACE(definition, '{PLACEHOLDER}', '{x}')")).await;
    let capped = capped.restart().await;
    let a = capped.with_key(a.key());
    (capped, a)
}

const PLACEHOLDER: &str = r#"{"title":"placeholder"}"#;

async fn placeholder_tool(api: &Api, origin: &Origin) -> Tool {
    api.tool_with(&origin.url(), taking(PLACEHOLDER.parse().unwrap())).await
}

async fn compiled(capped: &Capped) -> f64 {
    capped.metrics().await.sum("toolgate_schemas_compiled_total", &[])
}

#[track_caller]
fn assert_limited(reply: &Reply, setting: &str) {
    let refusal = reply.refusal(429, "rate_limited");
    assert!(refusal["message"].as_str().unwrap().contains(&format!(" {setting} = ")), "{refusal}");
}
