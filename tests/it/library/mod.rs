//! Libraries as files: applying, exporting, and the commands that do both.

mod applying;
mod commands;
mod faults;
mod lists;
mod secrets;

use serde_json::{Value, json};

use crate::support::{Api, Gateway, Origin, Reply, Site, eventually, tool_body};

const TOKEN: &str = "s3cret-canary-token";

pub async fn apply(api: &Api, query: &str, file: &Value) -> Reply {
    api.put(&format!("/v1/library{query}"), file.clone()).await
}

async fn export(api: &Api) -> Value {
    api.get("/v1/library").await.expect(200).json
}

fn tool(name: &str, url: &str, mut fields: Value) -> Value {
    fields["name"] = json!(name);
    tool_body(url, fields)
}

fn app_tool(name: &str) -> Value {
    json!({"name": name, "description": "Shows it.", "kind": "app"})
}

/// The integration `shop`, its tool `get_order`, the plain webhook `notify`, and the agent `desk` with both.
fn shop_file(origin: &Origin) -> Value {
    let auth = json!({"type": "bearer", "token": TOKEN});
    json!({
        "integrations": [{"name": "shop", "base_url": origin.url(), "headers": {"X-Version": "3"}, "auth": auth}],
        "tools": [
            tool("get_order", "/orders", json!({"integration": "shop", "request": {"method": "GET"}, "timeout_ms": 20_000})),
            tool("notify", &origin.url(), json!({"headers": {"X-Key": "own-canary"}, "auth": auth})),
        ],
        "agents": {"desk": ["notify", "get_order"]},
    })
}

/// Such as `+tool:a ~tool:b -agent:c`, without what is unchanged.
#[track_caller]
fn changes(reply: Reply) -> String {
    let answer = reply.expect(200).json;
    let lists = [("created", '+'), ("updated", '~'), ("deleted", '-')].map(|(list, mark)| {
        let label =
            |item: &Value| format!("{mark}{}:{}", item["type"].as_str().unwrap(), item["name"].as_str().unwrap());
        answer[list].as_array().unwrap().iter().map(label).collect::<Vec<_>>()
    });
    lists.concat().join(" ")
}

/// The fields of a refusal's faults, in the order of their names.
#[track_caller]
fn faulty_fields(reply: Reply, status: u16) -> Vec<String> {
    let reply = reply.expect(status);
    assert!(!reply.text.contains("canary"), "{}", reply.text);
    let faults = reply.json["error"]["faults"].as_array().unwrap().iter();
    let mut fields: Vec<_> = faults.map(|fault| fault["field"].as_str().unwrap().to_owned()).collect();
    fields.sort();
    fields
}

async fn call(api: &Api, name: &str) -> Reply {
    api.post("/v1/calls", json!({"tool": name})).await
}
