//! `POST /v1/agents/{agent_id}/warm`.

use serde_json::Value;

use super::sharing::{on_next_worker, origins};
use super::*;
use crate::support::grpc::{Grpc, proto};
use crate::support::{Reply, eventually};

const WARM: &str = "/v1/agents/a1/warm";

/// Gives the agent all of the organisation's tools, and warms it.
pub async fn warm_all(api: &Api, body: Value) -> Reply {
    let listed = api.get("/v1/tools").await.expect(200).json;
    let ids = Vec::from_iter(listed["data"].as_array().unwrap().iter().map(|tool| &tool["id"]));
    api.put("/v1/agents/a1/tools", json!({"tool_ids": ids})).await.expect(200);
    api.post(WARM, body).await.expect(202)
}

/// A warming holds memory until its last step has ended.
pub async fn wait_for_warming(gateway: &Gateway) {
    eventually("warming to end", async || gateway.metrics().await.sum("toolgate_buffered_bytes", &[]) == 0.0).await;
}

fn client_credentials(issuer: &Origin) -> Value {
    let auth =
        json!({"type": "oauth2_client_credentials", "token_url": issuer.url(), "client_id": "a", "client_secret": "b"});
    json!({"auth": auth})
}

#[tokio::test]
async fn the_first_call_finds_its_connection_and_its_token_on_any_worker() {
    for protocol in Protocol::TLS {
        let gateway = Site::new().await.set("server.workers", 4).start().await;
        let origin = Origin::on(protocol).start().await;
        let issuer = Origin::on(protocol).reply(|_| reply::json(200, json!({"access_token": "issued"}))).await;
        let tools =
            [gateway.tool_with(&origin.url(), client_credentials(&issuer)).await, gateway.tool(&origin.url()).await];
        let counts = || (origin.connections(), issuer.requests().len());

        assert_eq!(warm_all(&gateway, json!({})).await.json, json!({"agent_id": "a1", "tools": 2}));
        wait_for_warming(&gateway).await;
        assert_eq!((counts(), origin.requests().len()), ((1, 1), 0), "{protocol:?}");

        for tool in tools.iter().cycle().take(4) {
            on_next_worker(tool, &gateway).call().await.outcome("ok");
        }
        assert_eq!((counts(), origin.requests()[0].header("authorization")), ((1, 1), Some("Bearer issued")));
    }
}

#[tokio::test]
async fn only_what_is_cold_or_about_to_expire_is_warmed_again() {
    let gateway = Site::new().await.set("pool.max_age_secs", 8).start().await;
    let origin = Origin::start().await;
    let issuing = async |secs: u32| {
        let token = move |_| reply::json(200, json!({"access_token": "issued", "expires_in": secs}));
        let issuer = Origin::on(Protocol::Http1).reply(token).await;
        gateway.tool_with(&origin.url(), client_credentials(&issuer)).await;
        issuer
    };
    let (brief, lasting) = (issuing(6).await, issuing(3600).await);
    eventually("a second connection and token", async || {
        warm_all(&gateway, json!({})).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        origin.connections() > 1 && brief.requests().len() > 1
    })
    .await;
    assert_eq!((origin.connections(), lasting.requests().len()), (2, 1));
}

#[tokio::test]
async fn it_answers_at_once_and_many_warmings_make_one_attempt() {
    let gateway = Site::new().await.set("server.workers", 4).start().await;
    let silent =
        Origin::on(Protocol::Plain).script(|wire, _| async move { (std::future::pending::<()>().await, wire).0 });
    let (silent, issuer) = (silent.await, Origin::on(Protocol::Http1).behind(&Gate::default()).await);
    gateway.tool_with(&silent.url().replace("http:", "https:"), client_credentials(&issuer)).await;
    warm_all(&gateway, json!({})).await;

    let warm = async |_| Api::new(gateway.addr).with_key(gateway.key()).post_raw(WARM, "").await.expect(202);
    join_all((0..40).map(warm)).await;
    issuer.wait_for_requests(1).await;
    eventually("the connection", async || silent.connections() > 0).await;
    assert_eq!((silent.connections(), issuer.connections()), (1, 1));
}

#[tokio::test]
async fn its_failures_at_a_token_endpoint_start_no_pause() {
    let (gateway, origin, mended) = (Gateway::start().await, Origin::start().await, Gate::default());
    let is_mended = mended.clone();
    let token = move |_| reply::json(if is_mended.is_open() { 200 } else { 503 }, json!({"access_token": "issued"}));
    let issuer = Origin::on(Protocol::Http1).reply(token).await;
    let tool = gateway.tool_with(&origin.url(), client_credentials(&issuer)).await;
    eventually("three failures", async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        warm_all(&gateway, json!({})).await;
        wait_for_warming(&gateway).await;
        issuer.requests().len() >= 3
    })
    .await;
    mended.open();
    tool.call().await.outcome("ok");
}

#[tokio::test]
async fn a_renewal_of_its_that_hangs_leaves_a_call_the_old_token() {
    let (gateway, origin, asked) = (Gateway::start().await, Origin::start().await, Gate::default());
    let issuer = Origin::on(Protocol::Http1).serve(move |_| {
        let is_first = !asked.is_open();
        asked.open();
        async move {
            if !is_first {
                std::future::pending::<()>().await;
            }
            reply::json(200, json!({"access_token": "issued", "expires_in": 40}))
        }
    });
    let issuer = issuer.await;
    let tool = gateway.tool_with(&origin.url(), client_credentials(&issuer)).await;
    let started = tokio::time::Instant::now();
    tool.call().await.outcome("ok");
    // The token is renewed by a warming from 26 seconds on, and by a call from 36.
    tokio::time::sleep_until(started + Duration::from_secs(34)).await;
    warm_all(&gateway, json!({})).await;
    issuer.wait_for_requests(2).await;
    tokio::time::sleep_until(started + Duration::from_millis(36_300)).await;
    tool.call_with(json!({"timeout_ms": 2000})).await.outcome("ok");
}

