//! The OpenAPI importer. `tests/clients` has the same for real documents, judged by openapi-core and by Gitea.

mod bad_input;
mod choosing;
mod requests;
mod schemas;
mod signing_in;

use serde_json::{Value, json};

use crate::library::apply;
use crate::support::{Exit, Gateway, Origin, Reply, Seen, Site};

/// An OpenAPI 3.0 document with these paths, and with `more` at its top.
fn document(paths: Value, more: Value) -> Value {
    let mut document = json!({"openapi": "3.0.3", "servers": [{"url": "https://shop.example/v1"}], "paths": paths});
    document.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    document
}

fn with_schemas(paths: Value, schemas: Value) -> Value {
    document(paths, json!({"components": {"schemas": schemas}}))
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

/// An operation with this id and a required body.
fn posting(id: &str, media: &str, schema: Value) -> Value {
    json!({"post": {"operationId": id, "requestBody": {"required": true, "content": {media: {"schema": schema}}}}})
}

async fn run(text: impl AsRef<[u8]>, flags: &[&str]) -> Exit {
    let site = Site::bare().await;
    site.write("api.yaml", text);
    site.run_verbatim(&[&["import", "openapi", "api.yaml", "--integration", "shop"], flags].concat()).await
}

async fn import(document: &Value, flags: &[&str]) -> Value {
    let exit = run(document.to_string(), &[flags, &["--json"]].concat()).await;
    assert_eq!(exit.code, Some(0), "{exit:?}");
    serde_json::from_str(&exit.stdout).unwrap()
}

fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

/// A gateway with a document's tools, all of which call the origin.
struct Shop {
    gateway: Gateway,
    origin: Origin,
    file: Value,
}

impl Shop {
    async fn of(document: &Value, flags: &[&str]) -> Shop {
        let (gateway, origin, mut file) =
            (Gateway::start().await, Origin::start().await, import(document, flags).await);
        assert_eq!(file["skipped"], json!([]));
        file["integrations"][0]["base_url"] = json!(format!("https://{}", origin.addr));
        apply(&gateway, "", &file).await.expect(200);
        Shop { gateway, origin, file }
    }

    fn schema(&self, tool: &str) -> &Value {
        &self.file["tools"].as_array().unwrap().iter().find(|each| each["name"] == tool).unwrap()["parameters"]
    }

    fn arguments(&self, tool: &str) -> Vec<&str> {
        self.schema(tool)["properties"].as_object().unwrap().keys().map(String::as_str).collect()
    }

    async fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.gateway.post("/v1/calls", json!({"tool": tool, "arguments": arguments})).await
    }

    async fn sent(&self, tool: &str, arguments: Value) -> Seen {
        self.call(tool, arguments).await.outcome("ok");
        self.origin.last_request()
    }

    async fn assert_refuses(&self, tool: &str, arguments: Value) {
        self.call(tool, arguments).await.outcome("invalid_arguments");
    }
}
