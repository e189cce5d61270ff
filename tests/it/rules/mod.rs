//! Rules and rate limits. What a condition means is tested beside `src/model/rules`.

mod examples;
mod judging;
mod rate_limits;
mod saving;

use serde_json::{Value, json};

use crate::integrations::{SHOP, faulty_field, shop, shop_tool};
use crate::jobs::ended;
use crate::support::{Api, Gateway, Origin, Site, Tool, overlay, tool_body};

fn deny(when: &str, message: &str) -> Value {
    json!({"when": when, "action": "deny", "message": message})
}

fn ask(when: &str) -> Value {
    json!({"when": when, "action": "ask"})
}

/// The fields of a tool that requires `amount`, and whose schema lets other arguments through.
fn refund(fields: Value) -> Value {
    let parameters = json!({"type": "object", "properties": {"amount": {}, "to": {}}, "required": ["amount"]});
    overlay(json!({"parameters_dialect": "json_schema", "parameters": parameters, "timeout_ms": 30_000}), fields)
}

fn of(amount: impl Into<Value>) -> Value {
    json!({"arguments": {"amount": amount.into()}})
}

async fn preview(api: &Api, tool: &Tool, call: Value) -> Value {
    api.post(&format!("{}/preview", tool.path()), call).await.expect(200).json
}

async fn denials(gateway: &Gateway, reason: &str) -> f64 {
    gateway.metrics().await.sum("toolgate_calls_denied_total", &[("reason", reason)])
}
