//! The control API: tools, organisations, keys and agents.

mod agents;
mod durability;
mod editing;
mod isolation;
mod orgs;
mod rates;
mod sealing;

use http::Method;
use serde_json::{Value, json};

use crate::support::{Api, JsonBody, Reply};

/// Does not resolve, which is no obstacle to saving.
const URL: &str = "https://shop.example.test/hook";
const ORG_SCOPES: &[&str] = &["agent:write", "call"];

/// A null `body` sends none.
async fn send_for(api: &Api, org: Option<&str>, method: &str, path: &str, body: Value) -> Reply {
    let mut request = api.request(Method::from_bytes(method.as_bytes()).unwrap(), path);
    if let Some(org) = org {
        request = request.header("toolgate-org", org);
    }
    if !body.is_null() {
        request = request.json(&body);
    }
    Reply::to(request).await
}

async fn send(api: &Api, method: &str, path: &str, body: Value) -> Reply {
    send_for(api, None, method, path, body).await
}

async fn delete(api: &Api, path: &str) -> Reply {
    send(api, "DELETE", path, Value::Null).await
}

async fn read(api: &Api, id: &str) -> Value {
    api.get(&format!("/v1/tools/{id}")).await.expect(200).json
}

async fn patch(api: &Api, id: &str, body: Value) -> Reply {
    send(api, "PATCH", &format!("/v1/tools/{id}"), body).await
}

async fn rotate(api: &Api, id: &str, body: Value) -> Reply {
    send(api, "POST", &format!("/v1/tools/{id}/secret"), body).await
}

async fn assign(api: &Api, agent: &str, ids: &[&str]) -> Reply {
    send(api, "PUT", &format!("/v1/agents/{agent}/tools"), json!({"tool_ids": ids})).await
}

/// One field of each entry of a list.
async fn listed(api: &Api, path: &str, field: &str) -> Vec<String> {
    let list = api.get(path).await.expect(200).json;
    list["data"].as_array().unwrap().iter().map(|entry| text(&entry[field])).collect()
}

async fn new_org(admin: &Api, id: &str) {
    admin.post("/v1/orgs", json!({"id": id, "name": id})).await.expect(201);
}

/// The API under a new key of `org`, or under a new platform key.
async fn new_key(admin: &Api, org: Option<&str>, scopes: &[&str]) -> Api {
    let body = match org {
        Some(org) => json!({"org_id": org, "scopes": scopes}),
        None => json!({"platform": true, "scopes": scopes}),
    };
    admin.with_key(Some(&text(&admin.post("/v1/keys", body).await.expect(201).json["key"])))
}

fn app_body(name: &str) -> Value {
    json!({"name": name, "description": "Runs in the app.", "kind": "app"})
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

#[track_caller]
fn assert_invalid(reply: &Reply, field: &str) {
    assert_eq!(reply.status, 422, "{field}: {}", reply.text);
    assert!(text(&reply.json["error"]["field"]).starts_with(field), "{field}: {}", reply.text);
}
