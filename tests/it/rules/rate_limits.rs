//! `rate_limits`. `fleet` has them across replicas, and `jobs::outage` without a store.

use std::time::Duration;

use super::*;
use crate::support::grpc::proto::CallRequest;
use crate::support::{Gate, Grpc, Protocol, eventually, net, reply};

fn limit(calls: u32, per_secs: u32, by: &str) -> Value {
    json!({"calls": calls, "per_secs": per_secs, "by": by})
}

fn limited(calls: u32, by: &str) -> Value {
    json!({"rate_limits": [limit(calls, 3600, by)]})
}

async fn assert_room(tool: &Tool, call: Value, calls: usize) {
    for _ in 0..calls {
        tool.call_with(call.clone()).await.outcome("ok");
    }
    tool.call_with(call).await.failure("rate_limited", false);
}

#[tokio::test]
async fn each_id_has_a_bucket_and_calls_without_one_share_another() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (by, id, other_id) in [("session", "session_id", "end_user_id"), ("end_user", "end_user_id", "session_id")] {
        let tool = gateway.tool_with(&origin.url(), limited(2, by)).await;
        assert_room(&tool, json!({id: "a"}), 2).await;
        assert_room(&tool, json!({id: "b"}), 2).await;
        tool.call_with(json!({other_id: "a"})).await.outcome("ok");
        assert_room(&tool, json!({other_id: "b"}), 1).await;
    }
    assert_eq!((origin.requests().len(), denials(&gateway, "rate_limit").await), (12, 6.0));
    assert_eq!(gateway.audited("call.denied", 6).await[0]["reason"], "rate_limit");
}

#[tokio::test]
async fn the_count_outlasts_a_crash_and_an_edit_and_says_how_long_to_wait() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (site, tool) = (gateway.site.clone(), gateway.tool_with(&origin.url(), limited(2, "all")).await);
    assert_room(&tool, json!({}), 2).await;
    gateway.stop("KILL").await;
    let gateway = site.start().await;
    let tool = tool.via(&gateway);
    let request = CallRequest { tool: tool.name.clone(), ..Default::default() };
    for wait in [
        tool.call().await.outcome("rate_limited")["retry_after_secs"].clone(),
        preview(&gateway, &tool, json!({})).await["retry_after_secs"].clone(),
        Grpc::connect(gateway.addr).await.call(request).await.unwrap().retry_after_secs.into(),
    ] {
        assert!((3000..=3600).contains(&wait.as_u64().unwrap()), "{wait}");
    }
    gateway
        .patch(&tool.path(), overlay(limited(3, "all"), json!({"name": tool.name, "description": "New."})))
        .await
        .expect(200);
    assert_room(&tool, json!({}), 1).await;
}

#[tokio::test]
async fn the_window_slides() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool_with(&origin.url(), limited(3, "all")).await;
    let pass_minutes = async |minutes: u32| {
        gateway.site.execute(&format!("UPDATE counted_calls SET expires_at = expires_at - {minutes} * 60000")).await;
    };
    tool.call().await.outcome("ok");
    pass_minutes(40).await;
    assert_room(&tool, json!({}), 2).await;
    assert!(tool.call().await.json["retry_after_secs"].as_u64().unwrap() <= 20 * 60);
    pass_minutes(30).await;
    assert_room(&tool, json!({}), 1).await;
    pass_minutes(30).await;
    assert_room(&tool, json!({}), 2).await;
}

#[tokio::test]
async fn repeats_and_calls_that_sent_nothing_use_none() {
    let (gateway, origin, closed) = (Gateway::start().await, Origin::start().await, net::closed_port());
    for delivery in ["standard", "at_most_once"] {
        let fields =
            json!({"delivery": delivery, "repeat_window_secs": 60, "rules": [deny("arguments.amount < 0", "No.")]});
        let nowhere = format!("https://{}/", closed.local_addr().unwrap());
        let tool = gateway.tool_with(&nowhere, refund(overlay(limited(2, "all"), fields))).await;
        let call = |id: &str, amount: i32| overlay(of(amount), json!({"call_id": id, "session_id": delivery}));
        for _ in 0..3 {
            tool.call_with(call("a", 1)).await.failure("unreachable", false);
            tool.call_with(call("a", -1)).await.outcome("denied");
        }
        gateway.patch(&tool.path(), json!({"url": origin.url()})).await.expect(200);
        for (id, amount) in [("a", 1), ("a", 1), ("b", 1), ("c", 2), ("a", 1)] {
            tool.call_with(call(id, amount)).await.outcome("ok");
        }
        tool.call_with(call("d", 3)).await.outcome("rate_limited");
        // Its id is free for when there is room.
        gateway.patch(&tool.path(), limited(3, "all")).await.expect(200);
        assert_eq!(tool.call_with(call("d", 3)).await.outcome("ok")["replayed"], false);
    }
}