#[tokio::test]
async fn its_rate_bounds_the_requests_and_the_connections_that_they_open() {
    let site = Site::new().await.set("limits.warms_per_minute", 2).set("egress.allow_orgs", vec!["*"]);
    let (gateway, origins) = (site.start().await, origins(5).await);
    join_all(origins.iter().map(async |origin| gateway.tool(&origin.url()).await)).await;
    warm_all(&gateway, json!({})).await;
    gateway.post(WARM, json!({})).await.expect(202);

    let refused = gateway.post(WARM, json!({})).await;
    assert!(refused.refusal(429, "rate_limited")["message"].as_str().unwrap().contains("warms_per_minute = 2"));
    assert!(refused.headers.contains_key("retry-after"));
    wait_for_warming(&gateway).await;
    assert_eq!(origins.iter().map(Origin::connections).sum::<usize>(), 2);
    assert_eq!(gateway.new_org("acme").await.post(WARM, json!({})).await.expect(202).json["tools"], 0);
}

#[tokio::test]
async fn it_takes_a_quarter_of_the_pool_at_most_and_never_a_place_that_is_taken() {
    let gateway = Site::new().await.set("pool.max_idle", 4).set("egress.allow_orgs", vec!["*"]).start().await;
    let (own, theirs) = (origins(3).await, origins(6).await);
    let tools = join_all(own.iter().map(async |origin| gateway.tool(&origin.url()).await)).await;
    let warm_another_org = async |id| {
        let org = gateway.new_org(id).await;
        join_all(theirs.iter().map(async |origin| org.tool(&origin.url()).await)).await;
        warm_all(&org, json!({})).await;
        wait_for_warming(&gateway).await;
    };
    for id in ["first", "second"] {
        warm_another_org(id).await;
        for tool in &tools {
            tool.call().await.outcome("ok");
        }
        eventually("one place", async || theirs.iter().map(Origin::open_connections).sum::<usize>() == 1).await;
    }
    assert_eq!(Vec::from_iter(own.iter().map(Origin::connections)), [1, 1, 1]);
}

#[tokio::test]
async fn it_passes_the_guard_and_the_host_lists_and_blames_no_tool() {
    let gateway = Site::new().await.set("egress.allow_orgs", vec!["*"]).set("breaker.failures", 1).start().await;
    let (acme, listed) = (gateway.new_org("acme").await, Origin::start().await);
    let refused = Origin::on(Protocol::Http1).listener(tokio::net::TcpListener::bind("127.0.0.2:0").await.unwrap());
    let refused = refused.start().await;
    gateway.site.dns.set("moved.example.test", &["127.0.0.1"], 0);
    let tool = acme.tool(&refused.url_at("moved.example.test")).await;
    acme.tool(&listed.url()).await;
    gateway.site.dns.set("moved.example.test", &["127.0.0.2"], 0);
    gateway.patch("/v1/orgs/acme", json!({"egress": {"deny_hosts": ["127.0.0.1"]}})).await.expect(200);

    warm_all(&acme, json!({})).await;
    wait_for_warming(&gateway).await;
    let metrics = gateway.metrics().await;
    for rule in ["loopback", "org_deny_hosts"] {
        assert_eq!(metrics.sum("toolgate_egress_blocked_total", &[("rule", rule)]), 1.0, "{rule}");
    }
    assert_eq!((refused.connections(), listed.connections(), metrics.sum("toolgate_calls_total", &[])), (0, 0, 0.0));
    tool.call().await.failure("blocked", false);
}

#[tokio::test]
async fn it_needs_the_scope_call_and_a_sound_body() {
    let gateway = Gateway::start().await;
    let reader =
        gateway.post("/v1/keys", json!({"org_id": "default", "scopes": ["agent", "agent:write"]})).await.expect(201);
    gateway.with_key(reader.json["key"].as_str()).post(WARM, json!({})).await.refusal(403, "forbidden");
    gateway.with_key(None).post(WARM, json!({})).await.refusal(401, "unauthorized");
    for (body, field) in [(json!({"end_user": "eu_1"}), "end_user"), (json!({"end_user_id": "a b"}), "end_user_id")] {
        assert_eq!(gateway.post(WARM, body).await.refusal(422, "validation")["field"], field);
    }
    gateway.post_raw(WARM, "{").await.refusal(400, "malformed_json");
}

#[tokio::test]
async fn it_works_over_grpc() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    gateway.put("/v1/agents/a1/tools", json!({"tool_ids": [tool.id]})).await.expect(200);
    let request = proto::WarmAgentRequest { agent_id: "a1".into(), end_user_id: String::new() };

    let started: proto::WarmAgentResponse =
        Grpc::connect(gateway.addr).await.unary("WarmAgent", request).await.unwrap();
    wait_for_warming(&gateway).await;
    assert_eq!((started.tools, origin.connections(), origin.requests().len()), (1, 1, 0));
}
