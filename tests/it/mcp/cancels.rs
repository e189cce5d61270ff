//! A cancel is that client hanging up, and nobody else's.

use super::*;
use crate::support::Site;

async fn wait_for_cancelled(gateway: &Gateway, calls: u32) {
    let cancelled = async || gateway.metrics().await.sum("toolgate_calls_total", &[("outcome", "cancelled")]);
    eventually("the call to be aborted", async || cancelled().await == f64::from(calls)).await;
}

#[tokio::test]
async fn a_notification_aborts_only_that_clients_request_on_any_worker() {
    let (gateway, (origin, gate)) = (Site::new().await.set("server.workers", 3).start().await, stalled().await);
    let tool = offer(&gateway, &origin.url(), json!({"delivery": "idempotent"})).await;
    let (ann, bob) = (Client::initialized(&gateway).await, Client::initialized(&gateway).await);
    let (anonymous, session) = (Client::new(&gateway), json!({"toolgate/session_id": "s"}));
    let [anns, bobs, anonymous_call] = [&ann, &bob, &anonymous].map(|client| client.spawn_call(&tool, session.clone()));
    origin.wait_for_requests(3).await;

    anonymous.cancel(json!(1)).await;
    bob.cancel(json!(2)).await;
    bob.cancel(json!("1")).await;
    Client { api: gateway.new_org("acme").await, ..bob }.cancel(json!(1)).await;
    ann.cancel(json!(1)).await;
    assert_eq!(anns.await.unwrap().expect(200).text, "");
    wait_for_cancelled(&gateway, 1).await;

    gate.open();
    outcome(&bobs.await.unwrap(), "ok");
    outcome(&anonymous_call.await.unwrap(), "ok");
    outcome(&ann.call(&tool, session).await, "ok");
}

#[tokio::test]
async fn a_closed_connection_aborts_an_idempotent_call() {
    let (gateway, (origin, _gate)) = (Gateway::start().await, stalled().await);
    let tool = offer(&gateway, &origin.url(), json!({"delivery": "idempotent"})).await;
    let calling = Client::new(&gateway).spawn_call(&tool, json!({}));
    origin.wait_for_requests(1).await;
    calling.abort();
    wait_for_cancelled(&gateway, 1).await;
}

#[tokio::test]
async fn a_call_goes_on_if_it_is_not_idempotent_or_another_client_waits_for_it() {
    for delivery in ["standard", "at_most_once", "idempotent"] {
        let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
        let tool = offer(&gateway, &origin.url(), json!({"delivery": delivery})).await;
        let (client, id) = (Client::initialized(&gateway).await, json!({"toolgate/call_id": "c1"}));
        let first = client.spawn_call(&tool, id.clone());
        origin.wait_for_requests(1).await;
        if delivery == "idempotent" {
            Client::new(&gateway).spawn_call(&tool, id.clone());
            wait_for_in_flight(&gateway, 2).await;
        }
        client.cancel(json!(1)).await;
        first.await.unwrap();
        gateway.settle().await;
        gate.open();
        assert_eq!(outcome(&client.call(&tool, id).await, "ok")["replayed"], true);
        assert_eq!(origin.requests().len(), 1);
    }
}
