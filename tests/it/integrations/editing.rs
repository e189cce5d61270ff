//! Creating, listing, changing and deleting integrations.

use super::*;
use crate::support::eventually;

#[tokio::test]
async fn a_name_serves_as_the_id_and_tools_follow_a_new_name_over_a_restart() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let made =
        shop(&gateway, &origin, json!({"name": " Shop ", "auth": bearer(TOKEN), "headers": {"X-Version": "3"}})).await;
    assert_eq!(
        json!([made["name"], made["header_names"], made["auth"]]),
        json!(["shop", ["X-Version"], {"type": "bearer"}])
    );
    assert_eq!(gateway.get(&format!("/v1/integrations/{}", made["id"].as_str().unwrap())).await.expect(200).json, made);
    let tool = shop_tool(&gateway, "/a", json!({"request": null})).await;

    gateway.patch(SHOP, json!({"name": "a", "expected_version": 2})).await.refusal(409, "conflict");
    assert_eq!(
        gateway.patch(SHOP, json!({"name": "my-shop", "expected_version": 1})).await.expect(200).json["version"],
        2
    );
    gateway.get(SHOP).await.refusal(404, "not_found");
    let gateway = gateway.restart().await;
    assert_eq!(gateway.get(&tool.path()).await.json["integration"], "my-shop");
    tool.via(&gateway).call_with(json!({"background": true})).await.expect(202);
    origin.wait_for_requests(1).await;
    let seen = origin.last_request();
    assert_eq!(
        (seen.target(), seen.header("x-version"), &seen.json()["tool"]),
        ("/hook/a", Some("3"), &json!(tool.name))
    );

    gateway.delete("/v1/integrations/my-shop?force=true").await.refusal(409, "conflict");
    gateway.delete(&tool.path()).await.expect(204);
    gateway.delete("/v1/integrations/my-shop").await.expect(204);
    assert_eq!(gateway.get("/v1/integrations").await.json, json!({"data": [], "next_cursor": null}));
    assert!(gateway.process.stderr().contains("integration.delete"));
}

#[tokio::test]
async fn a_patch_of_headers_changes_only_those_named_and_a_tools_own_win() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({"headers": {"X-A": "1", "X-B": "2", "X-C": "3", "X-D": "4"}})).await;
    let tool = shop_tool(&gateway, "", json!({"headers": {"x-d": "own"}})).await;
    tool.call().await.outcome("ok");
    gateway.patch(SHOP, json!({"headers": {"x-a": "new", "X-B": null}})).await.expect(200);
    tool.call().await.outcome("ok");
    let seen = origin.last_request();
    assert_eq!(["x-a", "x-b", "x-c", "x-d"].map(|name| seen.header(name)), [Some("new"), None, Some("3"), Some("own")]);
    assert_eq!(seen.head.headers.get_all("x-d").iter().count(), 1);
}

#[tokio::test]
async fn the_list_has_pages_and_an_organisation_has_a_limit() {
    let (gateway, origin) = (Site::new().await.set("limits.org_integrations", 3).start().await, Origin::start().await);
    for name in ["a", "b", "c"] {
        shop(&gateway, &origin, json!({"name": name})).await;
    }
    let create = async |name| gateway.post("/v1/integrations", json!({"name": name, "base_url": origin.url()})).await;
    assert!(create("d").await.refusal(409, "conflict")["message"].as_str().unwrap().contains("org_integrations"));
    assert_eq!(
        gateway.patch("/v1/integrations/a", json!({"name": "b"})).await.refusal(409, "conflict")["field"],
        "name"
    );

    let first = gateway.get("/v1/integrations?limit=2").await.expect(200).json;
    let second = gateway.get(&format!("/v1/integrations?cursor={}", first["next_cursor"].as_str().unwrap())).await.json;
    assert_eq!([&first["data"][0]["name"], &first["data"][1]["name"], &second["data"][0]["name"]], ["c", "b", "a"]);
    assert_eq!((second["data"].as_array().unwrap().len(), &second["next_cursor"]), (1, &Value::Null));
    assert_eq!(faulty_field(gateway.get("/v1/integrations?cursor=x").await), "cursor");
}

#[tokio::test]
async fn bad_input_is_refused_by_its_field() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (field, value) in [
        ("name", json!("1a")),
        ("name", json!("itg_a")),
        ("name", json!(null)),
        ("base_url", json!("/api")),
        ("base_url", json!("https://10.0.0.1/")),
        ("base_url", json!(format!("{}?key={TOKEN}", origin.url()))),
        ("base_url", json!(origin.url() + "/{tenant}")),
        ("headers", json!({"Host": "a"})),
        ("headers", json!({"X-A": "1", "x-a": "2"})),
        ("headers", json!({"Authorization": TOKEN})),
        ("expected_version", json!(1)),
        ("protocol", json!("ftp")),
    ] {
        let mut body = json!({"name": "shop", "base_url": origin.url(), "auth": bearer(TOKEN)});
        body[field] = value;
        assert_eq!(faulty_field(gateway.post("/v1/integrations", body.clone()).await), field, "{body}");
    }
    assert_eq!(faulty_field(gateway.post("/v1/tools", tool_body("/a", joined(json!({})))).await), "integration");
    shop(&gateway, &origin, json!({})).await;
    let app = tool_body("", json!({"kind": "app", "url": null, "integration": "shop"}));
    assert_eq!(faulty_field(gateway.post("/v1/tools", app).await), "integration");
}

#[tokio::test]
async fn another_organisation_can_neither_see_nor_join_one() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (id, other) = (shop(&gateway, &origin, json!({})).await["id"].take(), gateway.new_org("other").await);
    let path = format!("/v1/integrations/{}", id.as_str().unwrap());
    for reply in [other.get(&path).await, other.patch(&path, json!({})).await, other.delete(&path).await] {
        reply.refusal(404, "not_found");
    }
    other.put(&format!("{path}/grants/ann"), json!({"access_token": "a"})).await.refusal(404, "not_found");
    assert_eq!(faulty_field(other.post("/v1/tools", tool_body("/a", json!({"integration": id}))).await), "integration");
}

#[tokio::test]
async fn one_that_a_newer_release_saved_disables_only_its_own_tools() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({})).await;
    let (tool, plain) = (shop_tool(&gateway, "", json!({})).await, gateway.tool(&origin.url()).await);
    gateway
        .site
        .execute(r#"UPDATE integrations SET definition = REPLACE(definition, '{"name"', '{"veto":1,"name"')"#)
        .await;
    let gateway = gateway.restart().await;
    for reply in [tool.via(&gateway).call().await, gateway.get(SHOP).await, gateway.patch(SHOP, json!({})).await] {
        assert!(reply.refusal(409, "tool_unreadable")["message"].as_str().unwrap().contains("veto"));
    }
    assert_eq!(gateway.get("/v1/integrations").await.json["unreadable"][0]["name"], "shop");
    plain.via(&gateway).call().await.outcome("ok");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_tool_can_join_at_once_on_another_replica_and_a_rotation_spreads() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let (first, second) = (site.start_replica().await, site.start_replica().await);
    shop(&first, &origin, json!({"auth": bearer("old")})).await;
    let tool = shop_tool(&second, "", json!({})).await;
    tool.call().await.outcome("ok");
    first.patch(SHOP, json!({"auth": bearer("new")})).await.expect(200);
    eventually("the rotation to spread", async || {
        tool.call().await.outcome("ok");
        origin.last_request().header("authorization") == Some("Bearer new")
    })
    .await;
}
