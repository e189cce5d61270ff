//! Which failures are tried again, when, and how each attempt is sent.

use std::time::{Duration, Instant};

use super::*;
use crate::support::net;

#[tokio::test]
async fn only_408_429_and_5xx_are_retried() {
    let gateway = site(&[0.05, 0.05]).await.start().await;
    for status in [408, 429, 500, 501, 503, 599, 400, 401, 404, 409, 410, 422] {
        let (origin, id) = (answering(&[status, 200]).await, status.to_string());
        queue(&gateway.tool(&origin.url()).await, &id).await;
        let (state, outcome, sends) = match status {
            408 | 429 | 500.. => ("done", "ok", 2),
            _ => ("dead", "http_error", 1),
        };
        let call = ended(&gateway, &id, state, outcome).await;
        assert_eq!((attempts(&call).len(), origin.requests().len()), (sends, sends), "{call}");
        assert_eq!(call["attempts"][0]["status"], status);
    }
}

#[tokio::test]
async fn transport_errors_are_retried_until_the_schedule_is_spent() {
    let gateway = site(&[0.05, 0.05]).await.start().await;
    let (closed, (silent, _gate)) = (net::closed_port(), stalling().await);
    let rude = Origin::on(Protocol::Http1).raw("").await;
    let cut = Origin::on(Protocol::Http1).raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{").await;
    let refusing = format!("https://{}/", closed.local_addr().unwrap());
    for (id, url) in [("refused", refusing), ("silent", silent.url()), ("rude", rude.url()), ("cut", cut.url())] {
        gateway.tool(&url).await.call_with(with(job(id), "timeout_ms", 500)).await.expect(202);
    }
    for id in ["refused", "silent", "rude", "cut"] {
        let call = when(&gateway, id, has_ended).await;
        assert_eq!((&call["state"], attempts(&call).len()), (&json!("dead"), 3), "{call}");
    }
}

#[tokio::test]
async fn attempts_follow_the_schedule_freshly_signed_under_one_key() {
    let (gateway, origin) = (site(&[0.05, 1.5, NEVER]).await.start().await, answering(&[503]).await);
    let (tool, start) = (patient_tool(&gateway, &origin.url(), "idempotent").await, Instant::now());
    queue(&tool, "j").await;
    when(&gateway, "j", |call| attempts(call).len() == 3).await;
    assert!(start.elapsed() >= Duration::from_millis(1200));
    deliver_another(&gateway).await;

    let seen = origin.requests();
    assert_eq!(seen.len(), 3, "an attempt sends once, even for an idempotent tool");
    let key = seen[0].header("idempotency-key").unwrap();
    assert!(seen.iter().all(|seen| seen.is_signed_with(&tool.secret) && seen.header("idempotency-key") == Some(key)));
    assert_ne!(seen[1].header("x-tool-signature"), seen[2].header("x-tool-signature"));
    queue(&tool, "k").await;
    origin.wait_for_requests(4).await;
    assert_ne!(origin.last_request().header("idempotency-key"), Some(key));
}

#[tokio::test]
async fn retry_after_is_obeyed_up_to_its_clamp() {
    let gateway = site(&[0.05]).await.set("background.retry_after_max_secs", 2).start().await;
    let cases = [
        ("1", 1),
        ("86400", 2),
        ("99999999999999999999999999", 2),
        ("Fri, 01 Jan 2100 00:00:00 GMT", 2),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("-5", 0),
        ("soon", 0),
    ];
    let api: &Api = &gateway;
    let runs = cases.into_iter().enumerate().map(|(id, (header, least_secs))| async move {
        let origin =
            Origin::on(Protocol::Http1).reply(move |_| reply::bytes(429, &[("retry-after", header)], "")).await;
        let (tool, start) = (api.tool(&origin.url()).await, Instant::now());
        queue(&tool, &id.to_string()).await;
        origin.wait_for_requests(2).await;
        assert!(start.elapsed() >= Duration::from_secs(least_secs), "{header}");
    });
    futures_util::future::join_all(runs).await;
}

#[tokio::test]
async fn each_attempt_is_guarded_afresh() {
    let (allowed, refused) = net::twin_listeners("127.0.0.1", "127.0.0.2").await.expect("two loopback addresses");
    let (origin, gate) = stalling_on(allowed, 503).await;
    let refused = Origin::on(Protocol::Http1).listener(refused).start().await;
    let gateway = site(&[0.05]).await.start().await;
    gateway.site.dns.set("shop.example.test", &["127.0.0.1"], 0);
    queue(&patient_tool(&gateway, &origin.url_at("shop.example.test"), "standard").await, "j").await;
    origin.wait_for_requests(1).await;
    gateway.site.dns.set("shop.example.test", &["127.0.0.2"], 0);
    gate.open();
    ended(&gateway, "j", "dead", "blocked").await;
    assert_eq!((origin.requests().len(), refused.connections()), (1, 0));
}

#[tokio::test]
async fn an_at_most_once_job_is_tried_again_only_while_nothing_was_sent() {
    let gateway = site(&[0.05, 0.05]).await.start().await;
    for status in [408, 429, 503] {
        let (origin, id) = (answering(&[status, 200]).await, status.to_string());
        queue(&patient_tool(&gateway, &origin.url(), "at_most_once").await, &id).await;
        ended(&gateway, &id, "dead", "http_error").await;
        retry(&gateway, &id).await.refusal(409, "conflict");
        assert_eq!(origin.requests().len(), 1);
    }

    let closed = net::closed_port();
    let url = format!("https://{}/", closed.local_addr().unwrap());
    queue(&patient_tool(&gateway, &url, "at_most_once").await, "unsent").await;
    assert_eq!(attempts(&ended(&gateway, "unsent", "dead", "unreachable").await).len(), 3);
    let origin = Origin::on(Protocol::Http1).listener(closed.listen(8).unwrap()).start().await;
    retry(&gateway, "unsent").await.expect(202);
    ended(&gateway, "unsent", "done", "ok").await;
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn a_token_failure_after_a_lost_attempt_does_not_say_that_nothing_was_sent() {
    let (gateway, turn) = (site(&[0.01]).await.start().await, AtomicUsize::new(0));
    // The first token is too short-lived to keep, and the retry gets none.
    let issuer = Origin::on(Protocol::Http1).reply(move |_| match turn.fetch_add(1, SeqCst) {
        0 => reply::json(200, json!({"access_token": "brief", "expires_in": 0})),
        _ => reply::json(500, json!({})),
    });
    let (issuer, silent) = (issuer.await, Origin::on(Protocol::Http1).raw("").await);
    let auth =
        json!({"type": "oauth2_client_credentials", "token_url": issuer.url(), "client_id": "a", "client_secret": "b"});
    queue(&gateway.tool_with(&silent.url(), json!({"auth": auth})).await, "j").await;

    let response = &ended(&gateway, "j", "dead", "auth_failed").await["response"];
    let error = response["error"].as_str().unwrap();
    assert_eq!(response["maybe_delivered"], true);
    assert!(error.contains("may have been delivered") && !error.contains("nothing was sent"), "{error}");
}

#[tokio::test]
async fn a_503_is_retried_even_if_its_body_cannot_be_read() {
    let gateway = site(&[0.01]).await.start().await;
    let origin =
        Origin::on(Protocol::Http1).reply(|_| reply::bytes(503, &[("content-encoding", "gzip")], "not gzip")).await;
    queue(&gateway.tool(&origin.url()).await, "j").await;
    assert_eq!(attempts(&ended(&gateway, "j", "dead", "bad_response").await).len(), 2);
}

#[tokio::test]
async fn a_job_whose_timeout_is_too_short_for_the_gateway_itself_still_dies() {
    let (site, origin) = (site(&[]).await, Origin::start().await);
    let gateway = accepting_only(&site).await;
    let hasty = with(with(job("j"), "timeout_ms", 1), "arguments", json!({"x": "x".repeat(900_000)}));
    patient_tool(&gateway, &origin.url(), "standard").await.call_with(hasty).await.expect(202);
    gateway.stop("TERM").await;
    // Each of the first four leases would only put it off for five seconds.
    site.execute("UPDATE calls SET lease = 4").await;
    let gateway = site.start().await;
    assert_eq!(attempts(&ended(&gateway, "j", "dead", "timeout").await).len(), 1);
}
