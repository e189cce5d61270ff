//! Integrations: one address and one credential for many tools.

mod auth_types;
mod confinement;
mod editing;
mod redaction;

use serde_json::{Value, json};

use crate::support::{Api, Gateway, Origin, Protocol, Site, Tool, reply, tool_body};

pub const SHOP: &str = "/v1/integrations/shop";
const TOKEN: &str = "s3cret/t0ken+with=signs";

/// Saves the integration `shop`, at the origin's `/hook`.
pub async fn shop(api: &Api, origin: &Origin, fields: Value) -> Value {
    let mut body = json!({"name": "shop", "base_url": origin.url()});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    api.post("/v1/integrations", body).await.expect(201).json
}

/// A tool of `shop` that takes any arguments. Unless `fields` say otherwise, it sends GET.
pub async fn shop_tool(api: &Api, path: &str, fields: Value) -> Tool {
    api.tool_with(path, joined(fields)).await
}

fn joined(fields: Value) -> Value {
    let parameters = json!({"type": "object", "properties": {"id": {}}});
    let mut all = json!({"integration": "shop", "request": {"method": "GET"}, "timeout_ms": 30_000,
        "parameters_dialect": "json_schema", "parameters": parameters});
    all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    all
}

fn bearer(token: &str) -> Value {
    json!({"type": "bearer", "token": token})
}

fn key_in(place: &str, name: &str) -> Value {
    json!({"type": "api_key", "in": place, "name": name, "value": TOKEN})
}

/// Asserts a 422, and returns its field.
#[track_caller]
pub fn faulty_field(reply: crate::support::Reply) -> String {
    let reply = reply.expect(422);
    assert!(!reply.text.contains(TOKEN), "{}", reply.text);
    reply.json["error"]["field"].as_str().unwrap_or_default().to_owned()
}
