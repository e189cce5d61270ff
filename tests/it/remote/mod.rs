//! Remote MCP servers, with the faults that a real one shows only now and then. `tests/clients` has the real ones.

mod approving;
mod discovering;
mod results;
mod server;
mod sessions;
mod streams;

use serde_json::{Value, json};

use self::server::McpServer;
use crate::support::{Api, Gateway, Reply, Tool, overlay};

const DOCS: &str = "/v1/integrations/docs";
const REMOTE_TOOLS: &str = "/v1/integrations/docs/remote-tools";

/// Saves the integration `docs`.
async fn integrate(api: &Api, url: &str, fields: Value) {
    api.post("/v1/integrations", overlay(json!({"name": "docs", "protocol": "mcp", "base_url": url}), fields))
        .await
        .expect(201);
}

/// The integration `docs`, with its tool `echo` written by hand, so that the server has not been asked anything.
async fn connect(api: &Api, server: &McpServer, fields: Value) -> Tool {
    integrate(api, &server.origin.url(), json!({})).await;
    echo_tool(api, fields).await
}

async fn echo_tool(api: &Api, fields: Value) -> Tool {
    let tool = json!({"name": "echo", "description": "Echoes.", "kind": "mcp", "integration": "docs", "remote_name": "echo",
        "parameters_dialect": "json_schema", "parameters": {"type": "object"}, "timeout_ms": 30_000});
    api.saved_tool(&api.post("/v1/tools", overlay(tool, fields)).await.expect(201).json)
}

async fn listed(api: &Api) -> Vec<Value> {
    api.get(REMOTE_TOOLS).await.expect(200).json["data"].as_array().unwrap().clone()
}

async fn approve(api: &Api, read: &[Value]) -> Reply {
    let tools: Vec<_> = read.iter().map(|tool| json!({"name": tool["name"], "digest": tool["digest"]})).collect();
    api.post(REMOTE_TOOLS, json!({"tools": tools})).await
}
