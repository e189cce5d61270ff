//! `POST /v1/console-links`.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_link_is_good_once_and_for_ten_minutes() {
    let gateway = Gateway::start().await;
    let link = gateway.post("/v1/console-links", json!({"scopes": ["agent"]})).await.expect(201).json;
    let (page, token) = link["url"].as_str().unwrap().split_once("#link=").unwrap();
    assert_eq!(page, format!("http://{}/console", gateway.addr));
    let expires_at: jiff::Timestamp = link["expires_at"].as_str().unwrap().parse().unwrap();
    assert!((540..=600).contains(&expires_at.duration_since(jiff::Timestamp::now()).as_secs()));

    // Until it is spent, it is neither a session nor a key.
    let unspent = Visitor { api: gateway.with_key(None), cookie: format!("toolgate_session={token}") };
    unspent.get("/v1/tools").await.refusal(401, "unauthorized");
    gateway.with_key(Some(token)).get("/v1/tools").await.refusal(401, "unauthorized");

    let raced = join_all((0..8).map(|_| sign_in(&gateway, "/session/link", token))).await;
    let mut statuses: Vec<_> = raced.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 401, 401, 401, 401, 401, 401, 401]);
    assert!(!gateway.site.store_reveals(token).await && !gateway.process.stderr().contains(token));

    let late = link_token(&gateway, &["agent"]).await;
    gateway.site.execute("UPDATE console_sessions SET expires_at = expires_at - 600000").await;
    sign_in(&gateway, "/session/link", &late).await.refusal(401, "unauthorized");
}

#[tokio::test]
async fn a_link_has_neither_admin_nor_a_scope_that_its_maker_lacks() {
    let gateway = Gateway::start().await;
    let (_, reader) = new_key(&gateway, json!({"org_id": "default", "scopes": ["agent"]})).await;
    for (maker, scopes, status, code) in [
        (&*gateway, json!(["agent", "admin"]), 422, "validation"),
        (&*gateway, json!([]), 422, "validation"),
        (&reader, json!(["agent:write"]), 403, "forbidden"),
        (&reader, json!(["agent", "call"]), 403, "forbidden"),
    ] {
        assert_eq!(
            maker.post("/v1/console-links", json!({"scopes": scopes})).await.refusal(status, code)["field"],
            "scopes"
        );
    }

    let visitor = Visitor::with_link(&gateway, &["agent"]).await;
    visitor.get("/v1/tools").await.expect(200);
    visitor.post("/v1/tools", app_tool()).await.refusal(403, "forbidden");
    for route in ["/v1/orgs", "/v1/keys", "/v1/calls?state=dead", "/v1/calls/c1"] {
        visitor.get(route).await.refusal(403, "forbidden");
    }
}

#[tokio::test]
async fn a_platform_keys_link_is_fixed_to_one_organisation_and_makes_no_links() {
    let gateway = Gateway::start().await;
    let acme = gateway.new_org("acme").await;
    let theirs = gateway.post("/v1/tools", app_tool()).await.expect(201).json;
    let making = gateway.request(Method::POST, "/v1/console-links").header("toolgate-org", "acme");
    let link = Reply::to(making.json(&json!({"scopes": ["agent:write"]}))).await.expect(201).json;
    let token = link["url"].as_str().unwrap().split_once("#link=").unwrap().1;
    let visitor = Visitor::of(&gateway, sign_in(&gateway, "/session/link", token).await);

    visitor.post("/v1/tools", app_tool()).await.expect(201);
    assert_eq!(acme.get("/v1/tools").await.json["data"].as_array().unwrap().len(), 1);
    visitor.get(&format!("/v1/tools/{}", theirs["id"].as_str().unwrap())).await.refusal(404, "not_found");
    Reply::to(visitor.request(Method::GET, "/v1/tools").header("toolgate-org", "default"))
        .await
        .refusal(404, "not_found");
    visitor.post("/v1/console-links", json!({"scopes": ["agent"]})).await.refusal(403, "forbidden");
    // Nor is a session's token a link, which would renew it.
    let own_token = visitor.cookie.split_once('=').unwrap().1;
    sign_in(&gateway, "/session/link", own_token).await.refusal(401, "unauthorized");
}

#[tokio::test]
async fn a_key_keeps_only_its_newest_thousand_links() {
    let gateway = Gateway::start().await;
    let (oldest, others) =
        (link_token(&gateway, &["agent"]).await, link_token(&gateway.new_org("acme").await, &["agent"]).await);
    let copies = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
                  INSERT INTO console_sessions SELECT CAST(i AS TEXT), org_id, key_id, '', kind, scopes, expires_at + 1
                  FROM n, console_sessions WHERE org_id = 'default'";
    gateway.site.execute(copies).await;
    let newest = link_token(&gateway, &["agent"]).await;

    assert_eq!(gateway.site.select("SELECT CAST(COUNT(*) AS TEXT) FROM console_sessions").await, "1001");
    for (token, status) in [(oldest, 401), (newest, 201), (others, 201)] {
        sign_in(&gateway, "/session/link", &token).await.expect(status);
    }
}

#[tokio::test]
async fn the_link_that_dev_prints_signs_in() {
    let gateway = Site::bare().await.start_with(&["--dev"]).await;
    let start = format!("http://{}/console#link=", gateway.addr);
    let token = || gateway.process.stdout().lines().find_map(|line| line.strip_prefix(&start).map(str::to_owned));
    eventually("the link", async || token().is_some()).await;

    let visitor = Visitor::of(&gateway, sign_in(&gateway, "/session/link", &token().unwrap()).await);
    assert_eq!(visitor.post("/v1/tools/echo/test", json!({})).await.expect(200).json["ok"], true);
}
