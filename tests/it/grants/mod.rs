//! Grants: each call signs in as its end user. `tests/clients` has the same against a real authorisation server.

mod consent;
mod provider;
mod refreshing;
mod replicas;
mod storing;

use serde_json::{Value, json};

use self::provider::Provider;
use crate::integrations::{SHOP, faulty_field, shop, shop_tool};
use crate::support::{Api, Gateway, Reply, Site, Tool, eventually};

fn grant(end_user: &str) -> String {
    format!("{SHOP}/grants/{end_user}")
}

/// The integration `shop` at a new provider, and a tool that answers with the name of whoever it was called as.
async fn connected(api: &Api) -> (Provider, Tool) {
    let provider = Provider::start().await;
    shop(api, &provider.api, json!({"auth": provider.auth()})).await;
    (provider, shop_tool(api, "/me", json!({})).await)
}

/// Stores new tokens of the provider's for this person.
async fn sign_in(api: &Api, provider: &Provider, person: &str, expires_in: Option<u32>) {
    let mut tokens = provider.issue(person);
    tokens["expires_in"] = json!(expires_in);
    api.put(&grant(person), tokens).await.expect(200);
}

async fn call_as(tool: &Tool, person: &str) -> Reply {
    tool.call_with(json!({"end_user_id": person})).await
}

async fn assert_serves(tool: &Tool, person: &str) {
    assert_eq!(call_as(tool, person).await.outcome("ok")["result"], json!({"person": person}));
}

async fn state(api: &Api, person: &str) -> Value {
    api.get(&grant(person)).await.expect(200).json["state"].take()
}
