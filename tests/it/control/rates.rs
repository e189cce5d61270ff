//! The limits on control requests and on calls.

use futures_util::future::join_all;

use super::*;
use crate::support::{Origin, Site};

#[track_caller]
fn assert_limited(reply: &Reply) {
    reply.refusal(429, "rate_limited");
    assert!(reply.headers["retry-after"].to_str().unwrap().parse::<u32>().unwrap() >= 1);
}

#[tokio::test]
async fn control_requests_are_limited_per_key_and_organisation() {
    let gateway = Site::new().await.set("limits.api_requests_per_minute", 5).start().await;
    new_org(&gateway, "acme").await;
    let (busy, quiet) = (new_key(&gateway, None, ORG_SCOPES).await, new_key(&gateway, None, ORG_SCOPES).await);
    let replies = join_all((0..20).map(|_| busy.get("/v1/tools"))).await;
    let (passed, limited): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    // The allowance refills while a slow machine works through the burst.
    assert!((5..=8).contains(&passed.len()), "{} passed", passed.len());
    limited.iter().for_each(assert_limited);

    quiet.get("/v1/tools").await.expect(200);
    send_for(&busy, Some("acme"), "GET", "/v1/tools", Value::Null).await.expect(200);
    busy.post("/v1/calls", json!({"tool": "missing"})).await.outcome("unknown_tool");
}

#[tokio::test]
async fn calls_are_limited_per_organisation_and_a_refused_one_sends_nothing() {
    let site = Site::new().await.set("limits.calls_per_second", 1).set("egress.allow_orgs", vec!["*"]);
    let (gateway, origin) = (site.start().await, Origin::start().await);
    new_org(&gateway, "acme").await;
    let other = new_key(&gateway, Some("acme"), ORG_SCOPES).await.tool(&origin.url()).await;
    let tool = gateway.tool(&origin.url()).await;
    let replies = join_all((0..50).map(|_| tool.call())).await;
    let (passed, limited): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert!(!passed.is_empty() && !limited.is_empty());
    limited.iter().for_each(assert_limited);
    assert_eq!(origin.requests().len(), passed.len());
    other.call().await.outcome("ok");
}
