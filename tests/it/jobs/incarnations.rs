//! An organisation is deleted and made again under its id. Nothing of the old one reaches the new one.

use tokio::task::JoinHandle;

use super::*;
use crate::support::{App, Wire, tool_body};

async fn recreate(gateway: &Gateway) -> Api {
    gateway.delete("/v1/orgs/acme").await.expect(204);
    gateway.new_org("acme").await
}

async fn answering_to(owner: &'static str) -> (Origin, Gate) {
    let gate = Gate::default();
    let answer = move || reply::json(200, json!({"owner": owner}));
    (Origin::on(Protocol::Http1).reply_behind(&gate, answer).await, gate)
}

async fn begin_job_and_claim(org: &Api, origin: &Origin) -> JoinHandle<Reply> {
    let tool = patient_tool(org, &origin.url(), "at_most_once").await;
    queue(&tool, "job").await;
    let claim = tokio::spawn(async move { tool.call_with(json!({"call_id": "claim"})).await });
    origin.wait_for_requests(2).await;
    claim
}

#[tokio::test]
async fn the_new_owner_of_a_call_id_gets_its_own_result() {
    let gateway = site(&[]).await.start().await;
    let ((old_origin, old_gate), (new_origin, new_gate)) = (answering_to("old").await, answering_to("new").await);
    let old_claim = begin_job_and_claim(&gateway.new_org("acme").await, &old_origin).await;
    let acme = recreate(&gateway).await;
    for id in ["job", "claim"] {
        acme.get(&format!("/v1/calls/{id}")).await.refusal(404, "not_found");
    }
    let new_claim = begin_job_and_claim(&acme, &new_origin).await;

    old_gate.open();
    assert_eq!(old_claim.await.unwrap().outcome("ok")["result"]["owner"], "old");
    deliver_another(&gateway).await;
    assert_eq!(
        gateway.site.select("SELECT MIN(state) || MAX(state) FROM calls WHERE org_id = 'acme'").await,
        "runningrunning"
    );

    new_gate.open();
    assert_eq!(new_claim.await.unwrap().outcome("ok")["result"]["owner"], "new");
    for id in ["job", "claim"] {
        assert_eq!(ended(&acme, id, "done", "ok").await["response"]["result"]["owner"], "new");
    }
}

#[tokio::test]
async fn a_slow_request_under_the_old_key_writes_nothing() {
    let (gateway, origin) = (site(&[]).await.set("server.body_timeout_secs", 30).start().await, Origin::start().await);
    let old = gateway.new_org("acme").await;
    let tool = old.tool(&origin.url()).await;
    let requests = [
        ("/v1/tools", tool_body(&origin.url(), json!({})).to_string()),
        ("/v1/calls", with(job("j"), "tool", tool.name.as_str()).to_string()),
    ];
    let mut wires = Vec::new();
    for (path, body) in &requests {
        let mut wire = Wire::connect(gateway.addr).await;
        wire.send(format!("{}Content-Length: {}\r\nExpect: 100-continue\r\n\r\n", old.raw_post(path), body.len()))
            .await;
        // The key has been accepted by the time the gateway asks for the body.
        assert!(wire.message().await.starts_with("HTTP/1.1 100"));
        wires.push(wire);
    }

    let acme = recreate(&gateway).await;
    for (mut wire, (_, body)) in wires.into_iter().zip(requests) {
        wire.send(body).await;
        let answer = wire.message().await;
        assert!(answer.starts_with("HTTP/1.1 404") || answer.contains("unknown_tool"), "{answer}");
    }
    assert_eq!(acme.get("/v1/tools").await.expect(200).json["data"], json!([]));
    acme.get("/v1/calls/j").await.refusal(404, "not_found");
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn the_sockets_of_a_suspended_or_deleted_organisation_close() {
    let gateway = Gateway::start().await;
    let (acme, mut bystander) = (gateway.new_org("acme").await, App::connect(&gateway, "s").await);
    let app = App::connect(&acme, "s").await;
    gateway.patch("/v1/orgs/acme", json!({"suspended": true})).await.expect(200);
    assert_eq!(app.closed().await, (1008, "The organisation was suspended or deleted.".into()));

    gateway.patch("/v1/orgs/acme", json!({"suspended": false})).await.expect(200);
    let mut app = App::connect(&acme, "s").await;
    app.assert_quiet().await;
    recreate(&gateway).await;
    assert_eq!(app.closed().await.0, 1008);
    bystander.assert_quiet().await;
}
