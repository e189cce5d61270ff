//! The hourly statistics.

use futures_util::future::join_all;

use super::*;
use crate::support::Gateway;

const HOUR: i64 = 3_600_000;

/// The outcomes of all hours, since a test can run across the turn of one.
async fn outcomes(api: &Api, path: &str) -> Value {
    let mut sums = std::collections::BTreeMap::<String, u64>::new();
    for hour in api.get(path).await.expect(200).json["data"].as_array().unwrap() {
        for (outcome, calls) in hour["outcomes"].as_object().unwrap() {
            *sums.entry(outcome.clone()).or_default() += calls.as_u64().unwrap();
        }
    }
    json!(sums)
}

fn stats_of(tool: &Tool) -> String {
    format!("{}/stats", tool.path())
}

#[tokio::test]
async fn every_call_is_counted_for_its_tool_and_its_organisation_alone() {
    let site = Site::new().await.set("call_log.enabled", false).set("breaker.failures", 0);
    let (gateway, origin) = (site.start().await, fickle_origin().await);
    let (busy, deleted) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    let acme = gateway.new_org("acme").await;
    for _ in 0..12 {
        join_all((0..10).map(|_| busy.call())).await;
    }
    fail(&busy).await;
    busy.call_raw(r#"{"undeclared": 1}"#).await.outcome("invalid_arguments");
    gateway.post(&format!("{}/test", busy.path()), json!({})).await.expect(200);
    deleted.call().await;
    gateway.delete(&deleted.path()).await.expect(204);

    // A stop writes what is still in memory, and the next write adds to that.
    let gateway = gateway.restart().await;
    busy.via(&gateway).call().await;
    let counts = |ok: u64| json!({"http_error": 1, "invalid_arguments": 1, "ok": ok});
    eventually("the last call", async || outcomes(&gateway, &stats_of(&busy)).await == counts(121)).await;
    assert_eq!(outcomes(&gateway, "/v1/stats").await, counts(122));
    let acme = gateway.with_key(acme.key());
    assert_eq!(outcomes(&acme, "/v1/stats").await, json!({}));
    acme.get(&stats_of(&busy)).await.refusal(404, "not_found");
}

#[tokio::test]
async fn seven_days_are_shown_oldest_first_with_their_percentiles() {
    let gateway = Gateway::start().await;
    let tool = gateway.tool("https://127.0.0.1:9/").await;
    let this_hour = jiff::Timestamp::now().as_millisecond() / HOUR * HOUR;
    let tally = r#"{"outcomes": {"ok": 98, "of_a_newer_release": 2}, "durations": {"5": 94, "100": 4, "992": 2}}"#;
    for (hours_ago, tally) in [(1, tally), (2, r#"{"newer_form": 1}"#), (166, tally), (168, tally)] {
        let hour = this_hour - hours_ago * HOUR;
        gateway.site.execute(&format!("INSERT INTO tool_stats VALUES ('{}', {hour}, '{tally}')", tool.id)).await;
    }

    let shown = |hours_ago: i64| {
        let hour = format!("{:.3}", jiff::Timestamp::from_millisecond(this_hour - hours_ago * HOUR).unwrap());
        json!({"hour": hour, "outcomes": {"ok": 98, "of_a_newer_release": 2}, "p50_ms": 5, "p95_ms": 100, "p99_ms": 992})
    };
    assert_eq!(
        gateway.get(&format!("/v1/tools/{}/stats", tool.name)).await.json["data"],
        json!([shown(166), shown(1)])
    );

    let site = gateway.site.clone();
    let rows = async || site.select("SELECT CAST(COUNT(*) AS TEXT) FROM tool_stats").await;
    eventually("the oldest hour to expire", async || rows().await == "3").await;
    gateway.delete(&tool.path()).await.expect(204);
    assert_eq!(rows().await, "0");
}

#[tokio::test]
async fn counts_that_the_store_refuses_are_written_later() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    gateway.site.execute("ALTER TABLE tool_stats RENAME TO away").await;
    tool.call().await.outcome("ok");
    eventually("a write to fail", async || gateway.process.stderr().contains("cannot write to the store")).await;
    gateway.site.execute("ALTER TABLE away RENAME TO tool_stats").await;

    let gateway = gateway.restart().await;
    for path in [&stats_of(&tool), "/v1/stats"] {
        assert_eq!(outcomes(&gateway, path).await, json!({"ok": 1}));
    }
}

#[tokio::test]
async fn turned_off_they_count_nothing_and_say_so() {
    let (site, origin) = (Site::new().await.set("stats.enabled", false), Origin::start().await);
    let gateway = site.start().await;
    gateway.tool(&origin.url()).await.call().await.outcome("ok");
    let refusal = gateway.get("/v1/stats").await.refusal(503, "store_unavailable");
    assert!(refusal["message"].as_str().unwrap().contains("stats.enabled"));

    gateway.stop("TERM").await;
    assert_eq!(site.select("SELECT CAST(COUNT(*) AS TEXT) FROM org_stats").await, "0");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_write_at_once_add_up() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let first = site.start_replica().await;
    let tools = join_all((0..25).map(async |_| first.tool(&origin.url()).await)).await;
    let replicas = [first, site.start_replica().await, site.start_replica().await];
    for replica in &replicas {
        join_all(tools.iter().map(async |tool| tool.via(replica).call().await.outcome("ok"))).await;
    }
    join_all(replicas.map(|replica| replica.stop("TERM"))).await;

    let gateway = site.start().await;
    assert_eq!(outcomes(&gateway, "/v1/stats").await, json!({"ok": 75}));
    for tool in &tools {
        assert_eq!(outcomes(&gateway, &stats_of(tool)).await, json!({"ok": 3}));
    }
}

#[tokio::test]
async fn the_list_of_tools_can_keep_only_the_failing_or_an_integrations() {
    let (gateway, origin) = (prompt_site().await.start().await, fickle_origin().await);
    gateway.post("/v1/integrations", json!({"name": "shop", "base_url": origin.url()})).await.expect(201);
    let (failing, joined) =
        (gateway.tool(&origin.url()).await, gateway.tool_with("/", json!({"integration": "shop"})).await);
    fail(&failing).await;
    once_failed(&gateway, &failing, 1).await;

    for (query, tool) in [("failing=true", &failing), ("integration=Shop", &joined)] {
        let listed = gateway.get(&format!("/v1/tools?{query}")).await.expect(200).json;
        assert_eq!(Vec::from_iter(listed["data"].as_array().unwrap().iter().map(|tool| &tool["id"])), [&tool.id]);
    }
    gateway.get("/v1/tools?integration=other").await.refusal(404, "not_found");
}
