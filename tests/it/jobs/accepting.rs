//! What a 202 promises, and what is refused instead.

use futures_util::future::join_all;

use super::*;
use crate::support::grpc::proto::{
    CallRequest, CancelCallRequest, CancelCallResponse, GetCallRequest, GetCallResponse,
};
use crate::support::{Grpc, tool_body};

#[tokio::test]
async fn an_accepted_job_survives_a_kill_and_arrives_whole() {
    let (site, origin) = (site(&[]).await, Origin::start().await);
    let gateway = accepting_only(&site).await;
    let tool = patient_tool(&gateway, &origin.url(), "standard").await;
    let numbers = r#"{"id":123456789012345678901234567890,"price":1.10}"#;
    let ids = r#""call_id":"j","session_id":"s","end_user_id":"u","background":true"#;
    let body = format!(r#"{{"tool":"{}",{ids},"arguments":{numbers},"variables":{numbers}}}"#, tool.name);
    let queued = gateway.post_raw("/v1/calls", body).await.expect(202).json;
    assert_eq!([&queued["call_id"], &queued["state"]], ["j", "queued"]);
    let waiting = json!({"call_id": "j", "state": "queued", "attempts": [], "response": null});
    assert_eq!(read(&gateway, "j?session_id=s").await, waiting);
    gateway.stop("KILL").await;

    let gateway = site.start().await;
    let call = ended(&gateway, "j?session_id=s", "done", "ok").await;
    assert_eq!((&call["response"]["result"], attempts(&call).len()), (&json!({"fine": true}), 1));
    gateway.get("/v1/calls/j").await.refusal(404, "not_found");
    let seen = origin.last_request();
    assert!(seen.is_signed_with(&tool.secret));
    assert_eq!(seen.text().matches(numbers).count(), 2, "{}", seen.text());
    assert_eq!(["call_id", "session_id", "end_user_id"].map(|id| seen.json()[id].clone()), ["j", "s", "u"]);
}

#[tokio::test]
async fn copies_make_one_job_and_other_content_conflicts() {
    let (site, origin) = (site(&[]).await, Origin::start().await);
    let first = site.start().await;
    let (tool, other) = (patient_tool(&first, &origin.url(), "standard").await, first.tool(&origin.url()).await);
    let copies = join_all((0..100).map(|_| queue(&tool, "j"))).await;
    assert_eq!(copies.iter().filter(|copy| copy["replayed"] != true).count(), 1);
    ended(&first, "j", "done", "ok").await;

    let assert_remembered = async |tool: Tool| {
        for (field, value) in [
            ("tool", json!(other.name)),
            ("arguments", json!({"a": 1})),
            ("variables", json!({"a": 1})),
            ("end_user_id", json!("u")),
        ] {
            tool.call_with(with(job("j"), field, value)).await.expect(409);
        }
        assert_eq!(queue(&tool, "j").await, json!({"call_id": "j", "state": "done", "replayed": true}));
        tool.call_with(json!({"call_id": "j"})).await.expect(409);
    };
    assert_remembered(tool.clone()).await;
    let fresh = first.restart().await;
    assert_remembered(tool.via(&fresh)).await;
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn grpc_queues_reads_and_cancels() {
    let (gateway, origin) = (site(&[NEVER]).await.start().await, answering(&[200, 503]).await);
    let (tool, grpc) = (gateway.tool(&origin.url()).await, Grpc::connect(gateway.addr).await);
    let request =
        |id: &str| CallRequest { tool: tool.name.clone(), call_id: id.into(), background: true, ..Default::default() };
    let get = async |id: &str| {
        grpc.unary::<GetCallResponse>("GetCall", GetCallRequest { call_id: id.into(), ..Default::default() }).await
    };
    assert_eq!(get("j").await.unwrap_err().code(), tonic::Code::NotFound);
    let queued = grpc.call(request("j")).await.unwrap();
    assert_eq!((&*queued.call_id, &*queued.state, queued.replayed), ("j", "queued", false));
    ended(&gateway, "j", "done", "ok").await;
    let call = get("j").await.unwrap();
    assert_eq!((&*call.state, call.attempts[0].status), ("done", Some(200)));
    assert_eq!(call.response.unwrap().result_json, r#"{"fine":true}"#);
    assert!(grpc.call(request("j")).await.unwrap().replayed);
    assert_eq!(queue(&tool, "j").await["replayed"], true);
    let conflict = grpc.call(CallRequest { end_user_id: "u".into(), ..request("j") }).await.unwrap_err();
    assert_eq!(conflict.metadata().get("toolgate-code").unwrap(), "conflict");

    grpc.call(request("k")).await.unwrap();
    awaiting_retry(&gateway, "k").await;
    assert_eq!(get("k").await.unwrap().response, None);
    let cancel = CancelCallRequest { call_id: "k".into(), ..Default::default() };
    grpc.unary::<CancelCallResponse>("CancelCall", cancel).await.unwrap();
    assert_eq!(get("k").await.unwrap().response.unwrap().outcome, "cancelled");
}

#[tokio::test]
async fn mistakes_are_answered_at_once_and_leave_the_id_free() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    gateway.post("/v1/tools", tool_body("", json!({"name": "show", "kind": "app", "url": null}))).await.expect(201);
    let for_app = with(with(job("j"), "tool", "show"), "session_id", "s");
    assert_eq!(tool.call_with(for_app).await.refusal(422, "validation")["field"], "background");
    tool.call_with(with(job("j"), "tool", "nothing")).await.failure("unknown_tool", false);
    tool.call_with(with(job("j"), "arguments", json!({"a": 1}))).await.failure("invalid_arguments", false);
    gateway.get("/v1/calls/j").await.refusal(404, "not_found");
    queue(&tool, "j").await;
    ended(&gateway, "j", "done", "ok").await;
}

#[tokio::test]
async fn ask_first_is_confirmed_before_queueing_and_a_full_backlog_spends_no_token() {
    let (site, origin) = (site(&[]).await.set("background.org_backlog", 1), Origin::start().await);
    let gateway = accepting_only(&site).await;
    let tool = gateway.tool_with(&origin.url(), json!({"ask_first": true})).await;
    let token = tool.call_with(job("j")).await.outcome("needs_confirmation")["confirmation_token"].clone();
    gateway.get("/v1/calls/j").await.refusal(404, "not_found");
    let confirmed = with(job("j"), "confirmation_token", token);

    queue(&gateway.tool(&origin.url()).await, "filler").await;
    tool.call_with(confirmed.clone()).await.refusal(429, "rate_limited");
    cancel(&gateway, "filler").await;
    tool.call_with(confirmed.clone()).await.expect(202);
    gateway.stop("TERM").await;

    let gateway = site.start().await;
    let tool = tool.via(&gateway);
    ended(&gateway, "j", "done", "ok").await;
    assert_eq!(tool.call_with(confirmed.clone()).await.expect(202).json["replayed"], true);
    tool.call_with(with(confirmed, "call_id", "k")).await.outcome("needs_confirmation");
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn the_backlog_holds_exactly_its_limit_for_each_organisation() {
    let gateway = site(&[]).await.set("background.org_backlog", 3).start().await;
    let (origin, gate) = stalling().await;
    let tool = patient_tool(&gateway, &origin.url(), "standard").await;
    let replies = join_all((0..12).map(|id| tool.call_with(job(&id.to_string())))).await;
    let (accepted, refused): (Vec<_>, Vec<_>) = (0..12).partition(|id| replies[*id].status == 202);
    assert_eq!(accepted.len(), 3);
    for id in &refused {
        replies[*id].refusal(429, "rate_limited");
        assert!(replies[*id].headers.contains_key("retry-after"));
        gateway.get(&format!("/v1/calls/{id}")).await.refusal(404, "not_found");
    }
    assert_eq!(queue(&tool, &accepted[0].to_string()).await["replayed"], true);
    deliver_another(&gateway.new_org("acme").await).await;

    gate.open();
    for id in accepted {
        ended(&gateway, &id.to_string(), "done", "ok").await;
    }
    for id in &refused[..3] {
        queue(&tool, &id.to_string()).await;
    }
}

#[tokio::test]
async fn arguments_and_results_are_sealed() {
    let site = site(&[]).await;
    let gateway = site.start().await;
    for (id, status, state, outcome) in [("kept-ok", 200, "done", "ok"), ("kept-bad", 400, "dead", "http_error")] {
        let answer = move |_| reply::json(status, json!({"error": "canary-answer"}));
        let origin = Origin::on(Protocol::Http1).reply(answer).await;
        let tool = patient_tool(&gateway, &origin.url(), "at_most_once").await;
        let body = json!({"call_id": id, "arguments": {"a": "canary-argument"}, "variables": {"v": "canary-variable"}});
        tool.call_with(with(body.clone(), "background", true)).await.expect(202);
        assert!(ended(&gateway, id, state, outcome).await["response"].to_string().contains("canary-answer"));
        tool.call_with(with(body, "session_id", "live")).await.outcome(outcome);
    }
    assert!(!gateway.stop("KILL").await.stderr.contains("canary-"));
    assert!(site.store_reveals("kept-bad").await, "the search finds what is there");
    assert!(!site.store_reveals("canary-").await);
}

#[tokio::test]
async fn ended_jobs_expire_and_waiting_ones_do_not() {
    let site = site(&[NEVER]).await.set("background.keep_hours", 0.0001);
    let (gateway, origin) = (site.start().await, answering(&[503, 400, 200]).await);
    let tool = gateway.tool(&origin.url()).await;
    queue(&tool, "waiting").await;
    awaiting_retry(&gateway, "waiting").await;
    for id in ["dead", "done"] {
        queue(&tool, id).await;
        eventually("the job to expire", async || gateway.get(&format!("/v1/calls/{id}")).await.status == 404).await;
    }
    assert_eq!(gateway.get("/v1/calls?state=dead").await.expect(200).json["data"], json!([]));
    retry(&gateway, "dead").await.refusal(404, "not_found");
    assert_eq!(read(&gateway, "waiting").await["state"], "queued");

    let forgetful = gateway.restart().await;
    assert_ne!(queue(&tool.via(&forgetful), "done").await["replayed"], true);
    origin.wait_for_requests(4).await;
}

#[tokio::test]
async fn jobs_too_large_to_share_a_lease_all_run_at_once() {
    let (site, (origin, gate)) = (site(&[]).await, stalling().await);
    let gateway = accepting_only(&site).await;
    let tool = patient_tool(&gateway, &origin.url(), "standard").await;
    for id in 0..6 {
        tool.call_with(with(job(&id.to_string()), "arguments", json!({"x": "x".repeat(900_000)}))).await.expect(202);
    }
    gateway.stop("TERM").await;
    let gateway = site.start().await;
    origin.wait_for_requests(6).await;
    // The jobs of one lease end theirs at the same moment.
    assert_eq!(site.select("SELECT CAST(COUNT(DISTINCT due_at) AS TEXT) FROM calls").await, "3");
    gate.open();
    ended(&gateway, "5", "done", "ok").await;
}
