//! Background calls: accepting, retrying, cancelling, and outliving crashes and outages.

mod accepting;
mod cancelling;
mod changes;
mod clock;
mod crashes;
mod dead;
mod incarnations;
mod isolation;
mod outage;
mod retrying;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use http::Method;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::support::{Api, Gate, Gateway, JsonBody, Origin, Protocol, Reply, Site, Tool, eventually, reply};

/// A pause that no test waits out.
const NEVER: f64 = 3000.0;

async fn site(retry_schedule_secs: &[f64]) -> Site {
    Site::new()
        .await
        .set("background.retry_schedule_secs", retry_schedule_secs.to_vec())
        .set("egress.allow_orgs", vec!["*"])
}

/// Accepts jobs and delivers none, so that they wait until the test starts the site itself.
async fn accepting_only(site: &Site) -> Gateway {
    site.clone().set("background.concurrency", 0).start().await
}

/// Answers with these statuses in turn, and then with the last for ever.
async fn answering(statuses: &[u16]) -> Origin {
    let (statuses, next) = (statuses.to_vec(), AtomicUsize::new(0));
    let status = move || statuses[next.fetch_add(1, SeqCst).min(statuses.len() - 1)];
    Origin::on(Protocol::Http1).reply(move |_| reply::json(status(), json!({"fine": true}))).await
}

async fn stalling() -> (Origin, Gate) {
    stalling_with(200).await
}

async fn stalling_with(status: u16) -> (Origin, Gate) {
    stalling_on(TcpListener::bind("127.0.0.1:0").await.unwrap(), status).await
}

/// Answers once the gate is open, and closes the connection so that the next attempt dials.
async fn stalling_on(listener: TcpListener, status: u16) -> (Origin, Gate) {
    let gate = Gate::default();
    let answer = move || reply::bytes(status, &[("connection", "close")], "{}");
    (Origin::on(Protocol::Http1).listener(listener).reply_behind(&gate, answer).await, gate)
}

/// Takes any arguments, and waits so long that only a test's own deed ends an attempt.
async fn patient_tool(api: &Api, url: &str, delivery: &str) -> Tool {
    let fields = json!({
        "delivery": delivery, "timeout_ms": 30_000, "parameters_dialect": "json_schema", "parameters": {"type": "object"},
    });
    api.tool_with(url, fields).await
}

fn job(id: &str) -> Value {
    json!({"call_id": id, "background": true})
}

fn with(mut body: Value, field: &str, value: impl Into<Value>) -> Value {
    body[field] = value.into();
    body
}

async fn queue(tool: &Tool, id: &str) -> Value {
    tool.call_with(job(id)).await.expect(202).json
}

async fn read(api: &Api, id: &str) -> Value {
    api.get(&format!("/v1/calls/{id}")).await.expect(200).json
}

async fn cancel(api: &Api, id: &str) {
    api.post_raw(&format!("/v1/calls/{id}/cancel"), "").await.expect(202);
}

async fn retry(api: &Api, id: &str) -> Reply {
    api.post_raw(&format!("/v1/calls/{id}/retry"), "").await
}

async fn when(api: &Api, id: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let mut call = Value::Null;
    eventually(&format!("job {id} to move on"), async || {
        call = read(api, id).await;
        holds(&call)
    })
    .await;
    call
}

fn has_ended(call: &Value) -> bool {
    call["state"] == "done" || call["state"] == "dead"
}

/// Waits for the job to end, and asserts how.
pub async fn ended(api: &Api, id: &str, state: &str, outcome: &str) -> Value {
    let call = when(api, id, has_ended).await;
    assert_eq!([&call["state"], &call["response"]["outcome"]], [state, outcome], "{call}");
    call
}

async fn awaiting_retry(api: &Api, id: &str) -> Value {
    when(api, id, |call| call["state"] == "queued" && !attempts(call).is_empty()).await
}

fn attempts(call: &Value) -> &[Value] {
    call["attempts"].as_array().unwrap()
}

/// Jobs are leased in order, so once a new one is done, those that were due before it have had their turn.
async fn deliver_another(api: &Api) {
    let origin = Origin::start().await;
    let queued = api.tool(&origin.url()).await.call_with(json!({"background": true})).await.expect(202).json;
    ended(api, queued["call_id"].as_str().unwrap(), "done", "ok").await;
}

async fn patch(api: &Api, path: &str, body: Value) {
    api.patch(path, body).await.expect(200);
}

async fn delete(api: &Api, path: &str) {
    api.delete(path).await.expect(204);
}
