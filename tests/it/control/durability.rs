//! Acknowledged writes outlive the process.

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::*;
use crate::support::{Site, eventually, tool_body};

#[tokio::test]
async fn every_acknowledged_write_survives_a_kill_amid_writes() {
    let site = Site::new().await.set("limits.org_tools", 100_000).set("limits.api_requests_per_minute", 0);
    let gateway = site.start().await;
    new_org(&gateway, "acme").await;
    let acme = new_key(&gateway, Some("acme"), ORG_SCOPES).await;
    let revoked = gateway.post("/v1/keys", json!({"org_id": "acme", "scopes": ["agent"]})).await.expect(201).json;
    delete(&gateway, &format!("/v1/keys/{}", text(&revoked["id"]))).await.expect(204);
    let (edited, deleted) = (acme.tool(URL).await.id, acme.tool(URL).await.id);
    assign(&acme, "a1", &[&edited]).await.expect(200);
    delete(&acme, &format!("/v1/tools/{deleted}")).await.expect(204);

    let acknowledged = Mutex::new(Vec::new());
    let write = async |method, path: &str, body: Value| {
        let response = acme.request(method, path).json(&body).send().await.ok()?;
        assert!(response.status().is_success(), "{response:?}");
        let tool: Value = serde_json::from_slice(&response.bytes().await.ok()?).ok()?;
        acknowledged.lock().push(tool);
        Some(())
    };
    let writer = async || {
        for n in 0.. {
            write(Method::POST, "/v1/tools", tool_body(URL, json!({}))).await?;
            write(Method::PATCH, &format!("/v1/tools/{edited}"), json!({"filler": n.to_string()})).await?;
        }
        Some(())
    };
    tokio::join!(join_all((0..4).map(|_| writer())), async {
        eventually("writes to be under way", async || acknowledged.lock().len() >= 40).await;
        gateway.stop("KILL").await;
    });

    let gateway = site.start().await;
    let get = async |path: &str| send_for(&gateway, Some("acme"), "GET", path, Value::Null).await;
    for tool in acknowledged.into_inner() {
        let now = get(&format!("/v1/tools/{}", text(&tool["id"]))).await.expect(200).json;
        assert!(now["version"].as_u64() >= tool["version"].as_u64(), "{now} is older than {tool}");
    }
    get(&format!("/v1/tools/{deleted}")).await.expect(404);
    assert_eq!(get("/v1/agents/a1/tools").await.json["data"][0]["id"], edited);
    gateway.with_key(revoked["key"].as_str()).get("/v1/tools").await.refusal(401, "unauthorized");
}
