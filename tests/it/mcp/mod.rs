//! The MCP door on the wire. `tests/clients` has it with real clients.

mod cancels;
mod confirming;
mod context;
mod forms;
mod listing;
mod retries;
mod transport;

use http::{HeaderMap, HeaderValue, Method};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::repeats::{stalled, wait_for_in_flight};
use crate::support::{Api, Gate, Gateway, Origin, Reply, Tool, eventually};

const PATH: &str = "/v1/agents/a1/mcp";

/// A client of revision 2025-11-25.
#[derive(Clone)]
struct Client {
    api: Api,
    headers: HeaderMap,
}

impl Client {
    fn new(api: &Api) -> Client {
        // An API of its own has connections of its own, and so may meet another worker.
        Client { api: Api::new(api.addr).with_key(api.key()), headers: HeaderMap::new() }
    }

    async fn initialized(api: &Api) -> Client {
        let info = json!({"name": "test", "version": "1"});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
        let reply = Client::new(api).request("initialize", params).await.expect(200);
        Client::new(api).with("mcp-session-id", reply.headers["mcp-session-id"].as_bytes())
    }

    fn with(&self, name: &'static str, value: impl AsRef<[u8]>) -> Client {
        let mut client = self.clone();
        client.headers.append(name, HeaderValue::from_bytes(value.as_ref()).unwrap());
        client
    }

    async fn send(&self, message: impl ToString) -> Reply {
        let request = self.api.request(Method::POST, PATH).header("content-type", "application/json");
        Reply::to(request.headers(self.headers.clone()).body(message.to_string())).await
    }

    /// Its id is always 1.
    async fn request(&self, method: &str, params: Value) -> Reply {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).await
    }

    async fn call(&self, tool: &Tool, meta: Value) -> Reply {
        self.request("tools/call", json!({"name": tool.name, "_meta": meta})).await
    }

    fn spawn_call(&self, tool: &Tool, meta: Value) -> JoinHandle<Reply> {
        let (client, tool) = (self.clone(), tool.clone());
        tokio::spawn(async move { client.call(&tool, meta).await })
    }

    async fn cancel(&self, id: Value) {
        let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});
        Client { headers: self.headers.clone(), ..Client::new(&self.api) }.send(cancel).await.expect(202);
    }
}

/// Adds a tool to the agent. Unless `fields` say otherwise, it takes any arguments and outlasts the test.
async fn offer(api: &Api, url: &str, fields: Value) -> Tool {
    let mut all = json!({"timeout_ms": 30_000, "parameters_dialect": "json_schema", "parameters": {"type": "object"}});
    all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let tool = api.tool_with(url, all).await;
    let listed = api.get("/v1/tools").await.expect(200).json;
    let ids = Vec::from_iter(listed["data"].as_array().unwrap().iter().map(|tool| &tool["id"]));
    api.put("/v1/agents/a1/tools", json!({"tool_ids": ids})).await.expect(200);
    tool
}

/// Asserts an outcome, and returns the result's own fields.
#[track_caller]
fn outcome<'a>(reply: &'a Reply, outcome: &str) -> &'a Value {
    let fields = &reply.json["result"]["_meta"]["toolgate/call"];
    assert_eq!(fields["outcome"], outcome, "{}", reply.text);
    fields
}

/// Asserts a JSON-RPC error, and returns its data.
#[track_caller]
fn error(reply: &Reply, code: i32) -> &Value {
    assert_eq!(reply.json["error"]["code"], code, "{}", reply.text);
    &reply.json["error"]["data"]
}
