//! The repeat windows of jobs and `at_most_once` calls, which are in the store.

use futures_util::future::join_all;
use tokio::net::TcpListener;

use super::windows::assert_repeats;
use super::*;
use crate::support::{Site, net, reply};

/// Queues a job, and tells whether it is a repeat.
async fn queue(tool: &Tool, call_id: &str) -> bool {
    let queued = tool.call_with(ids_and(call_id, "background", true)).await.expect(202).json;
    assert_eq!(queued["call_id"], call_id);
    queued["replayed"].as_bool().unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_many_equal_calls_on_two_replicas_one_runs() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let here = windowed(&gateway, &origin.url(), "at_most_once").await;
    let replica = gateway.site.start_replica().await;
    let tools = [here.via(&replica), here];
    for round in 1..=5 {
        let body = json!({"session_id": "s", "arguments": {"round": round}});
        let replies = join_all(tools.iter().cycle().take(20).map(|tool| tool.call_with(body.clone()))).await;
        assert_eq!(replies.iter().filter(|reply| !replayed(reply, "ok")).count(), 1);
        assert_eq!(origin.requests().len(), round);
    }
    let jobs = tools.iter().cycle().take(20).enumerate().map(async |(id, tool)| queue(tool, &format!("j{id}")).await);
    assert_eq!(join_all(jobs).await.iter().filter(|repeats| !**repeats).count(), 1);
    wait_for_state(&gateway, "j0", "done").await;
    assert_eq!(origin.requests().len(), 6);
    assert_eq!(gateway.site.select("SELECT CAST(jobs AS TEXT) FROM backlogs").await, "0");
}

#[tokio::test]
async fn it_outlives_the_process_and_each_step_of_a_key_rotation() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (site, tool) = (gateway.site.clone(), windowed(&gateway, &origin.url(), "at_most_once").await);
    call(&tool, "first").await.outcome("ok");
    gateway.stop("KILL").await;

    let site = site.env("TOOL_SECRET_KEY", &Site::secret_key(2));
    let gateway = site.clone().env("TOOL_SECRET_KEY_PREVIOUS", &Site::secret_key(1)).start().await;
    assert_repeats(&call(&tool.via(&gateway), "second").await, "second", "ok");
    let other = |id| ids_and(id, "arguments", json!({"seats": 2}));
    assert!(!replayed(&tool.via(&gateway).call_with(other("third")).await, "ok"));
    assert_eq!(gateway.site.run(&["reseal"]).await.code, Some(0));
    gateway.stop("TERM").await;

    let gateway = site.start().await;
    assert_repeats(&tool.via(&gateway).call_with(other("fourth")).await, "fourth", "ok");
    assert_repeats(&call(&tool.via(&gateway), "second").await, "second", "ok");
    assert_eq!(origin.requests().len(), 2);
}

