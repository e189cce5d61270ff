//! The test routes, and the limit they share.

mod definitions;
mod limit;
mod saved;
mod unsaved;

use serde_json::{Value, json};

use crate::support::{Api, Reply, Site, Tool};

const PHONE: &str = "+15555550100";

/// For tests that send more than the default limit allows.
async fn roomy_site() -> Site {
    Site::new().await.set("limits.tests_per_minute", 100)
}

async fn try_saved(api: &Api, tool: &Tool, body: Value) -> Reply {
    api.post(&format!("/v1/tools/{}/test", tool.id), body).await
}

/// Tries a POST to `url`, with `fields` laid over the definition.
async fn try_unsaved(api: &Api, url: &str, fields: Value) -> Reply {
    let mut body = json!({"url": url, "method": "POST"});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    api.post("/v1/tools/test", body).await
}
