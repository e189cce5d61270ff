//! What one replica does holds on the other.

use std::time::Duration;

use futures_util::future::join_all;

use super::*;
use crate::support::smtp::Smtp;
use crate::support::{Origin, Protocol, reply};

async fn the_promised_time() {
    tokio::time::sleep(Duration::from_secs(2)).await;
}

async fn patch(api: &Api, path: &str, body: Value) {
    api.patch(path, body).await.expect(200);
}

/// Sends the same call twenty times at once, half to each replica.
async fn race(replicas: &[Gateway; 2], tool: &Tool, fields: Value) -> Vec<Reply> {
    join_all((0..20).map(async |n| tool.via(&replicas[n % 2]).call_with(fields.clone()).await)).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_changed_tool_and_a_rotated_secret_hold_within_two_seconds() {
    let (replicas, load) = pair_under_load(&site().await).await;
    let (old, new) = (Origin::start().await, Origin::start().await);
    let tool = shared_tool(&replicas, &old.url(), json!({})).await;
    let ([a, b], path) = (&replicas, format!("/v1/tools/{}", tool.id));

    patch(a, &path, json!({"url": new.url()})).await;
    the_promised_time().await;
    tool.via(b).call().await.outcome("ok");
    assert_eq!((old.requests().len(), new.requests().len()), (0, 1));

    let rotated = b.post(&format!("{path}/secret"), json!({})).await.expect(200).json;
    the_promised_time().await;
    tool.via(a).call().await.outcome("ok");
    assert!(new.last_request().is_signed_with(rotated["secret"].as_str().unwrap()));
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_suspension_and_a_revoked_key_hold_within_two_seconds() {
    let ([a, b], load) = pair_under_load(&site().await).await;
    a.post("/v1/orgs", json!({"id": "acme", "name": "Acme"})).await.expect(201);
    let key = a.post("/v1/keys", json!({"org_id": "acme", "scopes": ["agent:write", "call"]})).await.expect(201).json;
    let origin = Origin::start().await;
    let tool = a.with_key(key["key"].as_str()).tool(&origin.url()).await.via(&b.with_key(key["key"].as_str()));
    eventually("the key and the tool to spread", async || tool.call().await.json["ok"] == true).await;

    patch(&a, "/v1/orgs/acme", json!({"suspended": true})).await;
    the_promised_time().await;
    tool.call().await.refusal(403, "account_suspended");

    a.delete(&format!("/v1/keys/{}", key["id"].as_str().unwrap())).await.expect(204);
    the_promised_time().await;
    tool.call().await.refusal(401, "unauthorized");
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_confirmation_a_claim_and_a_job_each_run_once() {
    let (replicas, load) = pair_under_load(&site().await).await;
    let origin = Origin::start().await;
    let asking = shared_tool(&replicas, &origin.url(), json!({"ask_first": true})).await;
    let token = asking.call().await.outcome("needs_confirmation")["confirmation_token"].clone();
    let replies = race(&replicas, &asking, json!({"confirmation_token": token})).await;
    assert_eq!(replies.iter().filter(|reply| reply.json["outcome"] == "needs_confirmation").count(), 19);
    assert_eq!(origin.requests().len(), 1);

    for (id, delivery, status) in [("claim", "at_most_once", 200), ("job", "standard", 202)] {
        let origin = Origin::start().await;
        let tool = shared_tool(&replicas, &origin.url(), json!({"delivery": delivery})).await;
        let replies = race(&replicas, &tool, json!({"call_id": id, "background": id == "job"})).await;
        let firsts = replies.into_iter().map(|reply| reply.expect(status).json).filter(|json| json["replayed"] != true);
        assert_eq!(firsts.count(), 1, "{id}");
        delivered(&replicas[1], id).await;
        assert_eq!(origin.requests().len(), 1, "{id}");
    }
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn failures_add_up_and_lead_to_one_mail() {
    let smtp = Smtp::start().await;
    let site = site().await.set("failures.report_every_minutes", 0.005).set("failures.failures_to_mail", 20);
    let site = site.set("mail.smtp_url", format!("smtp://{}", smtp.addr)).set("mail.from", "toolgate@example.test");
    let (replicas, load) = pair_under_load(&site).await;
    patch(&replicas[0], "/v1/orgs/default", json!({"admin_emails": ["admin@example.test"]})).await;
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(500, json!({}))).await;
    let tool = shared_tool(&replicas, &origin.url(), json!({})).await;
    let path = format!("/v1/tools/{}", tool.id);

    // Neither replica reaches the threshold alone in the first round, and both do in the second.
    for total in [20, 40] {
        for reply in race(&replicas, &tool, json!({})).await {
            reply.outcome("http_error");
        }
        for replica in &replicas {
            eventually("the sum", async || replica.get(&path).await.json["recent_failures"] == total).await;
        }
        smtp.wait_for_mails(1).await;
    }
    load.finish().await;
    assert_eq!(smtp.connections(), 1);
}