#[tokio::test]
async fn a_test_counts_and_reading_on_in_a_cached_page_does_not() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1)
        .reply(|_| reply::bytes(200, &[("content-type", "text/plain")], "a".repeat(50_000)))
        .await;
    let fetch = json!({"kind": "fetch", "url": null, "fetch": {"allow_hosts": ["127.0.0.1"], "robots": false}});
    let tool = gateway.tool_with("", overlay(fetch, limited(2, "all"))).await;
    let at = |offset: u32| json!({"arguments": {"url": origin.url(), "offset": offset}});
    for offset in [0, 100, 200, 300] {
        tool.call_with(at(offset)).await.outcome("ok");
    }
    for outcome in ["ok", "rate_limited"] {
        assert_eq!(gateway.post(&format!("{}/test", tool.path()), at(0)).await.json["outcome"], outcome);
    }
    assert_eq!(origin.requests().len(), 2);
}

#[tokio::test]
async fn a_call_that_is_limited_leaves_the_breakers_probe_to_the_next() {
    let (site, stalled) = (Site::new().await.set("breaker.failures", 1).set("breaker.open_secs", 2), Gate::default());
    let (gateway, origin) = (site.start().await, Origin::on(Protocol::Http1).behind(&stalled).await);
    let tool = gateway.tool_with(&origin.url(), overlay(limited(1, "session"), json!({"timeout_ms": 2000}))).await;
    tool.call().await.failure("timeout", true);
    stalled.open();
    eventually("a probe to be due", async || tool.call().await.json["outcome"] == "rate_limited").await;
    tool.call_with(json!({"session_id": "another"})).await.outcome("ok");
}

#[tokio::test]
async fn a_waiting_job_goes_soon_after_its_limit_is_lifted() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool_with(&origin.url(), limited(1, "all")).await;
    tool.call().await.outcome("ok");
    tool.call_with(json!({"call_id": "j", "background": true})).await.expect(202);
    let put_off = "SELECT CAST(COUNT(*) AS TEXT) FROM calls WHERE lease > 0 AND state = 'queued'";
    eventually("the job to be put off", async || gateway.site.select(put_off).await == "1").await;
    gateway.patch(&tool.path(), json!({"rate_limits": []})).await.expect(200);
    ended(&gateway, "j", "done", "ok").await;
}

#[tokio::test]
async fn an_integration_has_one_bucket_and_a_call_counts_in_all_its_limits_or_in_none() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, limited(4, "all")).await;
    let narrow = json!({"rate_limits": [limit(9, 3600, "all"), limit(1, 3600, "all"), limit(5, 7200, "session")]});
    let (first, second) = (shop_tool(&gateway, "/a", narrow).await, shop_tool(&gateway, "/b", json!({})).await);
    assert_room(&first, json!({}), 1).await;
    assert_room(&second, json!({}), 3).await;
    assert!(second.call().await.failure("rate_limited", false).starts_with("The integration's limit of 4 calls"));
}

#[tokio::test]
async fn a_job_waits_for_room_and_spends_no_attempt() {
    let site = Site::new().await.set("background.retry_schedule_secs", Vec::<f64>::new());
    let (gateway, origin) = (site.start().await, Origin::start().await);
    let tool = gateway
        .tool_with(&origin.url(), json!({"rate_limits": [limit(1, 1, "all")], "delivery": "at_most_once"}))
        .await;
    let (ids, started) = (["a", "b", "c"], std::time::Instant::now());
    for id in ids {
        tool.call_with(json!({"call_id": id, "background": true})).await.expect(202);
    }
    for id in ids {
        assert_eq!(ended(&gateway, id, "done", "ok").await["attempts"].as_array().unwrap().len(), 1);
    }
    assert!(started.elapsed() >= Duration::from_secs(2));
    assert_eq!((origin.requests().len(), denials(&gateway, "rate_limit").await), (3, 0.0));
}

#[tokio::test]
async fn an_organisations_counts_are_bounded_and_expired_ones_make_room() {
    let site = Site::new().await.set("limits.org_counted_calls", 2).set("egress.allow_orgs", vec!["*"]);
    let (gateway, origin) = (site.start().await, Origin::start().await);
    let tool = gateway.tool_with(&origin.url(), limited(5, "session")).await;
    for session in ["a", "b"] {
        tool.call_with(json!({"session_id": session})).await.outcome("ok");
    }
    assert!(tool.call().await.refusal(429, "rate_limited")["message"].as_str().unwrap().contains("org_counted_calls"));
    gateway.new_org("other").await.tool_with(&origin.url(), limited(5, "all")).await.call().await.outcome("ok");
    gateway.delete("/v1/orgs/other").await.expect(204);
    site.execute("UPDATE counted_calls SET expires_at = 1").await;
    tool.call().await.outcome("ok");
    assert_eq!(site.select("SELECT CAST(COUNT(*) AS TEXT) FROM counted_calls").await, "1");
}
