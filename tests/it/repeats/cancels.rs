//! Reading and cancelling live calls.

use serde_json::json;
use tokio::net::TcpListener;
use tonic::Code;

use super::*;
use crate::support::grpc::proto::{
    CallRequest, CancelCallRequest, CancelCallResponse, GetCallRequest, GetCallResponse,
};
use crate::support::{App, Grpc, tool_body};

/// Takes a connection and never answers its handshake, so that a call to it stays unsent.
async fn silent() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test]
async fn a_cancel_ahead_of_its_call_holds() {
    let (mut gateway, origin) = (Gateway::start().await, Origin::start().await);
    for mode in MODES {
        let tool = tool(&gateway, &origin.url(), mode).await;
        cancel(&gateway, mode).await;
        assert_eq!(read(&gateway, mode).await.json["response"]["outcome"], "cancelled");
        call(&tool, mode).await.failure("cancelled", false);
        assert!(replayed(&call(&tool, mode).await, "cancelled"));
        if mode == "at_most_once" {
            gateway = gateway.restart().await;
            call(&tool.via(&gateway), mode).await.failure("cancelled", false);
        }
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_call_that_is_still_connecting_is_stopped_in_every_mode() {
    let (gateway, (_listener, url)) = (Gateway::start().await, silent().await);
    for mode in MODES {
        let tool = tool(&gateway, &url, mode).await;
        let running = spawn(&tool, mode);
        wait_for_state(&gateway, mode, "running").await;
        cancel(&gateway, mode).await;
        running.await.unwrap().failure("cancelled", false);
        call(&tool, mode).await.failure("cancelled", false);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cancel_on_another_replica_stops_a_claim_that_is_still_connecting() {
    let (gateway, (_listener, url)) = (Gateway::start().await, silent().await);
    let tool = gateway.tool_with(&url, json!({"delivery": "at_most_once"})).await;
    let (replica, running) = (gateway.site.start_replica().await, spawn(&tool, "c"));
    wait_for_state(&replica, "c", "running").await;
    cancel(&replica, "c").await;
    running.await.unwrap().failure("cancelled", false);
}

#[tokio::test]
async fn once_sent_only_an_idempotent_call_is_aborted() {
    let gateway = Gateway::start().await;
    for (mode, outcome) in MODES.into_iter().zip(["ok", "cancelled", "ok"]) {
        let (origin, gate) = stalled().await;
        let tool = tool(&gateway, &origin.url(), mode).await;
        let running = spawn(&tool, mode);
        origin.wait_for_requests(1).await;
        let status = read(&gateway, mode).await.json;
        assert_eq!(status, json!({"call_id": mode, "state": "running", "attempts": [], "response": null}));
        cancel(&gateway, mode).await;
        gateway.settle().await;
        gate.open();
        let result = running.await.unwrap().outcome(outcome);
        assert_eq!(result["maybe_delivered"], outcome == "cancelled");

        cancel(&gateway, mode).await;
        let status = read(&gateway, mode).await.json;
        assert_eq!([&status["state"], &status["attempts"][0]["outcome"]], ["done", outcome]);
        assert_eq!(status["response"], result);
        assert!(replayed(&call(&tool, mode).await, outcome));
        assert_eq!(origin.requests().len(), 1);
    }
}

#[tokio::test]
async fn grpc_reads_cancels_and_replays_calls_made_over_http() {
    let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let (tool, grpc) = (tool(&gateway, &origin.url(), "idempotent").await, Grpc::connect(gateway.addr).await);
    let get = async |id: &str| {
        grpc.unary::<GetCallResponse>("GetCall", GetCallRequest { call_id: id.into(), session_id: "s".into() }).await
    };
    assert_eq!(get("c").await.unwrap_err().code(), Code::NotFound);
    assert_eq!(get("").await.unwrap_err().code(), Code::InvalidArgument);

    let running = spawn(&tool, "c");
    origin.wait_for_requests(1).await;
    let status = get("c").await.unwrap();
    assert_eq!((&*status.state, status.response), ("running", None));
    let cancel = CancelCallRequest { call_id: "c".into(), session_id: "s".into() };
    grpc.unary::<CancelCallResponse>("CancelCall", cancel).await.unwrap();
    running.await.unwrap().failure("cancelled", true);
    assert_eq!(get("c").await.unwrap().response.unwrap().outcome, "cancelled");

    gate.open();
    call(&tool, "d").await.outcome("ok");
    assert_eq!(get("d").await.unwrap().attempts[0].status, Some(200));
    let again = CallRequest { tool: tool.name, call_id: "d".into(), session_id: "s".into(), ..Default::default() };
    let response = grpc.call(again.clone()).await.unwrap();
    assert_eq!((response.replayed, &*response.result_json), (true, r#"{"fine":true}"#));
    let changed = CallRequest { end_user_id: "u".into(), ..again };
    assert_eq!(grpc.call(changed).await.unwrap_err().code(), Code::AlreadyExists);
}

#[tokio::test]
async fn app_tools_are_joined_read_and_cancelled_as_webhooks_are() {
    let gateway = Gateway::start().await;
    let mut app = App::connect(&gateway, "s").await;
    for (mode, outcome) in MODES.into_iter().zip(["ok", "cancelled", "ok"]) {
        let mut body = fields(mode);
        (body["name"], body["kind"], body["url"]) = (json!(mode), json!("app"), json!(null));
        gateway.post("/v1/tools", tool_body("", body)).await.expect(201);
        let send = async |id: &str| gateway.post("/v1/calls", ids_and(id, "tool", mode)).await;
        let ahead = format!("ahead_{mode}");
        cancel(&gateway, &ahead).await;
        send(&ahead).await.failure("cancelled", false);

        let (first, second, ()) = tokio::join!(send(mode), send(mode), async {
            assert_eq!(app.frame().await["call_id"], mode);
            wait_for_state(&gateway, mode, "running").await;
            cancel(&gateway, mode).await;
            if outcome == "cancelled" {
                assert_eq!(app.frame().await, json!({"type": "tool_cancel", "call_id": mode}));
            }
            app.answer(&json!(mode), json!(7)).await;
        });
        assert_ne!(replayed(&first, outcome), replayed(&second, outcome));
        assert_eq!(read(&gateway, mode).await.json["response"]["outcome"], outcome);
        app.assert_quiet().await;
    }
}
