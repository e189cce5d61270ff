//! What a runtime meets beside plain calls: app tools, `ask_first`, gRPC, provider formats and full schemas.

mod app_calls;
mod app_sockets;
mod ask_first;
mod formats;
mod grpc;
mod prompts;
mod schemas;

use serde_json::{Value, json};

use crate::support::grpc::proto::CallRequest;
use crate::support::{Api, App, Reply, Tool, tool_body};

/// For tools that are never called.
const URL: &str = "https://shop.example.test/hook";

/// Saves an app tool that takes any arguments. Its timeout is so long that only a test's own deed ends a call.
async fn app_tool(api: &Api, name: &str, mut fields: Value) {
    let base = json!({"name": name, "kind": "app", "url": null, "timeout_ms": 30_000});
    for part in [base, full_schema(json!({"type": "object"}))] {
        fields.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
    }
    api.post("/v1/tools", tool_body("", fields)).await.expect(201);
}

fn full_schema(schema: Value) -> Value {
    json!({"parameters_dialect": "json_schema", "parameters": schema})
}

async fn call(api: &Api, tool: &str, session: &str) -> Reply {
    api.post("/v1/calls", json!({"tool": tool, "session_id": session, "arguments": {"from": session}})).await
}

/// Asserts that `app` is the one that answers the tool `show` for `session`.
async fn assert_serves(api: &Api, app: &mut App, session: &str) {
    let (reply, ()) = tokio::join!(call(api, "show", session), app.echo());
    assert_eq!(reply.outcome("ok")["result"], json!({"from": session}));
}

fn rpc(tool: &str, arguments: &str) -> CallRequest {
    CallRequest { tool: tool.into(), arguments_json: arguments.into(), ..Default::default() }
}

async fn assign(api: &Api, agent: &str, tools: &[&Tool]) {
    let body = json!({"tool_ids": tools.iter().map(|tool| &tool.id).collect::<Vec<_>>()});
    api.put(&format!("/v1/agents/{agent}/tools"), body).await.expect(200);
}

async fn new_key(admin: &Api, org: &str, scopes: &[&str]) -> String {
    text(&admin.post("/v1/keys", json!({"org_id": org, "scopes": scopes})).await.expect(201).json["key"])
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}
