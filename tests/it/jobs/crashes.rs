//! Processes that stop or die with jobs in hand.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::*;
use crate::support::Seen;

const SEED: u64 = 20;
const KILLS: usize = 20;
const JOBS: usize = 2000;
const LIVE_CALLS_PER_KILL: usize = 5;

#[tokio::test]
async fn sigterm_finishes_the_running_attempt_and_starts_no_other() {
    let site = site(&[]).await.set("background.concurrency", 1);
    let (mut gateway, (origin, gate)) = (site.start().await, stalling().await);
    let tool = patient_tool(&gateway, &origin.url(), "at_most_once").await;
    queue(&tool, "running").await;
    origin.wait_for_requests(1).await;
    queue(&tool, "waiting").await;
    gateway.process.signal("TERM");
    eventually("the listener to close", async || TcpStream::connect(gateway.addr).await.is_err()).await;
    gate.open();
    assert_eq!((gateway.process.exit().await.code, origin.requests().len()), (Some(0), 1));

    let gateway = site.start().await;
    for id in ["running", "waiting"] {
        ended(&gateway, id, "done", "ok").await;
    }
    assert_eq!(origin.requests().len(), 2);
}

#[tokio::test]
async fn a_killed_attempt_is_taken_up_unless_at_most_once_or_cancelled() {
    let site = site(&[]).await.set("background.lease_grace_secs", 1);
    let (gateway, (origin, gate)) = (site.start().await, stalling().await);
    for (id, delivery) in [("again", "standard"), ("once", "at_most_once"), ("cancelled", "standard")] {
        let tool = gateway.tool_with(&origin.url(), json!({"delivery": delivery, "timeout_ms": 5000})).await;
        queue(&tool, id).await;
    }
    origin.wait_for_requests(3).await;
    cancel(&gateway, "cancelled").await;
    gateway.stop("KILL").await;
    gate.open();

    let gateway = site.start().await;
    ended(&gateway, "again", "done", "ok").await;
    for (id, state, outcome) in [("once", "dead", "interrupted"), ("cancelled", "done", "cancelled")] {
        assert_eq!(ended(&gateway, id, state, outcome).await["response"]["maybe_delivered"], true);
        retry(&gateway, id).await.refusal(409, "conflict");
    }
    assert_eq!(origin.requests().len(), 4);
}

/// For each call id, the statuses that the origin chose.
type Ledger = Arc<Mutex<HashMap<String, Vec<u16>>>>;

/// Dawdles, and fails one request in four.
async fn flaky(ledger: Ledger) -> Origin {
    let random = Mutex::new(StdRng::seed_from_u64(SEED));
    let answer = move |seen: Seen| {
        let mut random = random.lock();
        let (status, delay) = (if random.random_ratio(1, 4) { 503 } else { 200 }, random.random_range(0..30));
        ledger.lock().entry(seen.json()["call_id"].as_str().unwrap().to_owned()).or_default().push(status);
        async move {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            reply::json(status, json!({}))
        }
    };
    Origin::on(Protocol::Http2).serve(answer).await
}

fn is_at_most_once(number: usize) -> bool {
    number.is_multiple_of(4)
}

/// `None` if the gateway died first.
async fn try_call(api: Api, body: Value) -> Option<u16> {
    Some(api.request(Method::POST, "/v1/calls").json(&body).send().await.ok()?.status().as_u16())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn twenty_kills_lose_no_accepted_job_and_repeat_no_at_most_once_call() {
    let site = site(&[0.05; 40]).await.set("background.lease_grace_secs", 1).set("breaker.failures", 0);
    let (ledger, mut random) = (Ledger::default(), StdRng::seed_from_u64(SEED));
    let (mut gateway, origin) = (site.start().await, flaky(ledger.clone()).await);
    for delivery in ["standard", "at_most_once"] {
        gateway.tool_with(&origin.url(), json!({"name": delivery, "delivery": delivery, "timeout_ms": 3000})).await;
    }
    let background = |number: usize| {
        with(job(&format!("job-{number}")), "tool", if is_at_most_once(number) { "at_most_once" } else { "standard" })
    };
    let live = |number: usize| json!({"tool": "at_most_once", "call_id": format!("live-{number}")});

    // A job is offered until it gets a 202 and never after, so that only the store can save it.
    let mut unaccepted = BTreeSet::new();
    for round in 0..KILLS {
        unaccepted.extend(round * JOBS / KILLS..(round + 1) * JOBS / KILLS);
        let kill_after = random.random_range(1..=unaccepted.len());
        let live_at = kill_after.saturating_sub(random.random_range(1..30));
        let api = Api::clone(&gateway);
        let offer = |number| {
            let sending = try_call(api.clone(), background(number));
            async move { (number, sending.await) }
        };
        let mut offers = stream::iter(unaccepted.clone()).map(offer).buffer_unordered(16).enumerate();
        let mut live_calls = JoinSet::new();
        while let Some((index, (number, status))) = offers.next().await {
            if let Some(status) = status {
                assert_eq!(status, 202, "job-{number}");
                unaccepted.remove(&number);
            }
            // Shortly before the kill: new live calls, and those of the last round again.
            if index == live_at {
                for number in round.saturating_sub(1) * LIVE_CALLS_PER_KILL..(round + 1) * LIVE_CALLS_PER_KILL {
                    live_calls.spawn(try_call(api.clone(), live(number)));
                }
            }
            if index + 1 == kill_after {
                gateway.process.signal("KILL");
                break;
            }
        }
        gateway.process.exit().await;
        gateway = site.start().await;
    }
    for number in unaccepted {
        gateway.post("/v1/calls", background(number)).await.expect(202);
    }

    let repeats = (0..KILLS * LIVE_CALLS_PER_KILL).map(|number| gateway.post("/v1/calls", live(number)));
    for reply in futures_util::future::join_all(repeats).await {
        reply.expect(200);
    }
    let mut interrupted = 0;
    for number in 0..JOBS {
        let id = format!("job-{number}");
        let call = when(&gateway, &id, has_ended).await;
        let answers = ledger.lock().get(&id).cloned().unwrap_or_default();
        if call["state"] == "done" {
            assert!(answers.contains(&200), "{call} never arrived");
        } else {
            assert!(is_at_most_once(number), "{call} was given up");
            assert!(!answers.is_empty() || call["response"]["maybe_delivered"] == true, "{call} was never tried");
            interrupted += usize::from(call["response"]["outcome"] == "interrupted");
        }
    }
    assert!(interrupted > 0, "no kill caught an attempt");
    for (id, answers) in ledger.lock().iter() {
        let may_repeat = id.strip_prefix("job-").is_some_and(|number| !is_at_most_once(number.parse().unwrap()));
        assert!(may_repeat || answers.len() == 1, "{id} arrived {} times", answers.len());
    }
}
