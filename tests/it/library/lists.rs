//! Finding things in a large library: names in place of ids, search, and pages.

use super::*;

/// The values of `key`, page by page.
async fn pages(api: &Api, path: &str, key: &str) -> Vec<Vec<String>> {
    let (mut pages, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("{path}&cursor={cursor}")).await.expect(200).json;
        pages
            .push(page["data"].as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect());
        let Some(next) = page["next_cursor"].as_str() else { return pages };
        cursor = url::form_urlencoded::byte_serialize(next.as_bytes()).collect();
    }
}

#[tokio::test]
async fn a_tools_name_serves_wherever_its_id_does() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let saved = gateway.tool_with(&origin.url(), json!({"name": "find"})).await;
    assert_eq!(gateway.get("/v1/tools/Find").await.expect(200).json["id"], saved.id);
    for route in ["secret", "preview", "test"] {
        gateway.post(&format!("/v1/tools/find/{route}"), json!({})).await.expect(200);
    }
    saved.call().await.outcome("ok");
    eventually("its log", async || gateway.get("/v1/tools/find/calls").await.json["data"][0]["tool_id"] == saved.id)
        .await;
    let set = gateway.put("/v1/agents/desk/tools", json!({"tool_ids": ["find", saved.id]})).await.expect(200).json;
    assert_eq!(set["data"].as_array().unwrap().len(), 1);
    assert_eq!(gateway.patch("/v1/tools/find", json!({"name": "seek"})).await.expect(200).json["id"], saved.id);
    gateway.delete("/v1/tools/find").await.refusal(404, "not_found");
    gateway.delete("/v1/tools/seek").await.expect(204);
    assert!(gateway.stop("TERM").await.stderr.contains(&format!(r#""action":"tool.delete","id":"{}""#, saved.id)));
}

#[tokio::test]
async fn tools_are_searched_and_paged_and_agents_are_listed() {
    let gateway = Gateway::start().await;
    let mut tools: Vec<_> = (0..60).map(|number| app_tool(&format!("order_{number}"))).collect();
    tools.push(json!({"name": "refund", "description": "Pays an Order back.", "kind": "app"}));
    let agents = json!({"b&c": ["refund"], "a": ["order_1", "refund"], "d": ["refund"]});
    apply(&gateway, "", &json!({"tools": tools, "agents": agents})).await.expect(200);

    let whole = pages(&gateway, "/v1/tools?", "name").await;
    assert_eq!(whole.iter().map(Vec::len).collect::<Vec<_>>(), [61]);
    let paged = pages(&gateway, "/v1/tools?limit=25", "name").await;
    assert_eq!((paged.len(), paged.concat()), (3, whole.concat()));
    assert_eq!(pages(&gateway, "/v1/tools?q=+BACK+order", "name").await, [["refund"]]);
    assert_eq!(pages(&gateway, "/v1/tools?q=order_5&limit=10", "name").await.concat().len(), 11);
    for query in ["limit=0", "cursor=nonsense", &format!("q={}", "x".repeat(201))] {
        gateway.get(&format!("/v1/tools?{query}")).await.refusal(422, "validation");
    }

    assert_eq!(pages(&gateway, "/v1/agents?limit=2", "id").await, [vec!["a", "b&c"], vec!["d"]]);
    let refund = gateway.get("/v1/tools/refund").await.json["id"].clone();
    assert_eq!(gateway.get("/v1/agents").await.json["data"][0]["tool_ids"][1], refund);
}
