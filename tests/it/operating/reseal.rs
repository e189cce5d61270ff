//! `toolgate reseal`.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};

use super::*;
use crate::support::{Ca, Tool};

/// Two full pages and a part of one.
const JOBS: i64 = 210;

/// Sealing with key 2, and still opening key 1.
fn rotating(site: &Site) -> Site {
    rotated(site).env("TOOL_SECRET_KEY_PREVIOUS", &Site::secret_key(1))
}

fn rotated(site: &Site) -> Site {
    site.clone().env("TOOL_SECRET_KEY", &Site::secret_key(2))
}

fn holding_jobs(site: &Site) -> Site {
    site.clone().set("background.concurrency", 0)
}

async fn queue_jobs(tool: &Tool) {
    let queue = async |number| {
        let job = json!({"call_id": format!("job{number}"), "background": true, "arguments": {"a": "kept"}});
        tool.call_with(job).await.expect(202);
    };
    stream::iter(0..JOBS).for_each_concurrent(2, queue).await;
}

async fn reseal(site: &Site) -> String {
    let exit = site.run(&["reseal"]).await;
    assert_eq!(exit.code, Some(0), "{exit:?}");
    exit.stdout
}

fn summary(moved: i64, left: i64) -> String {
    format!("Resealed {moved} values; {left} are under another key.\n")
}

#[tokio::test]
async fn everything_moves_while_calls_go_on_and_the_old_key_can_then_go() {
    let (site, origin) = (Site::new().await, Origin::on(Protocol::Http1).asking_for_certificates().start().await);
    let gateway = holding_jobs(&site).start().await;
    let (certificate, private_key) = Ca::trusted().issue_client();
    let auth = json!({"type": "mtls", "certificate": certificate, "private_key": private_key});
    let fields = json!({"headers": {"X-A": "kept"}, "auth": auth, "delivery": "at_most_once"});
    let tool = gateway.tool_with(&origin.url(), fields).await;
    tool.call_with(json!({"call_id": "booked"})).await.outcome("ok");
    let for_jobs = Origin::start().await;
    queue_jobs(&gateway.tool_with(&for_jobs.url(), taking_a()).await).await;
    gateway.stop("TERM").await;

    let gateway = holding_jobs(&rotating(&site)).start().await;
    let mut resealing = gateway.site.spawn(&["reseal"], "");
    eventually("reseal to end", async || {
        tool.via(&gateway).call().await.outcome("ok");
        resealing.has_ended()
    })
    .await;
    let exit = resealing.exit().await;
    assert_eq!(exit.code, Some(0), "{exit:?}");
    for progress in ["tools.sealed_secret: 2 of 2", "tools.sealed_headers: 1 of 1", "tools.sealed_auth: 1 of 1"] {
        assert!(exit.stdout.contains(progress), "{exit:?}");
    }
    assert!(exit.stdout.ends_with("; 0 are under another key.\n"), "{exit:?}");
    assert!(reseal(&gateway.site).await.ends_with(&summary(0, 0)));
    gateway.stop("TERM").await;

    let gateway = rotated(&site).start().await;
    let replay = tool.via(&gateway).call_with(json!({"call_id": "booked"})).await.outcome("ok");
    assert_eq!((&replay["replayed"], &replay["result"]), (&json!(true), &json!({"fine": true})));
    tool.via(&gateway).call().await.outcome("ok");
    let seen = origin.last_request();
    assert!(seen.is_signed_with(&tool.secret) && seen.client_certificate.is_some());
    assert_eq!(seen.header("x-a"), Some("kept"));
    for_jobs.wait_for_requests(JOBS as usize).await;
    assert!(for_jobs.requests().iter().all(|seen| seen.json()["arguments"] == json!({"a": "kept"})));
}

