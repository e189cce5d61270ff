//! Several replicas on one PostgreSQL, with calls flowing. Run with `--include-ignored` under `.ci/with-postgres`.

mod balancer;
mod cluster;
mod connections;
mod crashes;
mod failover;
mod load;
mod outage;
mod pooler;
mod promises;
mod rate_limits;
mod relay;
mod relay_faults;
mod rolling;
mod starting;

use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use crate::support::{Api, App, Gateway, Reply, Site, Tool, eventually, tool_body};
use balancer::Balancer;
use load::Load;

const SESSION: &str = "s1";

async fn site() -> Site {
    let site = Site::new().await;
    site.require_postgres();
    // Tests poll.
    site.set("limits.api_requests_per_minute", 0).set("egress.allow_orgs", vec!["*"])
}

async fn pair(site: &Site) -> [Gateway; 2] {
    [site.start().await, site.start().await]
}

async fn pair_under_load(site: &Site) -> ([Gateway; 2], Load) {
    let replicas = pair(site).await;
    let load = Load::of_calls(&replicas).await;
    (replicas, load)
}

/// Saves a tool on the first replica, and waits until all can call it.
async fn shared_tool(replicas: &[Gateway], url: &str, fields: Value) -> Tool {
    let tool = replicas[0].tool_with(url, fields).await;
    wait_for_tool(replicas, &tool.name).await;
    tool
}

/// Takes any arguments. Its timeout is so long that only a test's own deed ends a call.
async fn shared_app_tool(replicas: &[Gateway], name: &str, fields: Value) {
    let mut body = tool_body("", fields);
    let app = json!({
        "name": name, "kind": "app", "url": null, "timeout_ms": 30_000,
        "parameters_dialect": "json_schema", "parameters": {"type": "object"},
    });
    body.as_object_mut().unwrap().extend(app.as_object().unwrap().clone());
    replicas[0].post("/v1/tools", body).await.expect(201);
    wait_for_tool(replicas, name).await;
}

async fn wait_for_tool(replicas: &[Gateway], name: &str) {
    // Broken arguments keep the call from being sent.
    let probe = json!({"tool": name, "session_id": SESSION, "arguments": "{"});
    for replica in replicas {
        let is_known = async || replica.post("/v1/calls", probe.clone()).await.json["outcome"] == "invalid_arguments";
        eventually("the tool to spread", is_known).await;
    }
}

async fn call_app(api: &Api, tool: &str, arguments: Value) -> Reply {
    api.post("/v1/calls", json!({"tool": tool, "session_id": SESSION, "arguments": arguments})).await
}

/// Asserts that `app` is the one that answers the tool `show`.
async fn assert_serves(api: &Api, app: &mut App) {
    let arguments = json!({"said": "canary"});
    let calling =
        async { assert_eq!(call_app(api, "show", arguments.clone()).await.outcome("ok")["result"], arguments) };
    tokio::join!(calling, app.echo());
}

/// Waits for the job to end well.
async fn delivered(api: &Api, id: &str) -> Value {
    let mut job = Value::Null;
    eventually(&format!("job {id} to end"), async || {
        job = api.get(&format!("/v1/calls/{id}")).await.expect(200).json;
        job["state"] == "done" || job["state"] == "dead"
    })
    .await;
    assert_eq!(job["response"]["outcome"], "ok", "{job}");
    job
}

async fn database(site: &Site) -> PgConnection {
    PgConnection::connect(site.store_url()).await.unwrap()
}
