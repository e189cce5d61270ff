//! Queued jobs whose tool, organisation or sealing key changes under them.

use super::*;
use crate::support::{Wire, net, soon};

#[tokio::test]
async fn a_job_follows_its_tools_new_name_url_headers_and_secret() {
    let (site, old, new) = (site(&[]).await, Origin::start().await, Origin::start().await);
    let gateway = accepting_only(&site).await;
    let tool = gateway.tool(&old.url()).await;
    queue(&tool, "j").await;
    patch(&gateway, &tool.path(), json!({"name": "renamed", "url": new.url(), "headers": {"X-A": "new"}})).await;
    let rotated = gateway.post(&format!("{}/secret", tool.path()), json!({})).await.expect(200).json;
    gateway.stop("TERM").await;

    ended(&*site.start().await, "j", "done", "ok").await;
    let seen = new.last_request();
    assert!(seen.is_signed_with(rotated["secret"].as_str().unwrap()));
    assert_eq!((seen.header("x-a"), old.connections()), (Some("new"), 0));
}

#[tokio::test]
async fn a_deleted_tools_job_dies_and_never_reaches_a_namesake() {
    let (site, origin) = (site(&[]).await, Origin::start().await);
    let gateway = accepting_only(&site).await;
    let tool = gateway.tool(&origin.url()).await;
    queue(&tool, "j").await;
    delete(&gateway, &tool.path()).await;
    assert_eq!(queue(&tool, "j").await["replayed"], true);
    gateway.tool_with(&origin.url(), json!({"name": tool.name})).await;

    gateway.stop("TERM").await;
    let gateway = site.start().await;
    ended(&gateway, "j", "dead", "unknown_tool").await;
    retry(&gateway, "j").await.refusal(409, "conflict");
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_job_that_may_have_arrived_says_so_however_it_ends() {
    let gateway = site(&[0.05]).await.start().await;
    for (id, outcome) in [("deleted", "unknown_tool"), ("moved", "unreachable"), ("stricter", "interrupted")] {
        let (arrived, hang_up, closed) = (Gate::default(), Gate::default(), net::closed_port());
        let gates = (arrived.clone(), hang_up.clone());
        let script = move |mut wire: Wire<_>, _| {
            let (arrived, hang_up) = gates.clone();
            async move {
                wire.message().await;
                arrived.open();
                hang_up.pass().await;
            }
        };
        let origin = Origin::on(Protocol::Http1).script(script).await;
        let tool = patient_tool(&gateway, &origin.url(), "standard").await;
        queue(&tool, id).await;
        soon("the first attempt", arrived.pass()).await;
        let (path, nowhere) = (tool.path(), format!("https://{}/", closed.local_addr().unwrap()));
        match id {
            "deleted" => delete(&gateway, &path).await,
            "moved" => patch(&gateway, &path, json!({"url": nowhere})).await,
            _ => patch(&gateway, &path, json!({"delivery": "at_most_once"})).await,
        }
        hang_up.open();
        let call = ended(&gateway, id, "dead", outcome).await;
        assert_eq!((&call["response"]["maybe_delivered"], origin.connections()), (&json!(true), 1), "{call}");
    }
}

#[tokio::test]
async fn a_suspended_organisations_jobs_wait_and_a_deleted_ones_vanish() {
    let (site, origin) = (site(&[]).await, Origin::start().await);
    let gateway = accepting_only(&site).await;
    let (paused, gone) = (gateway.new_org("paused").await, gateway.new_org("gone").await);
    let tool = paused.tool(&origin.url()).await;
    queue(&tool, "j").await;
    queue(&gone.tool(&origin.url()).await, "doomed-job").await;
    patch(&gateway, "/v1/orgs/paused", json!({"suspended": true})).await;
    tool.call_with(job("k")).await.refusal(403, "account_suspended");
    delete(&gateway, "/v1/orgs/gone").await;
    let successor = gateway.new_org("gone").await;
    successor.get("/v1/calls/doomed-job").await.refusal(404, "not_found");
    gateway.stop("TERM").await;

    let gateway = site.start().await;
    deliver_another(&gateway).await;
    assert_eq!(origin.connections(), 0);
    patch(&gateway, "/v1/orgs/paused", json!({"suspended": false})).await;
    let paused = gateway.with_key(paused.key());
    assert_eq!(attempts(&ended(&paused, "j", "done", "ok").await).len(), 1);
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn under_the_wrong_key_jobs_wait_without_spending_attempts() {
    let (site, origin) = (site(&[]).await, Origin::start().await);
    let gateway = accepting_only(&site).await;
    for delivery in ["standard", "at_most_once"] {
        queue(&patient_tool(&gateway, &origin.url(), delivery).await, delivery).await;
    }
    gateway.stop("TERM").await;

    let gateway = site.clone().env("TOOL_SECRET_KEY", &Site::secret_key(2)).start().await;
    deliver_another(&gateway).await;
    for id in ["standard", "at_most_once"] {
        assert!(attempts(&when(&gateway, id, |call| call["state"] == "queued").await).is_empty());
    }
    gateway.stop("TERM").await;
    assert_eq!(origin.connections(), 0);

    let gateway = site.start().await;
    for id in ["standard", "at_most_once"] {
        assert_eq!(attempts(&ended(&gateway, id, "done", "ok").await).len(), 1);
    }
}