#[tokio::test]
async fn a_killed_run_is_taken_up_where_it_stopped() {
    let (site, origin) = (holding_jobs(&Site::new().await), Origin::start().await);
    let gateway = site.start().await;
    queue_jobs(&gateway.tool_with(&origin.url(), taking_a()).await).await;
    gateway.stop("TERM").await;

    // Stalls the run at its last row. SQLite has no row locks, so there a trigger counts for ever.
    let last = "(SELECT MAX(id) FROM calls)";
    let (stall, release) = if is_on_sqlite(&site) {
        let endless = "SELECT COUNT(*) FROM calls a, calls b, calls c, calls d, calls e, calls f";
        let trigger = format!("CREATE TRIGGER stall BEFORE UPDATE ON calls WHEN OLD.id = {last} BEGIN {endless}; END");
        (trigger, "DROP TRIGGER stall")
    } else {
        (format!("BEGIN; SELECT 1 FROM calls WHERE id = {last} FOR UPDATE"), "ROLLBACK")
    };
    let mut store = site.connect_to_store().await;
    execute(&mut store, &stall).await;
    let mut resealing = rotating(&site).spawn(&["reseal"], "");
    let as_the_last = "SELECT COUNT(*) FROM calls WHERE SUBSTR(sealed_request, 1, 8) = \
                       (SELECT SUBSTR(sealed_request, 1, 8) FROM calls ORDER BY id DESC LIMIT 1)";
    eventually("the full pages to move", async || {
        sqlx::query_scalar::<_, i64>(as_the_last).fetch_one(&mut store).await.unwrap() == JOBS % 100
    })
    .await;
    resealing.signal("KILL");
    assert_eq!(resealing.exit().await.code, None);
    execute(&mut store, release).await;

    let shown = reseal(&rotating(&site)).await;
    assert!(shown.contains("calls.sealed_request: 10 of 10\n") && shown.ends_with(&summary(10, 0)), "{shown}");
}

#[tokio::test]
async fn a_value_under_an_unknown_key_is_named_and_kept() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let elsewhere = site.clone().env("TOOL_SECRET_KEY", &Site::secret_key(3));
    let mut tools = Vec::new();
    for site in [&site, &elsewhere] {
        let gateway = site.start().await;
        tools.push(gateway.tool(&origin.url()).await);
        gateway.stop("TERM").await;
    }

    let exit = rotating(&site).run(&["reseal"]).await;
    assert_complaint(&exit, 1, "neither TOOL_SECRET_KEY nor TOOL_SECRET_KEY_PREVIOUS");
    assert!(exit.stdout.contains(&tools[1].id) && !exit.stdout.contains(&tools[0].id), "{exit:?}");

    reseal(&rotated(&site).env("TOOL_SECRET_KEY_PREVIOUS", &Site::secret_key(3))).await;
    let gateway = rotated(&site).start().await;
    for tool in tools {
        tool.via(&gateway).call().await.outcome("ok");
        assert!(origin.last_request().is_signed_with(&tool.secret));
    }
}

#[tokio::test]
async fn no_sealed_column_of_the_schema_is_left_out() {
    let gateway = Gateway::start().await;
    let columns = if is_on_sqlite(&gateway.site) {
        "SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    } else {
        "SELECT table_name || '.' || column_name FROM information_schema.columns WHERE table_schema = 'public'"
    };
    let columns: Vec<String> =
        sqlx::query_scalar(columns).fetch_all(&mut gateway.site.connect_to_store().await).await.unwrap();
    let mut sealed: BTreeSet<_> = columns.iter().map(String::as_str).filter(|name| name.contains(".sealed")).collect();
    assert!(sealed.remove("relay.sealed"), "its rows last no longer than a call");

    let shown = reseal(&gateway.site).await;
    assert_eq!(shown.lines().filter_map(|line| line.strip_suffix(": 0 of 0")).collect::<BTreeSet<_>>(), sealed);
}

#[tokio::test]
async fn it_needs_a_key_and_makes_no_store() {
    let site = sqlite_site().await;
    assert_complaint(&site.clone().without_env("TOOL_SECRET_KEY").run(&["reseal"]).await, 2, "TOOL_SECRET_KEY");
    assert_complaint(&site.run(&["reseal"]).await, 1, STORE_FILE);
    assert!(!site.path("data").exists());
}
