//! What a session's cookie can do, and how it ends.

use super::*;

#[tokio::test]
async fn the_cookie_is_hidden_from_scripts_and_lasts_twelve_hours() {
    let gateway = Site::new().await.set("console.public_url", " HTTPS://Tools.example/ ").start().await;
    let signing_in = from_page(&gateway, Method::POST, "/session").header("origin", "https://tools.example");
    let signed_in = Reply::to(signing_in.bearer_auth(ADMIN_KEY)).await;
    let attributes = signed_in.headers["set-cookie"].to_str().unwrap().split_once("; ").unwrap().1;
    assert_eq!(attributes, "Path=/console; Max-Age=43200; HttpOnly; SameSite=Strict; Secure");
    let link = gateway.post("/v1/console-links", json!({"scopes": ["agent"]})).await.json;
    assert!(link["url"].as_str().unwrap().starts_with("https://tools.example/console#"));

    let visitor = Visitor::of(&gateway, signed_in);
    for (earlier_by, status) in [(43_100_000, 200), (100_000, 401)] {
        gateway.site.execute(&format!("UPDATE console_sessions SET expires_at = expires_at - {earlier_by}")).await;
        visitor.get("/v1/tools").await.expect(status);
    }
}

#[tokio::test]
async fn a_write_gets_the_audit_line_of_its_key() {
    let gateway = Gateway::start().await;
    let (id, api) = new_key(&gateway, json!({"org_id": "default", "scopes": ["agent:write"]})).await;
    let replies = [
        api.post("/v1/tools", app_tool()).await,
        Visitor::with_key(&api).await.post("/v1/tools", app_tool()).await,
        Visitor::with_link(&api, &["agent:write"]).await.post("/v1/tools", app_tool()).await,
    ];
    for (line, reply) in gateway.audited("tool.create", 3).await.iter().zip(replies) {
        assert_eq!([&line["id"], &line["org"], &line["key"]], [&reply.json["id"], &json!("default"), &json!(id)]);
        assert_eq!(line["request_id"], reply.headers["x-request-id"].to_str().unwrap());
    }
    assert_eq!(gateway.audited("console_session.create", 2).await[1]["key"], id);
    assert_eq!(gateway.audited("console_link.create", 1).await[0]["key"], id);
}

#[tokio::test]
async fn another_site_cannot_use_the_cookie() {
    let gateway = Gateway::start().await;
    let visitor = Visitor::with_key(&gateway).await;
    let bare = |route: &str| visitor.api.request(Method::POST, route).header("cookie", &visitor.cookie);
    let writing = || visitor.request(Method::POST, "/v1/tools");
    for (request, status) in [
        (bare("/console/api/v1/tools"), 403),
        (bare("/console/api/session").bearer_auth(ADMIN_KEY), 403),
        (writing().header("origin", "http://127.0.0.1:1"), 403),
        (writing().header("origin", "null"), 403),
        (writing().header("sec-fetch-site", "same-site"), 403),
        (bare("/v1/tools").header("toolgate-console", "1"), 401),
        (writing().header("origin", format!("http://{}", gateway.addr)).header("sec-fetch-site", "same-origin"), 201),
    ] {
        Reply::to(request.json(&app_tool())).await.expect(status);
    }
    assert_eq!(visitor.get("/v1/tools").await.headers["cache-control"], "no-store");
    // A session sets tools up, and makes no call.
    visitor.post("/v1/calls", json!({"tool": "any"})).await.expect(405);
    Reply::to(from_page(&gateway, Method::GET, "/v1/tools").bearer_auth(ADMIN_KEY)).await.expect(401);
}

#[tokio::test]
async fn sessions_and_links_end_with_their_key_or_organisation() {
    let gateway = Gateway::start().await;
    let (id, api) = new_key(&gateway, json!({"platform": true, "scopes": ["agent"]})).await;
    let (by_key, by_link) = (Visitor::with_key(&api).await, Visitor::with_link(&api, &["agent"]).await);
    let (unspent, of_acme) =
        (link_token(&api, &["agent"]).await, Visitor::with_key(&gateway.new_org("acme").await).await);

    gateway.delete(&format!("/v1/keys/{id}")).await.expect(204);
    sign_in(&gateway, "/session/link", &unspent).await.expect(401);
    gateway.patch("/v1/orgs/acme", json!({"suspended": true})).await.expect(200);
    of_acme.get("/v1/tools").await.refusal(403, "account_suspended");
    gateway.delete("/v1/orgs/acme").await.expect(204);
    gateway.new_org("acme").await;
    for visitor in [by_key, by_link, of_acme] {
        visitor.get("/v1/tools").await.refusal(401, "unauthorized");
    }
}

#[tokio::test]
async fn a_session_outlasts_a_restart_but_not_a_new_admin_key() {
    let gateway = Gateway::start().await;
    let visitor = Visitor::with_key(&gateway).await;
    let gateway = gateway.restart().await;
    visitor.via(&gateway).get("/v1/orgs").await.expect(200);

    let site = gateway.site.clone().env("TOOLGATE_ADMIN_KEY", "tg_another_admin_key");
    gateway.stop("TERM").await;
    let gateway = site.start().await;
    visitor.via(&gateway).get("/v1/orgs").await.refusal(401, "unauthorized");
}

#[tokio::test]
async fn signing_out_ends_one_session_and_the_route_all_of_an_organisations() {
    let gateway = Gateway::start().await;
    let (acme, other) = (gateway.new_org("acme").await, Visitor::with_key(&gateway).await);
    let (leaving, staying) = (Visitor::with_key(&acme).await, Visitor::with_link(&acme, &["agent"]).await);
    let unspent = link_token(&acme, &["agent"]).await;

    Reply::to(leaving.request(Method::DELETE, "/session")).await.expect(204);
    leaving.get("/session").await.expect(401);
    Reply::to(staying.request(Method::DELETE, "/v1/console-sessions")).await.refusal(403, "forbidden");
    acme.delete("/v1/console-sessions").await.expect(204);

    staying.get("/session").await.expect(401);
    sign_in(&gateway, "/session/link", &unspent).await.expect(401);
    other.get("/session").await.expect(200);
    assert_eq!(gateway.audited("console_session.delete_all", 1).await[0]["org"], "acme");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_session_works_and_ends_on_every_replica() {
    let site = Site::new().await;
    let (first, second) = (site.start_replica().await, site.start_replica().await);
    let token = link_token(&first, &["agent"]).await;
    let visitor = Visitor::of(&second, sign_in(&second, "/session/link", &token).await);

    sign_in(&first, "/session/link", &token).await.expect(401);
    visitor.via(&first).get("/v1/tools").await.expect(200);
    first.delete("/v1/console-sessions").await.expect(204);
    visitor.get("/v1/tools").await.expect(401);
}
