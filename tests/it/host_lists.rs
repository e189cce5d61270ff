//! An organisation's `egress`.

use serde_json::{Value, json};

use crate::jobs::ended;
use crate::support::{Api, Gateway, Origin, Protocol, Site, reply, tool_body};

const SHOP: &str = "shop.example.test";
const ACME: &str = "/v1/orgs/acme";

async fn start() -> (Gateway, Api, Origin) {
    let site = Site::new().await.set("egress.allow_orgs", vec!["*"]).set("egress.deny_hosts", vec!["bad.example.test"]);
    site.dns.set(SHOP, &["127.0.0.1"], 60);
    let gateway = site.start().await;
    let acme = gateway.new_org("acme").await;
    (gateway, acme, Origin::start().await)
}

async fn set(gateway: &Gateway, egress: Value) -> Value {
    gateway.patch(ACME, json!({"egress": egress})).await.expect(200).json["egress"].clone()
}

#[tokio::test]
async fn they_narrow_one_organisation_at_once_even_on_a_pooled_connection() {
    let (gateway, acme, origin) = start().await;
    let (tool, others) = (acme.tool(&origin.url_at(SHOP)).await, gateway.tool(&origin.url_at(SHOP)).await);
    for (id, lists, rule) in [
        ("a", json!({"deny_hosts": [" SHOP.example.test. "], "allow_hosts": [SHOP]}), "org_deny_hosts"),
        ("b", json!({"allow_hosts": ["*.shop.example.test", "127.0.0.1"]}), "org_allow_hosts"),
    ] {
        set(&gateway, json!(null)).await;
        tool.call().await.outcome("ok");
        set(&gateway, lists).await;
        assert!(tool.call().await.failure("blocked", false).contains(rule));
        tool.call_with(json!({"call_id": id, "background": true})).await.expect(202);
        ended(&acme, id, "dead", "blocked").await;
        assert_eq!(acme.post(&format!("{}/preview", tool.path()), json!({})).await.json["outcome"], "blocked");
        acme.post("/v1/tools", tool_body(&origin.url_at(SHOP), json!({}))).await.refusal(422, "private_address");
        others.call().await.outcome("ok");
        assert_eq!(gateway.metrics().await.sum("toolgate_egress_blocked_total", &[("rule", rule)]), 2.0);
    }
    assert_eq!(origin.requests().len(), 4);
    assert_eq!(gateway.audited("call.blocked", 4).await[0]["host"], SHOP);
    let gateway = gateway.restart().await;
    tool.via(&gateway.with_key(acme.key())).call().await.outcome("blocked");
}

#[tokio::test]
async fn they_hold_for_token_requests_and_for_redirects() {
    let (gateway, acme, origin) = start().await;
    let elsewhere = origin.url_at(SHOP);
    let redirecting =
        Origin::on(Protocol::Http1).reply(move |_| reply::bytes(302, &[("location", &elsewhere)], "")).await;
    let auth = json!({"type": "oauth2_client_credentials", "token_url": origin.url_at(SHOP), "client_id": "a", "client_secret": "b"});
    let signing_in = acme.tool_with(&origin.url(), json!({"auth": auth})).await;
    let fetch = json!({"kind": "fetch", "url": null, "fetch": {"allow_hosts": ["127.0.0.1", SHOP], "robots": false}});
    let reader = acme.tool_with("", fetch).await;
    set(&gateway, json!({"deny_hosts": [SHOP]})).await;
    signing_in.call().await.failure("blocked", false);
    assert!(reader.call_with(json!({"arguments": {"url": redirecting.url()}})).await.text.contains("org_deny_hosts"));
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn report_only_relaxes_these_two_lists_and_nothing_else() {
    let (gateway, acme, origin) = start().await;
    set(&gateway, json!({"allow_hosts": ["bad.example.test", "10.0.0.1"], "report_only": true})).await;
    let tool = acme.tool(&origin.url_at(SHOP)).await;
    tool.call().await.outcome("ok");
    assert_eq!(gateway.audited("url.reported", 1).await[0]["rule"], "org_allow_hosts");
    assert_eq!(gateway.audited("call.reported", 1).await[0]["host"], SHOP);
    let metrics = gateway.metrics().await;
    assert_eq!(
        ["reported", "blocked"].map(|what| metrics.sum(&format!("toolgate_egress_{what}_total"), &[])),
        [1.0, 0.0]
    );
    for url in ["https://bad.example.test/", "https://10.0.0.1/", "https://10.0.0.2/"] {
        acme.post("/v1/tools", tool_body(url, json!({}))).await.refusal(422, "private_address");
    }
    let enforced = set(&gateway, json!({"report_only": false})).await;
    assert_eq!(
        enforced,
        json!({"allow_hosts": ["bad.example.test", "10.0.0.1"], "deny_hosts": [], "report_only": false})
    );
    tool.call().await.outcome("blocked");
}

#[tokio::test]
async fn only_an_admin_sets_them_and_a_fault_changes_nothing() {
    let (gateway, acme, _) = start().await;
    acme.patch(ACME, json!({"egress": null})).await.refusal(403, "forbidden");
    for (lists, field) in [
        (json!({"allow_hosts": ["https://a.test/"]}), "egress.allow_hosts[0]"),
        (json!({"deny_hosts": vec!["a.test"; 1001]}), "egress.deny_hosts"),
    ] {
        let new = json!({"id": "new", "name": "New", "egress": lists});
        assert_eq!(gateway.post("/v1/orgs", new).await.refusal(422, "validation")["field"], field);
    }
    let made = gateway
        .post("/v1/orgs", json!({"id": "new", "name": "New", "egress": {"deny_hosts": ["A.test"]}}))
        .await
        .expect(201);
    let renamed = gateway.patch("/v1/orgs/new", json!({"name": "Newer"})).await.expect(200);
    assert_eq!([&made.json["egress"]["deny_hosts"], &renamed.json["egress"]["deny_hosts"]], [&json!(["a.test"]); 2]);
}

#[tokio::test]
async fn lists_from_a_newer_release_admit_no_host() {
    let (gateway, acme, origin) = start().await;
    let tool = acme.tool(&origin.url()).await;
    gateway.site.execute(r#"INSERT INTO org_egress (org_id, lists) VALUES ('acme', '{"deny_ports": [443]}')"#).await;
    let gateway = gateway.restart().await;
    let tool = tool.via(&gateway.with_key(acme.key()));
    gateway.patch(ACME, json!({"egress": {"report_only": false}})).await.expect(422);
    tool.call().await.outcome("blocked");
    set(&gateway, json!({})).await;
    tool.call().await.outcome("ok");
}
