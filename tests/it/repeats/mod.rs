//! Live calls that are sent again, read, cancelled or held back by the breaker.

mod breaker;
mod cancels;
mod claims;
mod joining;
mod memory;
mod resends;
mod stored_windows;
mod windows;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::support::{Api, Gate, Gateway, Origin, Protocol, Reply, Tool, eventually};

const MODES: [&str; 3] = ["standard", "idempotent", "at_most_once"];

/// Takes any arguments. Its timeout is so long that only a test's own deed ends a call.
async fn tool(api: &Api, url: &str, delivery: &str) -> Tool {
    api.tool_with(url, fields(delivery)).await
}

fn fields(delivery: &str) -> Value {
    let any = json!({"type": "object"});
    json!({"delivery": delivery, "timeout_ms": 30_000, "parameters_dialect": "json_schema", "parameters": any})
}

/// The same, with a repeat window of an hour.
async fn windowed(api: &Api, url: &str, delivery: &str) -> Tool {
    let mut fields = fields(delivery);
    fields["repeat_window_secs"] = json!(3600);
    api.tool_with(url, fields).await
}

/// An origin that answers once its gate is open.
pub async fn stalled() -> (Origin, Gate) {
    let gate = Gate::default();
    (Origin::on(Protocol::Http1).behind(&gate).await, gate)
}

fn ids(call_id: &str) -> Value {
    json!({"call_id": call_id, "session_id": "s"})
}

fn ids_and(call_id: &str, field: &str, value: impl Into<Value>) -> Value {
    let mut body = ids(call_id);
    body[field] = value.into();
    body
}

async fn call(tool: &Tool, call_id: &str) -> Reply {
    tool.call_with(ids(call_id)).await
}

fn spawn(tool: &Tool, call_id: &str) -> JoinHandle<Reply> {
    let (tool, body) = (tool.clone(), ids(call_id));
    tokio::spawn(async move { tool.call_with(body).await })
}

/// Starts a call whose caller hangs up when the connection is dropped.
async fn dial(api: &Api, tool: &Tool, call_id: &str) -> TcpStream {
    let body = ids_and(call_id, "tool", &*tool.name).to_string();
    let request = format!("{}Content-Length: {}\r\n\r\n{body}", api.raw_post("/v1/calls"), body.len());
    let mut stream = TcpStream::connect(api.addr).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn read(api: &Api, call_id: &str) -> Reply {
    api.get(&format!("/v1/calls/{call_id}?session_id=s")).await
}

async fn wait_for_state(api: &Api, call_id: &str, state: &str) {
    eventually(&format!("{call_id} to be {state}"), async || read(api, call_id).await.json["state"] == state).await;
}

async fn cancel(api: &Api, call_id: &str) {
    api.post_raw(&format!("/v1/calls/{call_id}/cancel?session_id=s"), "").await.expect(202);
}

async fn patch(api: &Api, tool: &Tool, body: Value) {
    api.patch(&tool.path(), body).await.expect(200);
}

pub async fn wait_for_in_flight(gateway: &Gateway, calls: u32) {
    let in_flight = async || gateway.metrics().await.sum("toolgate_calls_in_flight", &[]) == f64::from(calls);
    eventually(&format!("{calls} calls in flight"), in_flight).await;
}

/// Asserts an outcome, and tells whether it was replayed.
#[track_caller]
fn replayed(reply: &Reply, outcome: &str) -> bool {
    reply.outcome(outcome)["replayed"].as_bool().unwrap()
}
