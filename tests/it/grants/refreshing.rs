//! The ways in which a refresh could lose a person's grant.

use futures_util::future::join_all;

use super::*;
use crate::connections::warming::{wait_for_warming, warm_all};
use crate::support::{Gate, Origin, Protocol, Relay, Seen, reply};

#[tokio::test]
async fn racing_callers_cause_one_refresh_and_each_rotated_token_is_stored() {
    let mut gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    sign_in(&gateway, &provider, "ann", Some(0)).await;
    for round in 1..=4 {
        let tool = tool.via(&gateway);
        join_all((0..20).map(|_| assert_serves(&tool, "ann"))).await;
        assert_eq!(provider.requests(), round);
        provider.state().access.clear();
        if round == 3 {
            let site = gateway.site.clone();
            gateway.stop("KILL").await;
            gateway = site.start().await;
        }
    }
    assert_eq!(gateway.metrics().await.sum("toolgate_grant_refreshes_total", &[("result", "ok")]), 1.0);
}

#[tokio::test]
async fn warming_refreshes_only_the_named_persons_token() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    sign_in(&gateway, &provider, "ann", Some(0)).await;
    for (person, refreshes) in [(None, 0), (Some("stranger"), 0), (Some("ann"), 1), (Some("ann"), 1)] {
        warm_all(&gateway, json!({"end_user_id": person})).await;
        wait_for_warming(&gateway).await;
        assert_eq!((provider.requests(), provider.api.requests().len()), (refreshes, 0), "{person:?}");
    }
    assert_serves(&tool, "ann").await;
    assert_eq!((provider.requests(), provider.api.connections()), (1, 1));
}

#[tokio::test]
async fn a_token_is_refreshed_when_it_expires_and_without_expires_in_only_when_it_is_refused() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    provider.state().expires_in = Some(1);
    sign_in(&gateway, &provider, "ann", Some(0)).await;
    assert_serves(&tool, "ann").await;
    provider.state().expires_in = None;
    eventually("the token to expire", async || (assert_serves(&tool, "ann").await, provider.requests() == 2).1).await;
    assert_eq!(gateway.get(&grant("ann")).await.json["expires_at"], Value::Null);

    gateway.site.execute("UPDATE grants SET issued_at = 0").await;
    let gateway = gateway.restart().await;
    assert_serves(&tool.via(&gateway), "ann").await;
    assert_eq!(provider.requests(), 2);
}

#[tokio::test]
async fn an_answer_without_a_refresh_token_keeps_the_old_one() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    sign_in(&gateway, &provider, "ann", None).await;
    provider.state().omits_refresh_token = true;
    for _ in 0..4 {
        provider.state().access.clear();
        assert_serves(&tool, "ann").await;
    }
    assert_eq!(provider.requests(), 4);
}

#[tokio::test]
async fn a_fault_that_may_pass_never_ends_a_grant() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    let error = |code: &str| json!({"error": code});
    let faults = [
        (500, error("invalid_grant")),
        (503, json!(null)),
        (429, error("invalid_grant")),
        (401, error("invalid_client")),
        (401, error("access_denied")),
        (403, error("Blocked by the firewall")),
        (200, error("incorrect_client_credentials")),
        (400, error("temporarily_unavailable")),
        (400, json!("a proxy's page")),
        (404, error("not_found")),
        (200, json!({})),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let person = format!("p{number}");
        sign_in(&gateway, &provider, &person, Some(0)).await;
        provider.state().failure = Some(fault.clone());
        call_as(&tool, &person).await.failure("auth_failed", false);
        assert_eq!(state(&gateway, &person).await, "active", "{fault:?}");
        provider.state().failure = None;
        assert_serves(&tool, &person).await;
    }

    sign_in(&gateway, &provider, "ann", Some(0)).await;
    drop(provider);
    call_as(&tool, "ann").await.failure("auth_failed", false);
    assert_eq!(state(&gateway, "ann").await, "active");
}

