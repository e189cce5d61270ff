//! The runtime's routes that write to the store.

use super::*;
use crate::support::grpc::proto;
use crate::support::{App, Grpc};

#[tokio::test]
async fn cancels_and_retries_are_limited_by_either_rate() {
    for setting in ["calls_per_second", "runtime_writes_per_second"] {
        let (capped, a, origin) = start(site().await.set(&format!("limits.{setting}"), 1)).await;
        let (own, other) =
            (a.tool(&origin.url()).await, capped.tool_with(&origin.url(), json!({"delivery": "at_most_once"})).await);
        let mut cancels = 0;
        for (action, status) in [("cancel", 202), ("retry", 404)] {
            let a = &a;
            let flood = (0..200).map(async |id| a.post_raw(&format!("/v1/calls/{action}{id}/{action}"), "").await);
            let (passed, limited): (Vec<_>, Vec<_>) =
                join_all(flood).await.into_iter().partition(|reply| reply.status == status);
            assert!((1..50).contains(&passed.len()), "{} of {action} passed", passed.len());
            limited.iter().for_each(|reply| assert_limited(reply, setting));
            cancels = cancels.max(usize::from(action == "cancel") * passed.len());
        }
        assert_eq!(capped.site.select("SELECT CAST(COUNT(*) AS TEXT) FROM calls").await, cancels.to_string());
        own.call().await.outcome("ok");
        other.call().await.outcome("ok");
        capped.post_raw("/v1/calls/c/cancel", "").await.expect(202);

        let grpc = Grpc::connect(capped.addr).await.with("authorization", &format!("Bearer {}", a.key().unwrap()));
        let request = |id: usize| proto::CancelCallRequest { call_id: id.to_string(), ..Default::default() };
        let flood =
            join_all((0..100).map(|id| grpc.unary::<proto::CancelCallResponse>("CancelCall", request(id)))).await;
        assert!(
            flood
                .iter()
                .flat_map(|reply| reply.as_ref().err())
                .filter(|status| status.message().contains(setting))
                .count()
                > 50
        );
    }
}

#[tokio::test]
async fn opening_sockets_is_limited() {
    let (capped, a, _) = start(site().await.set("limits.runtime_writes_per_second", 1).set("app.org_sockets", 5)).await;
    let token = App::token(&a, "s").await;
    let limited = async || {
        drop(App::open(&a, &token).await);
        capped.metrics().await.sum("toolgate_rate_limited_total", &[("limit", "runtime_writes_per_second")]) > 0.0
    };
    eventually("a socket to be refused", limited).await;
    App::connect(&capped, "s").await.assert_quiet().await;
}

#[tokio::test]
async fn asking_for_confirmations_is_limited() {
    let (capped, a, origin) = start(site().await.set("limits.runtime_writes_per_second", 1)).await;
    let tool = a.tool_with(&origin.url(), json!({"ask_first": true})).await;
    let (asked, limited): (Vec<_>, Vec<_>) =
        join_all((0..100).map(|_| tool.call())).await.into_iter().partition(|reply| reply.status == 200);
    assert!((1..50).contains(&asked.len()), "{}", asked.len());
    limited.iter().for_each(|reply| assert_limited(reply, "runtime_writes_per_second"));
    assert_eq!(capped.site.select("SELECT CAST(COUNT(*) AS TEXT) FROM confirmations").await, asked.len().to_string());
}
