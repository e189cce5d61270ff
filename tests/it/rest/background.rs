//! Background calls of tools with `request` and `auth`.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use super::{argument, mapping, mtls, oauth, tokens, variable};
use crate::support::{Api, Ca, Gateway, Origin, Protocol, Site, eventually, reply};

async fn ended(api: &Api, path: &str) -> Value {
    let mut call = Value::Null;
    eventually("the job to end", async || {
        call = api.get(path).await.expect(200).json;
        call["state"] == "done" || call["state"] == "dead"
    })
    .await;
    call
}

#[tokio::test]
async fn another_process_delivers_the_mapped_request_with_its_certificate() {
    let (site, origin) = (Site::new().await, Origin::on(Protocol::Http2).asking_for_certificates().start().await);
    let accepting = site.clone().set("background.concurrency", 0).start().await;
    let request = json!({"method": "PUT", "path": {"id": argument("id")}, "query": {"shop": variable("shop")}});
    let mut fields = mapping(request, &["id"]);
    fields["auth"] = mtls(&Ca::trusted().issue_client());
    let tool = accepting.tool_with(&(origin.url() + "/{id}"), fields).await;
    let job = json!({
        "background": true, "call_id": "job", "session_id": "s1", "arguments": {"id": "A/B", "count": 2},
        "variables": {"shop": "north"},
    });
    tool.call_with(job).await.expect(202);
    accepting.stop("TERM").await;

    assert_eq!(ended(&*site.start().await, "/v1/calls/job?session_id=s1").await["response"]["outcome"], "ok");
    let seen = origin.last_request();
    assert_eq!((seen.head.method.as_str(), seen.target()), ("PUT", "/hook/A%2FB?shop=north"));
    assert_eq!((seen.text(), seen.header("x-conversation-id")), (r#"{"count":2}"#, Some("s1")));
    assert!(seen.client_certificate.is_some() && seen.request_is_signed_with(&tool.secret));
}

#[tokio::test]
async fn a_job_outlasts_an_outage_of_the_issuer() {
    let gateway = Site::new().await.set("background.retry_schedule_secs", vec![0.05]).start().await;
    for delivery in ["standard", "at_most_once"] {
        let (origin, down) = (Origin::start().await, AtomicBool::new(true));
        let status = move || if down.swap(false, SeqCst) { 503 } else { 200 };
        let issuer =
            Origin::on(Protocol::Http1).reply(move |_| reply::json(status(), json!({"access_token": "t"}))).await;
        let tool = gateway.tool_with(&origin.url(), json!({"auth": oauth(&issuer.url()), "delivery": delivery})).await;
        tool.call_with(json!({"background": true, "call_id": delivery})).await.expect(202);
        let call = ended(&gateway, &format!("/v1/calls/{delivery}")).await;
        assert_eq!([&call["attempts"][0]["outcome"], &call["response"]["outcome"]], ["auth_failed", "ok"], "{call}");
        assert_eq!(tokens(&origin), ["t"]);
    }
}

#[tokio::test]
async fn a_call_that_cannot_be_mapped_is_not_queued() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let fields = mapping(json!({"method": "GET", "query": {"shop": variable("shop")}}), &[]);
    let tool = gateway.tool_with(&origin.url(), fields).await;
    tool.call_with(json!({"background": true, "call_id": "job"})).await.failure("invalid_arguments", false);
    gateway.get("/v1/calls/job").await.refusal(404, "not_found");
}
