//! A framework's retry: the same call again without an id, to a tool that has no window of its own.

use super::*;

fn meta() -> Value {
    json!({"toolgate/session_id": "s", "toolgate/confirmed": true})
}

fn guarded() -> [Value; 2] {
    [json!({"delivery": "at_most_once"}), json!({"ask_first": true})]
}

/// Makes a call whose client leaves before the answer, and lets it end.
async fn abandon(gateway: &Gateway, tool: &Tool, meta: Value, (origin, gate): &(Origin, Gate), hangs_up: bool) {
    let client = Client::initialized(gateway).await;
    let calling = client.spawn_call(tool, meta);
    origin.wait_for_requests(1).await;
    if hangs_up {
        calling.abort();
    } else {
        client.cancel(json!(1)).await;
    }
    let _ = calling.await;
    gateway.settle().await;
    gate.open();
    wait_for_in_flight(gateway, 0).await;
}

#[tokio::test]
async fn it_joins_a_running_call_but_not_one_whose_client_got_the_result() {
    for fields in guarded() {
        let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
        let (client, tool) = (Client::new(&gateway), offer(&gateway, &origin.url(), fields).await);
        let first = client.spawn_call(&tool, meta());
        origin.wait_for_requests(1).await;
        let retry = client.spawn_call(&tool, meta());
        wait_for_in_flight(&gateway, 2).await;
        // This also gives the retry time to reach the window, since being in flight does not show that.
        outcome(&client.call(&tool, json!({"toolgate/session_id": "s", "toolgate/timeout_ms": 300})).await, "timeout");
        gate.open();

        let (first, retry) = (first.await.unwrap(), retry.await.unwrap());
        assert_ne!(outcome(&first, "ok")["call_id"], outcome(&retry, "ok")["call_id"]);
        assert_eq!(retry.json["result"]["content"][0], first.json["result"]["content"][0]);
        assert!(retry.json["result"]["content"][1]["text"].as_str().unwrap().contains("repeats"));
        assert_eq!(outcome(&client.call(&tool, meta()).await, "ok")["replayed"], false);
        assert_eq!(origin.requests().len(), 2);
    }
}

#[tokio::test]
async fn it_gets_the_result_of_a_call_whose_client_left() {
    for (fields, hangs_up) in guarded().into_iter().flat_map(|fields| [(fields.clone(), true), (fields, false)]) {
        let (gateway, endpoint) = (Gateway::start().await, stalled().await);
        let (client, tool) = (Client::new(&gateway), offer(&gateway, &endpoint.0.url(), fields).await);
        abandon(&gateway, &tool, meta(), &endpoint, hangs_up).await;
        for meta in [meta(), json!({"toolgate/session_id": "s"})] {
            assert_eq!(outcome(&client.call(&tool, meta).await, "ok")["replayed"], true);
        }
        for key in ["toolgate/call_id", "toolgate/session_id", "toolgate/end_user_id"] {
            let mut other = meta();
            other[key] = json!("other");
            assert_eq!(outcome(&client.call(&tool, other).await, "ok")["replayed"], false, "{key}");
        }
        assert_ne!(tool.call_with(json!({"session_id": "s", "agent_id": "a1"})).await.json["replayed"], true);
    }
}

#[tokio::test]
async fn it_is_a_new_call_without_a_session_for_other_tools_and_with_a_window_of_zero() {
    for (fields, meta) in [
        (json!({"delivery": "at_most_once"}), json!({})),
        (json!({"delivery": "standard"}), meta()),
        (json!({"delivery": "at_most_once", "repeat_window_secs": 0}), meta()),
    ] {
        let (gateway, endpoint) = (Gateway::start().await, stalled().await);
        let tool = offer(&gateway, &endpoint.0.url(), fields).await;
        abandon(&gateway, &tool, meta.clone(), &endpoint, true).await;
        assert_eq!(outcome(&Client::new(&gateway).call(&tool, meta).await, "ok")["replayed"], false);
    }
}

#[tokio::test]
async fn a_booking_is_caught_for_two_minutes_by_the_store() {
    let (gateway, endpoint) = (Gateway::start().await, stalled().await);
    let tool = offer(&gateway, &endpoint.0.url(), json!({"delivery": "at_most_once"})).await;
    abandon(&gateway, &tool, meta(), &endpoint, false).await;
    let gateway =
        if gateway.site.is_on_postgres() { gateway.site.start_replica().await } else { gateway.restart().await };
    for is_caught in [true, false] {
        gateway.site.execute("UPDATE calls SET changed_at = changed_at - 61000").await;
        assert_eq!(outcome(&Client::new(&gateway).call(&tool, meta()).await, "ok")["replayed"], is_caught);
    }
}

#[tokio::test]
async fn after_an_abort_it_is_sent_under_the_first_calls_idempotency_key() {
    let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let tool = offer(&gateway, &origin.url(), json!({"ask_first": true, "delivery": "idempotent"})).await;
    let first = Client::new(&gateway).spawn_call(&tool, meta());
    origin.wait_for_requests(1).await;
    first.abort();
    wait_for_in_flight(&gateway, 0).await;
    gate.open();
    for _ in 0..2 {
        outcome(&Client::new(&gateway).call(&tool, meta()).await, "ok");
    }
    let keys = Vec::from_iter(origin.requests().iter().map(|seen| seen.header("idempotency-key").unwrap().to_owned()));
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}
