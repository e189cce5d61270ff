//! `recent_failures`, `last_failed_at` and `last_error`.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use sqlx::Connection;
use tokio::time::sleep;

use super::{assert_holds_no_values, fail, fickle_origin, once_failed, prompt_site, read};
use crate::support::{Gate, Origin, Protocol, eventually, net};

#[tokio::test]
async fn a_stop_waits_for_counts_that_are_being_written() {
    let (site, origin) = (prompt_site().await.set("call_log.enabled", false), fickle_origin().await);
    let gateway = site.start().await;
    let tool = gateway.tool(&origin.url()).await;
    let mut blocker = site.connect_to_store().await;
    let lock = if site.is_on_postgres() { "BEGIN; LOCK TABLE tools IN SHARE MODE" } else { "BEGIN IMMEDIATE" };
    sqlx::raw_sql(lock).execute(&mut blocker).await.unwrap();
    fail(&tool).await;
    // The pauses let a flush begin, and then let the stop arrive during it.
    sleep(Duration::from_millis(400)).await;
    tokio::join!(gateway.stop("TERM"), async {
        sleep(Duration::from_millis(300)).await;
        blocker.close().await.unwrap();
    });

    assert_eq!(read(&*site.start().await, &tool).await["recent_failures"], 1);
}

#[tokio::test]
async fn failures_add_up_over_a_restart_without_the_call_log_and_are_no_save() {
    let (site, origin) = (prompt_site().await.set("call_log.enabled", false), fickle_origin().await);
    let gateway = site.start().await;
    let tool = gateway.tool(&origin.url()).await;
    let saved = read(&gateway, &tool).await;
    fail(&tool).await;
    tool.call().await.outcome("ok");
    let gateway = gateway.restart().await;
    let sentence = fail(&tool.via(&gateway)).await;

    let info = once_failed(&gateway, &tool, 2).await;
    assert_eq!(info["recent_failures"], 2);
    assert_eq!(info["last_error"], sentence);
    let time = |field: &str| info[field].as_str().unwrap().parse::<Timestamp>().unwrap();
    assert!((time("created_at")..=Timestamp::now()).contains(&time("last_failed_at")), "{info}");
    assert_eq!((&info["version"], &info["updated_at"]), (&saved["version"], &saved["updated_at"]));
    assert_holds_no_values(&info.to_string());
    assert_eq!(gateway.get("/v1/tools").await.expect(200).json["data"][0], info);
}

#[tokio::test]
async fn the_count_ends_with_its_window_and_the_last_failure_stays() {
    let gateway = prompt_site().await.set("failures.failure_window_minutes", 0.02).start().await;
    let origin = fickle_origin().await;
    let tool = gateway.tool(&origin.url()).await;
    let sentence = fail(&tool).await;
    // A busy machine may miss so short a window, but not the sentence that it leaves.
    eventually("the failure to show", async || read(&gateway, &tool).await["last_error"] == sentence).await;
    eventually("the window to pass", async || read(&gateway, &tool).await["recent_failures"] == 0).await;
    let info = read(&gateway, &tool).await;
    assert_eq!(info["last_error"], sentence);
    assert!(info["last_failed_at"].is_string(), "{info}");
}

#[tokio::test]
async fn the_endpoints_faults_count() {
    let site = prompt_site().await;
    let (gateway, closed) = (site.start().await, net::closed_port());
    let silent = Origin::on(Protocol::Http1).behind(&Gate::default()).await;
    let garbled = Origin::on(Protocol::Http1).raw("not http\r\n\r\n").await;
    let misnamed = Origin::start().await;
    site.dns.set("uncertified.test", &["127.0.0.1"], 60);
    for (outcome, url, timeout_ms) in [
        ("unreachable", format!("https://{}/", closed.local_addr().unwrap()), 20000),
        ("timeout", silent.url(), 1000),
        ("bad_response", garbled.url(), 20000),
        ("tls_error", misnamed.url_at("uncertified.test"), 20000),
    ] {
        let tool = gateway.tool_with(&url, json!({"timeout_ms": timeout_ms})).await;
        tool.call().await.outcome(outcome);
        assert_eq!(once_failed(&gateway, &tool, 1).await["recent_failures"], 1, "{outcome}");
    }

    let tool = gateway.tool(&misnamed.url()).await;
    gateway.stop("TERM").await;
    let strict = site.set("egress.deny", vec!["127.0.0.0/8"]).start().await;
    tool.via(&strict).call().await.outcome("blocked");
    assert_eq!(once_failed(&strict, &tool, 1).await["recent_failures"], 1);
}

#[tokio::test]
async fn the_models_mistakes_confirmations_and_tests_do_not_count() {
    let (gateway, origin) = (prompt_site().await.start().await, fickle_origin().await);
    let tool = gateway.tool(&origin.url()).await;
    let careful = gateway.tool_with(&origin.url(), json!({"ask_first": true})).await;
    tool.call_with(json!({"arguments": {"undeclared": 1}})).await.outcome("invalid_arguments");
    tool.call_with(json!({"agent_id": "without_tools"})).await.outcome("unknown_tool");
    careful.call().await.outcome("needs_confirmation");
    let test = gateway.post(&format!("/v1/tools/{}/test", tool.id), json!({"variables": {"fail": "yes"}})).await;
    assert_eq!(test.expect(200).json["status"], 500);

    // Once a later failure shows, the earlier calls have had their turn.
    fail(&tool).await;
    assert_eq!(once_failed(&gateway, &tool, 1).await["recent_failures"], 1);
    let info = read(&gateway, &careful).await;
    assert_eq!(info["recent_failures"], 0);
    assert!(info["last_failed_at"].is_null() && info["last_error"].is_null(), "{info}");
}
