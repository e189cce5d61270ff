//! The guard in a running gateway. `127.0.0.2` plays the refused address; real private ranges are
//! judged offline, in `check_url`.

use serde_json::json;

use crate::support::{Gateway, Origin, Protocol, Site, net, reply, tool_body};

async fn assert_not_saved(gateway: &Gateway, url: &str, code: &str) {
    let reply = gateway.post("/v1/tools", tool_body(url, json!({}))).await;
    assert_eq!(reply.status, 422, "{url}: {}", reply.text);
    assert_eq!(reply.refusal(422, code)["field"], "url");
}

/// An allowed and a refused origin on the same port.
async fn twin_origins() -> (Origin, Origin) {
    let (allowed, refused) = net::twin_listeners("127.0.0.1", "127.0.0.2").await.expect("127.0.0.2 is a local address");
    (
        Origin::on(Protocol::Http1).listener(allowed).start().await,
        Origin::on(Protocol::Http1).listener(refused).start().await,
    )
}

#[tokio::test]
async fn a_name_that_moves_to_a_refused_address_is_blocked_and_not_dialled() {
    let gateway = Gateway::start().await;
    let (allowed, refused) = twin_origins().await;
    gateway.site.dns.set("moving.example.test", &["127.0.0.1"], 0);
    let tool = gateway.tool(&allowed.url_at("moving.example.test")).await;
    gateway.site.dns.set("moving.example.test", &["127.0.0.2"], 0);

    let error = tool.call().await.failure("blocked", false);
    assert!(!error.contains("127.0.0.2"), "{error}");
    assert_eq!((allowed.connections(), refused.connections()), (0, 0));
    assert_eq!(gateway.metrics().await.sum("toolgate_egress_blocked_total", &[("rule", "loopback")]), 1.0);
}

#[tokio::test]
async fn of_a_mixed_answer_only_the_allowed_address_is_dialled() {
    let gateway = Gateway::start().await;
    let (allowed, refused) = twin_origins().await;
    gateway.site.dns.set("mixed.example.test", &["127.0.0.1"], 0);
    let tool = gateway.tool(&allowed.url_at("mixed.example.test")).await;
    gateway.site.dns.set("mixed.example.test", &["127.0.0.2", "127.0.0.1"], 0);

    tool.call().await.outcome("ok");
    assert_eq!(refused.connections(), 0);
}

#[tokio::test]
async fn a_name_with_a_refused_address_is_not_saved() {
    let gateway = Gateway::start().await;
    let (_, refused) = twin_origins().await;
    gateway.site.dns.set("inside.example.test", &["127.0.0.2"], 60);
    assert_not_saved(&gateway, &refused.url_at("inside.example.test"), "private_address").await;
    assert_eq!(refused.connections(), 0);
}

#[tokio::test]
async fn a_literal_is_judged_and_dialled_as_the_address_it_is() {
    let gateway = Gateway::start().await;
    let (allowed, refused) = twin_origins().await;
    for host in
        ["127.0.0.2", "2130706434", "0177.0.0.2", "0x7f000002", "127.2", "[::ffff:127.0.0.2]", "１２７.０.０.２"]
    {
        assert_not_saved(&gateway, &refused.url_at(host), "private_address").await;
    }
    for host in ["2130706433", "0177.0.0.1", "0x7f000001", "127.1", "１２７.０.０.１"] {
        gateway.tool(&allowed.url_at(host)).await.call().await.outcome("ok");
    }
    assert_eq!(refused.connections(), 0);
    assert!(gateway.site.dns.asked().is_empty());
}

#[tokio::test]
async fn a_saved_tool_is_judged_again_under_a_stricter_config() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    site.dns.set("shop.example.test", &["127.0.0.1"], 60);
    let gateway = site.start().await;
    let literal = gateway.tool(&origin.url()).await;
    let named = gateway.tool(&origin.url_at("shop.example.test")).await;
    gateway.stop("TERM").await;

    for (key, value, tool) in [
        ("egress.allow", vec![], &literal),
        ("egress.allow_orgs", vec!["another"], &literal),
        ("egress.deny", vec!["127.0.0.0/8"], &named),
        ("egress.deny_hosts", vec!["*.example.test"], &named),
        ("egress.allow_hosts", vec!["other.example.test"], &named),
    ] {
        let gateway = site.clone().set(key, value).start().await;
        tool.via(&gateway).call().await.failure("blocked", false);
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn host_rules_hold_on_save_for_every_spelling() {
    let site = Site::new().await.set("egress.deny_hosts", vec!["BÜCHER.example.test."]);
    let gateway = site.set("egress.own_hosts", vec!["Platform.Test."]).start().await;
    for host in ["bücher.example.test", "XN--BCHER-KVA.example.test.", "platform.test", "API.platform.test."] {
        assert_not_saved(&gateway, &format!("https://{host}/"), "private_address").await;
    }
}

#[tokio::test]
async fn the_gateways_own_listeners_stay_refused_though_allowed() {
    let gateway = Gateway::start().await;
    gateway.site.dns.set("self.example.test", &["127.0.0.1"], 60);
    for port in [gateway.addr.port(), gateway.ops.addr.port()] {
        for host in ["127.0.0.1", "self.example.test", "[::ffff:127.0.0.1]"] {
            assert_not_saved(&gateway, &format!("https://{host}:{port}/"), "private_address").await;
        }
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (gateway, target) = (Gateway::start().await, Origin::start().await);
    for status in [301, 302, 307, 308] {
        let location = target.url();
        let origin =
            Origin::on(Protocol::Http1).reply(move |_| reply::bytes(status, &[("location", &location)], "")).await;
        let result = gateway.tool(&origin.url()).await.call().await.outcome("http_error");
        assert_eq!(result["status"], status);
    }
    assert_eq!(target.connections(), 0);
}

#[tokio::test]
async fn plain_http_needs_allow_http_and_an_allowed_address() {
    let origin = Origin::on(Protocol::Plain).start().await;
    assert_not_saved(&Gateway::start().await, &origin.url(), "invalid_tool_url").await;

    let gateway = Site::new().await.set("egress.allow_http", true).start().await;
    gateway.tool(&origin.url()).await.call().await.outcome("ok");
    gateway.post("/v1/tools", tool_body(&origin.url_at("127.0.0.2"), json!({}))).await.expect(422);
}

#[tokio::test]
async fn proxy_variables_are_ignored() {
    let (proxy, origin) = (Origin::on(Protocol::Plain).start().await, Origin::start().await);
    let mut site = Site::new().await;
    for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        site = site.env(name, &format!("http://{}", proxy.addr));
    }
    site.dns.set("shop.example.test", &["127.0.0.1"], 60);
    let gateway = site.start().await;
    gateway.tool(&origin.url_at("shop.example.test")).await.call().await.outcome("ok");
    assert_eq!(proxy.connections(), 0);
}
