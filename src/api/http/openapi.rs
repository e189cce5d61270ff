//! The OpenAPI document: the handlers' own annotations, plus what all routes have in common.

use serde_json::{Value, json};
use utoipa::openapi::schema::{AnyOfBuilder, Object, Ref, Schema};
use utoipa::openapi::{OpenApi, RefOr};
use utoipa::{PartialSchema, ToSchema};

use crate::api::error::ErrorBody;
use crate::service::control::ToolFields;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Toolgate",
        description = "The egress gateway for AI agents. Send a key as `Authorization: Bearer tg_…`. \
                       Every refusal has the same body, and means that the request sent nothing."
    ),
    paths(super::calls::create_call, super::warm::warm_agent),
    components(schemas(ErrorBody))
)]
pub struct Base;

/// [`ToolFields`] as a create takes them, or a draft.
pub struct NewTool;

/// [`ToolFields`] as a patch takes them.
pub struct ToolPatch;

const REFUSALS: [(&str, &str); 11] = [
    ("400", "The body is not JSON."),
    ("401", "The key is missing or not valid."),
    ("403", "The key lacks the scope, or the organisation is suspended."),
    ("404", "There is no such id or organisation for this key."),
    ("408", "The body came too slowly."),
    ("409", "A conflict, or a secret that cannot be opened."),
    ("413", "The body is too large."),
    ("422", "A field failed validation."),
    ("429", "A rate limit is reached; see `Retry-After`."),
    ("500", "The gateway failed."),
    ("503", "The gateway is overloaded, or lacks its store or sealing key."),
];

pub fn completed(document: &OpenApi) -> Value {
    let mut document = json!(document);
    document["components"]["securitySchemes"] = json!({"key": {"type": "http", "scheme": "bearer"}});
    document["security"] = json!([{"key": []}]);
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            add_parameters(path, operation);
            add_responses(method, operation);
        }
    }
    document
}

fn add_parameters(path: &str, operation: &mut Value) {
    let text = json!({"type": "string"});
    let in_path = crate::dispatch::webhook::placeholders(path)
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": text}));
    let own = operation["parameters"].as_array().cloned().unwrap_or_default();
    let description = "With a platform key, the organisation to act for; `default` if absent.";
    let org = json!({"name": "Toolgate-Org", "in": "header", "description": description, "schema": text});
    let has_key = operation.get("security").is_none();
    operation["parameters"] = in_path.chain(own).chain(has_key.then_some(org)).collect();
}

fn add_responses(method: &str, operation: &mut Value) {
    let has_body = operation.get("requestBody").is_some();
    let Some(responses) = operation["responses"].as_object_mut() else { return };
    for (status, description) in REFUSALS {
        let applies = match status {
            "400" | "408" | "413" => has_body,
            "409" => method != "get",
            _ => true,
        };
        let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/ErrorBody"}}});
        if applies {
            responses.entry(status).or_insert(json!({"description": description, "content": content}));
        }
    }
    for (status, response) in responses {
        if response["description"].as_str().is_none_or(str::is_empty) {
            response["description"] =
                json!(status.parse::<http::StatusCode>().ok().and_then(|status| status.canonical_reason()));
        }
    }
}

fn tool_fields(adapt: impl FnOnce(&mut Object)) -> RefOr<Schema> {
    let mut schema = ToolFields::schema();
    if let RefOr::T(Schema::Object(fields)) = &mut schema {
        adapt(fields);
    }
    schema
}

impl PartialSchema for NewTool {
    fn schema() -> RefOr<Schema> {
        let own = tool_fields(|fields| {
            fields.properties.shift_remove("expected_version");
            fields.required = ["name", "description", "kind"].map(String::from).into();
            fields.description = None;
        });
        AnyOfBuilder::new().item(own).item(Ref::from_schema_name("Draft")).into()
    }
}

impl PartialSchema for ToolPatch {
    fn schema() -> RefOr<Schema> {
        tool_fields(|fields| drop(fields.properties.shift_remove("kind")))
    }
}

impl ToSchema for NewTool {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        ToolFields::schemas(schemas);
    }
}

impl ToSchema for ToolPatch {}
