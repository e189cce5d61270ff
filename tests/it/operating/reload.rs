//! SIGHUP, for the egress policy and the trusted authorities.

use super::*;
use crate::support::{Ca, Gate};

/// No pooled connection is closed for its age while a test waits.
async fn start() -> Gateway {
    Site::new().await.set("pool.idle_timeout_secs", 300).set("server.workers", 2).start().await
}

async fn reload_with(gateway: &Gateway, setting: &str, values: &[&str]) {
    gateway.site.clone().set(setting, values.to_vec()).write_config();
    hang_up(gateway, "ok").await;
}

#[tokio::test]
async fn a_new_policy_applies_and_closes_the_pooled_connections_that_it_refuses() {
    let gateway = start().await;
    gateway.site.dns.set("shop.example.test", &["127.0.0.1"], 60);
    for protocol in Protocol::TLS {
        let origin = Origin::on(protocol).start().await;
        let tool = gateway.tool(&origin.url_at("shop.example.test")).await;
        for (setting, values) in
            [("egress.allow", &[][..]), ("egress.deny", &["127.0.0.1"]), ("egress.deny_hosts", &["*.example.test"])]
        {
            tool.call().await.outcome("ok");
            let sent = origin.requests().len();
            reload_with(&gateway, setting, values).await;
            origin.wait_for_no_connections().await;
            tool.call().await.failure("blocked", false);
            assert_eq!(origin.requests().len(), sent);
            reload_with(&gateway, "egress.deny", &[]).await;
        }
    }
}

#[tokio::test]
async fn a_connection_that_is_still_allowed_stays() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    tool.call().await.outcome("ok");
    reload_with(&gateway, "egress.deny_hosts", &["other.example.test"]).await;
    tool.call().await.outcome("ok");
    assert_eq!(origin.connections(), 1);
}

#[tokio::test]
async fn a_running_call_ends_before_its_refused_connection_does() {
    for protocol in Protocol::TLS {
        let (gateway, gate) = (start().await, Gate::default());
        let origin = Origin::on(protocol).behind(&gate).await;
        let tool = gateway.tool(&origin.url()).await;
        let running = tool.spawn_call();
        origin.wait_for_requests(1).await;
        reload_with(&gateway, "egress.allow", &[]).await;
        tool.call().await.outcome("blocked");
        gate.open();
        running.await.unwrap().outcome("ok");
        origin.wait_for_no_connections().await;
    }
}

#[tokio::test]
async fn an_authority_can_be_added_and_removed() {
    let (gateway, ca) = (start().await, Ca::new("Private CA"));
    let file = gateway.site.write("private.pem", ca.pem());
    for protocol in Protocol::TLS {
        let origin = Origin::on(protocol).identity(ca.issue(&["127.0.0.1"])).start().await;
        let tool = gateway.tool(&origin.url()).await;
        tool.call().await.outcome("tls_error");
        reload_with(&gateway, "egress.ca_files", &[&file]).await;
        tool.call().await.outcome("ok");
        // Neither the pooled connection nor a resumed session may outlive the trust.
        reload_with(&gateway, "egress.ca_files", &[]).await;
        tool.call().await.outcome("tls_error");
    }
}

#[tokio::test]
async fn bad_settings_change_nothing_and_are_logged() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let denying = gateway.site.clone().set("egress.deny", vec!["127.0.0.1"]);
    for setting in ["egress.allow", "egress.ca_files", "egress.misspelt"] {
        denying.clone().set(setting, vec!["nonsense"]).write_config();
        hang_up(&gateway, "failed").await;
        eventually("the setting to be named", async || gateway.process.stderr().contains(setting)).await;
        tool.call().await.outcome("ok");
    }
    std::fs::remove_file(denying.write_config()).unwrap();
    hang_up(&gateway, "failed").await;
    tool.call().await.outcome("ok");

    denying.write_config();
    hang_up(&gateway, "ok").await;
    tool.call().await.outcome("blocked");
}

#[tokio::test]
async fn the_gateways_own_port_stays_refused() {
    let gateway = Gateway::start().await;
    reload_with(&gateway, "egress.allow", &["127.0.0.0/8"]).await;
    let body = crate::support::tool_body(&format!("https://{}/", gateway.addr), json!({}));
    gateway.post("/v1/tools", body).await.refusal(422, "private_address");
}
