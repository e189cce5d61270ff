//! When the gateway itself sends a call again.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::*;
use crate::support::reply;

/// Gives `status` to its first request, and 200 to the rest.
async fn failing_once(status: u16, retry_after: &'static str) -> Origin {
    let count = AtomicUsize::new(0);
    let answer = move |_| match count.fetch_add(1, SeqCst) {
        0 => reply::bytes(status, &[("retry-after", retry_after)], ""),
        _ => reply::fine(),
    };
    Origin::on(Protocol::Http1).reply(answer).await
}

#[tokio::test]
async fn only_an_idempotent_call_is_resent_and_only_after_a_passing_status() {
    let gateway = Gateway::start().await;
    for mode in MODES {
        for status in [429, 502, 503, 504, 400, 408, 500] {
            let origin = failing_once(status, "0").await;
            let tool = tool(&gateway, &origin.url(), mode).await;
            let resent = mode == "idempotent" && matches!(status, 429 | 502..=504);
            tool.call().await.outcome(if resent { "ok" } else { "http_error" });
            let seen = origin.requests();
            assert_eq!(seen.len(), 1 + usize::from(resent), "{mode} {status}");
            assert_eq!(seen[0].header("idempotency-key"), origin.last_request().header("idempotency-key"));
            assert!(seen.iter().all(|request| request.is_signed_with(&tool.secret)));
        }
    }
}

#[tokio::test]
async fn a_connection_lost_after_the_request_is_tried_four_times_only_if_idempotent() {
    let gateway = Gateway::start().await;
    for (mode, sends) in MODES.into_iter().zip([1, 4, 1]) {
        let origin = Origin::on(Protocol::Http1).raw("").await;
        let tool = tool(&gateway, &origin.url(), mode).await;
        call(&tool, mode).await.failure("unreachable", true);
        assert!(replayed(&call(&tool, mode).await, "unreachable"));
        assert_eq!(origin.connections(), sends, "{mode}");
    }
}

#[tokio::test]
async fn an_origin_that_records_the_call_and_stalls_gets_no_second() {
    let gateway = Gateway::start().await;
    let stall = async |mode| {
        let (origin, _gate) = stalled().await;
        let tool = tool(&gateway, &origin.url(), mode).await;
        tool.call_with(ids_and(mode, "timeout_ms", 3000)).await.failure("timeout", true);
        let again = call(&tool, mode).await;
        again.failure("timeout", true);
        assert!(replayed(&again, "timeout"));
        assert_eq!(origin.requests().len(), 1, "{mode}");
    };
    futures_util::future::join_all(MODES.map(stall)).await;
}

#[tokio::test]
async fn a_retry_after_beyond_the_deadline_ends_the_call_with_the_answer_it_has() {
    let gateway = Gateway::start().await;
    for (retry_after, outcome, status, sends) in [
        ("99999999999999999999", "http_error", 429, 1),
        ("18446744073709551615", "http_error", 429, 1),
        ("Fri, 01 Jan 2100 00:00:00 GMT", "http_error", 429, 1),
        ("31", "http_error", 429, 1),
        ("Thu, 01 Jan 2015 00:00:00 GMT", "ok", 200, 2),
        ("-5", "ok", 200, 2),
        ("soon", "ok", 200, 2),
        ("1", "ok", 200, 2),
        ("Fri, 31 Dec 9999 23:59:59 GMT", "http_error", 429, 1),
    ] {
        let origin = failing_once(429, retry_after).await;
        let result = tool(&gateway, &origin.url(), "idempotent").await.call().await.outcome(outcome);
        assert_eq!((&result["status"], origin.requests().len()), (&json!(status), sends), "{retry_after}");
        assert!(retry_after != "1" || result["duration_ms"].as_u64().unwrap() >= 1000, "{result}");
    }
}
