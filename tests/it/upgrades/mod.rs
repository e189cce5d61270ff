//! A store over time: what an older release left, what a newer one writes, two at once, and a move to PostgreSQL.

mod copy_store;
mod newer_fields;
mod newer_rows;
mod released_stores;
mod side_by_side;

use http::Method;
use serde_json::{Value, json};

use crate::support::{Api, JsonBody, Reply, eventually};

async fn delete(api: &Api, path: &str) {
    api.delete(path).await.expect(204);
}

/// Reads `path` until it has this value in this field, and returns the whole answer.
async fn once(api: &Api, path: &str, field: &str, value: impl Into<Value>) -> Value {
    let (value, mut read) = (value.into(), json!(null));
    eventually(&format!("{field} of {path} to be {value}"), async || {
        read = api.get(path).await.json;
        read[field] == value
    })
    .await;
    read
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
