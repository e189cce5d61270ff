//! The audit lines of the log.

use tokio::net::TcpSocket;

use super::*;
use crate::support::{ADMIN_KEY, tool_body};

const HOST: &str = "shop.example.test";

fn audit_lines(log: &str) -> Vec<Value> {
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["target"] == "audit").collect()
}

#[track_caller]
fn assert_lines(log: &str, expected: &[Value]) {
    let lines = audit_lines(log);
    assert_eq!(lines.len(), expected.len(), "{log}");
    for (line, fields) in lines.iter().zip(expected) {
        assert!(fields.as_object().unwrap().iter().all(|(name, value)| line[name] == *value), "{line} lacks {fields}");
    }
    assert!(!log.contains("canary"), "{log}");
}

#[tokio::test]
async fn each_control_write_is_one_line_and_reads_calls_and_refusals_are_none() {
    let gateway = Site::new().await.set("egress.allow_orgs", vec!["*"]).start().await;
    let origin = Origin::start().await;
    let mut expected = Vec::new();
    let mut write = async |api: &Api, method, path: &str, body, mut line: Value| {
        let reply = send(api, method, path, body).await;
        assert!(reply.status < 300, "{reply:?}");
        line["request_id"] = reply.headers["x-request-id"].to_str().unwrap().into();
        line.as_object_mut().unwrap().entry("id").or_insert(reply.json["id"].clone());
        expected.push(line);
        reply.json
    };
    let by_admin = |action, id: &str| json!({"action": action, "id": id, "key": "TOOLGATE_ADMIN_KEY"});
    write(&gateway, Method::POST, "/v1/orgs", json!({"id": "acme", "name": "A"}), by_admin("org.create", "acme")).await;
    let body = json!({"org_id": "acme", "scopes": ["agent:write", "call"]});
    let key = write(&gateway, Method::POST, "/v1/keys", body, json!({"action": "key.create"})).await;
    let (api, key_id) = (gateway.with_key(key["key"].as_str()), key["id"].as_str().unwrap());

    let body = tool_body(&(origin.url() + "/canary?canary"), json!({"headers": {"X-A": "canary"}}));
    let tool = write(&api, Method::POST, "/v1/tools", body.clone(), json!({"action": "tool.create"})).await;
    let id = tool["id"].as_str().unwrap();
    let path = format!("/v1/tools/{id}");
    api.get(&path).await.expect(200);
    api.post("/v1/tools", body).await.expect(409);
    api.post("/v1/calls", json!({"tool": id})).await.outcome("ok");

    let by_key = |action, id| json!({"action": action, "id": id, "key": key_id, "org": "acme"});
    write(&api, Method::PATCH, &path, json!({"headers": {"X-B": "canary"}}), by_key("tool.update", id)).await;
    let rotated =
        write(&api, Method::POST, &format!("{path}/secret"), json!({}), by_key("tool.rotate_secret", id)).await;
    write(&api, Method::PUT, "/v1/agents/a1/tools", json!({"tool_ids": [id]}), by_key("agent.set_tools", "a1")).await;
    write(&api, Method::DELETE, &path, json!({}), by_key("tool.delete", id)).await;
    write(&gateway, Method::DELETE, &format!("/v1/keys/{key_id}"), json!({}), by_admin("key.revoke", key_id)).await;
    write(&gateway, Method::PATCH, "/v1/orgs/acme", json!({"suspended": true}), by_admin("org.update", "acme")).await;
    write(&gateway, Method::DELETE, "/v1/orgs/acme", json!({}), by_admin("org.delete", "acme")).await;

    let log = gateway.stop("TERM").await.stderr;
    assert_lines(&log, &expected);
    for secret in [&key["key"], &tool["secret"], &rotated["secret"], &json!(ADMIN_KEY)] {
        assert!(!log.contains(secret.as_str().unwrap()), "{log}");
    }
}

#[tokio::test]
async fn a_blocked_call_job_or_test_shows_its_host_and_rule_only() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let url = origin.url_at(HOST) + "/canary?canary";
    let tool = gateway.tool_with(&url, taking_a()).await;
    let auth =
        json!({"type": "oauth2_client_credentials", "token_url": url, "client_id": "a", "client_secret": "canary"});
    let signing_in = gateway.tool_with(&origin.url(), json!({"auth": auth})).await;
    let site = gateway.site.clone().set("egress.deny_hosts", vec![HOST]);
    gateway.stop("TERM").await;

    let gateway = site.start().await;
    let (tool, arguments) = (tool.via(&gateway), json!({"a": "canary"}));
    tool.call_with(json!({"call_id": "live", "arguments": arguments})).await.outcome("blocked");
    tool.call_with(json!({"call_id": "job", "arguments": arguments, "background": true})).await.expect(202);
    job_in_state(&gateway, "job", "dead").await;
    signing_in.via(&gateway).call_with(json!({"call_id": "token"})).await.outcome("blocked");
    gateway.post(&format!("/v1/tools/{}/test", tool.id), json!({})).await.expect(200);
    gateway.post("/v1/tools", tool_body(&url, json!({}))).await.refusal(422, "private_address");
    gateway.post("/v1/tools/test", json!({"url": url, "method": "GET"})).await.refusal(400, "private_address");

    let line = |action, mut line: Value| {
        let shared = json!({"org": "default", "host": HOST, "port": origin.addr.port(), "rule": "deny_hosts"});
        line.as_object_mut().unwrap().extend(shared.as_object().unwrap().clone());
        line["action"] = json!(action);
        line
    };
    let expected = [
        line("call.blocked", json!({"tool": tool.name, "call_id": "live"})),
        line("call.blocked", json!({"tool": tool.name, "call_id": "job"})),
        line("call.blocked", json!({"tool": signing_in.name, "call_id": "token"})),
        line("call.blocked", json!({"tool": tool.name})),
        line("url.refused", json!({})),
        line("url.refused", json!({})),
    ];
    assert_lines(&gateway.stop("TERM").await.stderr, &expected);
}

#[tokio::test]
async fn the_lines_are_written_at_the_quietest_level() {
    // This level hides the line that tells the port, so the test reserves one that the gateway can bind too.
    let port = TcpSocket::new_v4().unwrap();
    port.set_reuseaddr(true).unwrap();
    port.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = port.local_addr().unwrap();
    let site = Site::new().await.set("log.level", "error").set("server.listen", address.to_string());
    let mut process = site.spawn(&["serve"], "");
    let (api, origin) = (Api::new(address).with_key(Some(ADMIN_KEY)), Origin::start().await);
    eventually("the gateway to listen", async || api.request(Method::GET, "/v1/tools").send().await.is_ok()).await;

    api.tool(&origin.url()).await;
    api.post("/v1/tools", tool_body(&format!("https://{address}/"), json!({}))).await.expect(422);
    process.signal("TERM");
    let log = process.exit().await.stderr;
    assert_lines(&log, &[json!({"action": "tool.create"}), json!({"action": "url.refused", "rule": "own_service"})]);
    assert_eq!(log.lines().count(), 2, "{log}");
}