#[tokio::test]
async fn every_wording_of_a_dead_refresh_token_ends_the_grant_and_blames_no_tool() {
    let gateway = Site::new().await.set("failures.report_every_minutes", 0.005).start().await;
    let (provider, tool) = connected(&gateway).await;
    for (status, code) in
        [(400, "unauthorized_client"), (400, "invalid_grant"), (200, "bad_refresh_token"), (403, "access_denied")]
    {
        sign_in(&gateway, &provider, "ann", Some(0)).await;
        provider.state().failure = Some((status, json!({"error": code})));
        assert_eq!(call_as(&tool, "ann").await.outcome("needs_authorization")["integration"], "shop", "{code}");
        let asked = provider.requests();
        call_as(&tool, "ann").await.outcome("needs_authorization");
        assert_eq!((state(&gateway, "ann").await, provider.requests()), (json!("needs_authorization"), asked));
    }
    assert_eq!(provider.api.connections(), 0);

    // An API that refuses even fresh tokens has few of them minted.
    provider.state().failure = Some((200, json!({"access_token": "useless-token"})));
    sign_in(&gateway, &provider, "bob", Some(0)).await;
    let asked = provider.requests();
    for _ in 0..10 {
        assert_eq!(call_as(&tool, "bob").await.outcome("http_error")["status"], 401);
    }
    assert_eq!(provider.requests(), asked + 3);

    provider.state().failure = Some((500, json!({})));
    sign_in(&gateway, &provider, "cy", Some(0)).await;
    call_as(&tool, "cy").await.outcome("auth_failed");
    eventually("a failure to be counted", async || gateway.get(&tool.path()).await.json["recent_failures"] != 0).await;
    assert_eq!(gateway.get(&tool.path()).await.json["recent_failures"], 1);
}

#[tokio::test]
async fn a_way_that_the_provider_does_not_take_hides_no_dead_grant_and_a_test_shows_the_code() {
    let gateway = Gateway::start().await;
    let form_only = |seen: Seen| match seen.header("authorization") {
        Some(_) => reply::json(401, json!({"error": "invalid_client"})),
        None => reply::json(400, json!({"error": "unauthorized_client"})),
    };
    let origin = Origin::on(Protocol::Http1).reply(form_only).await;
    let auth = json!({"type": "oauth2_user", "authorize_url": origin.url(), "token_url": origin.url(), "client_id": "a", "client_secret": "b"});
    shop(&gateway, &origin, json!({"auth": auth})).await;
    gateway.put(&grant("ann"), json!({"access_token": "a", "refresh_token": "r", "expires_in": 0})).await.expect(200);
    let test = shop_tool(&gateway, "", json!({})).await.path() + "/test";
    let tested = gateway.post(&test, json!({"end_user_id": "ann"})).await.outcome("needs_authorization");
    assert!(tested["error"].as_str().unwrap().contains("unauthorized_client"), "{tested}");
}

#[tokio::test]
async fn a_rotated_token_is_stored_even_if_its_access_token_cannot_be_used() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    sign_in(&gateway, &provider, "ann", Some(0)).await;
    provider.state().refresh.clear();
    let mut answer = provider.issue("ann");
    answer["access_token"] = json!("x".repeat(9000));
    provider.state().failure = Some((200, answer));
    call_as(&tool, "ann").await.failure("auth_failed", false);
    provider.state().failure = None;
    assert_serves(&tool, "ann").await;
}

#[tokio::test]
async fn a_401_ends_a_grant_that_has_no_refresh_token_and_a_booking_is_never_sent_twice() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    gateway.put(&grant("ann"), json!({"access_token": "revoked"})).await.expect(200);
    assert_eq!(call_as(&tool, "ann").await.outcome("needs_authorization")["status"], 401);
    assert_eq!(state(&gateway, "ann").await, "needs_authorization");

    let booking = shop_tool(&gateway, "/book", json!({"delivery": "at_most_once"})).await;
    sign_in(&gateway, &provider, "bob", None).await;
    provider.state().access.clear();
    call_as(&booking, "bob").await.failure("http_error", false);
    assert_serves(&booking, "bob").await;
    assert_eq!((provider.api.requests().len(), provider.requests()), (3, 1));
}

