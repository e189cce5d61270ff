//! Every route against every scope, a second organisation and a suspension.

use super::*;
use crate::support::{Gateway, Origin, Site, Tool, tool_body};

const SCOPES: [&str; 4] = ["agent", "agent:write", "call", "admin"];
const READ: &[&str] = &["agent", "agent:write"];
const WRITE: &[&str] = &["agent:write"];
const ADMIN: &[&str] = &["admin"];

/// Method, path, body, the scopes that may use it, and the status they get.
type Route = (&'static str, String, Value, &'static [&'static str], u16);

/// In an order in which all succeed.
fn routes(tool: &Tool, url: &str, org: &str, key: &str) -> Vec<Route> {
    let one = format!("/v1/tools/{}", tool.id);
    let (agent, none) = ("/v1/agents/a1/tools", || Value::Null);
    vec![
        ("GET", "/v1/platform/limits".into(), none(), &SCOPES, 200),
        ("GET", "/v1/tools".into(), none(), READ, 200),
        ("POST", "/v1/tools".into(), tool_body(url, json!({})), WRITE, 201),
        ("POST", "/v1/tools/test".into(), json!({"label": "Try", "url": url, "method": "POST"}), WRITE, 200),
        ("GET", one.clone(), none(), READ, 200),
        ("PATCH", one.clone(), json!({"filler": "Changed."}), WRITE, 200),
        ("GET", format!("{one}/calls"), none(), READ, 200),
        ("GET", format!("{one}/stats"), none(), READ, 200),
        ("GET", "/v1/stats".into(), none(), READ, 200),
        ("GET", "/v1/tests".into(), none(), READ, 200),
        ("POST", "/v1/tests".into(), json!({"tool_id": tool.id, "tool": {}}), WRITE, 200),
        ("DELETE", "/v1/console-sessions".into(), none(), WRITE, 204),
        ("POST", format!("{one}/secret"), none(), WRITE, 200),
        ("POST", format!("{one}/test"), json!({}), WRITE, 200),
        ("GET", agent.into(), none(), &["agent", "agent:write", "call"], 200),
        ("PUT", agent.into(), json!({"tool_ids": [tool.id]}), WRITE, 200),
        ("POST", "/v1/calls".into(), json!({"tool": tool.id}), &["call"], 200),
        ("DELETE", one, none(), WRITE, 204),
        ("GET", "/v1/keys".into(), none(), ADMIN, 200),
        ("POST", "/v1/keys".into(), json!({"platform": true, "scopes": ["admin"]}), ADMIN, 201),
        ("DELETE", format!("/v1/keys/{key}"), none(), ADMIN, 204),
        ("GET", "/v1/orgs".into(), none(), ADMIN, 200),
        ("POST", "/v1/orgs".into(), json!({"name": "New"}), ADMIN, 201),
        ("GET", format!("/v1/orgs/{org}"), none(), ADMIN, 200),
        ("PATCH", format!("/v1/orgs/{org}"), json!({"name": "Changed"}), ADMIN, 200),
        ("DELETE", format!("/v1/orgs/{org}"), none(), ADMIN, 204),
    ]
}

/// The routes, aimed at a new tool of `default`, a new organisation and a new key.
async fn targets(gateway: &Gateway, origin: &Origin) -> (Tool, Vec<Route>) {
    let tool = gateway.tool(&origin.url()).await;
    assign(gateway, "a1", &[&tool.id]).await.expect(200);
    let org = text(&gateway.post("/v1/orgs", json!({"name": "Target"})).await.expect(201).json["id"]);
    let key = gateway.post("/v1/keys", json!({"org_id": org, "scopes": ["call"]})).await.expect(201).json;
    let routes = routes(&tool, &origin.url(), &org, &text(&key["id"]));
    (tool, routes)
}

async fn state(gateway: &Gateway) -> Vec<Value> {
    let mut state = Vec::new();
    for path in ["/v1/tools", "/v1/agents/a1/tools", "/v1/orgs", "/v1/keys"] {
        state.push(gateway.get(path).await.expect(200).json);
    }
    state
}

#[tokio::test]
async fn each_scope_opens_its_own_routes_and_no_others() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let owners = SCOPES.iter().flat_map(|scope| [(None, *scope), (Some("default"), *scope)]);
    for (org, scope) in owners.filter(|owner| *owner != (Some("default"), "admin")) {
        let key = new_key(&gateway, org, &[scope]).await;
        let (_, routes) = targets(&gateway, &origin).await;
        let (open, closed): (Vec<_>, Vec<_>) = routes.into_iter().partition(|route| route.3.contains(&scope));
        let before = (state(&gateway).await, origin.requests().len());
        for (method, path, body, ..) in closed {
            let reply = send(&key, method, &path, body).await;
            assert_eq!(reply.status, 403, "{scope}: {method} {path}: {}", reply.text);
            reply.refusal(403, "forbidden");
        }
        assert_eq!((state(&gateway).await, origin.requests().len()), before, "{scope}");
        for (method, path, body, _, status) in open {
            let reply = send(&key, method, &path, body).await;
            assert_eq!(reply.status, status, "{scope}: {method} {path}: {}", reply.text);
        }
    }
}

#[tokio::test]
async fn no_route_answers_without_a_valid_key() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (method, path, body, ..) in targets(&gateway, &origin).await.1 {
        for key in [None, Some("tg_a_key_that_was_never_made")] {
            send(&gateway.with_key(key), method, &path, body.clone()).await.refusal(401, "unauthorized");
        }
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_second_organisation_sees_and_changes_nothing_of_the_first() {
    let gateway = Site::new().await.set("egress.allow_orgs", vec!["*"]).start().await;
    let origin = Origin::start().await;
    new_org(&gateway, "acme").await;
    let own = new_key(&gateway, Some("acme"), ORG_SCOPES).await;
    let platform = new_key(&gateway, None, ORG_SCOPES).await;
    let (tool, routes) = targets(&gateway, &origin).await;
    let before = state(&gateway).await;

    for (method, path, body, scopes, status) in routes {
        if scopes != ADMIN {
            send_for(&own, Some("default"), method, &path, body.clone()).await.refusal(404, "not_found");
        }
        let names_tool = format!("{path}{body}").contains(&tool.id);
        for (api, org) in [(&own, None), (&platform, Some("acme"))] {
            let body = if status == 201 && scopes == WRITE { tool_body(URL, json!({})) } else { body.clone() };
            let reply = send_for(api, org, method, &path, body).await;
            if scopes == ADMIN {
                reply.refusal(403, "forbidden");
            } else if path == "/v1/calls" {
                reply.outcome("unknown_tool");
            } else if names_tool {
                reply.refusal(404, "not_found");
            } else {
                assert!(!reply.expect(status).text.contains(&tool.id), "{method} {path}");
            }
        }
    }
    tool.via(&own).call().await.outcome("unknown_tool");
    // Tool names and agent ids are each organisation's own.
    let twin = own.tool_with(URL, json!({"name": tool.name})).await;
    assign(&own, "a1", &[&twin.id]).await.expect(200);
    assert_eq!(state(&gateway).await, before);
    assert!(origin.requests().iter().all(|seen| seen.header("x-tool-signature").is_none()));
}

#[tokio::test]
async fn a_suspension_closes_all_but_the_admin_routes_until_it_is_lifted() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let own = new_key(&gateway, Some("default"), ORG_SCOPES).await;
    let (tool, routes) = targets(&gateway, &origin).await;
    send(&gateway, "PATCH", "/v1/orgs/default", json!({"suspended": true})).await.expect(200);
    for (method, path, body, scopes, status) in routes {
        if scopes == ADMIN {
            send(&gateway, method, &path, body).await.expect(status);
            continue;
        }
        for api in [&own, &*gateway] {
            send(api, method, &path, body.clone()).await.refusal(403, "account_suspended");
        }
    }
    assert_eq!(origin.connections(), 0);
    send(&gateway, "PATCH", "/v1/orgs/default", json!({"suspended": false})).await.expect(200);
    tool.via(&own).call().await.outcome("ok");
}