#[tokio::test]
async fn a_repeated_job_is_read_under_its_own_id_and_cannot_cancel_the_first() {
    let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let tool = windowed(&gateway, &origin.url(), "idempotent").await;
    assert_eq!([queue(&tool, "a").await, queue(&tool, "b").await, queue(&tool, "b").await], [false, true, true]);
    wait_for_state(&gateway, "b", "running").await;
    cancel(&gateway, "b").await;
    gate.open();
    wait_for_state(&gateway, "b", "done").await;

    let status = read(&gateway, "b").await.json;
    assert_eq!([&status["call_id"], &status["response"]["outcome"]], ["b", "ok"]);
    assert!(status["response"]["notice"].is_string());
    gateway.post_raw("/v1/calls/b/retry?session_id=s", "").await.refusal(409, "conflict");
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn a_job_that_was_refused_or_cancelled_opens_none() {
    let refusing = Origin::on(Protocol::Http1).reply(|_| reply::json(404, json!({}))).await;
    let gateway = Gateway::start().await;
    let tool = windowed(&gateway, &refusing.url(), "standard").await;
    assert!(!queue(&tool, "a").await);
    wait_for_state(&gateway, "a", "dead").await;
    assert!(!queue(&tool, "b").await);

    let gateway = Site::new().await.set("background.concurrency", 0).start().await;
    let tool = windowed(&gateway, &refusing.url(), "standard").await;
    assert!(!queue(&tool, "a").await);
    cancel(&gateway, "a").await;
    assert!(!queue(&tool, "b").await);
}

#[tokio::test]
async fn live_and_background_calls_to_an_at_most_once_tool_share_a_window() {
    let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let tool = windowed(&gateway, &origin.url(), "at_most_once").await;
    assert!(!queue(&tool, "job").await);
    tool.call_with(ids_and("impatient", "timeout_ms", 100)).await.failure("timeout", true);
    let live = spawn(&tool, "live");
    gate.open();
    assert_repeats(&live.await.unwrap(), "live", "ok");

    let other = windowed(&gateway, &origin.url(), "at_most_once").await;
    call(&other, "first").await.outcome("ok");
    assert!(queue(&other, "second").await);
    assert_eq!(origin.requests().len(), 2);
}

#[tokio::test]
async fn an_id_that_has_passed_to_another_end_users_call_is_not_followed() {
    let (gateway, origin, closed) = (Gateway::start().await, Origin::start().await, net::closed_port());
    let tool = windowed(&gateway, &format!("https://{}/", closed.local_addr().unwrap()), "at_most_once").await;
    let call_for = async |id, end_user| tool.call_with(ids_and(id, "end_user_id", end_user)).await;
    call_for("reused", "ann").await.failure("unreachable", false);
    patch(&gateway, &tool, json!({"url": origin.url()})).await;
    assert!(!replayed(&call_for("reused", "bob").await, "ok"));
    assert!(!replayed(&call_for("other", "ann").await, "ok"));
    assert_eq!(origin.last_request().json()["end_user_id"], "ann");
}

/// Starts a call that stays in its TLS handshake until the socket is dropped. Later calls go to `origin`.
async fn first_that_will_send_nothing(gateway: &Gateway, origin: &Origin) -> (Tool, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let tool = windowed(gateway, &format!("https://{}/", listener.local_addr().unwrap()), "at_most_once").await;
    spawn(&tool, "first");
    let (socket, _) = listener.accept().await.unwrap();
    patch(gateway, &tool, json!({"url": origin.url()})).await;
    (tool, socket)
}

#[tokio::test]
async fn copies_of_a_repeat_whose_first_call_sends_nothing_run_once() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let replica = if gateway.site.is_on_postgres() { &gateway.site.start_replica().await } else { &gateway };
    let (tool, socket) = first_that_will_send_nothing(&gateway, &origin).await;
    let impatient = async |tool: &Tool| tool.call_with(ids_and("repeat", "timeout_ms", 300)).await;
    impatient(&tool).await.failure("timeout", true);
    eventually("the patch to spread", async || replica.get(&tool.path()).await.json["version"] == 2).await;
    let copies = Vec::from_iter((0..4).flat_map(|_| [spawn(&tool, "repeat"), spawn(&tool.via(replica), "repeat")]));
    impatient(&tool).await.failure("timeout", true);
    drop(socket);
    let replies = join_all(copies).await;
    assert_eq!(replies.iter().filter(|reply| !replayed(reply.as_ref().unwrap(), "ok")).count(), 1);
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn a_job_that_repeats_a_call_which_then_sends_nothing_is_delivered() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (tool, socket) = first_that_will_send_nothing(&gateway, &origin).await;
    let failing = async {
        wait_for_in_flight(&gateway, 2).await;
        tool.call_with(ids_and("impatient", "timeout_ms", 300)).await.failure("timeout", true);
        drop(socket);
    };
    assert!(!tokio::join!(queue(&tool, "job"), failing).0);
    wait_for_state(&gateway, "job", "done").await;
    assert_eq!(origin.requests().len(), 1);
}
