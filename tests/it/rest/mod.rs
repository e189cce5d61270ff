//! Calling existing REST APIs: `request`, `auth`, and saving a tried definition.

mod any_string;
mod background;
mod certificates;
mod drafts;
mod integers;
mod nested;
mod oauth;
mod placing;
mod preview;
mod results;
mod saving;
mod styles;
mod token_endpoints;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::{Api, Gate, Origin, Protocol, Reply, Tool, reply};

const CLIENT_SECRET: &str = "hush+hush:&=secret";

fn argument(name: &str) -> Value {
    json!({"argument": name})
}

fn variable(name: &str) -> Value {
    json!({"variable": name})
}

/// A tool's fields that declare these arguments with any type, and let others through.
fn mapping(request: Value, declared: &[&str]) -> Value {
    let properties = Value::from_iter(declared.iter().map(|name| (*name, json!({}))));
    let parameters = json!({"type": "object", "properties": properties});
    json!({"request": request, "parameters_dialect": "json_schema", "parameters": parameters})
}

/// A tool at `rest` after the origin's `/hook`.
async fn mapped_tool(api: &Api, origin: &Origin, rest: &str, request: Value, declared: &[&str]) -> Tool {
    api.tool_with(&(origin.url() + rest), mapping(request, declared)).await
}

async fn call(tool: &Tool, arguments: Value) -> Reply {
    tool.call_with(json!({"arguments": arguments})).await
}

async fn patch(api: &Api, tool: &Tool, body: Value) -> Reply {
    api.patch(&tool.path(), body).await
}

/// A query or a form, decoded and sorted.
fn pairs(encoded: &str) -> Vec<(String, String)> {
    let mut pairs: Vec<_> = url::form_urlencoded::parse(encoded.as_bytes()).into_owned().collect();
    pairs.sort();
    pairs
}

fn oauth(token_url: &str) -> Value {
    json!({
        "type": "oauth2_client_credentials", "token_url": token_url, "client_id": "shop", "client_secret": CLIENT_SECRET,
    })
}

fn mtls((certificate, private_key): &(String, String)) -> Value {
    json!({"type": "mtls", "certificate": certificate, "private_key": private_key})
}

/// Issues `token-1`, `token-2` and so on.
async fn issuer(expires_in: u32) -> Origin {
    let gate = Gate::default();
    gate.open();
    issuer_behind(&gate, expires_in).await
}

async fn issuer_behind(gate: &Gate, expires_in: u32) -> Origin {
    let (gate, next) = (gate.clone(), AtomicUsize::new(1));
    let issue = move |_| {
        let (gate, token) = (gate.clone(), format!("token-{}", next.fetch_add(1, SeqCst)));
        async move {
            gate.pass().await;
            reply::json(200, json!({"access_token": token, "token_type": "Bearer", "expires_in": expires_in}))
        }
    };
    Origin::on(Protocol::Http1).serve(issue).await
}

/// The bearer token of each request so far.
fn tokens(origin: &Origin) -> Vec<String> {
    let token = |header: Option<&str>| header.unwrap().strip_prefix("Bearer ").unwrap().to_owned();
    origin.requests().iter().map(|seen| token(seen.header("authorization"))).collect()
}
