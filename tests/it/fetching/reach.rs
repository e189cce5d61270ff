//! Where a model can and cannot send a `fetch` tool.

use super::*;
use crate::support::eventually;

/// A site that redirects to whatever follows `/to/`.
async fn redirector() -> Origin {
    site(|seen| seen.target().strip_prefix("/to/").map_or_else(|| html("Arrived"), redirect)).await
}

async fn with_names() -> Gateway {
    let site = Site::new().await;
    ["wiki", "other"].iter().for_each(|name| site.dns.set(&format!("{name}.example.test"), &["127.0.0.1"], 60));
    site.start().await
}

#[tokio::test]
async fn an_address_that_only_allow_admits_needs_an_exact_entry_even_on_a_warm_connection() {
    let (gateway, origin) = (with_names().await, redirector().await);
    let url = origin.url_at("wiki.example.test");
    let listed = reader(&gateway, json!({"fetch": {"allow_hosts": [" Wiki.Example.Test "]}})).await;
    read(&listed, &url).await.outcome("ok");
    let asked = origin.requests().len();
    for rules in [json!(null), json!({"allow_hosts": ["*.example.test"]}), json!({"robots": false})] {
        let tool = reader(&gateway, json!({"fetch": rules})).await;
        assert!(read(&tool, &url).await.failure("blocked", false).contains("(rule loopback)"));
    }
    assert_eq!(origin.requests().len(), asked);

    let outsider = reader(&gateway.new_org("outsider").await, json!({})).await;
    read(&outsider, &origin.url()).await.failure("blocked", false);
    let unlisted_by_the_operator = reader(&gateway, json!({"fetch": {"allow_hosts": ["127.0.0.2"]}})).await;
    read(&unlisted_by_the_operator, &origin.url_at("127.0.0.2")).await.failure("blocked", false);
}

#[tokio::test]
async fn a_redirect_from_another_host_reaches_no_private_address_and_obeys_both_lists() {
    let (gateway, origin) = (with_names().await, redirector().await);
    let rules = json!({"allow_hosts": ["wiki.example.test", "other.example.test", "*.denied.test"], "deny_hosts": ["a.denied.test"]});
    let tool = reader(&gateway, json!({"fetch": rules})).await;
    let via = |to: &str| origin.url_at("wiki.example.test").replace("/hook", &format!("/to/{to}"));
    read(&tool, &via(&origin.url_at("wiki.example.test"))).await.outcome("ok");
    read(&tool, &origin.url_at("other.example.test")).await.outcome("ok");
    for (to, rule) in [
        (origin.url_at("other.example.test"), "loopback"),
        (origin.url_at("unlisted.example.test"), "allow_hosts"),
        (origin.url_at("A.denied.test."), "deny_hosts"),
        ("file:///etc/passwd".into(), "scheme"),
        (origin.url_at("user:password@wiki.example.test"), "userinfo"),
    ] {
        let error = read(&tool, &via(&to)).await.failure("blocked", false);
        assert!(error.contains(&format!("(rule {rule})")), "{error}");
    }
    assert!(gateway.site.dns.asked().iter().all(|name| name.contains("wiki") || name.contains("other")));
}

#[tokio::test]
async fn five_redirects_are_followed_and_a_loop_ends() {
    let (gateway, origin) = (Gateway::start().await, redirector().await);
    let tool = reader(&gateway, json!({})).await;
    let after = |redirects: usize| at(&origin, &format!("{}/end", "/to/".repeat(redirects)));
    assert_eq!(read(&tool, &after(5)).await.outcome("ok")["result"]["url"], at(&origin, "/end"));
    assert!(read(&tool, &after(6)).await.failure("http_error", false).contains("more than 5 times"));
}

#[tokio::test]
async fn http_is_tried_as_https_unless_the_operator_allows_it_for_a_listed_host() {
    let (secure, plain) = (redirector().await, Origin::on(Protocol::Plain).start().await);
    let gateway = Gateway::start().await;
    let tool = reader(&gateway, json!({})).await;
    for url in [secure.url().replace("https", "HTTP"), secure.url().replace("https://", "")] {
        assert_eq!(read(&tool, &url).await.outcome("ok")["result"]["url"], secure.url());
    }
    read(&tool, &plain.url()).await.failure("tls_error", false);
    assert!(plain.requests().is_empty());

    let lenient = Site::new().await.set("egress.allow_http", true).start().await;
    assert_eq!(
        read(&reader(&lenient, json!({})).await, &plain.url()).await.outcome("ok")["result"]["url"],
        plain.url()
    );
}

#[tokio::test]
async fn other_schemes_are_refused_and_no_part_of_a_url_is_logged() {
    let gateway = Gateway::start().await;
    let tool = reader(&gateway, json!({"fetch": null})).await;
    for url in [
        "file:///secret",
        "ftp://secret.test/",
        "data:text/html,secret",
        "javascript:secret()",
        "https://secret.localhost/",
    ] {
        read(&tool, url).await.failure("blocked", false);
    }
    for url in ["", "/secret", "https://", &format!("https://a.test/secret{}", "a".repeat(50_000))] {
        read(&tool, url).await.failure("invalid_arguments", false);
    }
    eventually("the audit lines", async || gateway.process.stderr().matches("call.blocked").count() == 5).await;
    eventually("the log", async || gateway.get("/v1/log").await.json["data"].as_array().unwrap().len() == 9).await;
    assert!(!gateway.process.stderr().contains("secret") && !gateway.get("/v1/log").await.text.contains("secret"));
    assert!(gateway.site.dns.asked().is_empty());
}

#[tokio::test]
async fn a_pages_failure_is_not_the_tools() {
    let gateway =
        Site::new().await.set("breaker.failures", 1).set("failures.report_every_minutes", 0.001).start().await;
    let (origin, tool) = (redirector().await, reader(&gateway, json!({})).await);
    let webhook = gateway.tool("https://127.0.0.1:1/").await;
    for _ in 0..3 {
        read(&tool, "https://127.0.0.1:1/").await.failure("unreachable", false);
    }
    read(&tool, &origin.url()).await.outcome("ok");
    // Failures are counted in batches, so the other tool's shows that these have had their turn.
    webhook.call().await.outcome("unreachable");
    eventually("the count", async || gateway.get(&webhook.path()).await.json["recent_failures"] == 1).await;
    assert_eq!(gateway.get(&tool.path()).await.json["recent_failures"], 0);
}
