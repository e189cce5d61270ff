//! What an operator does to a gateway: keys, backups, certificates, reloads, health, audit and traces.

mod audit;
mod backup;
mod collector;
mod health;
mod listener_tls;
mod opening;
mod otel_variables;
mod reload;
mod reseal;
mod traces;

use http::Method;
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::support::{Api, Exit, Gateway, JsonBody, Origin, Protocol, Reply, Site, eventually, reply};

const STORE_FILE: &str = "data/toolgate.db";

/// On SQLite, whatever the suite runs on.
async fn sqlite_site() -> Site {
    Site::new().await.set("store.url", format!("sqlite://{STORE_FILE}"))
}

fn is_on_sqlite(site: &Site) -> bool {
    site.store_url().starts_with("sqlite:")
}

async fn execute(store: &mut AnyConnection, statements: &str) {
    sqlx::raw_sql(AssertSqlSafe(statements)).execute(store).await.unwrap();
}

async fn send(api: &Api, method: Method, path: &str, body: Value) -> Reply {
    Reply::to(api.request(method, path).json(&body)).await
}

/// The fields of a tool that takes the string `a`.
fn taking_a() -> Value {
    json!({"parameters": {"type": "object", "properties": {"a": {"type": "string"}}}})
}

/// Waits for a background call to reach `state`, and returns it.
async fn job_in_state(api: &Api, id: &str, state: &str) -> Value {
    let path = format!("/v1/calls/{id}");
    eventually(&format!("job {id} to be {state}"), async || api.get(&path).await.json["state"] == state).await;
    api.get(&path).await.json
}

/// Sends SIGHUP, and asserts whether the files as they are now were `ok` or `failed`.
pub async fn hang_up(gateway: &Gateway, result: &str) {
    let count = async |labels: &[(&str, &str)]| gateway.metrics().await.sum("toolgate_config_reloads_total", labels);
    let (all, such) = (count(&[]).await, count(&[("result", result)]).await);
    gateway.process.signal("HUP");
    eventually("the reload", async || count(&[]).await > all).await;
    assert_eq!(count(&[("result", result)]).await, such + 1.0);
}

#[track_caller]
fn assert_complaint(exit: &Exit, code: i32, words: &str) {
    assert!(exit.complaint().contains(words), "no {words:?} in {exit:?}");
    assert_eq!(exit.code, Some(code), "{exit:?}");
}