#[tokio::test]
async fn a_refresh_outlives_its_caller_and_its_replicas_stop_and_opens_no_breaker() {
    let (gateway, gate) = (Site::new().await.set("breaker.failures", 1).start().await, Gate::default());
    let (provider, _) = connected(&gateway).await;
    let tool = shop_tool(&gateway, "/me", json!({"timeout_ms": 1000, "delivery": "idempotent"})).await;
    sign_in(&gateway, &provider, "ann", Some(0)).await;
    provider.state().after = Some(gate.clone());
    call_as(&tool, "ann").await.failure("timeout", false);
    call_as(&tool, "bob").await.outcome("needs_authorization");
    provider.tokens.wait_for_requests(1).await;

    let Gateway { mut process, site, .. } = gateway;
    process.signal("TERM");
    eventually("the drain", async || process.stderr().contains("draining")).await;
    gate.open();
    assert_eq!(process.exit().await.code, Some(0));
    let gateway = site.start().await;
    assert_serves(&shop_tool(&gateway, "/me", json!({})).await, "ann").await;
    assert_eq!(provider.requests(), 1);
}

#[tokio::test]
async fn after_kill_9_during_a_refresh_the_next_process_takes_it_over() {
    // A provider that had already spent the token has the only copy of the new one, so then the person must consent again.
    for (had_spent_it, outcome, state_after) in
        [(false, "ok", "active"), (true, "needs_authorization", "needs_authorization")]
    {
        let gateway = Gateway::start().await;
        let (provider, tool) = connected(&gateway).await;
        sign_in(&gateway, &provider, "ann", Some(0)).await;
        provider.state().omits_refresh_token = !had_spent_it;
        provider.state().after = Some(Gate::default());
        tool.call_with(json!({"end_user_id": "ann", "timeout_ms": 200})).await.outcome("timeout");
        eventually("the provider to issue tokens", async || provider.state().access.len() == 2).await;
        let site = gateway.site.clone();
        gateway.stop("KILL").await;

        provider.state().after = None;
        let gateway = site.start().await;
        call_as(&tool.via(&gateway), "ann").await.outcome(outcome);
        assert_eq!((state(&gateway, "ann").await, provider.requests()), (json!(state_after), 2));
    }
}

#[tokio::test]
async fn a_late_refresh_neither_revives_a_deleted_grant_nor_overwrites_a_new_one() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    for (asked, replaces) in [(1, false), (2, true)] {
        let gate = Gate::default();
        sign_in(&gateway, &provider, "ann", Some(0)).await;
        provider.state().before = Some(gate.clone());
        let meanwhile = async {
            provider.tokens.wait_for_requests(asked).await;
            match replaces {
                true => gateway.put(&grant("ann"), provider.issue("her other account")).await.expect(200),
                false => gateway.delete(&grant("ann")).await.expect(204),
            };
            gate.open();
        };
        for reply in [tokio::join!(call_as(&tool, "ann"), meanwhile).0, call_as(&tool, "ann").await] {
            let result = reply.outcome(if replaces { "ok" } else { "needs_authorization" });
            assert_eq!(result["result"]["person"].as_str(), replaces.then_some("her other account"));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn new_tokens_wait_out_an_outage_of_the_store_and_are_not_used_before_they_are_stored() {
    let ((site, relay), gate) = (Relay::install(Site::new().await).await, Gate::default());
    let gateway = site.start().await;
    let (provider, tool) = connected(&gateway).await;
    sign_in(&gateway, &provider, "ann", Some(0)).await;
    sign_in(&gateway, &provider, "bob", None).await;
    assert_serves(&tool, "bob").await;
    provider.state().after = Some(gate.clone());
    let hurried =
        async || tool.call_with(json!({"end_user_id": "ann", "timeout_ms": 500})).await.failure("timeout", false);
    hurried().await;
    provider.tokens.wait_for_requests(1).await;
    relay.cut().await;
    gate.open();
    hurried().await;
    assert_serves(&tool, "bob").await;
    assert_eq!(provider.api.requests().len(), 2);

    relay.restore();
    assert_serves(&tool, "ann").await;
    assert_eq!(provider.requests(), 1);
}
